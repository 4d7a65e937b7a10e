//! The OpenAPI documents. Each is built when it is first asked for, and kept until the kinds change.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use axum::extract::{Path, RawQuery, State};
use axum::response::Response;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use http::header::CACHE_CONTROL;
use http::{HeaderMap, HeaderValue};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use skiff_model::KUBERNETES_VERSION;
use skiff_schema::openapi::{Definitions, Version, v2_to_protobuf};

use super::{accepted, paths, typed};
use crate::ApiServer;
use crate::kinds::{Kind, Kinds};
use crate::output::JSON;
use crate::status::{Result, Status};

/// Clients ask with `@v1.0`, which is not legal in a media type, so the answer has a dot there.
const V2_PROTOBUF: &str = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf";

#[derive(Default)]
pub struct Documents {
    v2_json: OnceLock<Bytes>,
    v2_protobuf: OnceLock<Bytes>,
    /// By path, as in `apis/apps/v1`: the document and its hash.
    v3: OnceLock<BTreeMap<String, (Bytes, String)>>,
}

pub async fn v2(State(server): State<ApiServer>, headers: HeaderMap) -> Response {
    let kinds = server.kinds.snapshot();
    let build = || document(Version::V2, kinds.all());
    if accepted(&headers).any(|choice| choice.trim().replace('@', ".") == V2_PROTOBUF) {
        typed(V2_PROTOBUF, kinds.openapi.v2_protobuf.get_or_init(|| v2_to_protobuf(&build()).into()).clone())
    } else {
        typed(JSON, kinds.openapi.v2_json.get_or_init(|| build().to_string().into()).clone())
    }
}

pub async fn v3_index(State(server): State<ApiServer>) -> Response {
    let kinds = server.kinds.snapshot();
    let link = |path, hash| json!({"serverRelativeURL": format!("/openapi/v3/{path}?hash={hash}")});
    let paths: Value = v3_documents(&kinds).iter().map(|(path, (_, hash))| (path, link(path, hash))).collect();
    typed(JSON, json!({"paths": paths}).to_string())
}

pub async fn v3(
    State(server): State<ApiServer>,
    Path(path): Path<String>,
    RawQuery(query): RawQuery,
) -> Result<Response> {
    let kinds = server.kinds.snapshot();
    let (document, hash) = v3_documents(&kinds).get(&path).ok_or_else(Status::no_such_path)?;
    let mut response = typed(JSON, document.clone());
    // What is under a hash never changes, so kubectl may keep it on disk.
    if query.is_some_and(|query| query.contains(hash)) {
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("public, immutable, max-age=31536000"));
    }
    Ok(response)
}

fn v3_documents(kinds: &Kinds) -> &BTreeMap<String, (Bytes, String)> {
    kinds.openapi.v3.get_or_init(|| {
        let mut documents = BTreeMap::new();
        for kind in kinds.all() {
            documents.entry(kind.prefix()).or_insert_with(|| {
                let json = document(Version::V3, kinds.of(&kind.group, &kind.version)).to_string();
                let hash = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&json));
                (json.into(), hash)
            });
        }
        documents
    })
}

fn document<'a>(version: Version, kinds: impl Iterator<Item = &'a Kind>) -> Value {
    let mut definitions = Definitions::new(version);
    let paths: Map<_, _> = kinds.flat_map(|kind| paths::of(kind, version, &mut definitions)).collect();
    let mut document = json!({"info": {"title": "skiff", "version": KUBERNETES_VERSION}});
    document["paths"] = paths.into();
    match version {
        Version::V2 => (document["swagger"], document["definitions"]) = ("2.0".into(), definitions.by_name.into()),
        Version::V3 => {
            (document["openapi"], document["components"]["schemas"]) = ("3.0.0".into(), definitions.by_name.into())
        }
    }
    document
}
