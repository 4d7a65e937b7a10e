//! Schemas, and all that they drive: codecs, patches, field ownership and OpenAPI.
