//! Lists and watches.

use std::time::Duration;

use serde_json::json;

use crate::client::*;

#[tokio::test]
async fn selectors_narrow_a_list() {
    let api = Api::start().await;
    for (name, node) in [("a", "one"), ("b", "two"), ("c", "one")] {
        api.create(PODS, with(pod(name), json!({"metadata": {"labels": {"name": name}}, "spec": {"nodeName": node}})))
            .await;
    }
    for (query, names) in [
        ("fieldSelector=spec.nodeName=one", &["a", "c"][..]),
        ("fieldSelector=status.phase==Pending,metadata.name!=a", &["b", "c"]),
        ("fieldSelector=spec.hostNetwork=false&labelSelector=name+in+(a,b)", &["a", "b"]),
        ("labelSelector=!name", &[]),
    ] {
        assert_eq!(api.get(&format!("/api/v1/pods?{query}")).await.names(), names, "{query}");
    }
    assert_eq!(api.get("/api/v1/pods?fieldSelector=spec.hostname=a").await.code, 400);
}

#[tokio::test(start_paused = true)]
async fn later_pages_show_the_first_ones_revision_until_it_expires() {
    let api = Api::start().await;
    for name in ["a", "b", "c"] {
        api.create(MAPS, named(name)).await;
    }
    let first = api.get(&format!("{MAPS}?limit=2")).await;
    assert_eq!((first.names(), &first.json["metadata"]["remainingItemCount"]), (vec!["a", "b"], &json!(1)));
    let after =
        |reply: &Reply| format!("{MAPS}?limit=2&continue={}", reply.json["metadata"]["continue"].as_str().unwrap());
    api.delete(&format!("{MAPS}/c")).await;
    let second = api.get(&after(&first)).await;
    assert_eq!((second.names(), version(&second.json)), (vec!["c"], version(&first.json)));

    tokio::time::advance(Duration::from_secs(600)).await;
    api.create(MAPS, named("d")).await;
    let expired = api.get(&after(&first)).await;
    assert_eq!(expired.code, 410);
    assert_eq!(api.get(&after(&expired)).await.names(), ["d"]);
}

#[tokio::test]
async fn a_watch_from_a_version_sees_each_later_change_once() {
    let api = Api::start().await;
    let first = api.create(MAPS, named("a")).await;
    api.create(MAPS, named("b")).await;
    let mut events = api.watch(&format!("{MAPS}?watch=1&resourceVersion={}", version(&first))).await;
    api.merge(&format!("{MAPS}/a"), json!({"data": {"a": "b"}})).await;
    let removal = api.delete(&format!("{MAPS}/b")).await;
    assert_eq!([events.next_summary().await, events.next_summary().await], ["ADDED b", "MODIFIED a"]);
    let last = events.next().await.unwrap();
    assert_eq!(
        (&last["type"], version(&last["object"])),
        (&json!("DELETED"), removal.headers["skiff-revision"].to_str().unwrap())
    );
}

#[tokio::test]
async fn initial_events_end_with_a_marked_bookmark() {
    let api = Api::start().await;
    let stored = api.create(MAPS, named("a")).await;
    let query = "watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
    let mut events = api.watch(&format!("{MAPS}?{query}")).await;
    assert_eq!(events.next_summary().await, "ADDED a");
    let metadata = json!({"resourceVersion": version(&stored), "annotations": {"k8s.io/initial-events-end": "true"}});
    assert_eq!(events.next().await.unwrap()["object"]["metadata"], metadata);
}

#[tokio::test(start_paused = true)]
async fn bookmarks_come_when_asked_and_each_minute_until_the_timeout() {
    let api = Api::start().await;
    let mut events = api.watch(&format!("{PODS}?watch=1&allowWatchBookmarks=true&timeoutSeconds=90")).await;
    let unrelated = api.create(MAPS, named("a")).await;
    assert_eq!(api.send("POST", "/skiff/bookmarks/test", &[], "").await.code, 204);
    assert_eq!(version(&events.next().await.unwrap()["object"]), version(&unrelated));
    assert_eq!(events.next_summary().await, "BOOKMARK -");
    assert_eq!(events.next().await, None);
    assert_eq!(api.send("POST", "/skiff/bookmarks/test", &[], "").await.code, 404);
}

#[tokio::test(start_paused = true)]
async fn a_watch_from_forgotten_history_gets_a_410() {
    let api = Api::start().await;
    let first = api.create(MAPS, named("a")).await;
    api.create(MAPS, named("b")).await;
    tokio::time::advance(Duration::from_secs(600)).await;
    api.create(MAPS, named("c")).await;
    let event = api.watch(&format!("{MAPS}?watch=1&resourceVersion={}", version(&first))).await.next().await.unwrap();
    assert_eq!(json!([event["type"], event["object"]["code"]]), json!(["ERROR", 410]));
}

#[tokio::test]
async fn the_old_paths_of_watches_watch_and_do_nothing_else() {
    let api = Api::start().await;
    api.create(MAPS, named("a")).await;
    api.create(MAPS, named("b")).await;
    let old = MAPS.replace("/v1/", "/v1/watch/");
    for (path, first) in [(&*old, "a"), (&format!("{old}/b"), "b"), ("/api/v1/watch/namespaces/default", "default")] {
        let event = api.watch(path).await.next().await.unwrap();
        assert_eq!([&event["type"], &event["object"]["metadata"]["name"]], ["ADDED", first]);
    }
    assert_eq!(api.delete(&format!("{old}/a")).await.code, 405);
    assert_eq!(api.get("/api/v1/watch/namespaces/default/status").await.code, 404);
    let refusal = api.as_user("bob", &[]).get(&old).await.json["message"].to_string();
    assert!(refusal.contains(r#"cannot watch resource \"configmaps"#), "{refusal}");
}
