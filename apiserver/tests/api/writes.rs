//! Create, update, patch, apply and the subresources.

use serde_json::{Value, json};
use skiff_apiserver::Store;

use crate::client::*;

#[tokio::test]
async fn a_new_pod_gets_an_identity_defaults_and_a_fresh_status() {
    let resources = json!({"limits": {"cpu": 1, "memory": "1Gi"}});
    let spec = json!({"containers": [{"name": "main", "image": "app", "resources": resources}]});
    let sent = json!({"metadata": {"generateName": "web-"}, "spec": spec, "status": {"phase": "Running"}});
    let pod = Api::start().await.create(PODS, sent).await;
    assert_eq!(pod["metadata"]["name"].as_str().unwrap().strip_prefix("web-").unwrap().len(), 5);
    assert_eq!(pod["metadata"]["generation"], 1);
    assert_eq!(pod["metadata"]["managedFields"][0]["manager"], "tester");
    assert_eq!(pod["spec"]["containers"][0]["imagePullPolicy"], "Always");
    assert_eq!(pod["spec"]["containers"][0]["resources"]["requests"], json!({"cpu": "1", "memory": "1Gi"}));
    assert_eq!(pod["spec"]["tolerations"][1]["key"], "node.kubernetes.io/unreachable");
    assert_eq!(pod["status"], json!({"phase": "Pending", "qosClass": "Guaranteed"}));
}

#[tokio::test]
async fn a_dry_run_answers_as_a_write_would_and_stores_nothing() {
    let api = Api::start().await;
    assert_eq!(api.create(&format!("{PODS}?dryRun=All"), pod("a")).await["status"]["phase"], "Pending");
    assert_eq!(api.get(&format!("{PODS}/a")).await.code, 404);
    let stored = api.create(MAPS, named("a")).await;
    assert_eq!(api.merge(&format!("{MAPS}/a?dryRun=All"), json!({"data": {"a": "b"}})).await.json["data"]["a"], "b");
    assert_eq!(api.send("DELETE", &format!("{MAPS}/a?dryRun=All"), &[], "{}").await.json["status"], "Success");
    assert_eq!(api.get(&format!("{MAPS}/a")).await.json, stored);
}

#[tokio::test]
async fn a_stale_version_conflicts_and_a_write_that_changes_nothing_keeps_its_version() {
    let (api, path) = (Api::start().await, format!("{MAPS}/a"));
    let first = api.create(MAPS, named("a")).await;
    let second = api.put(&path, &with(first.clone(), json!({"data": {"a": "b"}}))).await;
    assert_eq!(second.headers["skiff-revision"], version(&second.json));
    assert!(!second.headers.contains_key("skiff-unchanged"));
    assert_eq!(api.put(&path, &first).await.json["reason"], "Conflict");
    let again = api.put(&path, &second.json).await;
    assert_eq!((&again.json, again.headers["skiff-unchanged"].as_bytes()), (&second.json, &b"true"[..]));
}

#[tokio::test(flavor = "multi_thread")]
async fn patches_that_race_all_land() {
    let folder = tempfile::tempdir().unwrap();
    let (api, path) = (Api::on(Store::open(folder.path()).unwrap()).await, &format!("{MAPS}/a"));
    api.create(MAPS, named("a")).await;
    let patches = (0..30).map(|key| api.merge(path, json!({"data": {key.to_string(): "x"}})));
    assert!(futures::future::join_all(patches).await.iter().all(|reply| reply.code == 200));
    assert_eq!(api.get(path).await.json["data"].as_object().unwrap().len(), 30);
}

#[tokio::test]
async fn spec_and_status_are_written_apart_and_only_the_spec_counts_generations() {
    let (api, path) = (Api::start().await, format!("{DEPLOYMENTS}/web"));
    api.create(DEPLOYMENTS, deployment("web")).await;
    let seen =
        |it: serde_json::Value| json!([it["metadata"]["generation"], it["spec"]["replicas"], it["status"]["replicas"]]);
    let both = |count| json!({"spec": {"replicas": count}, "status": {"replicas": count}});
    assert_eq!(seen(api.merge(&path, both(5)).await.json), json!([2, 5, null]));
    assert_eq!(seen(api.merge(&format!("{path}/status"), both(7)).await.json), json!([2, 5, 7]));
}

