//! A request's body, from bytes to a JSON value.

use axum::body::Body;
use bytes::Bytes;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use skiff_schema::text::{self, Document};
use skiff_schema::{Struct, protobuf};

use crate::output::{JSON, YAML};
use crate::status::{Result, Status};

/// For a body, and for an object however it came to be.
pub const LARGEST: usize = 3 << 20;
pub const MEDIA_TYPES: [&str; 3] = [JSON, YAML, protobuf::MEDIA_TYPE];

pub async fn read(body: Body) -> Result<Bytes> {
    match Limited::new(body, LARGEST).collect().await {
        Ok(whole) => Ok(whole.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(Status::too_large(format!("limit is {LARGEST}"))),
        Err(error) => Err(Status::bad_request(format!("cannot read the body: {error}"))),
    }
}

/// Without parameters such as `charset`. JSON, if the request doesn't say.
pub fn media_type(headers: &HeaderMap) -> &str {
    let header = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    header.and_then(|value| value.split(';').next()).map_or(JSON, str::trim)
}

pub fn decode(bytes: &[u8], media_type: &str, schema: &Struct) -> Result<Document> {
    match media_type {
        JSON => text::from_json(bytes).map_err(Status::bad_request),
        YAML => text::from_yaml(bytes).map_err(Status::bad_request),
        _ if schema.json_schema.is_some() => Err(Status::unsupported_media_type(&[JSON, YAML])),
        protobuf::MEDIA_TYPE => {
            let value = protobuf::decode(bytes, schema).map_err(Status::bad_request)?;
            Ok(Document { value, duplicates: Vec::new() })
        }
        _ => Err(Status::unsupported_media_type(&MEDIA_TYPES)),
    }
}
