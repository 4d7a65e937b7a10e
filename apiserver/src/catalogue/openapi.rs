//! The OpenAPI documents. Each is built when it is first asked for, and kept until the kinds change.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{LazyLock, OnceLock};

use axum::extract::{Path, RawQuery, State};
use axum::response::Response;
use bytes::Bytes;
use http::header::CACHE_CONTROL;
use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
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
pub struct WholeDocuments {
    v2_json: OnceLock<Bytes>,
    v2_protobuf: OnceLock<Bytes>,
}

/// OpenAPI v3 for one group, by version.
#[derive(Default)]
pub struct GroupDocuments(Mutex<BTreeMap<String, Bytes>>);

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
    let mut paths = Map::new();
    for group in kinds.groups() {
        let hash = hash(&kinds, group);
        for path in kinds.of_group(group).map(Kind::prefix) {
            let link = format!("/openapi/v3/{path}?hash={hash}");
            paths.insert(path, json!({"serverRelativeURL": link}));
        }
    }
    typed(JSON, json!({"paths": paths}).to_string())
}

pub async fn v3(
    State(server): State<ApiServer>,
    Path(path): Path<String>,
    RawQuery(query): RawQuery,
) -> Result<Response> {
    let kinds = server.kinds.snapshot();
    let (group, version) = match path.split('/').collect::<Vec<_>>()[..] {
        ["api", version] => ("", version),
        ["apis", group, version] => (group, version),
        _ => return Err(Status::no_such_path()),
    };
    let documents = kinds.documents_of(group).filter(|_| kinds.of(group, version).next().is_some());
    let mut documents = documents.ok_or_else(Status::no_such_path)?.0.lock();
    let build = || document(Version::V3, kinds.of(group, version)).to_string().into();
    let mut response = typed(JSON, documents.entry(version.into()).or_insert_with(build).clone());
    // What is under a hash never changes, so kubectl may keep it on disk.
    if query.is_some_and(|query| query.contains(&hash(&kinds, group))) {
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("public, immutable, max-age=31536000"));
    }
    Ok(response)
}

/// Changes whenever a group's documents may have, and needs none of them built.
fn hash(kinds: &Kinds, group: &str) -> String {
    static OF_THIS_PROCESS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    let revisions: Vec<_> = kinds.definitions_of(group).map(|definition| definition.storage.since.0).collect();
    format!("{:016X}", OF_THIS_PROCESS.hash_one((group, revisions)))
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
