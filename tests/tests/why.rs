//! `skiff why`, on real faults.

use serde_json::{Value, json};
use skiff_tests::Host;

const IMAGE: &str = "skiff.local/hello:1";

/// Waits until the answer holds every one of the `phrases`.
#[track_caller]
fn names(host: &Host, object: &str, phrases: &[&str]) {
    let look = |phrase: &&str| format!("grep -qF -e '{phrase}' answer || cat answer");
    let looks: Vec<_> = phrases.iter().map(look).collect();
    host.until(&format!("skiff why {object} > answer; {}", looks.join("; ")), "");
}

fn apply_pod(host: &Host, name: &str, container: Value, mut spec: Value) {
    spec["containers"] = json!([{"name": "main", "image": IMAGE}]);
    json_patch::merge(&mut spec["containers"][0], &container);
    spec["terminationGracePeriodSeconds"] = 0.into();
    let metadata = json!({"name": name, "labels": {"app": name}});
    host.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}).to_string());
}

fn apply_claim(host: &Host, name: &str, mut spec: Value) {
    json_patch::merge(
        &mut spec,
        &json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}),
    );
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec});
    host.apply(&claim.to_string());
}

fn mounting(claim: &str) -> Value {
    json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]})
}

#[test]
fn a_pending_pod_gets_each_nodes_verdict() {
    let host = Host::empty();
    host.run("skiff up --runtime sim --nodes 4; kubectl label nodes node-1 node-2 node-3 disk=ssd");
    host.run("kubectl cordon node-1; kubectl taint node node-2 team=a:NoSchedule");
    apply_pod(&host, "big", json!({"resources": {"requests": {"cpu": "9"}}}), json!({"nodeSelector": {"disk": "ssd"}}));
    let verdicts = [
        "pod/big is pending: it fits on none of 4 nodes",
        "node-1: it is cordoned",
        "node-2: the pod does not tolerate its taint team=a",
        "node-3: too little cpu: the pod requests 9, and 8 of 8 is free",
        "node-4: it lacks the label disk=ssd",
    ];
    names(&host, "pod/big", &verdicts);

    host.run("skiff loop pause scheduler");
    apply_pod(&host, "small", json!({}), json!({}));
    names(&host, "pod small", &["would go to node-3", "the scheduler loop is paused"]);
}

#[test]
fn a_crash_loop_names_how_the_container_ends_and_quotes_its_log_as_text() {
    let host = Host::with_nodes(1);
    apply_pod(&host, "crash", json!({"command": ["sh", "-c", r"printf 'no \033[2Jdatabase\n'; exit 3"]}), json!({}));
    let glutton = json!({"command": ["tail", "/dev/zero"], "resources": {"limits": {"memory": "24Mi"}}});
    apply_pod(&host, "glutton", glutton, json!({}));
    apply_pod(&host, "typo", json!({"command": ["/no/such"]}), json!({}));
    let probe = json!({"exec": {"command": ["false"]}, "periodSeconds": 1, "failureThreshold": 1});
    apply_pod(&host, "sick", json!({"livenessProbe": probe}), json!({}));

    names(&host, "pod/crash", &["container main keeps crashing", "exit code 3", r"log: no \u{1b}[2Jdatabase"]);
    names(&host, "pod/glutton", &["more memory than its limit of 24Mi"]);
    names(&host, "pod/typo", &["its command could not be run", "/no/such"]);
    names(&host, "pod/sick", &["Liveness probe failed"]);
}

