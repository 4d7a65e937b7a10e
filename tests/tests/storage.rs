//! Persistent volumes, with real containers and real files.

use serde_json::{Value, json};
use skiff_tests::Host;

const FOLDERS: &str = ".local/share/skiff/clusters/default/nodes/*/skiff/volumes";

#[test]
fn a_stateful_sets_files_outlive_its_pods_and_the_cluster_and_go_as_their_policy_says() {
    let host = Host::with_nodes(2);
    let labels = json!({"app": "db"});
    let spec = json!({
        "replicas": 2,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod_spec("hostname >>/v/starts", json!({}))},
        "volumeClaimTemplates": [{"metadata": {"name": "v"}, "spec": claim_spec(json!({}))}],
    });
    host.apply(
        &json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec}).to_string(),
    );
    let await_starts = |count| {
        for pod in ["db-0", "db-1"] {
            host.until(&format!("kubectl exec {pod} -- cat /v/starts"), &vec![pod; count].join("\n"));
        }
    };
    await_starts(1);
    host.run("kubectl delete pod db-0 db-1");
    await_starts(2);
    host.run("skiff down; skiff up --offline");
    await_starts(3);

    let kept = host.run("kubectl get pvc v-db-0 -o jsonpath={.spec.volumeName}");
    host.run(&format!(r#"kubectl patch pv {kept} -p '{{"spec": {{"persistentVolumeReclaimPolicy": "Retain"}}}}'"#));
    host.run("kubectl delete statefulset db; kubectl delete pvc --all");
    host.until("kubectl get pv -o jsonpath='{..phase}'", "Released");
    host.run("kubectl delete pv --all");
    assert_eq!(host.run(&format!("cat {FOLDERS}/*/starts | uniq")), "db-0");
    host.run("skiff destroy");
    assert_eq!(host.run("find . -name starts"), "");
}

#[test]
fn a_local_volume_is_given_to_the_pods_group_and_is_never_wiped() {
    let host = Host::with_nodes(1);
    let path = host.run(
        "mkdir -p disk/part; echo old >disk/part/file; touch outside; ln -s $PWD/outside disk/link; realpath disk",
    );
    host.run("chmod -R go= disk");
    let anywhere =
        json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]}]});
    let volume = json!({
        "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "persistentVolumeReclaimPolicy": "Delete",
        "local": {"path": path}, "nodeAffinity": {"required": anywhere},
    });
    apply(&host, "PersistentVolume", "disk", volume);
    apply(&host, "PersistentVolumeClaim", "data", claim_spec(json!({"storageClassName": ""})));
    for (name, script, read_only) in [("writer", "echo new >>/v/file", false), ("reader", "true", true)] {
        let mut spec = pod_spec(script, json!({"subPath": "part"}));
        spec["volumes"] = json!([{"name": "v", "persistentVolumeClaim": {"claimName": "data", "readOnly": read_only}}]);
        spec["securityContext"] = json!({"runAsUser": 1000, "fsGroup": 2000});
        apply(&host, "Pod", name, spec);
        host.until(&format!("kubectl exec {name} -- cat /v/file"), "old\nnew");
    }
    host.fails("kubectl exec reader -- touch /v/file", "Read-only file system");
    assert_eq!(host.run("stat -c %g disk disk/part/file outside | xargs"), "2000 2000 0");

    host.run("kubectl delete pod writer reader; kubectl delete pvc data");
    host.until("kubectl get pv disk -o jsonpath={.status.phase}", "Failed");
    host.run("kubectl delete pv disk; skiff destroy");
    assert_eq!(host.run("cat disk/part/file"), "old\nnew");
}

/// Mounts the volume `v` at `/v`, with the further fields of `mount`, runs `script` and then idles.
fn pod_spec(script: &str, mut mount: Value) -> Value {
    json_patch::merge(&mut mount, &json!({"name": "v", "mountPath": "/v"}));
    let command = ["sh", "-c", &format!("trap exit TERM; {script}; sleep 3600 & wait")];
    json!({"containers": [{"name": "main", "image": "skiff.local/hello:1", "command": command, "volumeMounts": [mount]}]})
}

fn claim_spec(mut spec: Value) -> Value {
    json_patch::merge(
        &mut spec,
        &json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}),
    );
    spec
}

fn apply(host: &Host, kind: &str, name: &str, spec: Value) {
    host.apply(&json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string());
}
