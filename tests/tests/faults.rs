//! Nodes that come, go and break on a running cluster, and the commands that look after its components.

use skiff_tests::Host;

const PLACES: &str = "kubectl get pods -l app=web --sort-by .spec.nodeName -o jsonpath='{.items[*].spec.nodeName}'";
const QUICK: &str = "--notice-seconds 10 --evict-seconds 1";

/// Two nodes, with one pod of `web` on each.
fn with_web(options: &str) -> Host {
    let host = Host::empty();
    host.run(&format!(
        "skiff up --nodes 2 {options}; kubectl create deployment web --image skiff.local/hello:1 --replicas 2"
    ));
    host.run("kubectl expose deployment web --port 8080; kubectl rollout status deployment/web --timeout 90s");
    assert_eq!(host.run(PLACES), "node-1 node-2");
    host
}

fn readiness(node: &str) -> String {
    format!(r#"kubectl get node {node} -o jsonpath='{{.status.conditions[?(@.type=="Ready")].status}}'"#)
}

fn visit_pod_on(host: &Host, node: &str) -> String {
    let address =
        host.run(&format!("kubectl get pods --field-selector spec.nodeName={node} -o jsonpath='{{..podIP}}'"));
    format!("curl -sm 1 {address}:8080 | cut -c -5 || echo silence")
}

/// The replacement runs on node-1, and the pod on node-2 stays Terminating, as nobody can say that it has ended.
fn expect_replacement(host: &Host) {
    host.until(&readiness("node-2"), "Unknown");
    let states = "kubectl get pods --no-headers -o wide | awk '{ print $3, $(NF - 2) }' | sort | xargs";
    host.until(states, "Running node-1 Running node-1 Terminating node-2");
}

fn containers_on(node: &str) -> String {
    format!("skiff node shell {node} -- ctr containers list -q | wc -l")
}

#[test]
fn the_pods_of_a_stopped_node_are_replaced_and_it_comes_back_empty() {
    let host = with_web(QUICK);
    let (visit, id) = (visit_pod_on(&host, "node-2"), host.json("skiff status -o json")["id"].clone());
    host.run("skiff node stop node-2; skiff node stop node-2");
    assert_eq!(host.run(&format!("grep -ls {id}/node-2 /proc/[0-9]*/cgroup || true; {visit}")), "silence");
    assert!(host.run("skiff status").contains("node-2 is stopped"));
    // Nobody was told.
    assert_eq!(host.run("kubectl get pods -o jsonpath='{..state.*.exitCode}'"), "");
    host.fails("skiff node partition node-2", "skiff node start node-2");
    expect_replacement(&host);

    host.run("skiff node start node-2");
    assert_eq!(host.run(&readiness("node-2")), "True");
    host.until(PLACES, "node-1 node-1");
    host.until(&containers_on("node-2"), "0");
    assert_eq!(host.run("skiff status -o json | jq -c .restarts"), "[]");
}

#[test]
fn a_partition_leaves_containers_running_and_converges_with_no_pod_left_over_when_it_heals() {
    for (from, meanwhile) in [("everything", "silence"), ("control-plane", "Hello")] {
        let host = with_web(QUICK);
        let visit = visit_pod_on(&host, "node-2");
        host.run(&format!("skiff node partition node-2 --from {from}"));
        expect_replacement(&host);
        assert_eq!((host.run(&visit), host.run(&containers_on("node-2"))), (meanwhile.into(), "2".into()));
        host.fails("kubectl get --raw /api/v1/nodes/node-2/proxy/healthz --request-timeout 1s", "");

        host.run("skiff node heal node-2");
        host.until(&readiness("node-2"), "True");
        host.until(PLACES, "node-1 node-1");
        host.until(&containers_on("node-2"), "0");
        host.until("kubectl get node node-2 -o jsonpath='{.spec.taints}'", "");
    }
}

#[test]
fn a_partition_outlasts_the_nodes_reboot_and_ends_with_up() {
    let host = with_web("");
    host.run("skiff node partition node-2; skiff restart init --node node-2");
    host.until("skiff status | grep -c '^agent'", "2");
    host.fails("kubectl get --raw /api/v1/nodes/node-2/proxy/healthz --request-timeout 1s", "");
    host.run("skiff node stop node-1; skiff up");
    host.until("kubectl get pods -o jsonpath='{..restartCount} {..ready}'", "1 1 true true");
}

#[test]
fn simulated_nodes_break_as_real_ones_do() {
    let host = with_web(&format!("--runtime sim {QUICK}"));
    let restarts = "kubectl get pods --sort-by .spec.nodeName -o jsonpath='{..restartCount}'";
    host.run("skiff node partition node-1; skiff node stop node-2; skiff node heal node-1; skiff node start node-2");
    host.until(restarts, "0 1");
    host.run("skiff node partition node-2");
    expect_replacement(&host);
    host.run("skiff node heal node-2");
    host.until(PLACES, "node-1 node-1");

    assert_eq!(
        host.run("skiff node rm node-2; skiff node add; kubectl get nodes -o name"),
        "node-2\nnode/node-1\nnode/node-2"
    );
    host.run("skiff node rm node-1");
    host.until(PLACES, "node-2 node-2");
    host.fails("skiff node shell node-2", "simulated");
    host.fails("skiff node add --runtime containerd", "cannot gain real ones");
}

#[test]
fn a_new_node_gets_its_traits_its_images_and_a_daemon_and_no_process_restarts() {
    let host = Host::with_nodes(1);
    host.write("app.tar", skiff_tests::images::docker("app:1", "loaded"));
    host.run("skiff image load app.tar");
    host.apply(
        "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: each}, spec: {selector: {matchLabels: {a: b}},
        template: {metadata: {labels: {a: b}}, spec: {containers: [{name: app, image: 'app:1'}]}}}}",
    );
    let others = "skiff status -o json | jq -c '[.processes[] | select(.node == null or .node == \"node-1\") | .pid]'";
    let before = host.run(others);
    assert_eq!(host.run("skiff node add"), "node-2");
    host.until("kubectl logs -l a=b", "loaded\nloaded");

    host.run("skiff node add a-database-node-with-a-long-name --zone west --label node-role.kubernetes.io/db= --taint db=only:NoSchedule --size cpu=7,example.com/gpu=2");
    let traits = r"{.metadata.labels.topology\.kubernetes\.io/zone} {.spec.taints[0].value} {.status.allocatable.cpu} {.status.allocatable.example\.com/gpu}";
    assert_eq!(
        host.run(&format!(
            "kubectl get nodes -l node-role.kubernetes.io/db -o name | xargs kubectl get -o jsonpath='{traits}'"
        )),
        "west only 7 2"
    );
    assert_eq!(host.run("kubectl get pods -o name | wc -l"), "2");
    assert_eq!(host.run(others), before);
    host.fails("skiff node add node-2", "already");
    host.fails("skiff node stop node2", "the nearest is node-2");

    assert_eq!(
        host.run("skiff node shell node-2 -- sh -c 'hostname; mkdir -p /var/lib/skiff/volumes/v; exit 3' || echo $?"),
        "node-2\n3"
    );
    assert!(host.run("ctr --address $(skiff node socket node-2) -n k8s.io images list -q").contains("app:1"));
    host.fails("skiff node rm node-2", "--force");
    host.run("skiff node rm node-2 --force; skiff node rm a-database-node-with-a-long-name");
    assert_eq!(
        host.run("kubectl get nodes -o name; ls .local/share/skiff/clusters/default/nodes"),
        "node/node-1\nnode-1"
    );
}

