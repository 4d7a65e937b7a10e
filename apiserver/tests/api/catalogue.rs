//! Discovery and OpenAPI, which follow the registry of kinds.

use serde_json::json;

use crate::client::*;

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

#[tokio::test]
async fn the_root_lists_paths_that_all_answer() {
    let api = Api::start().await;
    let paths: Vec<String> = serde_json::from_value(api.get("/").await.json["paths"].take()).unwrap();
    for known in ["/api/v1", "/apis/apps", "/apis/apps/v1", "/livez/ping"] {
        assert!(paths.contains(&known.into()), "{known}");
    }
    for path in paths.iter().filter(|path| *path != "/openapi/v2") {
        assert_eq!(api.open("GET", path, &[], Default::default()).await.status(), 200, "{path}");
    }
}
