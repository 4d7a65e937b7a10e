//! Picks the format of an answer from the request's `Accept` header.

use http::HeaderMap;
use http::header::ACCEPT;
use skiff_schema::protobuf;

use super::table::RowObject;
use super::{Format, JSON, Media, View, YAML};
use crate::kinds::Kind;
use crate::request::Query;
use crate::request::body::MEDIA_TYPES;
use crate::status::{Result, Status};

impl Format {
    /// The first of the client's choices that we can give.
    pub fn negotiate(headers: &HeaderMap, query: &Query, kind: &Kind) -> Result<Format> {
        let json = if query.flag("pretty") == Some(true) { Media::IndentedJson } else { Media::Json };
        let rows = RowObject::parse(query.text("includeObject"))?;
        let accept = headers.get(ACCEPT).and_then(|accept| accept.to_str().ok()).filter(|accept| !accept.is_empty());
        let offers = accept.unwrap_or(JSON).split(',').filter_map(|choice| offer(choice, json, rows));
        // A question is not stored, and has no row.
        let is_table_of_nothing =
            |format: &Format| kind.rules.answer.is_some() && matches!(format.view, View::Table(_));
        let has_protobuf =
            |format: &Format| kind.has_protobuf() || (kind.custom.is_some() && format.is_metadata_only());
        let mut offers = offers.filter(|format| !is_table_of_nothing(format));
        offers.find(|format| format.media != Media::Protobuf || has_protobuf(format)).ok_or_else(|| {
            let message = format!("only the following media types are accepted: {}", MEDIA_TYPES.join(", "));
            Status::new(406, "NotAcceptable", message)
        })
    }
}

fn offer(choice: &str, json: Media, rows: RowObject) -> Option<Format> {
    let parameter = |name| choice.split(';').find_map(|part| part.trim().strip_prefix(name));
    let media = match choice.split(';').next()?.trim() {
        JSON | "application/*" | "*/*" => json,
        YAML => Media::Yaml,
        protobuf::MEDIA_TYPE => Media::Protobuf,
        _ => return None,
    };
    let view = match (parameter("as="), parameter("g="), parameter("v=")) {
        (None, ..) => View::Whole,
        (Some("Table"), Some("meta.k8s.io"), Some("v1")) if media != Media::Protobuf => View::Table(rows),
        (Some("PartialObjectMetadata" | "PartialObjectMetadataList"), Some("meta.k8s.io"), Some("v1")) => {
            View::Metadata
        }
        _ => return None,
    };
    Some(Format { media, view })
}
