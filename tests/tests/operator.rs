//! The example operator, used as its README says, and what the cluster's own loops do with a custom kind.

use skiff_tests::Host;

const DEFINITION: &str = include_str!("../../examples/subpool/definition.yaml");
const POOL: &str = include_str!("../../examples/subpool/pool.yaml");

#[test]
fn pools_share_out_the_nodes_and_hand_them_back() {
    let host = Host::empty();
    host.run("skiff up --runtime sim --nodes 3; skiff kubeconfig > config");
    host.apply(DEFINITION);
    let _operator = host.background(&format!("{} --kubeconfig config", env!("CARGO_BIN_EXE_subpool-under-test")));
    let members = r"kubectl get nodes -o jsonpath='{.items[*].metadata.labels.example\.com/subpool}'";

    host.apply(POOL);
    host.run("kubectl wait sp/builds --for condition=Ready");
    host.apply(&POOL.replace("builds", "web").replace("Exclusive", "Shared"));
    host.until("kubectl get sp web --no-headers | awk '{print $1, $2, $3, $4, $5}'", "web Shared 2 1 False");
    assert_eq!(host.run(members), "builds builds web");
    host.run("kubectl run guest --image any:1");
    host.until("kubectl get pod guest -o jsonpath={.spec.nodeName}", "node-3");

    host.fails(r#"kubectl patch sp web --type merge -p '{"spec": {"access": "Exclusive"}}'"#, "access is immutable");
    for (from, to, why) in [("Exclusive", "Private", "Unsupported value"), ("builds", &"x".repeat(41), "Too long")] {
        host.write("bad.yaml", POOL.replace(from, to));
        host.fails("kubectl apply -f bad.yaml", why);
    }
    assert!(host.run("kubectl explain sp.spec.size").contains("How many nodes"));

    host.run("kubectl scale sp/builds --replicas 1; kubectl wait sp/web --for condition=Ready");
    host.run("kubectl delete crd subpools.example.com");
    assert_eq!(host.run(&format!("{members}; kubectl get nodes -o jsonpath='{{.items[*].spec.taints}}'")), "");
}

#[test]
fn a_new_kind_is_collected_at_once_while_a_webhook_and_another_server_are_down() {
    let host = Host::with_control_plane();
    let namespaced = DEFINITION.replace("scope: Cluster", "scope: Namespaced");
    host.apply(&namespaced);
    host.apply(&namespaced.replace("example.com", "broken.example"));
    host.write("pool.yaml", POOL);
    host.run(
        r#"kubectl create namespace team; kubectl apply -n team -f pool.yaml; kubectl delete namespace team --timeout 20s
        sed s/example.com/broken.example/ pool.yaml | kubectl apply -f -
        kubectl get crd subpools.broken.example -o json | jq '.spec.versions += [.spec.versions[0] + {name: "v2", storage: false}]
            | .spec.conversion = {strategy: "Webhook", webhook: {conversionReviewVersions: ["v1"],
                clientConfig: {service: {namespace: "default", name: "absent"}}}}' | kubectl replace -f -"#,
    );
    host.fails("kubectl get subpools.v2.broken.example", "conversion webhook");
    host.apply(
        "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.down.example}, spec: {group: down.example,
        version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: absent}}}",
    );

    let own_a_map = r#"kubectl apply -f pool.yaml -o json | jq '{apiVersion: "v1", kind: "ConfigMap",
        metadata: {name: "owned", ownerReferences: [{apiVersion, kind, name: .metadata.name, uid: .metadata.uid}]}}' |
        kubectl create -f -"#;
    for owner in ["-f pool.yaml --cascade=foreground", "crd subpools.example.com"] {
        host.run(own_a_map);
        host.run(&format!(
            "kubectl delete {owner} --timeout 20s; kubectl wait configmap/owned --for delete --timeout 20s"
        ));
    }
}
