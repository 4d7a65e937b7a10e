//! A mutating webhook that stamps each object with the name of its own host. It takes a folder of certificates.

use std::path::PathBuf;

use axum::Router;
use axum::body::Bytes;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::net::TcpListener;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = PathBuf::from(std::env::args().nth(1).ok_or("usage: stamp-webhook FOLDER")?);
    let tls = skiff_pki::server_config(&folder.join("ca.crt"), &folder.join("server.crt"), &folder.join("server.key"))?;
    match skiff_pki::serve(TcpListener::bind("0.0.0.0:8443").await?, tls, Router::new().fallback(stamp)).await {}
}

async fn stamp(body: Bytes) -> String {
    let mut review: Value = serde_json::from_slice(&body).unwrap_or_default();
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let patch = BASE64_STANDARD.encode(json!([{"op": "add", "path": "/data", "value": {"by": host}}]).to_string());
    let uid = review["request"]["uid"].take();
    review["response"] = json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": patch});
    review.to_string()
}
