//! A version of a group that another server has.

use axum::Router;
use axum::routing::get;
use http::HeaderMap;
use serde_json::{Value, json};

use crate::client::*;
use crate::identities::grant;

const SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";
const DETAILED: (&str, &str) = ("accept", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList");

fn api_service(group: &str, service: &str) -> Value {
    json!({"metadata": {"name": format!("v1.{group}")}, "spec": {"group": group, "version": "v1",
        "groupPriorityMinimum": 1, "versionPriority": 1, "service": {"namespace": "default", "name": service}}})
}

/// Its server answers a list of fish with the headers that it got.
async fn with_fish() -> Api {
    let api = Api::start().await;
    let resources = json!({"resources": [{"name": "fish", "kind": "Fish", "verbs": ["list"]}, {"name": "fish/fins", "kind": "Fins"}]});
    let echo = async |headers: HeaderMap| {
        let mut lines =
            Vec::from_iter(headers.iter().map(|(name, value)| format!("{name}: {}", value.to_str().unwrap())));
        lines.sort();
        json!(lines).to_string()
    };
    let routes = Router::new()
        .route("/apis/sea.example/v1", get(resources.to_string()))
        .route("/apis/sea.example/v1/fish", get(echo));
    api.server.plug_in("sea.default.svc", routes);
    api.create(SERVICES, api_service("sea.example", "sea")).await;
    api
}

#[tokio::test]
async fn the_other_server_hears_who_the_user_is_and_not_who_they_claim_to_be() {
    let api = with_fish().await;
    let claims = [
        ("x-remote-user", "admin"),
        ("x-remote-group", "system:masters"),
        ("authorization", "Bearer secret"),
        ("connection", "x-remote-user"),
    ];
    let list = async || api.as_user("bob", &["crew"]).send("GET", "/apis/sea.example/v1/fish", &claims, "").await;
    assert_eq!(list().await.code, 403);
    grant(&api, "bob", json!({"verbs": ["list"], "apiGroups": ["sea.example"], "resources": ["fish"]})).await;
    assert_eq!(
        list().await.json,
        json!([
            "user-agent: tester/1.0",
            "x-remote-group: crew",
            "x-remote-group: system:authenticated",
            "x-remote-user: bob"
        ])
    );
}

#[tokio::test]
async fn discovery_has_its_resources_and_marks_a_dead_server_as_stale() {
    let api = with_fish().await;
    api.create(SERVICES, api_service("dead.example", "none")).await;
    let groups = api.send("GET", "/apis", &[DETAILED], "").await.json["items"].take();
    let [.., dead, sea] = &groups.as_array().unwrap()[..] else { panic!("{groups}") };
    assert_eq!(dead["versions"][0]["freshness"], "Stale");
    assert_eq!(sea["versions"][0]["resources"][0]["subresources"][0]["subresource"], "fins");

    let plain = api.get("/apis").await.json["groups"].take();
    assert_eq!(plain.as_array().unwrap().last().unwrap()["preferredVersion"]["groupVersion"], "sea.example/v1");
    assert_eq!(api.get("/apis/sea.example").await.json["versions"][0]["version"], "v1");
    assert_eq!(api.get("/apis/dead.example/v1").await.code, 503);
}

#[tokio::test]
async fn a_built_in_group_cannot_be_handed_away() {
    assert_eq!(Api::start().await.post(SERVICES, api_service("apps", "sea")).await.code, 403);
}
