//! `skiff run`, and that clusters leave nothing behind however they end.

use skiff_tests::Host;

/// Files, links, mounts, and the processes and cgroups of whatever was started with the mark.
const TRACES: &str = "ls -A .local/share/skiff/clusters; ip -o link | grep -v lo: || true; grep clusters/ /proc/self/mounts || true
    grep -lsxzF MARK=$HOME /proc/[0-9]*/environ || true
    for name in $(cat names); do
        id=skiff-$(printf %s $HOME/.local/share/skiff/clusters/$name | sha256sum | cut -c -8); ls -d /sys/fs/cgroup/{,*/}$id 2>/dev/null || true
    done";

#[test]
fn run_passes_on_the_output_and_the_exit_status_and_touches_no_other_cluster() {
    let host = Host::with_control_plane();
    let config = host.run("cat .kube/config");
    let script = "kubectl create configmap inside; kubectl config set-context --current --namespace x >/dev/null; skiff node add; exit 7";
    assert_eq!(
        host.run(&format!("skiff run --runtime sim --nodes 1 -- sh -c '{script}' || echo $?")),
        "configmap/inside created\nnode-2\n7"
    );
    assert_eq!(host.run("skiff run --nodes 0 -- sh -c 'kill -9 $$' || echo $?"), "137");
    assert_eq!(host.run("nohup skiff run --nodes 0 -- sh -c 'kill -HUP $PPID $$; echo lives'"), "lives");
    assert_eq!(host.run("echo typed | skiff run --nodes 0 -- cat"), "typed");
    host.fails("skiff run --nodes 0 -- no-such-program", "cannot run no-such-program");
    assert_eq!(host.run("skiff run --nodes 0 -- no-such-program || echo $?"), "127");
    host.fails("skiff run --name default -- true", "exists");
    assert_eq!(
        host.run("skiff list -o json | jq -r '.[] | .name, .state'; cat .kube/config"),
        format!("default\nrunning\n{config}")
    );
    host.fails("kubectl get configmap inside", "not found");
}

#[test]
fn the_cluster_of_run_goes_whatever_ends_it() {
    let host = Host::empty();
    let everything = "kill -9 $(skiff status --name it -o json | jq '.processes[].pid') $run";
    for (ending, sweep) in
        [("kill -TERM $run", "true"), ("kill -KILL $run", "true"), (everything, "skiff run --nodes 0 -- true")]
    {
        host.run(&format!(
            "echo it >names; rm -f up; mkfifo up
            MARK=$HOME skiff run --name it --nodes 1 -- env -u MARK sh -c 'kubectl run web --image skiff.local/hello:1
                kubectl wait pod/web --for condition=Ready --timeout 90s; echo $$ >up; exec sleep 600' >log 2>&1 & run=$!
            read -r command <up; {ending} || true; ! wait $run; kill $command || true; {sweep}"
        ));
        host.until(TRACES, "");
    }
}

#[test]
fn a_hundred_rounds_of_up_and_destroy_some_killed_midway_leave_nothing_behind() {
    let (host, mut random) = (Host::empty(), fastrand::Rng::with_seed(8));
    host.run("echo default >names; kubectl config set-context mine --cluster mine");
    let config = host.run("cat .kube/config");
    for round in 0..100 {
        let mut cut_short = |command: &str, longest: u32| match random.u8(..3) {
            0 => format!(
                "timeout --signal {} 0.{:03} {command} || true",
                ["KILL", "INT"][random.usize(..2)],
                random.u32(1..longest)
            ),
            _ => command.into(),
        };
        let up = cut_short(&format!("skiff up {}", ["--nodes 1", "--nodes 2", "--runtime sim"][round % 3]), 700);
        host.run(&format!("MARK=$HOME {up}; {}; skiff destroy", cut_short("skiff destroy", 120)));
        host.until(TRACES, "");
    }
    assert_eq!(host.run("kubectl config get-contexts -o name"), "mine", "it was:\n{config}");
}

#[test]
fn many_clusters_made_at_once_share_no_port_or_subnet() {
    let host = Host::empty();
    host.run("seq 20 | xargs -P 20 -I @ skiff up --nodes 0 --name c@");
    let distinct = "cat .local/share/skiff/clusters/*/settings.json | jq .port,.subnets | sort -u | wc -l";
    assert_eq!(host.run(&format!("{distinct}; kubectl config get-contexts -o name | wc -l")), "40\n20");
}
