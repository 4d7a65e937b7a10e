//! A kind in several versions.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::*;

const V2: &str = "/apis/example.com/v2/namespaces/default/widgets";

#[tokio::test]
async fn versions_are_listed_best_first_and_a_deprecated_one_warns() {
    let api = serving(anything()).await;
    let mut versions = ["v1", "other", "v1alpha1", "v10", "v2beta1", "v2"].map(|name| served(name, anything()));
    versions[0]["deprecated"] = true.into();
    redefine(&api, json!(versions)).await;
    let group = api.get("/apis/example.com").await.json;
    let order: Vec<_> = group["versions"].as_array().unwrap().iter().map(|it| &it["version"]).collect();
    assert_eq!(order, ["v10", "v2", "v1", "v2beta1", "v1alpha1", "other"]);
    assert_eq!(
        api.get(WIDGETS).await.warnings(),
        [r#"299 - "example.com/v1 Widget is deprecated; use example.com/v10 Widget""#]
    );
}

#[tokio::test]
async fn a_webhook_converts_writes_watches_and_a_whole_list_in_one_call() {
    let (api, calls) = converting().await;
    let mut events = api.watch(&format!("{V2}?watch=true&fieldSelector=spec.new=2")).await;
    api.create(WIDGETS, widget("a", json!({"old": 1}))).await;
    api.create(WIDGETS, widget("b", json!({"old": 2}))).await;
    assert_eq!(calls.load(Relaxed), 0);
    assert_eq!(api.get(V2).await.json["items"][1]["spec"], json!({"new": 2}));
    assert_eq!(calls.load(Relaxed), 1);
    assert_eq!(events.next().await.unwrap()["object"]["spec"], json!({"new": 2}));

    assert_eq!(api.merge(&format!("{V2}/a"), json!({"spec": {"new": 5}})).await.json["spec"], json!({"new": 5}));
    assert_eq!(api.get(WIDGET).await.json["spec"], json!({"old": 5}));
}

#[tokio::test]
async fn an_apply_conflicts_with_the_owner_of_the_same_field_in_another_version() {
    let (api, _) = converting().await;
    apply(&api, WIDGET, "one", widget("a", json!({"old": 1}))).await;
    let (path, config) =
        (format!("{V2}/a"), with(widget("a", json!({"new": 2})), json!({"apiVersion": "example.com/v2"})));
    assert_eq!(apply(&api, &path, "two", config.clone()).await.json["details"]["causes"][0]["field"], ".spec.old");
    let forced = apply(&api, &path, "two&force=true", config).await.json;
    assert_eq!(forced["metadata"]["managedFields"].as_array().unwrap().len(), 1, "{forced}");
}

#[tokio::test]
async fn writing_an_object_back_moves_it_to_the_storage_version() {
    let (api, calls) = converting().await;
    api.create(WIDGETS, widget("a", json!({"old": 1}))).await;
    let mut versions = api.get(DEFINITION).await.json["spec"]["versions"].take();
    (versions[0]["storage"], versions[1]["storage"]) = (false.into(), true.into());
    redefine(&api, versions.clone()).await;
    let drop_v1 = async || api.merge(DEFINITION, json!({"spec": {"versions": [versions[1]]}})).await;
    assert_eq!(drop_v1().await.invalid_fields(), ["status.storedVersions[0]"]);

    api.merge(&format!("{V2}/a"), json!({})).await;
    api.merge(&format!("{DEFINITION}/status"), json!({"status": {"storedVersions": ["v2"]}})).await;
    assert_eq!(drop_v1().await.code, 200);
    calls.store(0, Relaxed);
    assert_eq!((api.get(V2).await.json["items"][0]["spec"].take(), calls.load(Relaxed)), (json!({"new": 1}), 0));
}

#[tokio::test]
async fn a_broken_webhook_fails_only_what_needs_it() {
    let (api, _) = converting().await;
    api.create(WIDGETS, widget("a", json!({"old": 1}))).await;
    api.server.plug_in("convert.example", axum::Router::new().fallback(async || "{}"));
    assert_eq!((api.get(V2).await.code, api.get(WIDGETS).await.code), (500, 200));
    assert_eq!(api.watch(&format!("{V2}?watch=true")).await.next().await.unwrap()["type"], "ERROR");
    let metadata = [("accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")];
    assert_eq!(api.send("GET", V2, &metadata, "").await.names(), ["a"]);
    api.delete(DEFINITION).await;
    assert_eq!(api.get(DEFINITION).await.code, 404);
}

/// Widgets whose `old` in v1 is `new` in v2, and how often the webhook has been called.
async fn converting() -> (Api, Arc<AtomicUsize>) {
    let (api, calls) = (Api::start().await, Arc::new(AtomicUsize::new(0)));
    let counter = calls.clone();
    let webhook = async move |body: String| {
        counter.fetch_add(1, Relaxed);
        let mut request = serde_json::from_str::<Value>(&body).unwrap()["request"].take();
        let wanted = request["desiredAPIVersion"].take();
        let (from, to) = if wanted == "example.com/v2" { ("old", "new") } else { ("new", "old") };
        for object in request["objects"].as_array_mut().unwrap() {
            (object["apiVersion"], object["spec"]) = (wanted.clone(), json!({to: object["spec"][from]}));
        }
        json!({"response": {"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": request["objects"]}}).to_string()
    };
    api.server.plug_in("convert.example", axum::Router::new().fallback(webhook));
    let version = |name, field: &str| {
        let selectable = json!({"selectableFields": [{"jsonPath": format!(".spec.{field}")}]});
        with(served(name, object(json!({field: {"type": "integer"}}))), selectable)
    };
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://convert.example/"}});
    let spec = json!({"versions": [version("v1", "old"), version("v2", "new")], "conversion": {"strategy": "Webhook", "webhook": webhook}});
    api.create(DEFINITIONS, with(definition(anything()), json!({"spec": spec}))).await;
    (api, calls)
}
