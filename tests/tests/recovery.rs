//! Whatever is killed or stopped, nothing is lost; and whatever is destroyed, nothing is left.

use skiff_tests::Host;

const CONTAINERS: &str = "kubectl get pods -o jsonpath='{..containerID}'";

fn with_deployment(nodes: usize) -> Host {
    let host = Host::with_nodes(nodes);
    host.run("kubectl create deployment web --image skiff.local/hello:1");
    scale(&host, 2);
    host
}

fn scale(host: &Host, replicas: usize) {
    host.run(&format!("kubectl scale deployment web --replicas {replicas}"));
    host.until(
        "kubectl get pods -l app=web -o jsonpath='{.items[*].status.containerStatuses[*].ready}'",
        &vec!["true"; replicas].join(" "),
    );
}

fn kill(host: &Host, component: &str, node: Option<&str>) {
    let pid = host.pid(component, node).unwrap();
    host.run(&format!("kill -9 {pid}"));
    host.until(&format!("skiff status | grep -cw {pid}$ || true"), "0");
}

#[test]
fn killing_any_one_component_restarts_no_container_and_needs_no_help() {
    let host = with_deployment(1);
    let node = Some("node-1");
    let victims =
        [("apiserver", None), ("scheduler", None), ("controller-manager", None), ("agent", node), ("containerd", node)];
    for ((component, node), replicas) in victims.into_iter().zip(3..) {
        let before = host.run(CONTAINERS);
        kill(&host, component, node);
        scale(&host, replicas);
        let after = host.run(CONTAINERS);
        assert!(before.split(' ').all(|id| after.contains(id)), "killing {component} replaced a container");
        assert_eq!(host.run("kubectl get pods -o jsonpath='{..restartCount}' | tr -d '0 '"), "");
    }
    // The exit of a container that was started before containerd was killed is still heard.
    scale(&host, 0);
}

#[test]
fn a_log_goes_on_after_containerd_is_killed() {
    let host = Host::with_nodes(1);
    host.run("kubectl run clock --image skiff.local/hello:1 -- sh -c 'while :; do date +%s; sleep 0.1; done'");
    host.run("kubectl wait pod/clock --for condition=Ready --timeout 90s");
    kill(&host, "containerd", Some("node-1"));
    let killed = host.run("date +%s");
    host.until(&format!("echo $(($(kubectl logs clock --tail 1) > {killed}))"), "1");
}

#[test]
fn a_restarted_agent_clears_away_a_pod_that_was_deleted_while_it_could_not_see() {
    let host = Host::with_nodes(1);
    host.run("kubectl run web --image skiff.local/hello:1; kubectl wait pod/web --for condition=Ready --timeout 90s");
    let socket = format!("/proc/{}/root/run/containerd/containerd.sock", host.pid("init", Some("node-1")).unwrap());
    let held = format!("ctr -a {socket} -n k8s.io containers list -q | wc -l");
    host.run(&format!("kill -STOP {}; kubectl delete pod web --force", host.pid("agent", Some("node-1")).unwrap()));
    assert_eq!(host.run(&held), "2");
    kill(&host, "agent", Some("node-1"));
    host.until(&held, "0");
}

#[test]
fn a_node_that_is_killed_comes_back_and_starts_its_pods_again() {
    let host = with_deployment(1);
    kill(&host, "init", Some("node-1"));
    host.until("kubectl get pods -o jsonpath='{..restartCount} {..ready}'", "1 1 true true");
}

#[test]
fn a_cluster_runs_on_without_its_supervisor_and_up_gives_it_a_new_one() {
    let host = with_deployment(2);
    let before = host.run(CONTAINERS);
    kill(&host, "supervisor", None);
    assert_eq!(host.json("skiff status -o json")["state"], "unsupervised");
    assert_eq!(host.run(CONTAINERS), before);

    host.run("skiff up");
    assert_eq!(host.run("kubectl logs -l app=web | grep -c Hello"), "2");
    host.until(
        "for ip in $(kubectl get pods -o jsonpath='{..podIP}'); do curl -sm 2 $ip:8080; done | grep -c Hello",
        "2",
    );
    assert_eq!(host.run(CONTAINERS), before);

    kill(&host, "supervisor", None);
    host.run("skiff down");
    assert_eq!(host.json("skiff status -o json")["state"], "stopped");
}

#[test]
fn down_and_up_keeps_every_object_and_runs_no_finished_pod_again() {
    let host = with_deployment(2);
    host.run("kubectl create job once --image skiff.local/hello:1 -- cat /proc/sys/kernel/random/uuid");
    host.run("kubectl wait job/once --for condition=Complete --timeout 90s");
    let lasting = "kubectl get deployments,replicasets,jobs,pods,nodes -o jsonpath='{..uid}'; kubectl logs job/once; skiff kubeconfig";
    let before = host.run(lasting);

    for restarts in ["1 1", "2 2"] {
        host.run("skiff down");
        host.fails("kubectl get nodes", "refused");
        host.run("skiff up");
        host.until(
            "kubectl get pods -l app=web -o jsonpath='{..restartCount} {..ready}'",
            &format!("{restarts} true true"),
        );
        assert_eq!(host.run(lasting), before);
    }
}

#[test]
fn destroy_leaves_no_process_mount_namespace_link_or_cgroup_whatever_was_killed() {
    let host = Host::empty();
    let machine = "cat /proc/self/mounts | grep -v ' /sys/fs/cgroup'; ip -o link; ip route; ip netns list-id";
    let pristine = host.run(machine);
    let everything = "kill -9 $(skiff status | awk '$3 ~ /^[0-9]+$/ && NF == 3 { print $3 }' | tac)";
    let all_but_nodes = "kill -9 $(skiff status | awk '/^supervisor/ { print $3 }'); \
        kill -9 $(skiff status | awk '/^(apiserver|agent|containerd) / { print $3 }')";
    for damage in ["true", all_but_nodes, everything, "rm -r .local/share/skiff/clusters/default"] {
        host.run("MARK=$HOME skiff up --offline --nodes 2; kubectl create deployment web --image skiff.local/hello:1");
        scale(&host, 2);
        let id = host.json("skiff status -o json")["id"].as_str().unwrap().to_owned();
        // What skiff starts inherits the mark, and containers are in its cgroups.
        let traces = format!(
            "grep -lsxzF MARK=$HOME /proc/[0-9]*/environ || true; grep -ls {id} /proc/[0-9]*/cgroup || true
            find /sys/fs/cgroup -maxdepth 2 -name {id}; ls .local/share/skiff/clusters"
        );
        assert!(["environ", "/cgroup\n", "/sys/fs/cgroup"].iter().all(|trace| host.run(&traces).contains(trace)));

        host.run(&format!("{damage} || true; skiff destroy"));
        assert_eq!(host.run(&traces), "", "after `{damage}`");
        // The kernel dismantles a namespace in the background once nothing refers to it.
        host.until(machine, &pristine);
    }
}

#[test]
fn destroy_deletes_nothing_across_a_mount_point() {
    let host = Host::with_control_plane();
    let inside = "'.local/share/skiff/clusters/default/my files'";
    host.run(&format!("mkdir precious {inside}; echo kept >precious/file; mount --bind precious {inside}"));
    host.fails("skiff destroy", "unmount");
    host.run(&format!("umount {inside}; skiff destroy"));
    assert_eq!(host.run("cat precious/file"), "kept");
}
