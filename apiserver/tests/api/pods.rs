//! What a pod takes from other objects, and the parts of it that have a subresource.

use serde_json::json;

use crate::client::*;

#[tokio::test]
async fn a_pod_gets_its_accounts_token_and_pull_secrets_unless_it_declines() {
    let api = Api::start().await;
    let as_robot = |name| with(pod(name), json!({"spec": {"serviceAccountName": "robot"}}));
    assert_eq!(api.post(PODS, as_robot("a")).await.code, 403);
    api.create(
        "/api/v1/namespaces/default/serviceaccounts",
        with(named("robot"), json!({"imagePullSecrets": [{"name": "key"}]})),
    )
    .await;

    let spec = api.create(PODS, as_robot("a")).await["spec"].take();
    assert_eq!(spec["imagePullSecrets"], json!([{"name": "key"}]));
    assert_eq!(spec["containers"][0]["volumeMounts"][0]["name"], spec["volumes"][0]["name"]);
    assert_eq!(spec["volumes"][0]["projected"]["sources"][0]["serviceAccountToken"]["path"], "token");
    let declining = with(as_robot("b"), json!({"spec": {"automountServiceAccountToken": false}}));
    assert_eq!(api.create(PODS, declining).await["spec"].get("volumes"), None);
}

#[tokio::test]
async fn a_pod_takes_on_the_terms_of_its_runtime_class() {
    let api = Api::start().await;
    let boxed = with(pod("a"), json!({"spec": {"runtimeClassName": "box"}}));
    assert_eq!(api.post(PODS, boxed.clone()).await.code, 403);
    let terms = json!({"handler": "runsc", "overhead": {"podFixed": {"cpu": 0.25}}, "scheduling": {"nodeSelector": {"box": "yes"}}});
    api.create("/apis/node.k8s.io/v1/runtimeclasses", with(named("box"), terms)).await;
    let spec = api.create(PODS, boxed).await["spec"].take();
    assert_eq!(json!([spec["overhead"], spec["nodeSelector"]]), json!([{"cpu": "250m"}, {"box": "yes"}]));
}

#[tokio::test]
async fn an_ephemeral_container_is_added_through_its_subresource_and_stays() {
    let (api, path) = (Api::start().await, format!("{PODS}/a/ephemeralcontainers"));
    api.create(PODS, pod("a")).await;
    let debug = json!({"spec": {"hostname": "other", "ephemeralContainers": [{"name": "debug", "image": "box:1"}]}});
    assert_eq!(api.merge(&format!("{PODS}/a"), debug.clone()).await.invalid_fields(), ["spec"]);
    let pod = api.merge(&path, debug).await.json;
    assert_eq!(
        json!([pod["spec"]["ephemeralContainers"][0]["name"], pod["spec"]["hostname"], pod["metadata"]["generation"]]),
        json!(["debug", null, 2])
    );
    assert_eq!(
        api.merge(&path, json!({"spec": {"ephemeralContainers": null}})).await.invalid_fields(),
        ["spec.ephemeralContainers"]
    );
}

#[tokio::test]
async fn a_resize_changes_cpu_and_memory_but_never_the_class() {
    let (api, path) = (Api::start().await, format!("{PODS}/a/resize"));
    let sized =
        |resources| json!({"spec": {"containers": [{"name": "main", "image": "app:1", "resources": resources}]}});
    api.create(PODS, with(pod("a"), sized(json!({"requests": {"cpu": "1"}})))).await;
    let resize = async |resources| api.patch("strategic-merge-patch+json", &path, sized(resources)).await;
    assert_eq!(
        resize(json!({"requests": {"cpu": "2"}})).await.json["spec"]["containers"][0]["resources"]["requests"]["cpu"],
        "2"
    );
    assert_eq!(resize(json!({"limits": {"cpu": "2", "memory": "1Gi"}})).await.invalid_fields(), ["spec"]);
}

#[tokio::test]
async fn a_pods_row_counts_its_init_containers() {
    let api = Api::start().await;
    let inits = json!([{"name": "side", "image": "a", "restartPolicy": "Always"}, {"name": "once", "image": "a"}]);
    api.create(PODS, with(pod("a"), json!({"spec": {"initContainers": inits}}))).await;
    let running = |name| json!({"name": name, "started": true, "ready": name == "side", "state": {"running": {}}});
    api.merge(
        &format!("{PODS}/a/status"),
        json!({"status": {"initContainerStatuses": [running("side"), running("once")]}}),
    )
    .await;
    let table = api.send("GET", PODS, &[("accept", "application/json;as=Table;g=meta.k8s.io;v=v1")], "").await.json;
    assert_eq!(table["rows"][0]["cells"].as_array().unwrap()[1..3], ["1/2", "Init:1/2"]);
}
