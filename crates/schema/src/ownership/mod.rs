//! `metadata.managedFields`: who last set each field, and server-side apply, which decides by it.

mod client_side;
mod layout;
mod set;

use layout::{Layout, field_step};
use serde_json::{Value, json};
use set::FieldSet;

use crate::Struct;

/// Past this many, the oldest updaters are folded into one entry.
const MOST_UPDATERS: usize = 10;
/// The server sets these, so nobody owns them.
const UNOWNED_METADATA: [&str; 8] =
    ["creationTimestamp", "generation", "managedFields", "name", "namespace", "resourceVersion", "selfLink", "uid"];

/// One write to one object.
pub struct Write<'a> {
    pub schema: &'a Struct,
    pub manager: &'a str,
    pub api_version: &'a str,
    /// Empty for the object itself.
    pub subresource: &'a str,
    pub time: &'a str,
    /// A top-level field that this write cannot set, such as `status`.
    pub out_of_reach: Option<&'a str>,
}

#[derive(Debug, PartialEq)]
pub enum Refusal {
    Conflicts(Vec<Conflict>),
    /// Says which items of a list cannot be told apart.
    Ambiguous(String),
}

/// A field that an apply would change, and that another manager owns.
#[derive(Debug, PartialEq)]
pub struct Conflict {
    /// As in `"kubectl-edit" using apps/v1`.
    pub owner: String,
    pub path: String,
}

