//! An extension API server in a pod.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use skiff_tests::Host;

const TERMS: &str = "kubectl -n kube-system get configmap extension-apiserver-authentication";
const AVAILABILITY: &str = "kubectl get apiservice v1.skiff.test -o jsonpath={..reason}";

#[test]
fn a_server_in_a_pod_is_discovered_and_told_who_asks_and_its_death_stops_nothing_else() {
    let host = Host::with_nodes(1);
    let authority = host.issue("pki", "visitors.default.svc");
    host.run(&format!("{TERMS} -o jsonpath={{.data.requestheader-client-ca-file}} >pki/proxy.crt"));
    host.serve_in_pod("visitors", env!("CARGO_BIN_EXE_visitor-api"), "pki");
    let spec = json!({"group": "skiff.test", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1,
        "service": {"namespace": "default", "name": "visitors"}, "caBundle": BASE64_STANDARD.encode(authority.certificate())});
    let service = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
        "metadata": {"name": "v1.skiff.test"}, "spec": spec});
    host.apply(&service.to_string());
    host.until(AVAILABILITY, "Passed");

    let as_ann = "kubectl --as ann get visitor me -o jsonpath={.seen}";
    host.fails(as_ann, r#"User "ann" cannot get resource "visitors""#);
    host.run("kubectl create clusterrolebinding ann --clusterrole cluster-admin --user ann");
    assert_eq!(host.run(as_ann), "ann through front-proxy-client");

    host.run("kubectl delete pod visitors --grace-period 1");
    host.until(AVAILABILITY, "FailedDiscoveryCheck");
    host.fails("kubectl get --raw /apis/skiff.test/v1/visitors/me", r#"no endpoints available for service "visitors""#);
    assert_eq!(host.run("kubectl get nodes -o name"), "node/node-1");
}