#[test]
fn a_stuck_rollout_is_followed_down_to_the_failed_pull() {
    let host = Host::with_nodes(1);
    host.run(&format!("kubectl create deployment web --image {IMAGE} --replicas 2; kubectl rollout status deploy/web"));
    names(&host, "deploy/web", &["deployment/web is as its spec asks"]);
    host.run(r#"kubectl patch deploy/web -p '{"spec": {"progressDeadlineSeconds": 2}}'"#);
    host.run("kubectl set image deploy/web hello=registry.invalid/web:2");
    let chain = [
        "the rollout of deployment/web is stuck past its deadline: it has 1 of 2 pods of the new template, and 2 of the old",
        "wants 1 pod, and has 1: 0 ready",
        "container hello cannot pull its image registry.invalid/web:2",
        "failed to resolve",
    ];
    names(&host, "deploy/web", &chain);
    let answer = host.json("skiff why deploy/web -o json");
    assert!(answer["causes"][0]["causes"][0]["text"].as_str().unwrap().starts_with("pod/web-"), "{answer}");

    host.run("kubectl create quota few --hard pods=0; kubectl create deployment late --image web:1");
    names(&host, "deploy/late", &["its pods are refused", "exceeded quota: few"]);
}

#[test]
fn a_service_without_endpoints_blames_its_selector_its_port_or_its_pods() {
    let host = Host::with_nodes(1);
    apply_pod(&host, "web", json!({}), json!({}));
    apply_pod(&host, "deaf", json!({"readinessProbe": {"tcpSocket": {"port": 81}, "periodSeconds": 1}}), json!({}));
    host.run("kubectl create service clusterip wbe --tcp 80; kubectl expose pod deaf --port 80");
    host.run("kubectl expose pod web --port 80; kubectl expose pod web --name named --port 80 --target-port http");

    names(&host, "svc/web", &["service/web leads to 1 ready endpoint"]);
    names(&host, "svc/wbe", &["no pod matches its selector app=wbe", "the nearest is pod/web, with app=web"]);
    names(&host, "svc/named", &[r#"its targetPort is "http", and no pod has a port of that name"#]);
    names(&host, "svc/deaf", &["has no endpoints: it selects 1 pod, and none is ready", "Readiness probe failed"]);
}

#[test]
fn an_unbound_claim_names_its_class_or_waits_for_its_pod() {
    let host = Host::with_nodes(1);
    apply_claim(&host, "typo", json!({"storageClassName": "lcoal"}));
    apply_claim(&host, "unused", json!({}));
    apply_pod(&host, "db", json!({}), mounting("typo"));

    names(&host, "pvc/typo", &[r#"there is no storage class named "lcoal""#, "help: the nearest is"]);
    names(
        &host,
        "pod/db",
        &["pod/db is pending", r#"persistentvolumeclaim/typo is not bound: there is no storage class"#],
    );
    names(&host, "pvc/unused", &["only once a pod that uses it has a node", "no pod uses it"]);
}

#[test]
fn a_deletion_names_the_finalizer_that_holds_it_and_its_help_works() {
    let host = Host::with_nodes(1);
    apply_claim(&host, "data", json!({}));
    apply_pod(&host, "db", json!({}), mounting("data"));
    host.run("kubectl wait pod/db --for condition=Ready; kubectl delete pvc data --wait=false");
    names(
        &host,
        "pvc/data",
        &["the finalizer kubernetes.io/pvc-protection holds it until no pod uses it", "pod/db is running"],
    );

    host.run("kubectl create namespace shop; kubectl -n shop create configmap books --from-literal a=b");
    host.run(r#"kubectl -n shop patch cm books --field-manager clerk -p '{"metadata": {"finalizers": ["example.com/audit"]}}'"#);
    host.run("kubectl delete namespace shop --wait=false");
    let chain =
        ["until it is empty", "configmap/books has been deleted", "example.com/audit holds it", "put there by clerk"];
    names(&host, "namespace/shop", &chain);
    host.run("grep -o 'kubectl patch.*' answer | sh; kubectl wait namespace/shop --for delete");
}

#[test]
fn an_unknown_object_gets_the_nearest_names() {
    let host = Host::with_control_plane();
    host.run(
        "kubectl create deployment shop --image web:1; kubectl -n kube-system create deployment far --image web:1",
    );
    host.fails("skiff why deploy/shpo", "the nearest is shop");
    host.fails("skiff trace deploy/shpo --once", "the nearest is shop");
    host.fails("skiff why deploy/far", "add `-n kube-system`");
    host.fails("skiff why deploymnet/shop", "the nearest are deployments");
    host.fails("skiff why shop", "write it as KIND/NAME");
    names(&host, "deploy/far -n kube-system", &["there are no nodes"]);
}