impl Write<'_> {
    /// Gives the manager the fields that differ between `old` and `new`. For a create, `old` is the schema's blank.
    pub fn record_update(&self, old: &Value, new: &mut Value) {
        // A client may rewrite the entries, and clears them with `[{}]`. One that sends none has only left them out.
        let (sent, stored) = (take_entries(new), &old["metadata"]["managedFields"]);
        let mut entries = match sent {
            _ if sent == *stored => Entry::read(sent).unwrap_or_default(),
            _ if self.subresource.is_empty() && sent == json!([{}]) => Vec::new(),
            _ => match Entry::read(sent).filter(|entries| !entries.is_empty() && self.subresource.is_empty()) {
                Some(rewritten) => rewritten.into_iter().map(Entry::respelled).collect(),
                None => Entry::read(stored.clone()).unwrap_or_default(),
            },
        };
        let is_tracked = !entries.is_empty() || old["metadata"].get("uid").is_none();
        if is_tracked {
            let changed = self.changes(old, new);
            self.disown(&mut entries, &changed, old, new);
            if !changed.is_empty() {
                let entry = self.entry(&mut entries, "Update");
                entry.add(changed);
                entry.time = self.time.into();
            }
        }
        Entry::store(entries, new);
    }

    /// Merges `config` into `live`, and removes what this manager applied before and has now left out.
    pub fn apply(&self, live: &Value, config: &Value, force: bool) -> Result<Value, Refusal> {
        let layout = Layout::of_kind(self.schema);
        layout.ambiguity(config).map_or(Ok(()), |why| Err(Refusal::Ambiguous(why)))?;
        let mut merged = live.clone();
        let mut entries = Entry::read(take_entries(&mut merged)).unwrap_or_default();
        if entries.is_empty() && live["metadata"].get("uid").is_some() {
            let earlier = Write { manager: "before-first-apply", subresource: "", ..*self };
            earlier.entry(&mut entries, "Update").add(self.changes(&self.schema.blank(), live));
        }
        let claims = self.ownable(layout.claims(config)).into_json();
        let before = std::mem::replace(&mut self.entry(&mut entries, "Apply").fields, json!({}));
        let claims_the_same = claims == before;

        layout.merge(&mut merged, config);
        if !claims_the_same {
            let mut owned = layout.claims(config);
            entries.iter().for_each(|entry| owned.add(FieldSet::from_json(&entry.fields)));
            layout.prune(&mut merged, &FieldSet::from_json(&before), &owned);
        }

        let changed = self.changes(live, &merged);
        let mut contested = changed.clone();
        if self.manager == client_side::KUBECTL {
            contested.subtract(&client_side::still_as_applied(layout, live));
        }
        let conflicts: Vec<_> = entries.iter().flat_map(|entry| entry.conflicts(&contested)).collect();
        if !force && !conflicts.is_empty() {
            return Err(Refusal::Conflicts(conflicts));
        }
        self.disown(&mut entries, &changed, live, &merged);
        let entry = self.entry(&mut entries, "Apply");
        entry.fields = claims;
        entry.api_version = self.api_version.into();
        if !changed.is_empty() || !claims_the_same {
            entry.time = self.time.into();
        }
        Entry::store(entries, &mut merged);
        if self.manager == client_side::KUBECTL {
            client_side::keep_annotation_current(config, &mut merged);
        }
        Ok(merged)
    }

    /// Takes from the managers who speak this version the fields that a write in another has changed, whatever they are
    /// called there. `old` and `new` are in this version, and `object` holds the entries. Returns what was taken.
    pub fn disown_in_version(&self, old: &Value, new: &Value, object: &mut Value) -> Vec<Conflict> {
        let all = Entry::read(take_entries(object)).unwrap_or_default();
        let (mut theirs, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it.api_version == self.api_version);
        let changed = self.changes(old, new);
        let conflicts = theirs.iter().flat_map(|entry| entry.conflicts(&changed)).collect();
        self.disown(&mut theirs, &changed, old, new);
        theirs.extend(others);
        Entry::store(theirs, object);
        conflicts
    }

    fn changes(&self, old: &Value, new: &Value) -> FieldSet {
        self.ownable(Layout::of_kind(self.schema).changes(Some(old), new))
    }

    /// Takes from every manager the fields that have changed or gone.
    fn disown(&self, entries: &mut [Entry], changed: &FieldSet, old: &Value, new: &Value) {
        if !entries.is_empty() {
            let gone = self.changes(new, old);
            for entry in entries {
                changed.subtract_from(&mut entry.fields);
                gone.subtract_from(&mut entry.fields);
            }
        }
    }

    fn ownable(&self, mut set: FieldSet) -> FieldSet {
        for name in ["apiVersion", "kind"].into_iter().chain(self.out_of_reach) {
            set.children.remove(&field_step(name));
        }
        if let Some(mut metadata) = set.children.remove("f:metadata") {
            metadata.children.retain(|step, _| !UNOWNED_METADATA.contains(&step.trim_start_matches("f:")));
            set.add_child(|| "f:metadata".into(), FieldSet { member: false, ..metadata });
        }
        set
    }

    fn entry<'e>(&self, entries: &'e mut Vec<Entry>, operation: &str) -> &'e mut Entry {
        let is_ours = |entry: &Entry| {
            (&*entry.manager, &*entry.operation, &*entry.subresource) == (self.manager, operation, self.subresource)
                && (operation == "Apply" || entry.api_version == self.api_version)
        };
        match entries.iter().position(is_ours) {
            Some(position) => &mut entries[position],
            None => entries.push_mut(Entry {
                operation: operation.into(),
                time: self.time.into(),
                manager: self.manager.into(),
                api_version: self.api_version.into(),
                subresource: self.subresource.into(),
                fields: json!({}),
            }),
        }
    }
}

/// Makes `new` into `old` if they differ only in when managers last wrote, so that such a write is no change.
/// That happens when a manager sets a field to what the server then drops or puts back, such as `paused: false`.
pub fn ignore_times_alone(old: &Value, new: &mut Value) {
    fn same_but(old: &Value, new: &Value, name: &str) -> bool {
        let others = |value| Value::as_object(value).into_iter().flatten().filter(|(key, _)| *key != name);
        others(old).eq(others(new))
    }
    let (before, after) = (&old["metadata"], &new["metadata"]);
    if let (Value::Array(earlier), Value::Array(later)) = (&before["managedFields"], &after["managedFields"])
        && earlier.len() == later.len()
        && same_but(before, after, "managedFields")
        && same_but(old, new, "metadata")
        && earlier != later
        && later.iter().all(|entry| earlier.iter().any(|other| same_but(entry, other, "time")))
    {
        new["metadata"]["managedFields"] = before["managedFields"].clone();
    }
}

