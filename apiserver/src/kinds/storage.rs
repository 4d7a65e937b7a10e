//! The kinds for storage, and what they share.

mod claim;
mod class;
mod volume;

pub use claim::kind as claim_kind;
pub use class::kind as class_kind;
use serde_json::Value;
use skiff_model::storage::CLASS_ANNOTATION;
pub use volume::kind as volume_kind;

use super::Column;
use super::json::{items, push, text};

/// Given here and not by a controller, so that there is no moment without it.
fn protect(object: &mut Value, finalizer: &str) {
    if !items(&object["metadata"]["finalizers"]).contains(&finalizer.into()) {
        push(&mut object["metadata"], "finalizers", finalizer.into());
    }
}

/// A warning for each of `fields`, given with what follows from setting it, that `holder` sets.
fn unsupported(holder: &Value, prefix: &str, fields: &[(&str, &str)]) -> Vec<String> {
    let set = fields.iter().filter(|(field, _)| holder.get(field).is_some_and(|value| value != false));
    set.map(|(field, effect)| format!("{prefix}{field}: not supported by skiff: {effect}")).collect()
}

fn block_mode_warning(spec: &Value) -> Option<String> {
    (spec["volumeMode"] == "Block")
        .then(|| "spec.volumeMode: Block is not supported by skiff: no pod can use it".into())
}

fn status_column() -> Column {
    Column::computed("Status", |object, _| match object["metadata"].get("deletionTimestamp") {
        Some(_) => "Terminating".into(),
        None => text(&object["status"]["phase"]).into(),
    })
}

fn class_columns() -> [Column; 2] {
    let class = Column::computed("StorageClass", |object, _| {
        let annotation = object["metadata"]["annotations"].get(CLASS_ANNOTATION);
        text(annotation.unwrap_or(&object["spec"]["storageClassName"])).into()
    });
    [class, Column::field("VolumeAttributesClass", "/spec/volumeAttributesClassName", "<unset>")]
}

fn mode_column() -> Column {
    Column::field("VolumeMode", "/spec/volumeMode", "<unset>").wide()
}

fn modes_cell(modes: &Value) -> Value {
    let all =
        [("ReadWriteOnce", "RWO"), ("ReadOnlyMany", "ROX"), ("ReadWriteMany", "RWX"), ("ReadWriteOncePod", "RWOP")];
    let held = all.into_iter().filter(|(mode, _)| items(modes).iter().any(|held| held == mode));
    held.map(|(_, short)| short).collect::<Vec<_>>().join(",").into()
}
