//! JSON patch, with limits: a few operations that copy or move an object into itself could make it any size.

use json_patch::PatchOperation;
use serde_json::Value;
use skiff_schema::{DEEPEST, depth};

use crate::request::body::LARGEST;
use crate::status::{Result, Status};

const MOST_OPERATIONS: usize = 10_000;

pub fn apply(mut object: Value, patch: Value) -> Result<Value> {
    let operations: Vec<PatchOperation> =
        serde_json::from_value(patch).map_err(|error| Status::bad_request(format!("invalid JSON patch: {error}")))?;
    if operations.len() > MOST_OPERATIONS {
        return Err(Status::too_large(format!("a JSON patch may have {MOST_OPERATIONS} operations")));
    }
    let mut carried = 0;
    for (index, operation) in operations.iter().enumerate() {
        let placed = match operation {
            PatchOperation::Add(add) => Some(&add.value),
            PatchOperation::Replace(replace) => Some(&replace.value),
            PatchOperation::Copy(copy) => object.pointer(copy.from.as_str()),
            PatchOperation::Move(moved) => object.pointer(moved.from.as_str()),
            PatchOperation::Remove(_) | PatchOperation::Test(_) => None,
        };
        carried += placed.map_or(0, |value| value.to_string().len());
        if carried > LARGEST || operation.path().count() + placed.map_or(0, depth) > DEEPEST {
            return Err(Status::too_large(format!("a JSON patch may place {LARGEST} bytes, {DEEPEST} levels deep")));
        }
        // It is "unsafe" only in that it doesn't undo a failed patch, and this copy is thrown away.
        json_patch::patch_unsafe(&mut object, std::slice::from_ref(operation)).map_err(|error| {
            Status::new(
                422,
                "Invalid",
                format!("operation {index} of the JSON patch failed at {}: {}", error.path, error.kind),
            )
        })?;
    }
    Ok(object)
}
