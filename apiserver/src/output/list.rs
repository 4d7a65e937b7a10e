//! Lists of stored objects. They are encoded a batch at a time as the client takes them, so a list of any length needs
//! little memory, and other requests get their turn between batches.

use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use futures::future::ready;
use futures::{Stream, StreamExt, stream};
use http::StatusCode;
use serde_json::{Value, json};
use skiff_model::Timestamp;
use skiff_schema::{Struct, protobuf, text};
use skiff_store::Object;
use tokio::task::JoinError;

use super::{Format, Media, View, metadata_json, table};
use crate::kinds::Kind;
use crate::status::{Result, Status};

const BATCH_BYTES: usize = 128 << 10;
const BATCHES_AT_ONCE: usize = 4;
/// Protobuf gives a list's length first. Items past this much are encoded twice: to be measured, and to be sent.
const PROTOBUF_KEPT: usize = 64 << 20;

type Batch = Arc<[Arc<Object>]>;

struct Encoder {
    format: Format,
    kind: Arc<Kind>,
    schema: Arc<Struct>,
    now: Timestamp,
}

impl Format {
    pub async fn list(
        self,
        kind: &Arc<Kind>,
        metadata: Value,
        objects: &[Arc<Object>],
        now: Timestamp,
    ) -> Result<Response> {
        if objects.is_empty() && self.media != Media::Protobuf {
            return Ok(self.unstored_list(kind, metadata, [].into_iter(), now));
        }
        let schema = if self.is_metadata_only() { Struct::metadata_only().into() } else { kind.schema.clone() };
        let encoder = Arc::new(Encoder { format: self, kind: kind.clone(), schema, now });
        let ((head, field), batches) = (self.list_head(kind, metadata), batches(objects));
        let open = |head: String| head[..head.len() - 1].trim_end().to_owned();
        let (start, end) = match self.media {
            Media::Json => (format!(r#"{},"{field}":["#, open(head.to_string())), "]}\n"),
            Media::IndentedJson => (format!("{},\n  \"{field}\": [", open(format!("{head:#}"))), "\n  ]\n}\n"),
            Media::Yaml => (format!("{}{field}:\n", text::to_yaml(&head)), ""),
            Media::Protobuf => return Ok(self.respond(StatusCode::OK, encoder.protobuf(&head, batches).await?)),
        };
        // In JSON each item comes behind a comma, which the first must lose.
        let mut comma = usize::from(self.media != Media::Yaml);
        let items = encoder.encode(batches).map(move |chunk| Ok(chunk?.slice(std::mem::take(&mut comma)..)));
        let [start, end] = [Bytes::from(start), end.into()].map(|text| stream::once(ready(Ok::<_, JoinError>(text))));
        Ok(self.respond(StatusCode::OK, Body::from_stream(start.chain(items).chain(end))))
    }
}

fn batches(objects: &[Arc<Object>]) -> Vec<Batch> {
    let mut bytes = 0;
    let is_full = |object: &Arc<Object>| {
        bytes = if bytes < BATCH_BYTES { bytes } else { 0 } + object.size();
        bytes >= BATCH_BYTES
    };
    objects.split_inclusive(is_full).map(Batch::from).collect()
}

impl Encoder {
    /// Each batch has a task of its own, so idle cores help.
    fn encode(self: Arc<Self>, batches: Vec<Batch>) -> impl Stream<Item = std::result::Result<Bytes, JoinError>> {
        let encode = move |batch: Batch| {
            let encoder = self.clone();
            tokio::spawn(async move {
                let mut chunk = Vec::with_capacity(batch.iter().map(|object| object.size()).sum());
                batch.iter().for_each(|object| encoder.write(object, &mut chunk));
                Bytes::from(chunk)
            })
        };
        stream::iter(batches).map(encode).buffered(BATCHES_AT_ONCE)
    }

    async fn protobuf(self: Arc<Self>, head: &Value, mut batches: Vec<Batch>) -> Result<Body> {
        let (mut chunks, mut kept, mut length) = (self.clone().encode(batches.clone()).boxed(), Vec::new(), 0);
        while let Some(chunk) = chunks.next().await.transpose().map_err(Status::internal)? {
            length += chunk.len();
            kept.extend((length <= PROTOBUF_KEPT).then_some(chunk));
        }
        let rest = self.encode(batches.split_off(kept.len()));
        kept.insert(0, protobuf::list_head(head, length).into());
        Ok(Body::from_stream(stream::iter(kept).map(Ok).chain(rest)))
    }

    fn write(&self, object: &Object, out: &mut Vec<u8>) {
        let Self { format, kind, schema, now } = self;
        let item = || format.item(kind, kind.load(object), *now);
        match format.media {
            Media::Json => {
                out.push(b',');
                match format.view {
                    View::Whole => kind.write_json(object, out),
                    View::Metadata => out.extend(metadata_json(object)),
                    View::Table(carried) => table::write_row(kind, object, carried, *now, out),
                }
            }
            Media::IndentedJson => out.extend(format!(",\n{:#}", item()).replace('\n', "\n    ").into_bytes()),
            Media::Yaml => out.extend(text::to_yaml(&json!([item()])).into_bytes()),
            Media::Protobuf => protobuf::list_item(out, &kind.json(object), schema),
        }
    }
}
