//! `skiff up` on awkward machines, for different users, and after it failed.

use skiff_tests::Host;

const READY_NODES: &str = "kubectl get nodes --no-headers | grep -cw Ready";
const AS_ALICE: &str = "setpriv --reuid 4242 --regid 4242 --clear-groups env HOME=$HOME/alice";
const SUDO: &str = "env SUDO_UID=4242 SUDO_GID=4242 HOME=/root";

fn with_alice() -> Host {
    let host = Host::empty();
    host.run(
        "install -d -o 4242 -g 4242 alice; cp /etc/passwd passwd
        echo alice:x:4242:4242::$HOME/alice:/bin/sh >>passwd; mount --bind passwd /etc/passwd
        touch bin/kubectl; mount --bind $(realpath $(which -a kubectl | head -1)) bin/kubectl",
    );
    host
}

#[test]
fn an_ordinary_user_runs_workloads_on_simulated_nodes_but_only_by_choice() {
    let host = with_alice();
    host.fails(&format!("{AS_ALICE} skiff up"), "--runtime sim");
    host.run(&format!(
        "{AS_ALICE} bash -ec 'skiff up --runtime sim
        kubectl create deployment web --image nginx --replicas 6; kubectl create job once --image busybox
        kubectl rollout status deployment/web --timeout 90s; kubectl wait job/once --for condition=Complete --timeout 90s'"
    ));
    assert_eq!(host.run(&format!("{AS_ALICE} kubectl get nodes | grep -c 'Ready *simulated'")), "3");
    assert!(host.run(&format!("{AS_ALICE} kubectl logs deployment/web")).contains("simulated"));
    host.run(&format!("{AS_ALICE} skiff down; {AS_ALICE} skiff up; {AS_ALICE} skiff destroy"));
    assert_eq!(host.run("ls alice/.local/share/skiff/clusters"), "");
}

#[test]
fn more_simulated_nodes_than_there_can_be_real_ones_run_in_one_process() {
    let host = Host::empty();
    host.fails("skiff up --nodes 250", "at most 150 real nodes");
    host.fails("ulimit -n 300; skiff up --runtime sim --nodes 250", "need 600 open files");
    host.run("skiff up --runtime sim --nodes 250");
    assert_eq!(host.run(READY_NODES), "250");
    assert_eq!(host.run("kubectl get node node-250 -o jsonpath={.spec.podCIDR}"), "100.64.250.0/24");
    assert_eq!(host.run("skiff status -o json | jq '.processes | length'"), "5");
}

#[test]
fn every_component_has_metrics() {
    let host = Host::empty();
    host.run("skiff up --nodes 1; kubectl get --raw /apis/made.up/v1/things || true");
    let server = host.run("kubectl get --raw /metrics");
    assert!(server.contains("apiserver_storage_objects{resource=\"nodes\"} 1\n") && !server.contains("made.up"));
    let registered =
        r#"{code="201",group="",resource="nodes",scope="resource",subresource="",verb="POST",version="v1"} 1"#;
    assert!(server.contains(&format!("apiserver_request_total{registered}\n")));
    for (path, name) in [
        ("/metrics/scheduler", "scheduler"),
        ("/metrics/controller-manager", "deployment"),
        ("/metrics/gateway", "ingress"),
        ("/api/v1/nodes/node-1/proxy/metrics", "heartbeat"),
    ] {
        host.until(&format!("kubectl get --raw {path} | grep -cx 'workqueue_depth{{name=\"{name}\"}} 0'"), "1");
    }
    host.fails("kubectl get --raw /metrics/..%2Fpki", "NotFound");
    host.fails("kubectl get --raw /metrics/scheduler --as somebody", "Forbidden");
}

#[test]
fn a_cluster_from_sudo_is_the_users_to_use_and_leaves_nothing_of_roots() {
    let host = with_alice();
    host.run(&format!("umask 077; {SUDO} skiff up --nodes 1"));
    assert_eq!(host.run(&format!("{AS_ALICE} {READY_NODES}")), "1");
    assert_eq!(host.run(&format!("{AS_ALICE} skiff status | grep -c '^containerd'")), "1");
    assert_eq!(host.run(&format!("{AS_ALICE} skiff kubeconfig")), host.run(&format!("{SUDO} skiff kubeconfig")));
    assert_eq!(host.run(&format!("{AS_ALICE} skiff get nodes | grep -cw Ready")), "1");
    host.fails(&format!("{AS_ALICE} skiff down"), "sudo");

    // What `run` runs is hers too, and can change its kubeconfig.
    let script = "id -u; echo $HOME | grep -o alice; kubectl config set-context --current --namespace x >/dev/null; skiff get nodes | wc -l";
    for runtime in ["containerd", "sim"] {
        assert_eq!(
            host.run(&format!("{SUDO} skiff run --nodes 1 --runtime {runtime} -- sh -ec '{script}'")),
            "4242\nalice\n2"
        );
    }

    // A cluster that needs no root is hers alone, even from sudo.
    host.run(&format!("{SUDO} skiff destroy; {SUDO} skiff up --nodes 0"));
    assert_eq!(host.run("find alice ! -uid 4242"), "");
    host.run(&format!("{AS_ALICE} skiff destroy"));
}

#[test]
fn root_follows_no_link_of_the_users_to_a_file_that_the_user_cannot_write() {
    let host = with_alice();
    host.run(&format!(
        "mkdir roots; echo 'kind: Config' >roots/file
        {AS_ALICE} sh -ec 'mkdir -p alice/.kube alice/.local/share/skiff/clusters
        ln -s $PWD/roots/file alice/.kube/config; ln -s $PWD/roots alice/.local/share/skiff/clusters/linked'"
    ));
    host.fails(&format!("{SUDO} skiff up --nodes 1"), "Permission denied");
    host.fails(&format!("{SUDO} skiff destroy --name linked"), "as a folder");
    assert_eq!(host.run("ls roots; cat roots/file"), "file\nkind: Config");
}

