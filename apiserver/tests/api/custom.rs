//! Custom kinds: their definitions here, and their objects and versions in the modules below.

mod objects;
mod versions;

use serde_json::{Value, json};
use skiff_apiserver::Store;
use skiff_schema::protobuf;

use crate::client::*;

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const DEFINITION: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com";
const WIDGETS: &str = "/apis/example.com/v1/namespaces/default/widgets";
const WIDGET: &str = "/apis/example.com/v1/namespaces/default/widgets/a";

#[tokio::test]
async fn a_kind_is_served_and_described_from_its_create_on_and_after_a_restart() {
    let store = Store::volatile();
    let api = Api::on(store.clone()).await;
    let before = api.get("/openapi/v3").await.json["paths"].take();
    let made =
        api.create(DEFINITIONS, definition(object(json!({"size": {"type": "integer", "nullable": true}})))).await;
    assert_eq!(conditions(&made), ["NamesAccepted=True", "Established=True"]);
    api.create(WIDGETS, widget("a", json!({}))).await;
    assert_eq!(api.get("/openapi/v3").await.json["paths"]["api/v1"], before["api/v1"]);

    let api = Api::on(store).await;
    assert_eq!(api.get(WIDGETS).await.names(), ["a"]);
    assert_eq!(api.get("/apis/example.com/v1").await.json["resources"][0]["shortNames"], json!(["wd"]));
    let size = |all: &Value| all["com.example.v1.Widget"]["properties"]["spec"]["properties"]["size"].clone();
    assert_eq!(
        size(&api.get("/openapi/v3/apis/example.com/v1").await.json["components"]["schemas"])["type"],
        "integer"
    );
    assert_eq!(size(&api.get("/openapi/v2").await.json["definitions"]), json!({}), "version 2 cannot say null");
}

#[tokio::test]
async fn a_definition_is_the_same_in_protobuf() {
    let api = Api::start().await;
    let numbers = json!({"type": "array", "items": {"type": "number", "minimum": 0, "maximum": 1.5, "enum": [1]}});
    let maps = json!({"type": "object", "default": {}, "additionalProperties": {"type": "object", "additionalProperties": false}});
    let made =
        api.create(&format!("{DEFINITIONS}?dryRun=All"), definition(object(json!({"a": numbers, "b": maps})))).await;
    let schema =
        skiff_schema::builtin("io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.CustomResourceDefinition");
    let reply = api
        .send("POST", DEFINITIONS, &[("content-type", protobuf::MEDIA_TYPE)], protobuf::encode(&made, &schema))
        .await;
    assert_eq!(reply.json["spec"], made["spec"]);

    let deep = (0..200).fold(json!({}), |inner, _| json!({"not": inner}));
    let deep = protobuf::encode(&with(definition(deep), json!({"apiVersion": made["apiVersion"]})), &schema);
    assert_eq!(api.send("POST", DEFINITIONS, &[("content-type", protobuf::MEDIA_TYPE)], deep).await.code, 400);
}

#[tokio::test]
async fn a_bad_schema_is_refused_with_its_path() {
    let api = Api::start().await;
    let texts = |rule: &str| json!({"type": "array", "items": {"type": "string"}, "x-kubernetes-validations": [{"rule": rule}]});
    for (schema, path, why) in [
        (object(json!({"a": {}})), "properties[a].type", "must not be empty"),
        (json!({"type": "string", "anyOf": [{"type": "string"}]}), "anyOf[0].type", "to be structural"),
        (json!({"type": "string", "pattern": "("}), "pattern", "regular expression"),
        (json!({"type": "integer", "default": "one"}), "default", "must be of type integer"),
        (with(texts("true"), json!({"x-kubernetes-list-map-keys": ["a"]})), "x-kubernetes-list-type", "must be map"),
        (texts("self[0] == 1"), "x-kubernetes-validations[0].rule", "no matching overload"),
        (texts("size(self)"), "x-kubernetes-validations[0].rule", "must evaluate to a bool"),
        (texts("self.all(a, self.all(b, a != b))"), "x-kubernetes-validations[0].rule", "exceeds budget"),
    ] {
        let reply = api.post(DEFINITIONS, definition(schema)).await;
        assert_eq!(reply.invalid_fields()[0], format!("spec.validation.openAPIV3Schema.properties[spec].{path}"));
        assert!(reply.json["message"].as_str().unwrap().contains(why), "{}", reply.json);
    }
}

#[tokio::test]
async fn a_name_that_is_taken_is_accepted_once_it_is_free() {
    let api = serving(anything()).await;
    let names = json!({"plural": "gadgets", "kind": "Gadget"});
    let second =
        with(definition(anything()), json!({"metadata": {"name": "gadgets.example.com"}, "spec": {"names": names}}));
    assert_eq!(conditions(&api.create(DEFINITIONS, second).await), ["NamesAccepted=False", "Established=False"]);
    assert_eq!(api.get("/apis/example.com/v1/gadgets").await.code, 404);
    api.merge(DEFINITION, json!({"spec": {"names": {"shortNames": null}}})).await;
    assert_eq!(api.get("/apis/example.com/v1/gadgets").await.code, 200);
}