struct Entry {
    operation: String,
    time: String,
    manager: String,
    api_version: String,
    subresource: String,
    /// As `fieldsV1`.
    fields: Value,
}

fn take_entries(object: &mut Value) -> Value {
    object
        .get_mut("metadata")
        .and_then(|metadata| metadata.as_object_mut()?.remove("managedFields"))
        .unwrap_or_default()
}

impl Entry {
    /// `None` if any entry is malformed.
    fn read(mut list: Value) -> Option<Vec<Entry>> {
        let read = |json: &mut Value| {
            let fields = json.get_mut("fieldsV1").map_or_else(|| json!({}), Value::take);
            let text = |name: &str| json[name].as_str().unwrap_or_default().to_owned();
            let valid = matches!(json["operation"].as_str()?, "Apply" | "Update") && json["fieldsType"] == "FieldsV1";
            valid.then(|| Entry {
                operation: text("operation"),
                time: text("time"),
                manager: text("manager"),
                api_version: text("apiVersion"),
                subresource: text("subresource"),
                fields,
            })
        };
        list.as_array_mut().into_iter().flatten().map(read).collect()
    }

    /// With its fields in the one spelling that the operations on them expect.
    fn respelled(self) -> Entry {
        Entry { fields: FieldSet::from_json(&self.fields).into_json(), ..self }
    }

    fn is_empty(&self) -> bool {
        self.fields.as_object().is_none_or(|steps| steps.is_empty())
    }

    fn add(&mut self, more: FieldSet) {
        // At the top, an empty object is the empty set and not a member.
        if self.is_empty() { self.fields = more.into_json() } else { more.add_to(&mut self.fields) }
    }

    fn store(mut entries: Vec<Entry>, object: &mut Value) {
        entries.retain(|entry| !entry.is_empty());
        entries.sort_by(|a, b| a.order().cmp(&b.order()));
        let oldest = entries.partition_point(|entry| entry.operation == "Apply");
        let excess = (entries.len() - oldest).saturating_sub(MOST_UPDATERS);
        for folded in entries.drain(oldest..oldest + excess).collect::<Vec<_>>() {
            entries[oldest].manager = "ancient-changes".into();
            entries[oldest].subresource.clear();
            entries[oldest].add(FieldSet::from_json(&folded.fields));
        }
        let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else { return };
        if entries.is_empty() {
            metadata.remove("managedFields");
        } else {
            metadata.insert("managedFields".into(), entries.into_iter().map(Entry::into_json).collect());
        }
    }

    fn order(&self) -> [&str; 5] {
        [&self.operation, &self.time, &self.manager, &self.api_version, &self.subresource]
    }

    fn into_json(self) -> Value {
        let texts = [
            ("apiVersion", self.api_version),
            ("fieldsType", "FieldsV1".into()),
            ("manager", self.manager),
            ("operation", self.operation),
            ("subresource", self.subresource),
            ("time", self.time),
        ];
        let texts = texts.into_iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| (name, text.into()));
        texts.chain([("fieldsV1", self.fields)]).collect()
    }

    fn conflicts(&self, changed: &FieldSet) -> impl Iterator<Item = Conflict> {
        let mut owner = format!("{:?}", self.manager);
        if !self.subresource.is_empty() {
            owner += &format!(" with subresource {:?}", self.subresource);
        }
        if self.operation == "Update" {
            owner += &format!(" using {}", self.api_version);
        }
        let mut paths = Vec::new();
        changed.shared_paths(&self.fields, "", &mut paths);
        paths.into_iter().map(move |path| Conflict { owner: owner.clone(), path })
    }
}
