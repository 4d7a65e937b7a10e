//! An object in memory: its JSON, packed, and beside it the little that selectors need.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use skiff_model::Shared;

use crate::packed::Packed;
use crate::{Error, Key, Revision};

/// Room for the member that holds the resourceVersion.
const VERSION_BYTES: usize = 48;

#[derive(Debug)]
pub struct Object {
    pub key: Key,
    pub revision: Revision,
    content: Content,
}

/// All but the key and the revision.
#[derive(Clone, Debug)]
struct Content {
    json: Packed,
    /// The end of `metadata.name`, where the resourceVersion goes.
    gap: u32,
    metadata: Range<u32>,
    /// Of the value of `metadata.managedFields`, which is often half of the object.
    managers: Range<u32>,
    tags: Tags,
}

/// What objects and watchers are indexed by, apart from the key.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tags {
    pub labels: Shared<BTreeMap<Box<str>, Box<str>>>,
    /// A pod's `spec.nodeName`. Other kinds have none.
    pub node: Option<Box<str>>,
}

impl Object {
    pub fn json(&self) -> Vec<u8> {
        let mut json = Vec::with_capacity(self.size());
        self.write_json(&mut json);
        json
    }

    pub fn write_json(&self, out: &mut Vec<u8>) {
        let gap = out.len() + self.content.gap as usize;
        self.content.json.unpack_onto(out);
        out.splice(gap..gap, format!(r#","resourceVersion":"{}""#, self.revision).into_bytes());
    }

    pub fn decode<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        // Checked whole, which is much quicker than the check of each string that bytes would get.
        serde_json::from_str(str::from_utf8(&self.json()).map_err(serde::de::Error::custom)?)
    }

    /// The value of `metadata`.
    pub fn metadata_json(&self) -> Vec<u8> {
        let json = self.json();
        json[self.locate(&self.content.metadata, &json)].to_vec()
    }

    /// With an empty list in the place of `metadata.managedFields`, for a reader who would only skip them.
    pub fn lean_json(&self) -> Vec<u8> {
        let mut json = self.json();
        if !self.content.managers.is_empty() {
            json.splice(self.locate(&self.content.managers, &json), *b"[]");
        }
        json
    }

    /// Of the JSON, at most.
    pub fn size(&self) -> usize {
        self.content.json.length() + VERSION_BYTES
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.content.tags.labels.get(name).map(|value| &**value)
    }

    /// The same object with other content, as another version shows it. `json` must have no resourceVersion.
    pub fn shown_as(&self, json: Vec<u8>) -> Result<Object, Error> {
        Ok(Draft::new(&self.key, Packed::whole(&json), json)?.into_object(self.key.clone(), self.revision))
    }

    /// The same content under a later revision, which is how a removal shows it.
    pub fn at(&self, revision: Revision) -> Object {
        Object { key: self.key.clone(), revision, content: self.content.clone() }
    }

    pub(crate) fn tags(&self) -> &Tags {
        &self.content.tags
    }

    pub(crate) fn packed(&self) -> &Packed {
        &self.content.json
    }

    /// Where a part is in `json`, which has the resourceVersion.
    fn locate(&self, part: &Range<u32>, json: &[u8]) -> Range<usize> {
        let inserted = json.len() - self.content.json.length();
        let place = |at: u32| at as usize + if at > self.content.gap { inserted } else { 0 };
        place(part.start)..place(part.end)
    }
}

/// An object that has no revision yet. It is read and packed before it is queued, so the one writer does neither.
pub(crate) struct Draft {
    pub json: Vec<u8>,
    content: Content,
}

#[derive(Deserialize)]
struct Outline<'a, Spec> {
    #[serde(borrow)]
    metadata: &'a RawValue,
    #[serde(default)]
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    #[serde(borrow)]
    name: &'a RawValue,
    managed_fields: Option<&'a RawValue>,
    #[serde(default)]
    labels: Shared<BTreeMap<Box<str>, Box<str>>>,
}

#[derive(Default, Deserialize)]
struct PodSpec {
    #[serde(default, rename = "nodeName")]
    node: Box<str>,
}

impl Draft {
    pub fn new(key: &Key, packed: Packed, json: Vec<u8>) -> Result<Draft, Error> {
        let malformed = |error| Error::Failed(format!("{} is malformed: {error}", key.path()));
        Ok(Draft { content: Content::read(key, packed, &json).map_err(malformed)?, json })
    }

    pub fn into_object(self, key: Key, revision: Revision) -> Object {
        Object { key, revision, content: self.content }
    }
}

impl Content {
    fn read(key: &Key, packed: Packed, json: &[u8]) -> serde_json::Result<Content> {
        let json = str::from_utf8(json).map_err(serde::de::Error::custom)?;
        let (metadata, node) = match key.collection() {
            "pods" => serde_json::from_str(json).map(|pod: Outline<PodSpec>| (pod.metadata, Some(pod.spec.node)))?,
            _ => serde_json::from_str(json).map(|any: Outline<IgnoredAny>| (any.metadata, None))?,
        };
        let Metadata { name, managed_fields, labels } = serde_json::from_str(metadata.get())?;
        let span = |part: &RawValue| {
            let start = (part.get().as_ptr().addr() - json.as_ptr().addr()) as u32;
            start..start + part.get().len() as u32
        };
        let (managers, tags) = (managed_fields.map(span).unwrap_or_default(), Tags { labels, node });
        Ok(Content { json: packed, gap: span(name).end, metadata: span(metadata), managers, tags })
    }
}