#[test]
fn a_node_that_cannot_boot_is_not_added() {
    let host = Host::with_nodes(1);
    host.fails("touch file; skiff node add --folder file:/var/tmp", "cannot mount a folder at /var/tmp");
    assert_eq!(host.run("skiff status -o json | jq -r '.nodes[].name'; skiff node add"), "node-1\nnode-2");
}

#[test]
fn status_tells_of_restarts_and_logs_follow_a_component() {
    let host = Host::with_nodes(2);
    let _follower = host.background("skiff logs --component apiserver -f >followed");
    host.until("grep -c serving followed", "3");
    let before = host.pid("apiserver", None);
    host.run("skiff restart apiserver; skiff restart agent; skiff restart agent --node node-2; kubectl get nodes");
    assert_ne!(host.pid("apiserver", None), before);
    host.until("grep -c serving followed", "6");
    let status = host.run("skiff status");
    for line in ["apiserver once", "node-1/agent once", "node-2/agent 2 times", "SIGKILL"] {
        assert!(status.contains(line), "{status}");
    }
    host.fails("skiff restart schedular", "the nearest is scheduler");
    host.fails("skiff restart pasta", "no such pasta runs");
    host.fails("skiff logs --component agent", "--node");
    host.run("skiff logs --component containerd --node node-1");

    host.run("skiff up --name other --runtime sim --nodes 1; skiff down");
    assert_eq!(
        host.run("skiff list | awk '{ print $1, $2, $3, $4 }' | tail -n +2"),
        "default stopped 2 real\nother running 1 simulated"
    );
    host.fails("skiff node add", "skiff up");
}

#[test]
fn a_cluster_comes_back_after_the_machine_lost_power() {
    let host = with_web("");
    let id = host.json("skiff status -o json")["id"].clone();
    host.run("kill -9 $(skiff status -o json | jq '.processes | sort_by(.component != \"supervisor\")[].pid') || true");
    host.until("skiff status -o json | jq -r .state", "stopped");
    host.run(&format!("ip link delete {id} || true; skiff doctor; skiff up"));
    host.until("kubectl get pods -o jsonpath='{..restartCount} {..ready}'", "1 1 true true");
}
