//! Kubernetes' protobuf encoding, to and from JSON values.
//!
//! A body is the bytes `k8s\0` and an envelope: field 1 holds apiVersion and kind, and field 2 the object's message.

mod decode;
mod encode;
pub(crate) mod wire;

pub use decode::{decode, kind_of};
pub use encode::{encode, encode_json, list_head, list_item, watch_frame};

pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
const MAGIC: &[u8] = b"k8s\0";

#[derive(Debug, thiserror::Error)]
#[error("error decoding protobuf: {0}")]
pub struct Malformed(String);

fn malformed(cause: impl ToString) -> Malformed {
    Malformed(cause.to_string())
}
