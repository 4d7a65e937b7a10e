//! What every explanation may look up: objects, their events, and whether a loop is held.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Index;
use std::sync::Mutex;

use anyhow::Result;
use http::StatusCode;
use serde::Deserialize;
use serde_json::Value;
use skiff_control::Mode;
use skiff_control::api::{Api, JSON, query};
use skiff_model::{Key, Kind, LabelSelector, Timestamp};

use super::Finding;
use crate::count;
use crate::loops::Loops;

const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
pub const CONTROLLERS: &str = "controller-manager";
/// Of objects that have something wrong, how many are looked into.
const MOST_EXAMPLES: usize = 3;

pub struct Inquiry<'a> {
    pub api: &'a Api,
    /// A pod waits for its claim, and the claim for its pod.
    visited: Mutex<BTreeSet<String>>,
}

/// An object of any kind. Indexing it takes a JSON pointer, and gives null for what is not there.
pub struct Thing {
    pub kind: Kind,
    pub json: Value,
}

impl<'a> Inquiry<'a> {
    pub fn new(api: &'a Api) -> Self {
        Self { api, visited: Mutex::default() }
    }

    pub fn is_new(&self, object: &Thing) -> bool {
        self.visited.lock().is_ok_and(|mut visited| visited.insert(object.text("/metadata/uid").into()))
    }

    pub async fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<Thing>> {
        match self.api.get(&kind.path(&Key::new(namespace, name)), JSON).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            found => Ok(Some(Thing { kind: kind.clone(), json: found? })),
        }
    }

    pub async fn list(&self, kind: &Kind, namespace: &str, labels: &str) -> Result<Vec<Thing>> {
        self.select(kind, namespace, &[("labelSelector", labels)], JSON).await
    }

    pub async fn metadata(&self, kind: &Kind, namespace: &str) -> Result<Vec<Thing>> {
        self.select(kind, namespace, &[], METADATA_LIST).await
    }

    async fn select(&self, kind: &Kind, namespace: &str, by: &[(&str, &str)], accept: &str) -> Result<Vec<Thing>> {
        let mut list: Value =
            self.api.get(&format!("{}?{}", kind.collection_path(namespace), query(by)), accept).await?;
        let items = list["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
        Ok(items.into_iter().map(|json| Thing { kind: kind.clone(), json }).collect())
    }

    pub async fn owned(&self, kind: &Kind, owner: &Thing) -> Result<Vec<Thing>> {
        let selector = LabelSelector::deserialize(&owner["/spec/selector"]).unwrap_or_default();
        let mut found = self.list(kind, owner.namespace(), &selector.to_string()).await?;
        found.retain(|it| it.is_owned_by(owner));
        Ok(found)
    }

    /// Of the latest event about `object` that is `wanted`.
    pub async fn last_message(&self, object: &Thing, wanted: impl Fn(&Thing) -> bool) -> Result<Option<String>> {
        let about = format!("involvedObject.uid={}", object.text("/metadata/uid"));
        let events = self.select(&Kind::EVENT, object.namespace(), &[("fieldSelector", &about)], JSON).await?;
        let latest = events.iter().filter(|it| wanted(it)).max_by_key(|it| (it.text("/lastTimestamp"), it.name()));
        Ok(latest.map(|event| event.text("/message").into()))
    }

    pub async fn last_warning(&self, object: &Thing) -> Result<Option<Finding>> {
        let message = self.last_message(object, |event| event["/type"] == "Warning").await?;
        Ok(message.map(|message| Finding::fault(format!("its last warning: {message}"))))
    }

    /// A finding if the loop is not running freely. Someone who may not read loops gets none.
    pub async fn hold(&self, component: &str, name: &str) -> Option<Finding> {
        let all = Loops::of(self.api, vec![component.into()]).await.ok()?;
        match all.loops.get(name).map(|summary| summary.hold) {
            None if all.silent.is_empty() => None,
            None => {
                Some(Finding::fault(format!("the component {component} does not answer")).help("see `skiff status`"))
            }
            Some(hold) if hold.mode == Mode::Off => Some(
                Finding::fault(format!("the {name} loop is off")).help("`skiff up --loops-off ''` has all loops run"),
            ),
            Some(hold) => hold.is_held().then(|| {
                Finding::fault(format!("the {name} loop is {hold}"))
                    .help(format!("`skiff loop resume {name}` frees it"))
            }),
        }
    }

    /// Explains one of each sort among `objects`, and counts the others.
    pub async fn examples(&self, objects: Vec<&Thing>, sort: fn(&Thing) -> String) -> Result<Vec<Finding>> {
        let (mut sorts, mut findings) = (BTreeSet::new(), Vec::new());
        for object in &objects {
            if findings.len() < MOST_EXAMPLES && sorts.insert(sort(object)) {
                findings.push(self.explain(object).await?);
            }
        }
        let (rest, were_all_seen) =
            (objects.len() - findings.len(), objects.iter().all(|it| sorts.contains(&sort(it))));
        let likeness = if were_all_seen { " in the same state" } else { "" };
        findings.extend((rest > 0).then(|| Finding::fault(format!("and {}{likeness}", count(rest, "other")))));
        Ok(findings)
    }
}

impl Thing {
    pub fn text(&self, pointer: &str) -> &str {
        text(&self[pointer])
    }

    pub fn number(&self, pointer: &str) -> usize {
        self[pointer].as_u64().unwrap_or_default() as usize
    }

    pub fn items(&self, pointer: &str) -> &[Value] {
        items(&self[pointer])
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    /// What a command needs, after the object's name, to find it.
    pub fn flag(&self) -> String {
        if matches!(self.namespace(), "" | "default") { String::new() } else { format!(" -n {}", self.namespace()) }
    }

    pub fn is_deleting(&self) -> bool {
        self["/metadata/deletionTimestamp"].is_string()
    }

    pub fn is_owned_by(&self, owner: &Thing) -> bool {
        self.items("/metadata/ownerReferences").iter().any(|it| it["uid"] == owner["/metadata/uid"])
    }

    pub fn condition(&self, name: &str) -> &Value {
        self.items("/status/conditions").iter().find(|it| it["type"] == name).unwrap_or(&Value::Null)
    }

    pub fn is(&self, condition: &str) -> bool {
        self.condition(condition)["status"] == "True"
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.text("/status/phase"), "Succeeded" | "Failed")
    }

    /// Whether its controller has yet to report on its latest spec.
    pub fn is_ahead_of_status(&self) -> bool {
        self.number("/metadata/generation") > self.number("/status/observedGeneration")
    }
}

impl Index<&str> for Thing {
    type Output = Value;

    fn index(&self, pointer: &str) -> &Value {
        self.json.pointer(pointer).unwrap_or(&Value::Null)
    }
}

impl fmt::Display for Thing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.name.to_lowercase(), self.name())
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Since a time in an object. Negative if it is yet to come.
pub fn seconds_since(time: &Value) -> i64 {
    text(time).parse().map_or(0, |time: Timestamp| time.duration_until(Timestamp::now()).as_secs())
}

/// As in `2m 5s`.
pub fn age(time: &Value) -> String {
    format!("{:#}", jiff::SignedDuration::from_secs(seconds_since(time).abs()))
}
