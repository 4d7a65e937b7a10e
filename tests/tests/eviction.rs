//! What nodes do when their machine runs short, and when a pod takes more of the disk than it may.

use serde_json::{Value, json};
use skiff_tests::Host;

const EVICTED: &str = r#"kubectl get pods -o jsonpath='{.items[?(@.status.reason=="Evicted")].metadata.name}'"#;
const TAINTS: &str = "kubectl get nodes -o jsonpath='{..taints[*].key}'";

fn pod(name: &str, node: &str, script: &str) -> Value {
    let command = ["sh", "-c", &format!("{script}; trap exit TERM; sleep 3600 & wait")];
    let main = json!({"name": "main", "image": "skiff.local/hello:1", "command": command});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"nodeName": node, "containers": [main]}})
}

fn start(host: &Host, pods: &[Value]) {
    host.apply(&json!({"apiVersion": "v1", "kind": "List", "items": pods}).to_string());
    host.run("kubectl wait pods --all --for condition=Ready --timeout 90s");
}

#[test]
fn a_full_disk_costs_the_pod_that_filled_it_and_none_on_another_node() {
    let host = Host::empty();
    // The host's folder is a tmpfs of the test's own.
    host.run("mount -o remount,size=400M .; skiff up --offline --nodes 2 --min-free-disk 300Mi");
    start(&host, &[pod("hog", "node-1", "true"), pod("near", "node-1", "true"), pod("far", "node-2", "true")]);
    assert_eq!(host.run(TAINTS), "");
    host.run("kubectl exec hog -- sh -c 'dd if=/dev/zero of=/big bs=1M count=120'");
    host.until(TAINTS, "node.kubernetes.io/disk-pressure node.kubernetes.io/disk-pressure");
    host.until("kubectl get pod hog -o jsonpath='{.status.phase} {.status.reason}'", "Failed Evicted");
    host.until("kubectl get nodes -o jsonpath='{..annotations.skiff\\.dev/next-eviction}'", "");
    assert_eq!(host.run(EVICTED), "hog");
}

#[test]
fn a_lack_of_memory_evicts_one_pod_at_a_time_and_last_those_within_their_requests() {
    let host = Host::with_nodes(2);
    let mut modest = pod("modest", "node-1", "x=$(seq 1000000)");
    modest["spec"]["containers"][0]["resources"] = json!({"requests": {"memory": "200Mi"}});
    start(&host, &[modest, pod("unasked", "node-2", "true")]);
    host.run("skiff up --min-free-memory 1Ei --min-free-pids 1G");
    host.until(EVICTED, "unasked");
    let pressed = r#"kubectl get node node-1 -o jsonpath='{.status.conditions[?(@.status=="True")].type}'"#;
    assert_eq!(host.run(pressed), "Ready MemoryPressure PIDPressure");
    host.until(EVICTED, "modest unasked");
    host.apply(&pod("late", "node-1", "true").to_string());
    let refusal = "Evicted Pod was rejected: The node had condition: [MemoryPressure PIDPressure].";
    host.until("kubectl get pod late -o jsonpath='{.status.reason} {.status.message}'", refusal);
    let disruption =
        r#"kubectl get pod unasked -o jsonpath='{.status.conditions[?(@.type=="DisruptionTarget")].reason}'"#;
    assert_eq!(host.run(disruption), "TerminationByKubelet");
    assert!(host.run("kubectl events --for pod/unasked").contains("The node was low on resource: memory."));
}

#[test]
fn a_pod_that_exceeds_its_own_storage_limit_is_evicted() {
    let host = Host::with_nodes(1);
    let limited = |name, script| {
        let mut pod = pod(name, "node-1", script);
        pod["spec"]["containers"][0]["resources"] = json!({"limits": {"ephemeral-storage": "2Mi"}});
        pod
    };
    let mut filler = pod("filler", "node-1", "true");
    filler["spec"]["volumes"] = json!([{"name": "scratch", "emptyDir": {"sizeLimit": "1Mi"}}]);
    filler["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "scratch", "mountPath": "/scratch"}]);
    start(&host, &[filler, limited("logger", "true"), limited("within", "seq 1000 >/file"), limited("writer", "true")]);
    host.run("kubectl exec writer -- dd if=/dev/zero of=/file bs=1M count=3");
    host.run("kubectl exec logger -- sh -c 'seq 100000 >/proc/1/fd/1'");
    host.run("kubectl exec filler -- dd if=/dev/zero of=/scratch/file bs=1M count=2");
    host.until(EVICTED, "filler logger writer");
    host.until("find .local/share/skiff -path '*/scratch/file'", "");
    assert!(host.run("kubectl get pod writer -o jsonpath='{.status.message}'").contains("limit of containers 2Mi"));
}
