//! PersistentVolume: a piece of storage, which one claim at a time holds.

use crate::kinds::{fill, spell};
use serde_json::{Value, json};
use skiff_model::Timestamp;
use skiff_model::names;
use skiff_model::storage::VOLUME_PROTECTION;

use super::{block_mode_warning, class_columns, mode_column, modes_cell, protect, status_column, unsupported};
use crate::kinds::{Check, Column, Deletion, Kind, Rules, Subresource, text};
use crate::validation::{access_modes, node_path, node_selector, size};

/// The fields of a spec that are not sources.
const TERMS: [&str; 9] = [
    "accessModes",
    "capacity",
    "claimRef",
    "mountOptions",
    "nodeAffinity",
    "persistentVolumeReclaimPolicy",
    "storageClassName",
    "volumeAttributesClassName",
    "volumeMode",
];
const SINCE: &str = "lastPhaseTransitionTime";
const WORKING_SOURCES: [&str; 2] = ["hostPath", "local"];

pub fn kind() -> Kind {
    let [class, attributes] = class_columns();
    Kind {
        namespaced: false,
        short_names: vec!["pv".into()],
        subresources: vec![Subresource::Status],
        columns: vec![
            Column::name(),
            Column::field("Capacity", "/spec/capacity/storage", "0"),
            Column::computed("Access Modes", |volume, _| modes_cell(&volume["spec"]["accessModes"])),
            Column::field("Reclaim Policy", "/spec/persistentVolumeReclaimPolicy", ""),
            status_column(),
            Column::computed("Claim", |volume, _| {
                let name = |holder: &Value| format!("{}/{}", text(&holder["namespace"]), text(&holder["name"]));
                volume["spec"].get("claimRef").map(name).unwrap_or_default().into()
            }),
            class,
            attributes,
            Column::field("Reason", "/status/reason", ""),
            Column::age(),
            mode_column(),
        ],
        rules: Rules {
            prepare,
            validate,
            warnings,
            deletion: Deletion { shows_object: true, ..Deletion::AT_ONCE },
            prepare_status,
            ..Rules::PLAIN
        },
        ..Kind::builtin("", "PersistentVolume", "persistentvolumes")
    }
}

fn prepare(volume: &mut Value, old: Option<&Value>) {
    if old.is_none() {
        protect(volume, VOLUME_PROTECTION);
        volume["status"] = json!({"phase": "Pending", SINCE: volume["metadata"]["creationTimestamp"]});
    }
}

fn prepare_status(volume: &mut Value, old: &Value, _: Subresource, now: Timestamp) {
    let (status, old) = (&mut volume["status"], &old["status"]);
    if status["phase"] != old["phase"] && status.get(SINCE).is_none_or(|since| *since == old[SINCE]) {
        status[SINCE] = spell(now).into();
    }
    old.get(SINCE).inspect(|&since| fill(status, SINCE, since.clone()));
}

fn validate(volume: &Check, old: Option<&Value>) {
    let spec = volume.at("spec");
    let (capacity, affinity) = (spec.at("capacity"), spec.at("nodeAffinity"));
    access_modes(&spec.at("accessModes"));
    match capacity.entries().map(|(resource, _)| resource).collect::<Vec<_>>()[..] {
        [] => capacity.missing(""),
        ["storage"] => size(&capacity.key("storage")),
        _ => capacity.invalid("must give storage, and nothing else"),
    }
    spec.at("storageClassName").follows(names::dns_subdomain);
    spec.at("volumeAttributesClassName").if_set().follows(names::dns_subdomain);
    spec.exactly_one("volume type", |field| !TERMS.contains(&field));
    for source in WORKING_SOURCES.map(|source| spec.at(source)).iter().filter(|source| source.is_set()) {
        source.at("path").required().follows(node_path);
    }
    match (affinity.is_set(), affinity.at("required").is_set()) {
        (false, _) if spec.at("local").is_set() => affinity.missing("Local volume requires node affinity"),
        (true, false) => affinity.at("required").missing("must specify required node constraints"),
        _ => node_selector(&affinity.at("required")),
    }

    let Some(old) = old.map(|old| &old["spec"]) else { return };
    if !sources(old).eq(sources(spec.value)) {
        spec.at("persistentvolumesource").forbidden("spec.persistentvolumesource is immutable after creation");
    }
    spec.at("volumeMode").unchanged(Some(&old["volumeMode"]));
    affinity.unchanged(old.get("nodeAffinity"));
}

fn sources(spec: &Value) -> impl Iterator<Item = (&String, &Value)> {
    spec.as_object().into_iter().flatten().filter(|(field, _)| !TERMS.contains(&field.as_str()))
}

fn warnings(volume: &Value) -> Vec<String> {
    let spec = &volume["spec"];
    let foreign = sources(spec).map(|(source, _)| source.as_str()).filter(|source| !WORKING_SOURCES.contains(source));
    let ignored = ["mountOptions", "volumeAttributesClassName"].map(|field| (field, "it has no effect"));
    let fields: Vec<_> = foreign.map(|source| (source, "no pod can use it")).chain(ignored).collect();
    let recycling = (spec["persistentVolumeReclaimPolicy"] == "Recycle")
        .then(|| "spec.persistentVolumeReclaimPolicy: Recycle is not supported by skiff: the data is kept".into());
    unsupported(spec, "spec.", &fields).into_iter().chain(block_mode_warning(spec)).chain(recycling).collect()
}
