//! Adds the versions that other servers have to this server's own lists of groups.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use futures::future::join_all;
use http::StatusCode;
use http::header::{CONTENT_LENGTH, ETAG, IF_NONE_MATCH};
use serde_json::{Value, json};
use skiff_model::Truth;

use super::{ApiService, Spec, forward};
use crate::ApiServer;
use crate::access::User;
use crate::kinds::{items, text};
use crate::request::{Address, body};
use crate::status::{Result, Status};

/// Every run of kubectl may wait this long for a server that hangs, until its APIService says so.
const PATIENCE: Duration = Duration::from_secs(2);

pub async fn merge(
    server: &ApiServer,
    services: &[Arc<ApiService>],
    user: &User,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let path = request.uri().path().trim_end_matches('/').to_owned();
    let asked = Address::parse(&path).unwrap_or_default().group;
    let mut services = Vec::from_iter(
        services.iter().filter(|it| ["/apis", "/openapi/v3"].contains(&&*path) || it.spec.group == asked),
    );
    if services.is_empty() {
        return Ok(next.run(request).await);
    }
    services.sort_by_key(|service| Reverse(service.spec.version_priority));
    request.headers_mut().remove(IF_NONE_MATCH);
    let (mut head, own) = next.run(request).await.into_parts();
    let mut document: Value = serde_json::from_slice(&to_bytes(own, usize::MAX).await.map_err(Status::internal)?)
        .map_err(Status::internal)?;
    if !asked.is_empty() && head.status == StatusCode::NOT_FOUND {
        (head.status, document) = (StatusCode::OK, json!({"kind": "APIGroup", "apiVersion": "v1", "name": asked}));
    }

    let is_detailed = document["kind"] == "APIGroupDiscoveryList";
    let lists =
        join_all(services.iter().map(async |it| if is_detailed { resources(server, it, user).await } else { None }))
            .await;
    for (service, resources) in services.into_iter().zip(lists) {
        let Spec { group, version, .. } = &service.spec;
        let plain = json!({"groupVersion": format!("{group}/{version}"), "version": version});
        match text(&document["kind"]) {
            "APIGroup" => add_version(&mut document, plain),
            "APIGroupList" => add_version(entry(&mut document["groups"], json!({"name": group}), "/name"), plain),
            "APIGroupDiscoveryList" => {
                let freshness = if resources.is_some() { "Current" } else { "Stale" };
                let detailed = json!({"version": version, "freshness": freshness, "resources": resources});
                let group = entry(&mut document["items"], json!({"metadata": {"name": group}}), "/metadata/name");
                *entry(&mut group["versions"], detailed.clone(), "/version") = detailed.clone();
            }
            _ => {
                let path = format!("apis/{group}/{version}");
                document["paths"][&path] = json!({"serverRelativeURL": format!("/openapi/v3/{path}")});
            }
        }
    }
    [CONTENT_LENGTH, ETAG].into_iter().for_each(|name| _ = head.headers.remove(name));
    Ok(Response::from_parts(head, document.to_string().into()))
}

fn add_version(group: &mut Value, version: Value) {
    entry(&mut group["versions"], version, "/version");
    group["preferredVersion"] = group["versions"][0].clone();
}

/// The item of `list` that agrees with `new` at `key`. If there is none, `new` is added.
fn entry<'a>(list: &'a mut Value, new: Value, key: &str) -> &'a mut Value {
    let place = items(list).iter().position(|item| item.pointer(key) == new.pointer(key)).unwrap_or_else(|| {
        *list = items(list).iter().cloned().chain([new]).collect();
        items(list).len() - 1
    });
    &mut list[place]
}

/// What a version has, in the form of aggregated discovery. `None` if its server does not say.
async fn resources(server: &ApiServer, service: &Arc<ApiService>, user: &User) -> Option<Value> {
    let Spec { group, version, .. } = &service.spec;
    if service.status.conditions.get("Available").is_some_and(|available| available.status == Truth::False) {
        return None;
    }
    let ask = async {
        let request = Request::get(format!("/apis/{group}/{version}")).body(Body::empty()).ok()?;
        let answer = forward(server, service, user, request).await.ok().filter(|it| it.status().is_success())?;
        serde_json::from_slice::<Value>(&body::read(answer.into_body()).await.ok()?).ok()
    };
    let list = tokio::time::timeout(PATIENCE, ask).await.ok()??;
    let kind = |it: &Value| json!({"group": it.get("group").unwrap_or(&json!(group)), "version": it.get("version").unwrap_or(&json!(version)), "kind": it["kind"]});
    let all = items(&list["resources"]);
    let detail = |main: &Value| {
        let part = |it: &Value| {
            let name = text(&it["name"]).strip_prefix(text(&main["name"]))?.strip_prefix('/')?;
            Some(json!({"subresource": name, "responseKind": kind(it), "verbs": it["verbs"]}))
        };
        json!({"resource": main["name"], "singularResource": text(&main["singularName"]), "responseKind": kind(main),
            "scope": if main["namespaced"] == true { "Namespaced" } else { "Cluster" }, "verbs": main["verbs"],
            "shortNames": items(&main["shortNames"]), "categories": items(&main["categories"]),
            "subresources": all.iter().filter_map(part).collect::<Value>()})
    };
    Some(all.iter().filter(|it| !text(&it["name"]).contains('/')).map(detail).collect())
}
