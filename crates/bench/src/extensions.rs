//! What operators do: define kinds, and make objects of them.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use http::{Method, StatusCode};
use serde_json::{Value, json};
use skiff_control::api::Api;

use crate::client::until;

const GROUP: &str = "bench.example";
pub const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub const KINDS: usize = 50;

/// The time from sending the definitions, one after another as kubectl does, until an object of each kind is stored.
pub async fn define_and_use(api: &Api, namespace: &str) -> Result<Duration> {
    let start = Instant::now();
    for number in 0..KINDS {
        api.write(Method::POST, DEFINITIONS, &definition(number)).await?;
    }
    try_join_all((0..KINDS).map(|number| use_first(api, namespace, number))).await?;
    Ok(start.elapsed())
}

/// Stores an object of a new kind, as soon as that is served.
pub async fn use_first(api: &Api, namespace: &str, number: usize) -> Result<()> {
    let mut object = database(number);
    object["metadata"]["name"] = "first".into();
    until(async || match api.write(Method::POST, &path(number, namespace), &object).await {
        Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(false),
        outcome => Ok(outcome.map(|_| true)?),
    })
    .await
}

pub fn path(number: usize, namespace: &str) -> String {
    format!("/apis/{GROUP}/v1/namespaces/{namespace}/database{number}s")
}

pub fn database(number: usize) -> Value {
    let user = |n| json!({"name": format!("service-{n}"), "role": "reader", "connections": 20 + n, "secret": format!("shop-user-{n}")});
    let spec = json!({"version": "16.4", "replicas": 3, "minReplicas": 2, "storage": "100Gi", "users": (0..12).map(user).collect::<Value>(),
        "settings": (0..12).map(|n| (format!("setting_{n}"), format!("value-{n}"))).collect::<Value>()});
    json!({"apiVersion": format!("{GROUP}/v1"), "kind": format!("Database{number}"), "metadata": {"labels": {"team": "shop"}}, "spec": spec})
}

pub fn definition(number: usize) -> Value {
    let text = json!({"type": "string", "maxLength": 64});
    let count = json!({"type": "integer", "minimum": 0});
    let rules = |rules: &[&str]| rules.iter().map(|rule| json!({"rule": rule})).collect::<Value>();
    let user = json!({"type": "object", "required": ["name"],
        "properties": {"name": text, "role": {"type": "string", "enum": ["reader", "writer"]}, "connections": count, "secret": text}});
    let spec = json!({"type": "object",
    "properties": {"version": text, "replicas": count, "minReplicas": count, "storage": text, "paused": {"type": "boolean", "default": false},
        "users": {"type": "array", "maxItems": 50, "items": user, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
        "settings": {"type": "object", "maxProperties": 50, "additionalProperties": text}},
    "x-kubernetes-validations": rules(&[
        "self.minReplicas <= self.replicas",
        "self.version.matches('^[0-9]+[.][0-9]+$')",
        "self.users.all(user, user.connections <= 100 && user.secret.startsWith('shop-'))",
    ])});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("database{number}s.{GROUP}")},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": {"kind": format!("Database{number}"), "plural": format!("database{number}s")},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]}})
}
