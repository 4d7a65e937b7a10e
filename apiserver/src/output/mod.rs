//! Writing an answer in the format that the client asked for.

mod accept;
mod list;
pub mod table;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::StatusCode;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use serde_json::{Value, json};
use skiff_model::Timestamp;
use skiff_schema::{Struct, builtin, protobuf, text};
use skiff_store::Object;
use table::RowObject;

use crate::kinds::Kind;
use crate::status::Status;

pub const JSON: &str = "application/json";
pub const YAML: &str = "application/yaml";

#[derive(Clone, Copy, Debug, Default)]
pub struct Format {
    media: Media,
    view: View,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Media {
    #[default]
    Json,
    IndentedJson,
    Yaml,
    Protobuf,
}

#[derive(Clone, Copy, Debug, Default)]
enum View {
    #[default]
    Whole,
    Metadata,
    Table(RowObject),
}

impl Format {
    pub fn is_metadata_only(self) -> bool {
        matches!(self.view, View::Metadata)
    }

    pub fn respond(self, code: StatusCode, body: impl Into<Body>) -> Response {
        let media_type = match self.media {
            Media::Json | Media::IndentedJson => JSON,
            Media::Yaml => YAML,
            Media::Protobuf => protobuf::MEDIA_TYPE,
        };
        (code, [(CONTENT_TYPE, media_type)], body.into()).into_response()
    }

    pub fn status(self, status: &Status) -> Response {
        let mut response = self.respond(status.code(), self.encode_status(status));
        let wait = status.json()["details"]["retryAfterSeconds"].as_u64();
        response.headers_mut().extend(wait.map(|seconds| (RETRY_AFTER, seconds.into())));
        response
    }

    pub fn encode_status(self, status: &Status) -> Bytes {
        self.encode(status.json(), &builtin("io.k8s.apimachinery.pkg.apis.meta.v1.Status"))
    }

    pub fn encode_stored(self, kind: &Kind, object: &Object, now: Timestamp) -> Bytes {
        match (self.media, self.view) {
            (Media::Json, View::Whole) => kind.json(object).into(),
            (Media::Json, View::Metadata) => metadata_json(object).into(),
            (Media::Protobuf, View::Whole) => {
                protobuf::encode_json(&kind.blank, &kind.json(object), &kind.schema).into()
            }
            _ => self.encode_object(kind, kind.load(object), now),
        }
    }

    pub fn encode_object(self, kind: &Kind, object: Value, now: Timestamp) -> Bytes {
        match self.view {
            View::Whole => self.encode(&object, &kind.schema),
            View::Metadata => self.encode(&metadata_only(object), &Struct::metadata_only()),
            View::Table(_) => {
                let mut table = table::head(kind, json!({"resourceVersion": object["metadata"]["resourceVersion"]}));
                table["rows"] = vec![self.item(kind, object, now)].into();
                self.encode(&table, &kind.schema)
            }
        }
    }

    /// An object that has only `metadata`, as a bookmark does.
    pub fn encode_bookmark(self, kind: &Kind, metadata: Value, now: Timestamp) -> Bytes {
        if let View::Table(_) = self.view {
            return self.encode(&table::head(kind, metadata), &kind.schema);
        }
        let mut object = kind.blank.clone();
        object["metadata"] = metadata;
        self.encode_object(kind, object, now)
    }

    /// In any format but protobuf.
    pub fn unstored_list(
        self,
        kind: &Kind,
        metadata: Value,
        objects: impl Iterator<Item = Value>,
        now: Timestamp,
    ) -> Response {
        let (mut list, field) = self.list_head(kind, metadata);
        list[field] = objects.map(|object| self.item(kind, object, now)).collect();
        self.respond(StatusCode::OK, self.encode(&list, &kind.schema))
    }

    /// A list without its items, and the field that they go in.
    fn list_head(self, kind: &Kind, metadata: Value) -> (Value, &'static str) {
        let list = |api_version, name: &str| json!({"apiVersion": api_version, "kind": name, "metadata": metadata});
        match self.view {
            View::Whole => (list(kind.api_version.as_str(), &kind.list_name()), "items"),
            View::Metadata => (list("meta.k8s.io/v1", "PartialObjectMetadataList"), "items"),
            View::Table(_) => (table::head(kind, metadata), "rows"),
        }
    }

    /// An object as a list or a table holds it.
    fn item(self, kind: &Kind, object: Value, now: Timestamp) -> Value {
        match self.view {
            View::Whole => object,
            View::Metadata => metadata_only(object),
            View::Table(carried) => table::row(kind, object, carried, now),
        }
    }

    /// Watches come as lines of JSON or as protobuf frames.
    pub fn for_watch(self) -> (Format, &'static str) {
        match self.media {
            Media::Protobuf => (self, "application/vnd.kubernetes.protobuf;stream=watch"),
            _ => (Format { media: Media::Json, ..self }, JSON),
        }
    }

    pub fn frame(self, event_type: &str, object: &[u8]) -> Bytes {
        match self.media {
            Media::Protobuf => protobuf::watch_frame(event_type, object).into(),
            _ => [br#"{"type":""#, event_type.as_bytes(), br#"","object":"#, object, b"}\n"].concat().into(),
        }
    }

    fn encode(self, value: &Value, schema: &Struct) -> Bytes {
        match self.media {
            Media::Json => serde_json::to_vec(value).expect("a value is JSON").into(),
            Media::IndentedJson => format!("{value:#}\n").into(),
            Media::Yaml => text::to_yaml(value).into(),
            Media::Protobuf => protobuf::encode(value, schema).into(),
        }
    }
}

fn metadata_only(mut object: Value) -> Value {
    let mut partial = json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata"});
    partial["metadata"] = object["metadata"].take();
    partial
}

/// What [`metadata_only`] gives, without building a value. The garbage collector asks this of every object.
fn metadata_json(object: &Object) -> Vec<u8> {
    let head = br#"{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadata","metadata":"#;
    [head, &object.metadata_json()[..], b"}"].concat()
}
