//! Schemas, and all that they drive: codecs, patches, field ownership and OpenAPI.
//!
//! Nothing here knows a kind. Each mechanism is a walk over a [`Struct`] beside a JSON value.

mod canonical;
pub mod openapi;
mod order;
pub mod ownership;
pub mod protobuf;
mod shape;
pub mod strategic;
mod structure;
pub mod table;
pub mod text;

pub use canonical::{DEEPEST, Extent, Mismatch, canonicalize, depth};
pub use shape::{Field, NAMED_SCALARS, Shape, Struct};
pub use structure::{JsonSchema, Structure, schema_or_bool};
pub use table::builtin;
