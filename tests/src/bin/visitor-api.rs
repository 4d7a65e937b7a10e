//! An extension API server whose one object tells who asked for it, and through whom. It takes a folder of certificates.

use std::path::PathBuf;

use axum::extract::Request;
use axum::routing::get;
use axum::{Extension, Router};
use serde_json::json;
use skiff_pki::Identity;
use tokio::net::TcpListener;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = PathBuf::from(std::env::args().nth(1).ok_or("usage: visitor-api FOLDER")?);
    let [proxy, certificate, key] = ["proxy.crt", "server.crt", "server.key"].map(|name| folder.join(name));
    let tls = skiff_pki::server_config(&proxy, &certificate, &key)?;
    let routes = Router::new().route("/apis/skiff.test/v1", get(resources)).fallback(visitor);
    match skiff_pki::serve(TcpListener::bind("0.0.0.0:8443").await?, tls, routes).await {}
}

async fn resources() -> String {
    let visitors = json!({"name": "visitors", "kind": "Visitor", "namespaced": false, "verbs": ["get"]});
    json!({"kind": "APIResourceList", "groupVersion": "skiff.test/v1", "resources": [visitors]}).to_string()
}

async fn visitor(
    Extension(proxy): Extension<Identity>,
    request: Request,
) -> ([(&'static str, &'static str); 1], String) {
    let user = request.headers().get("x-remote-user").and_then(|name| name.to_str().ok()).unwrap_or_default();
    let seen = format!("{user} through {}", proxy.name);
    let visitor = json!({"apiVersion": "skiff.test/v1", "kind": "Visitor", "metadata": {"name": "me"}, "seen": seen});
    ([("content-type", "application/json")], visitor.to_string())
}
