//! Event, which two groups serve under different field names. It is stored as the core group has it.

use serde_json::Value;
use skiff_model::{Timestamp, names};

use super::kind::Alias;
use super::{Check, Column, Deletion, Kind, Rules, Selectable, text};
use crate::output::table::age;

/// The names in `events.k8s.io`, and in the core group.
const RENAMES: &[(&str, &str)] = &[
    ("deprecatedCount", "count"),
    ("deprecatedFirstTimestamp", "firstTimestamp"),
    ("deprecatedLastTimestamp", "lastTimestamp"),
    ("deprecatedSource", "source"),
    ("note", "message"),
    ("regarding", "involvedObject"),
    ("reportingController", "reportingComponent"),
];

pub fn core_kind() -> Kind {
    let source = Selectable::at("source", "/source/component");
    let mut kind = either("", "involvedObject", [source, Selectable::new("reportingComponent")]);
    // Older clients name events after objects whose names are not DNS names.
    kind.rules.name = crate::validation::path_segment;
    kind
}

pub fn kind() -> Kind {
    let stored = core_kind();
    let mut kind = either("events.k8s.io", "regarding", [Selectable::at("reportingController", "/reportingComponent")]);
    kind.collection = stored.collection;
    kind.alias = Some(Alias {
        stored_api_version: "v1",
        stored_schema: stored.schema,
        to_stored: |event| rename(event, RENAMES.iter().copied()),
        from_stored: |event| rename(event, RENAMES.iter().map(|&(ours, core)| (core, ours))),
    });
    kind.rules.validate = validate_strictly;
    kind
}

fn rename<'a>(mut event: Value, renames: impl Iterator<Item = (&'a str, &'a str)>) -> Value {
    for (from, to) in renames {
        event[to] = event[from].take();
    }
    event
}

fn either(group: &str, subject: &str, selectable: impl IntoIterator<Item = Selectable>) -> Kind {
    let of_subject = ["apiVersion", "fieldPath", "kind", "name", "namespace", "resourceVersion", "uid"]
        .map(|part| Selectable::at(&format!("{subject}.{part}"), &format!("/involvedObject/{part}")));
    let common = ["reason", "type"].map(Selectable::new);
    Kind {
        short_names: vec!["ev".into()],
        columns: vec![
            Column::computed("Last Seen", last_seen),
            Column::field("Type", "/type", ""),
            Column::field("Reason", "/reason", ""),
            Column::computed("Object", object),
            Column::field("Subobject", &format!("/{subject}/fieldPath"), "").wide(),
            Column::computed("Source", source).wide(),
            Column::computed("Message", |event, _| text(field(event, "message")).trim().into()),
            Column::computed("First Seen", |event, now| age(first_time(event), now).into()).wide(),
            Column::computed("Count", |event, _| {
                let of_series = event.get("series").map(|series| series["count"].as_i64().unwrap_or(0));
                of_series.or(field(event, "count").as_i64()).unwrap_or(1).into()
            })
            .wide(),
            Column::name().wide(),
        ],
        selectable: Selectable::metadata_and(of_subject.into_iter().chain(common).chain(selectable)),
        rules: Rules {
            validate,
            put_creates: true,
            deletion: Deletion { has_dependents: false, ..Deletion::AT_ONCE },
            ..Rules::PLAIN
        },
        ..Kind::builtin(group, "Event", "events")
    }
}

/// A field by its name in the core group, of an event of either group.
fn field<'a>(event: &'a Value, name: &'a str) -> &'a Value {
    &event[name_in(event, name)]
}

fn name_in<'a>(event: &Value, name: &'a str) -> &'a str {
    RENAMES.iter().find(|(_, core)| *core == name && event["apiVersion"] != "v1").map_or(name, |(new, _)| new)
}

fn validate(event: &Check, _: Option<&Value>) {
    let subject = event.at(name_in(event.value, "involvedObject"));
    let (own, theirs) = (text(&event.value["metadata"]["namespace"]), subject.at("namespace"));
    let is_new_style = event.at("eventTime").is_set();
    let is_misplaced = match theirs.text() {
        "" => !(own == "default" || (is_new_style && own == "kube-system")),
        theirs => !is_new_style && theirs != own,
    };
    if is_misplaced {
        theirs.invalid("does not match event.namespace");
    }
    if is_new_style {
        event.at(name_in(event.value, "reportingComponent")).required().follows(names::qualified_name);
        ["reportingInstance", "action", "reason"].iter().for_each(|name| event.at(name).required().at_most_bytes(128));
        event.at(name_in(event.value, "message")).at_most_bytes(1024);
    }
}

fn validate_strictly(event: &Check, old: Option<&Value>) {
    validate(event, old);
    if event.at("series").is_set() {
        event.at("series").at("count").between(2, i32::MAX.into());
        event.at("series").at("lastObservedTime").required();
    }
    if let Some(old) = old {
        let fixed = event.value.as_object().into_iter().chain(old.as_object()).flat_map(|fields| fields.keys());
        let fixed: std::collections::BTreeSet<_> =
            fixed.filter(|name| *name != "metadata" && *name != "series").collect();
        return fixed.into_iter().for_each(|name| event.at(name).unchanged(Some(&old[name])));
    }
    event.at("eventTime").required();
    event.at("type").required().one_of(&["Normal", "Warning"]);
    if event.value["deprecatedSource"] != serde_json::json!({}) {
        event.at("deprecatedSource").invalid("needs to be unset");
    }
    for name in ["deprecatedCount", "deprecatedFirstTimestamp", "deprecatedLastTimestamp"] {
        if event.at(name).is_set() {
            event.at(name).invalid("needs to be unset");
        }
    }
}

fn first_time(event: &Value) -> &Value {
    Some(field(event, "firstTimestamp")).filter(|time| !time.is_null()).unwrap_or(&event["eventTime"])
}

fn last_seen(event: &Value, now: Timestamp) -> Value {
    let latest =
        [&event["series"]["lastObservedTime"], field(event, "lastTimestamp")].into_iter().find(|time| !time.is_null());
    age(latest.unwrap_or(first_time(event)), now).into()
}

fn object(event: &Value, _: Timestamp) -> Value {
    let subject = field(event, "involvedObject");
    joined(&text(&subject["kind"]).to_lowercase(), "/", text(&subject["name"]))
}

fn source(event: &Value, _: Timestamp) -> Value {
    let source = field(event, "source");
    let component = source["component"].as_str().unwrap_or(text(field(event, "reportingComponent")));
    joined(component, ", ", source["host"].as_str().unwrap_or(text(&event["reportingInstance"])))
}

fn joined(first: &str, between: &str, second: &str) -> Value {
    if second.is_empty() { first.into() } else { [first, between, second].concat().into() }
}
