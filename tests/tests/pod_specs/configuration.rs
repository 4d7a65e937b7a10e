//! Volumes, variables and identity.

use super::*;

fn mounts(names: &[&str]) -> Value {
    names.iter().map(|name| json!({"name": name, "mountPath": format!("/{name}")})).collect()
}

#[test]
fn volumes_wait_for_their_sources_follow_them_and_outlive_the_agent_and_the_node() {
    let host = Host::with_nodes(1);
    let volumes = json!([
        {"name": "map", "configMap": {"name": "map"}},
        {"name": "key", "secret": {"secretName": "key", "items": [{"key": "k", "path": "deep/k", "mode": 0o400}]}},
        {"name": "self", "downwardAPI": {"items": [{"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}]}},
        {"name": "disk", "emptyDir": {}},
        {"name": "ram", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}},
    ]);
    let mut all = mounts(&["map", "key", "self", "disk", "ram"]);
    all.as_array_mut().unwrap().extend([
        json!({"name": "map", "mountPath": "/etc/colour", "subPath": "colour"}),
        json!({"name": "key", "mountPath": "/map/nested"}),
    ]);
    let main = json!({"volumeMounts": all, "envFrom": [{"configMapRef": {"name": "map"}}]});
    host.run(
        "kubectl create configmap map --from-literal colour=red; kubectl create service clusterip my-db --tcp 5432",
    );
    host.apply(&pod("web", IDLE, main, json!({"volumes": volumes, "securityContext": {"runAsUser": 7, "fsGroup": 8}})));
    await_event(&host, "web", r#"volume "key" : secret "key" not found"#);
    host.run("kubectl create secret generic key --from-literal k=hush-hush");
    host.until(
        &inside("web", "echo $colour $MY_DB_SERVICE_PORT `cat /etc/colour /map/nested/deep/k`"),
        "red 5432 redhush-hush",
    );
    assert_eq!(
        host.run(&inside("web", r#"stat -Lc "%a %g" /key/deep/k /disk; stat -fc %T /key"#)),
        "440 8\n2777 8\ntmpfs"
    );
    host.fails(&inside("web", "touch /map/new"), "Read-only");
    host.fails(&inside("web", "echo kept | tee /disk/note /ram/note; head -c 2000000 /dev/zero >/ram/big"), "head: ");

    restart_agent(&host);
    host.run(r#"kubectl patch configmap map -p '{"data": {"colour": "blue"}}'; kubectl label pod web a=b"#);
    host.until(&inside("web", "cat /map/colour /self/labels /etc/colour /ram/note"), "bluea=\"b\"redkept");
    assert_eq!(host.run(&field("web", "{..restartCount}")), "0");
    let on_disk = "cd .local/share/skiff/clusters/default; grep -rl hush-hush logs nodes || true";
    assert_eq!(host.run(on_disk), "");

    host.run("skiff down; skiff up");
    host.until(&inside("web", "cat /etc/colour /key/deep/k /disk/note"), "bluehush-hushkept");
    host.run("kubectl delete pod web");
    host.until(&format!("cd {}/var/lib/skiff; find pods pods.memory -mindepth 1", node_root(&host)), "");
}

#[test]
fn a_sub_path_stays_in_its_volume_and_clean_up_spares_the_node() {
    let host = Host::with_nodes(1);
    let volumes = json!([{"name": "v", "emptyDir": {}}, {"name": "node", "hostPath": {"path": "/run/shared", "type": "DirectoryOrCreate"}}]);
    let linker = container("link", "ln -s ../.. /v/out", json!({"volumeMounts": mounts(&["v"])}));
    let part = |volume, expression| json!({"volumeMounts": [{"name": volume, "mountPath": "/part", "subPathExpr": expression}], "env": [{"name": "A", "value": "a"}]});
    host.apply(&pod("out", IDLE, part("v", "out"), json!({"volumes": volumes, "initContainers": [linker]})));
    host.apply(&pod(
        "in",
        "echo precious >/part/file",
        part("node", "$(A)/b"),
        json!({"volumes": volumes, "restartPolicy": "Never"}),
    ));
    await_event(&host, "out", "it leads out of the volume");
    host.until(&field("in", "{.status.phase}"), "Succeeded");
    host.run("kubectl delete pods --all");
    let root = node_root(&host);
    host.until(&format!("find {root}/var/lib/skiff/pods* -mindepth 1; cat {root}/run/shared/a/b/file"), "precious");
}

#[test]
fn a_pod_has_a_token_of_its_own_that_ends_with_it() {
    let host = Host::with_nodes(1);
    host.apply(&pod("web", IDLE, json!({}), json!({})));
    let folder = "/var/run/secrets/kubernetes.io/serviceaccount";
    host.until(
        &inside("web", &format!("cat {folder}/namespace; head -1 {folder}/ca.crt")),
        "default-----BEGIN CERTIFICATE-----",
    );
    let token = host.run(&inside("web", &format!("cat {folder}/token")));
    host.write(
        "review.json",
        json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}}).to_string(),
    );
    let review = "kubectl create -f review.json --validate=false -o jsonpath='{.status.user.username}'";
    assert_eq!(host.run(review), "system:serviceaccount:default:default");
    host.run("kubectl delete pod web");
    assert_eq!(host.run(review), "");
}

#[test]
fn parts_of_other_volumes_can_be_mounted_inside_a_read_only_one() {
    let host = Host::with_nodes(1);
    host.run("kubectl create configmap app --from-literal a=one --from-literal b=two");
    let volumes = json!([{"name": "app", "configMap": {"name": "app"}}, {"name": "scratch", "emptyDir": {}}]);
    let mounts = json!([
        {"name": "app", "mountPath": "/app"},
        {"name": "app", "mountPath": "/app/a", "subPath": "b"},
        {"name": "scratch", "mountPath": "/app/cache", "subPath": "part"},
    ]);
    let script = format!("cp /app/a /app/cache; cat /app/cache/a; echo; {IDLE}");
    host.apply(&pod("web", &script, json!({"volumeMounts": mounts}), json!({"volumes": volumes})));
    host.until("kubectl logs web", "two");
}
