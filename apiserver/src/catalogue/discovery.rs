//! Discovery: which groups, versions and resources there are, one at a time or aggregated.

use std::collections::BTreeSet;

use axum::extract::State;
use axum::response::Response;
use http::HeaderMap;
use serde_json::{Value, json};
use skiff_model::KUBERNETES_VERSION;

use super::{accepted, typed};
use crate::ApiServer;
use crate::kinds::{Kind, Kinds};
use crate::output::JSON;
use crate::request::Route;
use crate::status::{Result, Status};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

pub const HEALTH_PATHS: [&str; 6] = ["/healthz", "/healthz/ping", "/livez", "/livez/ping", "/readyz", "/readyz/ping"];

/// Where someone who explores by hand may go next.
pub async fn root(State(server): State<ApiServer>) -> Response {
    let kinds = server.kinds.snapshot();
    let fixed = ["/apis", "/openapi/v2", "/openapi/v3", "/version"];
    let mut paths = BTreeSet::from_iter(fixed.into_iter().chain(HEALTH_PATHS).map(String::from));
    for group in kinds.groups() {
        let start = if group.is_empty() { "/api".into() } else { format!("/apis/{group}") };
        paths.extend(kinds.versions(group).into_iter().map(|version| format!("{start}/{version}")));
        paths.insert(start);
    }
    typed(JSON, format!("{:#}\n", json!({"paths": paths})))
}

pub async fn version() -> Response {
    let architecture = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    let version = json!({"major": "1", "minor": "34", "gitVersion": KUBERNETES_VERSION, "gitCommit": "", "gitTreeState": "",
        "buildDate": "", "goVersion": "", "compiler": "rustc", "platform": format!("linux/{architecture}")});
    typed(JSON, format!("{version:#}\n"))
}

pub fn answer(route: &Route, kinds: &Kinds, headers: &HeaderMap) -> Result<Response> {
    let wants_aggregated = accepted(headers)
        .any(|choice| AGGREGATED.split(';').all(|part| choice.split(';').any(|own| own.trim() == part)));
    let named = kinds.groups().into_iter().filter(|group| !group.is_empty());
    let document = match *route {
        Route::CoreVersions if wants_aggregated => return Ok(aggregated(kinds, [""].into_iter())),
        Route::Groups if wants_aggregated => return Ok(aggregated(kinds, named)),
        Route::CoreVersions => {
            json!({"kind": "APIVersions", "versions": kinds.versions(""), "serverAddressByClientCIDRs": []})
        }
        Route::Groups => {
            json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": named.map(|name| group(kinds, name)).collect::<Value>()})
        }
        Route::Group(name) if !kinds.versions(name).is_empty() => {
            let mut group = group(kinds, name);
            json_patch::merge(&mut group, &json!({"kind": "APIGroup", "apiVersion": "v1"}));
            group
        }
        Route::Resources { group, version } if let Some(first) = kinds.of(group, version).next() => {
            let resources: Value = kinds.of(group, version).flat_map(resources).collect();
            json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": first.api_version, "resources": resources})
        }
        _ => return Err(Status::no_such_path()),
    };
    Ok(typed(JSON, document.to_string()))
}

fn group(kinds: &Kinds, name: &str) -> Value {
    let entry = |version| json!({"groupVersion": format!("{name}/{version}"), "version": version});
    let versions: Value = kinds.versions(name).into_iter().map(entry).collect();
    json!({"name": name, "preferredVersion": versions[0], "versions": versions})
}

fn resources(kind: &Kind) -> impl Iterator<Item = Value> {
    let main = json!({"name": kind.plural, "singularName": kind.singular(), "namespaced": kind.namespaced, "kind": kind.name,
        "verbs": kind.verbs, "shortNames": kind.short_names, "categories": kind.categories});
    let parts = kind.subresources.iter().map(|part| {
        let body = part.own_kind().unwrap_or(kind);
        let mut entry = json!({"name": format!("{}/{}", kind.plural, part.name()), "singularName": "",
            "namespaced": kind.namespaced, "kind": body.name, "verbs": part.verbs()});
        if body.api_version != kind.api_version {
            json_patch::merge(&mut entry, &json!({"group": body.group, "version": body.version}));
        }
        entry
    });
    [main].into_iter().chain(parts)
}

fn aggregated<'a>(kinds: &Kinds, groups: impl Iterator<Item = &'a str>) -> Response {
    let resource = |kind: &Kind| {
        let parts = kind.subresources.iter().map(|part| {
            json!({"subresource": part.name(), "responseKind": part.own_kind().unwrap_or(kind).identity(), "verbs": part.verbs()})
        });
        json!({"resource": kind.plural, "singularResource": kind.singular(), "responseKind": kind.identity(),
            "scope": if kind.namespaced { "Namespaced" } else { "Cluster" }, "verbs": kind.verbs,
            "shortNames": kind.short_names, "categories": kind.categories, "subresources": parts.collect::<Value>()})
    };
    let group = |name| {
        let version = |version| json!({"version": version, "freshness": "Current", "resources": kinds.of(name, version).map(resource).collect::<Value>()});
        json!({"metadata": {"name": name}, "versions": kinds.versions(name).into_iter().map(version).collect::<Value>()})
    };
    let items: Value = groups.map(group).collect();
    let list = json!({"kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2", "metadata": {}, "items": items});
    typed(AGGREGATED, list.to_string())
}
