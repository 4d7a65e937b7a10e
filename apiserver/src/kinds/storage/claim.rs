//! PersistentVolumeClaim: a request for storage that outlives pods.

use serde::Deserialize;
use serde_json::{Value, json};
use skiff_model::Quantity;
use skiff_model::storage::{CLAIM_PROTECTION, CLASS_ANNOTATION, StorageClass};

use super::{block_mode_warning, class_columns, mode_column, modes_cell, protect, status_column, unsupported};
use crate::kinds::Context;
use crate::kinds::json::{fill, remove};
use crate::kinds::{Check, Column, Deletion, Kind, Rules, Subresource, Verdict};
use crate::validation::{amount, claim_spec};

pub fn kind() -> Kind {
    let [class, attributes] = class_columns();
    Kind {
        short_names: vec!["pvc".into()],
        subresources: vec![Subresource::Status],
        columns: vec![
            Column::name(),
            status_column(),
            Column::field("Volume", "/spec/volumeName", ""),
            Column::computed("Capacity", |claim, _| match claim["spec"].get("volumeName") {
                Some(_) => claim["status"]["capacity"]["storage"].as_str().unwrap_or("0").into(),
                None => "".into(),
            }),
            Column::computed("Access Modes", |claim, _| modes_cell(&claim["status"]["accessModes"])),
            class,
            attributes,
            Column::age(),
            mode_column(),
        ],
        rules: Rules {
            prepare,
            admit: take_default_class,
            validate,
            permit,
            validate_status: |claim, _| claim.at("status").at("capacity").entries().for_each(|(_, it)| amount("", &it)),
            warnings,
            deletion: Deletion { shows_object: true, ..Deletion::AT_ONCE },
            ..Rules::PLAIN
        },
        ..Kind::builtin("", "PersistentVolumeClaim", "persistentvolumeclaims")
    }
}

fn prepare(claim: &mut Value, old: Option<&Value>) {
    // The second is the old name of the first, and cannot reach into another namespace.
    let spec = &mut claim["spec"];
    // Only the new name may refer to any kind. The old one with another kind has always been ignored.
    let is_known =
        |source: &Value| ["PersistentVolumeClaim", "VolumeSnapshot"].iter().any(|kind| source["kind"] == *kind);
    if spec.get("dataSourceRef").is_none() && !is_known(&spec["dataSource"]) {
        remove(spec, "dataSource");
    }
    let source = spec.get("dataSourceRef").or(spec.get("dataSource")).cloned();
    if let Some(source) = source.filter(|source| source.get("namespace").is_none()) {
        ["dataSourceRef", "dataSource"].iter().for_each(|name| fill(spec, name, source.clone()));
    }
    if old.is_none() {
        protect(claim, CLAIM_PROTECTION);
        claim["status"] = json!({"phase": "Pending"});
    }
}

fn take_default_class(server: &Context, claim: &mut Value) -> Result<(), String> {
    let classes = server.views::<StorageClass>("").map_err(|status| status.to_string())?;
    if let Some(class) = StorageClass::default_among(&classes)
        && claim["metadata"]["annotations"].get(CLASS_ANNOTATION).is_none()
    {
        fill(&mut claim["spec"], "storageClassName", class.metadata.name.as_str());
    }
    Ok(())
}

fn validate(claim: &Check, old: Option<&Value>) {
    let spec = claim.at("spec");
    claim_spec(&spec);
    let Some(old) = old else { return };
    let (mut before, mut after) = (old["spec"].clone(), spec.value.clone());
    // These are chosen for a claim that leaves them open.
    for open in ["volumeName", "storageClassName"].into_iter().filter(|field| old["spec"].get(field).is_none()) {
        remove(&mut after, open);
    }
    if old["status"]["phase"] == "Bound" {
        for spec in [&mut before, &mut after] {
            remove(spec, "volumeAttributesClassName");
            remove(&mut spec["resources"]["requests"], "storage");
        }
        if asked(claim.value) < asked(old) {
            spec.at("resources").at("requests").at("storage").forbidden("field can not be less than status.capacity");
        }
    }
    if before != after {
        spec.forbidden(
            "spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims",
        );
    }
}

fn permit(_: &Context, claim: &Value, old: Option<&Value>) -> Verdict {
    let why = "only a volume whose provisioner supports resize can be resized, and skiff has none that does";
    if old.is_some_and(|old| asked(claim) > asked(old)) { Err(why.into()) } else { Ok(()) }
}

fn asked(claim: &Value) -> Quantity {
    Quantity::deserialize(&claim["spec"]["resources"]["requests"]["storage"]).unwrap_or_default()
}

fn warnings(claim: &Value) -> Vec<String> {
    let fields = [
        ("dataSourceRef", "no volume is made for a claim that sets it, or dataSource"),
        ("volumeAttributesClassName", "it has no effect"),
    ];
    unsupported(&claim["spec"], "spec.", &fields).into_iter().chain(block_mode_warning(&claim["spec"])).collect()
}
