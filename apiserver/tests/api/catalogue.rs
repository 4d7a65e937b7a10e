//! Discovery and OpenAPI, which follow the registry of kinds.

use std::sync::Arc;

use serde_json::json;
use skiff_apiserver::kinds::Kind;
use skiff_schema::Struct;

use crate::client::*;

#[tokio::test]
async fn a_kind_is_served_and_described_while_it_is_registered() {
    let (api, path) = (Api::start().await, "/apis/example.com/v1/namespaces/default/widgets");
    assert_eq!(api.get("/openapi/v3/apis/example.com/v1").await.code, 404);
    api.server.kinds.register(Kind::new("example.com", "v1", "Widget", "widgets", Arc::new(Struct::metadata_only())));

    assert_eq!(api.create(path, named("a")).await["kind"], "Widget");
    assert_eq!(api.get("/apis/example.com/v1").await.json["resources"][0]["name"], "widgets");
    let document = api.get("/openapi/v3/apis/example.com/v1").await.json;
    assert_eq!(
        document["paths"]["/apis/example.com/v1/widgets"]["get"]["x-kubernetes-group-version-kind"]["kind"],
        "Widget"
    );

    api.server.kinds.unregister("example.com", "v1", "widgets");
    assert_eq!((api.get(path).await.code, api.get("/apis/example.com").await.code), (404, 404));
}

#[tokio::test]
async fn aggregated_discovery_names_every_resource_of_a_group() {
    let accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";
    let list = Api::start().await.send("GET", "/apis", &[("accept", accept)], "").await.json;
    let apps = list["items"][0]["versions"][0]["resources"].as_array().unwrap();
    assert_eq!(
        apps.iter().map(|kind| &kind["resource"]).collect::<Vec<_>>(),
        ["controllerrevisions", "daemonsets", "deployments", "replicasets", "statefulsets"]
    );
    assert_eq!(
        apps[2]["subresources"][0]["responseKind"],
        json!({"group": "autoscaling", "version": "v1", "kind": "Scale"})
    );
}

#[tokio::test]
async fn every_served_kind_has_a_description_and_lists_have_their_merge_keys() {
    let api = Api::start().await;
    let definitions = api.get("/openapi/v2").await.json["definitions"].take();
    for kind in api.server.kinds.snapshot().all() {
        assert!(definitions[&kind.schema.name]["description"].is_string(), "{}", kind.name);
    }
    assert_eq!(
        definitions["io.k8s.api.core.v1.PodSpec"]["properties"]["containers"]["x-kubernetes-patch-merge-key"],
        "name"
    );
}
