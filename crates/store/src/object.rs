//! An object in memory: its JSON, packed, and beside it the little that selectors need.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde_json::Value;
use skiff_model::Shared;

use crate::encoded::{Encoded, Place, range};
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
    metadata: Place,
    managers: Place,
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
        json[self.locate(self.content.metadata, &json)].to_vec()
    }

    /// With an empty list in the place of `metadata.managedFields`, for a reader who would only skip them.
    pub fn lean_json(&self) -> Vec<u8> {
        let mut json = self.json();
        if !range(self.content.managers).is_empty() {
            json.splice(self.locate(self.content.managers, &json), *b"[]");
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

    /// The same object with other content, as another version shows it. That must have no resourceVersion.
    pub fn shown_as(&self, content: &Value) -> Result<Object, Error> {
        let encoded = Encoded::of(content);
        Ok(Draft::new(&self.key, Packed::whole(&encoded.json), encoded)?.into_object(self.key.clone(), self.revision))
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
    fn locate(&self, part: Place, json: &[u8]) -> Range<usize> {
        let inserted = (json.len() - self.content.json.length()) as u32;
        range(part.map(|at| if at >= self.content.gap { at + inserted } else { at }))
    }
}

/// An object that has no revision yet. It is read and packed before it is queued, so the one writer does neither.
pub(crate) struct Draft {
    pub encoded: Encoded,
    content: Content,
}

impl Draft {
    pub fn new(key: &Key, packed: Packed, encoded: Encoded) -> Result<Draft, Error> {
        let malformed = || Error::Failed(format!("{} has no name, or a label or node that is not text", key.path()));
        Ok(Draft { content: Content::new(key, packed, &encoded).ok_or_else(malformed)?, encoded })
    }

    pub fn into_object(self, key: Key, revision: Revision) -> Object {
        Object { key, revision, content: self.content }
    }
}

impl Content {
    fn new(key: &Key, packed: Packed, Encoded { json, layout }: &Encoded) -> Option<Content> {
        let node = if key.collection() == "pods" { Some(read_or_default(json, layout.node)?) } else { None };
        let tags = Tags { labels: read_or_default(json, layout.labels)?, node };
        let gap = Some(layout.name[1]).filter(|end| *end > 0)?;
        Some(Content { json: packed, gap, metadata: layout.metadata, managers: layout.managers, tags })
    }
}

fn read_or_default<T: DeserializeOwned + Default>(json: &[u8], place: Place) -> Option<T> {
    match json.get(range(place))? {
        [] => Some(T::default()),
        part => serde_json::from_slice(part).ok(),
    }
}
