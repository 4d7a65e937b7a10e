//! kubectl's ways to change an object from a file, one after another on the same object.

use skiff_tests::Host;

const MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: map}, data: {a: '1', b: '1', c: '1'}}";
const DATA: &str = "kubectl get configmap map -o jsonpath={.data}";

#[test]
fn server_side_apply_takes_over_from_client_side_apply_and_hands_back() {
    let host = Host::with_control_plane();
    host.apply(MAP);
    host.run(r#"kubectl patch configmap map -p '{"data": {"c": "theirs"}}'"#);
    host.write("map.yaml", MAP.replace("a: '1', b: '1'", "a: '2', d: '2'"));
    host.fails(
        "kubectl apply --server-side -f map.yaml",
        r#"1 conflict: conflict with "kubectl-patch" using v1: .data.c"#,
    );

    host.run("sed -i \"s/, c: '1'//\" map.yaml; kubectl apply --server-side -f map.yaml");
    assert_eq!(host.run(DATA), r#"{"a":"2","c":"theirs","d":"2"}"#);
    host.apply(&MAP.replace(", b: '1', c: '1'", ""));
    assert_eq!(host.run(DATA), r#"{"a":"1","c":"theirs"}"#);
}

#[test]
fn diff_edit_replace_and_kustomize_work() {
    let host = Host::with_control_plane();
    host.write("map.yaml", MAP);
    host.write("kustomization.yaml", "resources: [map.yaml]\nlabels: [{pairs: {team: web}}]");
    host.run("kubectl apply --server-side -k .; kubectl diff --server-side -k .");
    host.run("KUBE_EDITOR='sed -i /^..a:/s/1/edited/' kubectl edit configmap map");
    host.fails("kubectl diff -k .", "-  a: edited");
    host.fails("kubectl diff --server-side -k .", "kubectl-edit");
    host.run("kubectl replace -f map.yaml");
    assert_eq!(host.run(&format!("{DATA}{{.metadata.labels}}")), r#"{"a":"1","b":"1","c":"1"}"#);
}
