use futures::future::join_all;
use serde_json::{Value, json};

use super::*;
use crate::client::*;

async fn under(plural: &str, spec: Value) -> Api {
    let api = Api::start().await;
    api.create(&format!("{DEFAULT}/{plural}"), with(named("a"), json!({"spec": spec}))).await;
    api
}

fn asking(name: &str, resources: Value) -> Value {
    let mut pod = pod(name);
    pod["spec"]["containers"][0]["resources"] = resources;
    pod
}

fn cpu(name: &str, amount: &str) -> Value {
    asking(name, json!({"requests": {"cpu": amount}}))
}

#[tokio::test]
async fn a_limit_range_fills_what_is_open_and_names_each_bound_that_is_broken() {
    let container =
        json!({"type": "Container", "min": {"cpu": "100m"}, "max": {"cpu": "2"}, "maxLimitRequestRatio": {"cpu": "2"}});
    let api = under("limitranges", json!({"limits": [container, {"type": "Pod", "max": {"memory": "1Gi"}}]})).await;
    let made = api.create(PODS, asking("a", json!({"limits": {"memory": "1Mi"}}))).await;
    let amounts = json!({"cpu": "2", "memory": "1Mi"});
    assert_eq!(made["spec"]["containers"][0]["resources"], json!({"limits": amounts, "requests": amounts}));
    assert_eq!(made["status"]["qosClass"], "Guaranteed");

    let why = "pods \"b\" is forbidden: [minimum cpu usage per Container is 100m, but request is 10m, \
        cpu max limit to request ratio per Container is 2, but provided ratio is 200.000000, \
        maximum memory usage per Pod is 1Gi.  No limit is specified]";
    assert_eq!(refusal(&api.post(PODS, cpu("b", "10m")).await), (403, why));
}

#[tokio::test(flavor = "multi_thread")]
async fn creates_that_come_together_never_overspend() {
    let folder = tempfile::tempdir().unwrap();
    let api = Api::on(skiff_apiserver::Store::open(folder.path()).unwrap()).await;
    let hard = json!({"cpu": "1", "count/configmaps": "5"});
    api.create(&format!("{DEFAULT}/resourcequotas"), with(named("a"), json!({"spec": {"hard": hard}}))).await;
    for (path, room) in [(PODS, 3), (MAPS, 5)] {
        let posts = (0..40).map(|number| {
            let api = api.clone();
            tokio::spawn(async move { api.post(path, cpu(&format!("n{number}"), "300m")).await })
        });
        join_all(posts).await;
        assert_eq!(api.get(path).await.names().len(), room);
    }
}

#[tokio::test]
async fn room_is_free_as_soon_as_a_pod_has_ended_and_a_dry_run_takes_none() {
    let api = under("resourcequotas", json!({"hard": {"requests.cpu": "1", "pods": "9"}})).await;
    api.create(&format!("{PODS}?dryRun=All"), cpu("a", "1")).await;
    api.create(PODS, cpu("a", "600m")).await;
    let why = "pods \"b\" is forbidden: exceeded quota: a, requested: requests.cpu=500m, used: requests.cpu=600m, \
        limited: requests.cpu=1";
    assert_eq!(refusal(&api.post(&format!("{PODS}?dryRun=All"), cpu("b", "500m")).await), (403, why));
    assert!(
        refusal(&api.post(PODS, pod("b")).await).1.ends_with("failed quota: a: must specify requests.cpu for: main")
    );

    api.merge(&format!("{PODS}/a/status"), json!({"status": {"phase": "Succeeded"}})).await;
    api.create(PODS, cpu("b", "1")).await;
}

#[tokio::test]
async fn an_update_is_charged_only_for_what_it_adds() {
    // The Service `kubernetes` is the first.
    let api = under("resourcequotas", json!({"hard": {"services": "2", "services.nodeports": "0"}})).await;
    api.create(&format!("{DEFAULT}/services"), with(named("a"), json!({"spec": {"ports": [{"port": 80}]}}))).await;
    let path = format!("{DEFAULT}/services/a");
    assert_eq!(api.merge(&path, json!({"metadata": {"labels": {"a": "b"}}})).await.code, 200);
    assert_eq!(api.merge(&path, json!({"spec": {"type": "NodePort"}})).await.code, 403);
}

#[tokio::test]
async fn a_scoped_quota_leaves_other_pods_alone() {
    let api = under("resourcequotas", json!({"hard": {"pods": "0"}, "scopes": ["BestEffort"]})).await;
    assert_eq!([api.post(PODS, pod("a")).await.code, api.post(PODS, cpu("b", "1")).await.code], [403, 201]);
}

#[tokio::test]
async fn a_quota_bounds_an_extended_resource() {
    let api = under("resourcequotas", json!({"hard": {"requests.example.com/gpu": "3"}})).await;
    let two = |name| asking(name, json!({"limits": {"example.com/gpu": "2"}}));
    api.create(PODS, two("a")).await;
    api.create(PODS, pod("b")).await;
    let why = "pods \"c\" is forbidden: exceeded quota: a, requested: requests.example.com/gpu=2, \
        used: requests.example.com/gpu=2, limited: requests.example.com/gpu=3";
    assert_eq!(refusal(&api.post(PODS, two("c")).await), (403, why));
}