#[test]
fn a_folder_that_never_was_a_cluster_is_not_deleted() {
    let host = Host::empty();
    host.run("mkdir -p project/clusters/staging; echo mine >project/clusters/staging/app.yaml");
    for command in ["up --nodes 0", "destroy"] {
        host.fails(&format!("SKIFF_HOME=project skiff {command} --name staging"), "may not be skiff's");
    }
    assert_eq!(host.run("cat project/clusters/staging/*"), "mine");
}

#[test]
fn a_long_name_in_a_long_home_with_no_default_route_runs_pods() {
    let host = Host::empty();
    let (home, name) = (format!("{0}/odd, \"place\": {0}", "deep".repeat(50)), "long".repeat(50));
    let progress = host.run(&format!("SKIFF_HOME='{home}' skiff up --nodes 1 --name {name} 2>&1"));
    assert!(progress.contains("no default route"), "{progress}");
    host.run("kubectl run web --image skiff.local/hello:1");
    host.until("kubectl logs web", "Hello from web");
    host.fails("skiff up --name ../outside", "letters, digits");
}

#[test]
fn what_the_machine_lacks_is_named_with_its_remedy_before_anything_starts() {
    let host = Host::empty();
    host.fails("PATH=$HOME/bin skiff up", "sudo apt install containerd");
    host.fails("PATH=$HOME/bin skiff doctor", "sudo apt install containerd");
    host.run("mkdir small; mount -t tmpfs -o size=20m tmpfs small");
    host.fails("SKIFF_HOME=small skiff up", "has 20 MB free, and this needs 56");
    host.fails("head -c 30m /dev/zero >small/all || SKIFF_HOME=small skiff up --nodes 0", "make room");
    for limit in ["instances", "watches"] {
        // A user namespace has limits of its own.
        let lower = format!("echo 3 >/proc/sys/user/max_inotify_{limit}");
        host.fails(
            &format!("unshare --map-root-user sh -c '{lower}; skiff up'"),
            &format!("sysctl fs.inotify.max_user_{limit}="),
        );
    }
    host.fails("echo 'not: [yaml' >broken; skiff up --kubeconfig broken", "broken");
    assert_eq!(host.run("find . -path '*/clusters/*'"), "");
}

#[test]
fn an_up_that_fails_says_why_and_loses_nothing() {
    let host = Host::empty();
    host.write("containerd", "#!/bin/sh\necho out of order >&2; exit 1\n");
    host.run("mkdir faulty; install containerd faulty");
    host.fails("PATH=$HOME/faulty:$PATH skiff up", "out of order");
    host.fails("skiff status", "no cluster");

    host.run("skiff up --nodes 1; kubectl create configmap kept; skiff down");
    host.fails("PATH=$HOME/faulty:$PATH skiff up", "out of order");
    assert_eq!(host.json("skiff status -o json")["state"], "stopped");
    host.run("skiff up; kubectl get configmap kept");
}

#[test]
fn an_up_that_is_cut_short_at_any_step_leaves_nothing_to_trip_over() {
    let host = Host::empty();
    for (signal, steps) in [("INT", 2), ("KILL", 1), ("KILL", 2), ("KILL", 3)] {
        // With a containerd that never gets ready, `up` is sure to be at work still when the signal comes.
        host.write("containerd", "#!/bin/bash\nexec -a \"$0\" sleep 3600\n");
        host.run(&format!(
            "install -D containerd slow/containerd; mkfifo steps; set -m
            PATH=$HOME/slow:$PATH skiff up --nodes 2 2>steps & exec 3<steps; rm steps
            for step in $(seq {steps}); do read -r <&3; done; kill -{signal} $!; ! wait $!"
        ));
        host.fails("skiff node add", "skiff up");
        host.run("skiff up --nodes 1");
        assert_eq!(host.run(READY_NODES), "1");
        assert_eq!(host.run("skiff status | grep -c '^init'; skiff destroy"), "1");
    }
}

#[test]
fn clusters_made_at_once_share_a_kubeconfig_and_each_takes_only_its_own_context_away() {
    let host = Host::empty();
    host.run("kubectl config set-context mine --cluster mine; echo '# My note.' >>.kube/config");
    host.run("for name in a b a; do skiff up --nodes 1 --name $name & done; wait -n; wait -n; wait -n");
    assert_eq!(host.run("kubectl config get-contexts -o name"), "mine\nskiff-a\nskiff-b");
    host.run("kubectl --context skiff-a create configmap only-a; skiff destroy --name a");
    host.fails("kubectl --context skiff-b get configmap only-a", "not found");
    assert_eq!(host.run("kubectl config get-contexts -o name; grep note .kube/config"), "mine\nskiff-b\n# My note.");
}

#[test]
fn a_port_or_subnet_that_was_taken_while_the_cluster_was_down_is_named() {
    let host = Host::with_nodes(1);
    let status = host.json("skiff status -o json");
    let server = status["server"].as_str().unwrap().trim_start_matches("https://");
    host.run(&format!("skiff down; ip route add {} dev lo", status["subnet"]));
    host.fails("skiff up", "overlaps");
    host.run(&format!("ip route del {}", status["subnet"]));

    let squatter = host.background(&format!("busybox httpd -f -p {server}"));
    host.until("ss -Hltn | wc -l", "1");
    host.fails("skiff up", server);
    drop(squatter);
    host.run("skiff up");
}
