//! A server in this process, a client for it, and a few objects.

use std::collections::VecDeque;

use axum::Router;
use axum::body::Body;
use bytes::Bytes;
use futures::StreamExt;
use http::{HeaderMap, Request, Response};
use serde_json::{Value, json};
use skiff_apiserver::{ApiServer, Store};
use skiff_model::{Clock, Random};
use skiff_pki::Identity;
use tower::ServiceExt;

pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const MAPS: &str = "/api/v1/namespaces/default/configmaps";
pub const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";

#[derive(Clone)]
pub struct Api {
    pub server: ApiServer,
    service: Router,
}

pub struct Reply {
    pub code: u16,
    pub headers: HeaderMap,
    pub bytes: Bytes,
    /// Null if the body is not JSON.
    pub json: Value,
}

impl Api {
    pub async fn start() -> Api {
        Api::on(Store::volatile()).await
    }

    pub async fn on(store: Store) -> Api {
        let clock = Clock::starting_at("2025-01-01T12:00:00Z".parse().unwrap());
        let server = ApiServer::in_process(store, clock, Random::seeded(1)).await.unwrap();
        Api { service: server.service_for(Identity::admin()), server }
    }

    /// A client of the same server with a certificate for `name`, in `groups`.
    pub fn as_user(&self, name: &str, groups: &[&str]) -> Api {
        let identity = Identity { name: name.into(), groups: groups.iter().map(|&group| group.into()).collect() };
        Api { service: self.server.service_for(identity), server: self.server.clone() }
    }

    /// A client of the same server that has no certificate.
    pub fn with_token(&self, token: &str) -> Api {
        let header: http::HeaderValue = format!("Bearer {token}").parse().unwrap();
        let add = move |mut request: Request<Body>| {
            request.headers_mut().insert("authorization", header.clone());
            request
        };
        Api {
            service: self.server.service().layer(tower::util::MapRequestLayer::new(add)),
            server: self.server.clone(),
        }
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[], "").await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, &[], body.to_string()).await
    }

    /// Posts, and expects it to work.
    pub async fn create(&self, path: &str, body: Value) -> Value {
        let reply = self.post(path, body).await;
        assert_eq!(reply.code, 201, "{}", reply.json);
        reply.json
    }

    pub async fn put(&self, path: &str, body: &Value) -> Reply {
        self.send("PUT", path, &[], body.to_string()).await
    }

    /// `how` is as in `merge-patch+json`.
    pub async fn patch(&self, how: &str, path: &str, body: Value) -> Reply {
        self.send("PATCH", path, &[("content-type", &format!("application/{how}"))], body.to_string()).await
    }

    pub async fn merge(&self, path: &str, body: Value) -> Reply {
        self.patch("merge-patch+json", path, body).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, &[], "").await
    }

    pub async fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: impl Into<Body>) -> Reply {
        let (head, body) = self.open(method, path, headers, body.into()).await.into_parts();
        let bytes = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        let json = serde_json::from_slice(&bytes).unwrap_or_default();
        Reply { code: head.status.as_u16(), headers: head.headers, bytes, json }
    }

    pub async fn watch(&self, path: &str) -> Events {
        let response = self.open("GET", path, &[("skiff-watch", "test")], Body::empty()).await;
        assert_eq!(response.status(), 200);
        Events { chunks: response.into_body().into_data_stream(), read: VecDeque::new() }
    }

    pub async fn open(&self, method: &str, path: &str, headers: &[(&str, &str)], body: Body) -> Response<Body> {
        let request = Request::builder().method(method).uri(path).header("user-agent", "tester/1.0");
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        self.service.clone().oneshot(request.body(body).unwrap()).await.unwrap()
    }
}

impl Reply {
    pub fn warnings(&self) -> Vec<&str> {
        self.headers.get_all("warning").iter().map(|warning| warning.to_str().unwrap()).collect()
    }

    /// The fields that a 422 names.
    pub fn invalid_fields(&self) -> Vec<&str> {
        assert_eq!(self.code, 422, "{}", self.json);
        self.json["details"]["causes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|cause| cause["field"].as_str().unwrap())
            .collect()
    }

    pub fn names(&self) -> Vec<&str> {
        self.json["items"].as_array().unwrap().iter().map(|item| item["metadata"]["name"].as_str().unwrap()).collect()
    }
}

pub struct Events {
    chunks: axum::body::BodyDataStream,
    read: VecDeque<Value>,
}

impl Events {
    /// `None` when the watch has ended.
    pub async fn next(&mut self) -> Option<Value> {
        if self.read.is_empty() {
            let chunk = self.chunks.next().await?.unwrap();
            self.read.extend(serde_json::Deserializer::from_slice(&chunk).into_iter::<Value>().map(Result::unwrap));
        }
        self.read.pop_front()
    }

    /// As in `ADDED web`.
    pub async fn next_summary(&mut self) -> String {
        let event = self.next().await.unwrap();
        format!("{} {}", event["type"].as_str().unwrap(), event["object"]["metadata"]["name"].as_str().unwrap_or("-"))
    }
}

pub fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

pub fn pod(name: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"containers": [{"name": "main", "image": "app:1"}]}})
}

pub fn deployment(name: &str) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod(name)["spec"]});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template}})
}

/// `object`, with a merge patch.
pub fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

pub fn version(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].as_str().unwrap()
}
