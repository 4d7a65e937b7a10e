//! Grace periods, finalizers, preconditions and namespaces.

use serde_json::json;

use crate::client::*;

#[tokio::test(start_paused = true)]
async fn a_running_pod_gets_its_grace_period_which_can_only_shrink() {
    let (api, path) = (Api::start().await, format!("{PODS}/a"));
    api.create(PODS, with(pod("a"), json!({"spec": {"nodeName": "node-1"}}))).await;
    for (query, end) in
        [("", "12:00:30"), ("?gracePeriodSeconds=60", "12:00:30"), ("?gracePeriodSeconds=5", "12:00:05")]
    {
        assert_eq!(
            api.delete(&format!("{path}{query}")).await.json["metadata"]["deletionTimestamp"],
            format!("2025-01-01T{end}Z")
        );
    }
    api.delete(&format!("{path}?gracePeriodSeconds=0")).await;
    assert_eq!(api.get(&path).await.code, 404);
}

#[tokio::test(start_paused = true)]
async fn an_endless_grace_period_can_be_shortened() {
    let api = Api::start().await;
    api.create(PODS, with(pod("a"), json!({"spec": {"nodeName": "node-1"}}))).await;
    api.delete(&format!("{PODS}/a?gracePeriodSeconds={}", i64::MAX)).await;
    let shortened = api.delete(&format!("{PODS}/a?gracePeriodSeconds=5")).await;
    assert_eq!(shortened.json["metadata"]["deletionTimestamp"], "2025-01-01T12:00:05Z");
}

#[tokio::test]
async fn a_pod_on_no_node_goes_at_once() {
    let api = Api::start().await;
    api.create(PODS, pod("a")).await;
    api.delete(&format!("{PODS}/a")).await;
    assert_eq!(api.get(&format!("{PODS}/a")).await.code, 404);
}

#[tokio::test]
async fn an_object_stays_until_its_last_finalizer_goes() {
    let (api, path) = (Api::start().await, format!("{MAPS}/a"));
    let finalizers = |names| json!({"metadata": {"finalizers": names}});
    api.create(MAPS, with(named("a"), finalizers(json!(["example.com/a"])))).await;
    assert!(api.delete(&path).await.json["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(api.merge(&path, finalizers(json!(["example.com/b"]))).await.invalid_fields(), ["metadata.finalizers"]);
    assert_eq!(api.merge(&path, finalizers(json!(null))).await.code, 200);
    assert_eq!(api.get(&path).await.code, 404);
}

#[tokio::test]
async fn the_policy_becomes_a_finalizer_for_the_collector() {
    let api = Api::start().await;
    for (policy, finalizer) in [("Orphan", "orphan"), ("Foreground", "foregroundDeletion")] {
        api.post(DEPLOYMENTS, deployment("web")).await;
        let marked = api.delete(&format!("{DEPLOYMENTS}/web?propagationPolicy={policy}")).await.json;
        assert_eq!(marked["metadata"]["finalizers"], json!([finalizer]));
    }
}

#[tokio::test]
async fn a_precondition_that_fails_deletes_nothing() {
    let (api, path) = (Api::start().await, format!("{MAPS}/a"));
    let stored = api.create(MAPS, named("a")).await;
    for (expected, code) in [
        (json!({"uid": "other"}), 409),
        (json!({"resourceVersion": "1"}), 409),
        (json!({"uid": stored["metadata"]["uid"]}), 200),
    ] {
        assert_eq!(api.send("DELETE", &path, &[], json!({"preconditions": expected}).to_string()).await.code, code);
    }
}

#[tokio::test]
async fn deleting_a_collection_takes_only_what_is_selected() {
    let api = Api::start().await;
    for (name, colour) in [("a", "red"), ("b", "blue"), ("c", "red")] {
        api.create(MAPS, json!({"metadata": {"name": name, "labels": {"colour": colour}}})).await;
    }
    assert_eq!(api.delete(&format!("{MAPS}?labelSelector=colour=red")).await.names(), ["a", "c"]);
    assert_eq!(api.get(MAPS).await.names(), ["b"]);
}

#[tokio::test]
async fn a_terminating_namespace_takes_nothing_new_and_goes_when_finalized() {
    let (api, path) = (Api::start().await, "/api/v1/namespaces/team");
    api.create("/api/v1/namespaces", named("team")).await;
    let marked = api.delete(path).await.json;
    assert_eq!(marked["status"]["phase"], "Terminating");
    assert_eq!(api.post(&format!("{path}/configmaps"), named("a")).await.code, 403);
    assert_eq!(api.put(&format!("{path}/finalize"), &with(marked, json!({"spec": null}))).await.code, 200);
    assert_eq!(
        api.post(&format!("{path}/configmaps"), named("a")).await.json["message"],
        r#"namespaces "team" not found"#
    );
    assert_eq!(api.delete("/api/v1/namespaces/default").await.code, 403);
}

#[tokio::test(start_paused = true)]
async fn an_event_lives_for_an_hour_after_its_last_repeat() {
    let (api, path) = (Api::start().await, "/api/v1/namespaces/default/events");
    let event =
        |name| with(named(name), json!({"involvedObject": {"kind": "Pod", "namespace": "default", "name": "a"}}));
    api.create(path, event("once")).await;
    api.create(path, with(event("repeated"), json!({"lastTimestamp": "2025-01-01T12:30:00Z"}))).await;
    let server = api.server.clone();
    tokio::spawn(async move { server.expire_events().await });
    for (minutes, left) in [(59, &["once", "repeated"][..]), (2, &["repeated"]), (30, &[])] {
        tokio::time::sleep(std::time::Duration::from_mins(minutes)).await;
        assert_eq!(api.get(path).await.names(), left);
    }
}
