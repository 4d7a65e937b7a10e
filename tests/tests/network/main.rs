//! Services, DNS, Ingress and NetworkPolicy, as the host and pods meet them.

mod dns;
mod ingress;
mod policy;
mod services;

use serde_json::{Value, json};
use skiff_tests::Host;

/// Answers on port 8080 with its name (and on 8081), on `/cgi-bin/peer` with its client's address, and on
/// `/cgi-bin/headers` with the request's.
const SERVER: &str = r#"trap 'exit 0' TERM; mkdir -p /www/cgi-bin; hostname >/www/index.html
    printf '#!/bin/sh\necho; echo $REMOTE_ADDR | tr -d "[]" | sed s/::ffff://' >/www/cgi-bin/peer
    printf '#!/bin/sh\necho; env | grep ^HTTP_' >/www/cgi-bin/headers; chmod +x /www/cgi-bin/*
    httpd -f -p 8080 -h /www & httpd -f -p 8081 -h /www & wait"#;

/// A host whose firewall forwards nothing, as with Docker or ufw.
fn guarded_host(nodes: usize) -> Host {
    let host = Host::empty();
    host.run(
        "nft 'add table ip guard; add chain ip guard forward { type filter hook forward priority 0; policy drop; }'",
    );
    host.run(&format!("skiff up --offline --nodes {nodes}"));
    host
}

/// A pod that runs [`SERVER`], and has the machine's own curl, dig and perl.
fn pod(name: &str, node: &str, labels: Value) -> Value {
    let folders = ["/usr", "/lib", "/lib64"].into_iter().filter(|folder| std::path::Path::new(folder).exists());
    let (volumes, mounts): (Vec<_>, Vec<_>) = folders
        .map(|folder| {
            (
                json!({"name": &folder[1..], "hostPath": {"path": folder}}),
                json!({"name": &folder[1..], "mountPath": folder, "readOnly": true}),
            )
        })
        .unzip();
    let container = json!({"name": "main", "image": "skiff.local/hello:1", "command": ["sh", "-c", SERVER], "volumeMounts": mounts,
        "env": [{"name": "PATH", "value": "/bin:/usr/bin"}], "ports": [{"name": "http", "containerPort": 8080}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels},
        "spec": {"nodeName": node, "containers": [container], "volumes": volumes}})
}

/// For the pods labelled `app=APP`, from port 80 to their port `http`.
fn service(name: &str, app: &str, spec: Value) -> Value {
    let usual = json!({"selector": {"app": app}, "ports": [{"name": "http", "port": 80, "targetPort": "http"}]});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": with(usual, spec)})
}

fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

/// And waits for every pod.
fn apply(host: &Host, objects: impl IntoIterator<Item = Value>) {
    host.apply(&objects.into_iter().map(|object| format!("---\n{object}\n")).collect::<String>());
    host.run("kubectl wait pods --all --all-namespaces --for condition=Ready --timeout 90s");
}

fn field(host: &Host, object: &str, path: &str) -> String {
    host.run(&format!("kubectl get {object} -o jsonpath='{{{path}}}'"))
}

/// The host's end of its link to the cluster.
fn own_address(host: &Host) -> String {
    host.run("ip -json -4 address show scope global | jq -r '.[].addr_info[].local // empty'")
}

fn inside(pod: &str, script: &str) -> String {
    format!("kubectl exec {pod} -- sh -c '{}'", script.replace('\'', r"'\''"))
}

/// A script that prints, in one line, each different answer to twenty connections.
fn answers(url: &str) -> String {
    format!("for n in $(seq 20); do curl -sS -m 2 {url}; done | sort -u | xargs")
}