#[tokio::test]
async fn scale_shows_and_sets_the_replicas() {
    let (api, path) = (Api::start().await, format!("{DEPLOYMENTS}/web/scale"));
    api.create(DEPLOYMENTS, deployment("web")).await;
    let scale = api.get(&path).await.json;
    assert_eq!(scale["status"], json!({"replicas": 0, "selector": "app=web"}));
    assert_eq!(
        api.put(&path, &with(scale.clone(), json!({"spec": {"replicas": null}}))).await.json["spec"]["replicas"],
        0
    );
    assert_eq!(api.put(&path, &scale).await.code, 409);
    assert_eq!(api.merge(&path, json!({"spec": {"replicas": -1}})).await.invalid_fields(), ["spec.replicas"]);
    assert_eq!(api.get(&format!("{DEPLOYMENTS}/web")).await.json["metadata"]["generation"], 2);
}

#[tokio::test]
async fn each_type_of_patch_can_change_an_image() {
    let (api, path) = (Api::start().await, format!("{PODS}/a"));
    api.create(PODS, with(pod("a"), json!({"spec": {"automountServiceAccountToken": false}}))).await;
    let replace = json!([{"op": "replace", "path": "/spec/containers/0/image", "value": "app:2"}]);
    assert_eq!(api.patch("json-patch+json", &path, replace).await.json["spec"]["containers"][0]["image"], "app:2");
    let by_name = |image| json!({"spec": {"containers": [{"name": "main", "image": image}]}});
    assert_eq!(
        api.patch("strategic-merge-patch+json", &path, by_name("app:3")).await.json["spec"]["containers"][0]["image"],
        "app:3"
    );
    assert_eq!(api.merge(&path, by_name("app:4")).await.json["spec"]["containers"][0]["image"], "app:4");
}

#[tokio::test]
async fn an_apply_creates_and_then_conflicts_with_a_scale() {
    let (api, path) = (Api::start().await, format!("{DEPLOYMENTS}/web?fieldManager=files"));
    let config = with(deployment("web"), json!({"spec": {"replicas": 2}}));
    let created = api.patch("apply-patch+yaml", &path, config.clone()).await;
    assert_eq!(created.code, 201);
    assert_eq!(api.patch("apply-patch+yaml", &path, config.clone()).await.json, created.json);
    api.merge(&format!("{DEPLOYMENTS}/web/scale"), json!({"spec": {"replicas": 9}})).await;
    let refused = api.patch("apply-patch+yaml", &path, config.clone()).await;
    assert_eq!((refused.code, &refused.json["details"]["causes"][0]["field"]), (409, &json!(".spec.replicas")));
    assert_eq!(api.patch("apply-patch+yaml", &format!("{path}&force=true"), config).await.json["spec"]["replicas"], 2);
}

#[tokio::test(start_paused = true)]
async fn an_apply_of_what_the_server_drops_writes_nothing_and_a_null_clears_a_field() {
    let api = Api::start().await;
    let apply = async |config: &Value| {
        api.patch("apply-patch+yaml", &format!("{DEPLOYMENTS}/web?fieldManager=a&force=true"), config.clone()).await
    };
    let mut config = with(deployment("web"), json!({"spec": {"paused": false}}));
    apply(&config).await;
    tokio::time::advance(std::time::Duration::from_secs(5)).await;
    assert!(apply(&config).await.headers.contains_key("skiff-unchanged"));

    api.merge(&format!("{DEPLOYMENTS}/web"), json!({"spec": {"minReadySeconds": 5}})).await;
    config["spec"]["minReadySeconds"] = Value::Null;
    assert_eq!(apply(&config).await.json["spec"].get("minReadySeconds"), None);
}

