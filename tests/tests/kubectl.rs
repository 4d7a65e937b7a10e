//! kubectl against the API server. It sends protobuf, reads OpenAPI and works out patches as no test of ours would.

use skiff_tests::Host;

const WEB: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: main, image: 'app:1', env: [{name: A, value: a}, {name: B, value: b}]}
";

#[test]
fn apply_merges_with_what_others_have_set() {
    let host = Host::with_control_plane();
    assert_eq!(host.apply(WEB), "deployment.apps/web created");
    assert_eq!(host.apply(WEB), "deployment.apps/web unchanged");
    host.run("kubectl set env deployment/web C=c; kubectl scale deployment web --replicas 3");
    host.apply(&WEB.replace("{name: A, value: a}, ", ""));
    let shown =
        "kubectl get deployment web -o jsonpath='{.spec.replicas} {.spec.template.spec.containers[0].env[*].name}'";
    assert_eq!(host.run(shown), "3 B C");
}

#[test]
fn a_typo_is_refused_in_an_object_and_in_a_list() {
    let host = Host::with_control_plane();
    let list = |item: &str| format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{item}]}}"#);
    let map = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {}}"#;
    for manifest in [map.into(), list(map)] {
        host.write("typo.json", manifest.replace(r#""data""#, r#""date""#));
        host.fails("kubectl apply -f typo.json", r#"unknown field "date""#);
    }
    assert_eq!(host.apply(&list(map)), "configmap/a created");
}

#[test]
fn an_object_sent_as_protobuf_is_stored_as_it_would_be_from_json() {
    let host = Host::with_control_plane();
    for command in ["deployment web --image app:1 --replicas 0 --port 80", "secret generic web --from-literal a="] {
        let create = format!("kubectl create {command} -o json");
        let content = "jq -S 'del(.metadata)'";
        let from_json =
            host.run(&format!("{create} --dry-run=client | kubectl create -f - --dry-run=server -o json | {content}"));
        assert_eq!(host.run(&format!("{create} -v 8 2>sent | {content}")), from_json);
        host.run("grep -q 'Content-Type: application/vnd.kubernetes.protobuf' sent");
    }
}

#[test]
fn explain_describes_a_field_from_either_openapi() {
    let host = Host::with_control_plane();
    for output in ["plaintext", "plaintext-openapiv2"] {
        let text = host.run(&format!("kubectl explain deployment.spec.replicas -o {output}"));
        assert!(text.contains("replicas <integer>") && text.contains("Number of desired pods"), "{text}");
    }
}

#[test]
fn a_client_without_a_certificate_is_told_so() {
    let host = Host::with_control_plane();
    let server = host.run("kubectl config view --minify -o jsonpath='{.clusters[0].cluster.server}'");
    assert_eq!(host.json(&format!("curl -sk {server}/api/v1/secrets"))["code"], 401);
}

#[test]
fn a_write_is_synced_before_it_is_answered() {
    let host = Host::with_control_plane();
    host.until("kubectl get serviceaccounts -A --no-headers | wc -l", "4");
    // With every sync made to fail, no write may succeed.
    let pid = host.pid("apiserver", None).unwrap();
    let _tracer = host.background(&format!(
        "strace -f -p {pid} -e inject=fsync,fdatasync:error=EIO -e trace=fsync,fdatasync 2>traced"
    ));
    host.until("grep -c attached traced", "1");
    assert!(host.attempt("kubectl create configmap lost").is_err());
    host.run("grep -q INJECTED traced");
}