#[tokio::test]
async fn a_definition_cannot_reach_the_objects_of_a_built_in_kind() {
    let api = Api::start().await;
    let name = "clusterroles.rbac.authorization.k8s.io";
    let spec = json!({"group": "rbac.authorization.k8s.io", "scope": "Cluster", "names": {"plural": "clusterroles"}});
    let rival = with(definition(anything()), json!({"metadata": {"name": name}, "spec": spec}));
    assert_eq!(
        api.post(DEFINITIONS, rival.clone()).await.invalid_fields(),
        ["metadata.annotations[api-approved.kubernetes.io]"]
    );
    api.create(
        DEFINITIONS,
        with(rival, json!({"metadata": {"annotations": {"api-approved.kubernetes.io": "unapproved"}}})),
    )
    .await;
    api.delete(&format!("{DEFINITIONS}/{name}")).await;
    assert!(api.get(DEFINITIONS).await.names().is_empty());
    assert!(api.get("/apis/rbac.authorization.k8s.io/v1/clusterroles").await.names().contains(&"view"));
}

#[tokio::test]
async fn a_deleted_definition_waits_for_its_objects_and_then_ends_their_watches() {
    let api = serving(anything()).await;
    api.create(WIDGETS, with(widget("a", json!({})), json!({"metadata": {"finalizers": ["example.com/hold"]}}))).await;
    let last = api.create(WIDGETS, widget("b", json!({}))).await;
    let mut events = api.watch(&format!("{WIDGETS}?watch=true&resourceVersion={}", version(&last))).await;

    api.delete(DEFINITION).await;
    assert_eq!(conditions(&api.get(DEFINITION).await.json)[2], "Terminating=True");
    assert_eq!(api.post(WIDGETS, widget("c", json!({}))).await.code, 403);
    api.merge(WIDGET, json!({"metadata": {"finalizers": null}})).await;
    assert_eq!((api.get(DEFINITION).await.code, api.get("/apis/example.com").await.code), (404, 404));
    for expected in ["MODIFIED a", "DELETED b", "DELETED a"] {
        assert_eq!(events.next_summary().await, expected);
    }
    assert_eq!(events.next().await, None);
}

async fn serving(spec: Value) -> Api {
    let api = Api::start().await;
    api.create(DEFINITIONS, definition(spec)).await;
    api
}

/// Of widgets whose `spec` has this schema.
#[tokio::test]
async fn a_quota_counts_the_objects_of_a_custom_kind() {
    let api = Api::start().await;
    api.create(DEFINITIONS, definition(anything())).await;
    let quota = with(named("a"), json!({"spec": {"hard": {"count/widgets.example.com": "1"}}}));
    api.create("/api/v1/namespaces/default/resourcequotas", quota).await;
    api.create(WIDGETS, widget("a", json!({}))).await;
    assert_eq!(api.post(WIDGETS, widget("b", json!({}))).await.code, 403);
    api.delete(WIDGET).await;
    api.create(WIDGETS, widget("b", json!({}))).await;
}

#[tokio::test]
async fn a_deleted_definition_keeps_its_generation() {
    let api = Api::start().await;
    api.create(DEFINITIONS, definition(anything())).await;
    assert_eq!(api.delete(DEFINITION).await.json["metadata"]["generation"], 1);
}

fn definition(spec: Value) -> Value {
    json!({"metadata": {"name": "widgets.example.com"}, "spec": {"group": "example.com", "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets", "shortNames": ["wd"]}, "versions": [served("v1", spec)]}})
}

fn served(name: &str, spec: Value) -> Value {
    let schema = object(json!({"spec": spec, "status": anything()}));
    json!({"name": name, "served": true, "storage": name == "v1", "schema": {"openAPIV3Schema": schema}})
}

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

fn anything() -> Value {
    json!({"x-kubernetes-preserve-unknown-fields": true})
}

fn widget(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}, "spec": spec})
}

fn conditions(definition: &Value) -> Vec<String> {
    let all = definition["status"]["conditions"].as_array().unwrap().iter();
    all.map(|it| format!("{}={}", it["type"].as_str().unwrap(), it["status"].as_str().unwrap())).collect()
}

async fn redefine(api: &Api, versions: Value) {
    let reply = api.merge(DEFINITION, json!({"spec": {"versions": versions}})).await;
    assert_eq!(reply.code, 200, "{}", reply.json);
}

async fn apply(api: &Api, path: &str, manager: &str, config: Value) -> Reply {
    api.patch("apply-patch+yaml", &format!("{path}?fieldManager={manager}"), config).await
}
