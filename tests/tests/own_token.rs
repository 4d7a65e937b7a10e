//! A pod as a client of the API.

use std::path::Path;

use serde_json::{Value, json};
use skiff_tests::Host;

#[test]
fn a_pod_calls_the_api_with_its_own_token_and_may_do_what_a_binding_allows() {
    let host = Host::with_nodes(1);
    // With no kubeconfig, kubectl finds the server, the token and the authority as any client in a pod does.
    let kubectl = host.run("realpath \"$(which kubectl)\"");
    let mut lent = vec![(&*kubectl, "/kubectl")];
    lent.extend(["/lib", "/lib64"].into_iter().filter(|folder| Path::new(folder).exists()).map(|it| (it, it)));
    let name = |place: &str| place.replace('/', "");
    let volumes = lent.iter().map(|(path, place)| json!({"name": name(place), "hostPath": {"path": path}}));
    let mounts = lent.iter().map(|(_, place)| json!({"name": name(place), "mountPath": place, "readOnly": true}));
    let main = json!({"name": "main", "image": "skiff.local/hello:1", "volumeMounts": mounts.collect::<Value>()});
    let spec = json!({"containers": [main], "volumes": volumes.collect::<Value>()});
    host.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "client"}, "spec": spec}).to_string());
    host.run("kubectl wait pod/client --for condition=Ready --timeout 90s");

    let get = "kubectl exec client -- /kubectl get -o name";
    host.fails(&format!("{get} pods"), r#"User "system:serviceaccount:default:default" cannot list resource "pods""#);
    host.run("kubectl create rolebinding viewer --clusterrole view --serviceaccount default:default");
    assert_eq!(host.run(&format!("{get} pods")), "pod/client");
    host.fails(&format!("{get} secrets"), "forbidden");
    host.fails(&format!("{get} pods -n kube-system"), "forbidden");
}