#[tokio::test]
async fn an_apply_conflicts_with_the_owner_of_a_field_that_another_version_names_differently() {
    let api = Api::start().await;
    let apply = async |version: &str, spec: Value| {
        let path = format!(
            "/apis/autoscaling/{version}/namespaces/default/horizontalpodautoscalers/web?fieldManager={version}"
        );
        let config =
            json!({"apiVersion": format!("autoscaling/{version}"), "kind": "HorizontalPodAutoscaler", "spec": spec});
        api.patch("apply-patch+yaml", &path, config).await.json
    };
    let web = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    apply("v1", json!({"scaleTargetRef": web, "maxReplicas": 3, "targetCPUUtilizationPercentage": 50})).await;
    let cpu = json!({"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 70}});
    let refusal = apply("v2", json!({"metrics": [{"type": "Resource", "resource": cpu}]})).await;
    assert_eq!(refusal["details"]["causes"][0]["field"], ".spec.targetCPUUtilizationPercentage");
}

#[tokio::test]
async fn a_pod_is_bound_once() {
    let (api, path) = (Api::start().await, format!("{PODS}/a/binding"));
    api.create(PODS, pod("a")).await;
    api.create(&path, with(named("a"), json!({"target": {"name": "node-1"}}))).await;
    assert_eq!(api.post(&path, with(named("a"), json!({"target": {"name": "node-2"}}))).await.code, 409);
    let pod = api.get(&format!("{PODS}/a")).await.json;
    assert_eq!(
        (&pod["spec"]["nodeName"], &pod["status"]["conditions"][0]["type"]),
        (&json!("node-1"), &json!("PodScheduled"))
    );
}

#[tokio::test]
async fn a_binding_may_be_sent_to_its_own_collection() {
    let (api, path) = (Api::start().await, "/api/v1/namespaces/default/bindings");
    api.create(PODS, pod("a")).await;
    let bind = async |name| api.post(path, with(named(name), json!({"target": {"name": "node-1"}}))).await.code;
    assert_eq!([bind("a").await, bind("a").await, bind("b").await, bind("").await], [201, 409, 404, 400]);
    assert_eq!(api.get(&format!("{PODS}/a")).await.json["spec"]["nodeName"], "node-1");
}

#[tokio::test]
async fn a_job_gets_a_selector_of_its_own() {
    let template = json!({"spec": with(pod("a")["spec"].take(), json!({"restartPolicy": "Never"}))});
    let job = Api::start()
        .await
        .create("/apis/batch/v1/namespaces/default/jobs", with(named("a"), json!({"spec": {"template": template}})))
        .await;
    assert_eq!(
        job["spec"]["selector"],
        json!({"matchLabels": {"batch.kubernetes.io/controller-uid": job["metadata"]["uid"]}})
    );
    assert_eq!(job["spec"]["template"]["metadata"]["labels"]["job-name"], "a");
    assert_eq!(
        json!([job["spec"]["completions"], job["spec"]["parallelism"], job["spec"]["backoffLimit"]]),
        json!([1, 1, 6])
    );
}

#[tokio::test]
async fn an_event_is_one_object_in_both_groups() {
    let api = Api::start().await;
    let event = json!({"message": "hello", "count": 2, "involvedObject": {"namespace": "default", "name": "web"}});
    api.create("/api/v1/namespaces/default/events", with(named("e"), event)).await;
    let other = api.get("/apis/events.k8s.io/v1/events?fieldSelector=regarding.name=web").await.json["items"][0].take();
    assert_eq!(
        json!([other["apiVersion"], other["note"], other["deprecatedCount"]]),
        json!(["events.k8s.io/v1", "hello", 2])
    );
}

#[tokio::test]
async fn a_field_that_nothing_acts_on_gets_a_warning() {
    let asked =
        json!({"spec": {"template": {"spec": {"volumes": [{"name": "data", "nfs": {"server": "far", "path": "/"}}]}}}});
    let api = Api::start().await;
    assert_eq!(api.post(DEPLOYMENTS, deployment("plain")).await.warnings(), [""; 0]);
    let reply = api.post(DEPLOYMENTS, with(deployment("web"), asked)).await;
    assert_eq!(
        reply.warnings(),
        [r#"299 - "spec.template.spec.volumes[0].nfs: not supported by skiff: a pod that sets it does not start""#]
    );
}
