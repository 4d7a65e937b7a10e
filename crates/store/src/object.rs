//! An object in memory: its JSON, ready to send, and beside it the little that selectors need.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Error, Key, Revision};

#[derive(Debug)]
pub struct Object {
    pub key: Key,
    pub revision: Revision,
    /// With `metadata.resourceVersion`.
    pub json: Bytes,
    /// Where in `json` the resourceVersion member is.
    version: Range<usize>,
    pub(crate) tags: Tags,
}

/// What objects and watchers are indexed by, apart from the key.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tags {
    /// Sorted by name.
    pub labels: Box<[(Box<str>, Box<str>)]>,
    /// A pod's `spec.nodeName`.
    pub node: Box<str>,
}

impl Object {
    pub fn label(&self, name: &str) -> Option<&str> {
        let labels = &self.tags.labels;
        labels.binary_search_by(|(known, _)| (**known).cmp(name)).ok().map(|index| &*labels[index].1)
    }

    /// The same object with other content, as another version shows it. `json` must have no resourceVersion.
    pub fn shown_as(&self, json: Vec<u8>) -> Result<Object, Error> {
        Ok(Draft::new(&self.key, json)?.into_object(self.key.clone(), self.revision))
    }

    /// The same content under a later revision, which is how a removal shows it.
    pub fn at(&self, revision: Revision) -> Object {
        Object::assemble(self.key.clone(), revision, self.stored(), self.tags.clone())
    }

    /// The JSON without its resourceVersion, in two pieces.
    pub fn stored(&self) -> (&[u8], &[u8]) {
        (&self.json[..self.version.start], &self.json[self.version.end..])
    }

    fn assemble(key: Key, revision: Revision, (head, tail): (&[u8], &[u8]), tags: Tags) -> Object {
        let mut version = Vec::with_capacity(48);
        write!(version, r#","resourceVersion":"{revision}""#).expect("a Vec takes every write");
        let json = [head, &version, tail].concat().into();
        Object { key, revision, json, version: head.len()..head.len() + version.len(), tags }
    }
}

/// An object that has no revision yet. It is read before it is queued, so the one writer does no parsing.
pub(crate) struct Draft {
    pub json: Vec<u8>,
    /// The end of `metadata.name`, where the resourceVersion will go.
    gap: usize,
    tags: Tags,
}

#[derive(Deserialize)]
struct Outline<'a, Spec> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    #[serde(default)]
    spec: Spec,
}

#[derive(Deserialize)]
struct Metadata<'a> {
    #[serde(borrow)]
    name: &'a RawValue,
    #[serde(default)]
    labels: BTreeMap<Box<str>, Box<str>>,
}

#[derive(Default, Deserialize)]
struct PodSpec {
    #[serde(default, rename = "nodeName")]
    node: Box<str>,
}

impl Draft {
    pub fn new(key: &Key, json: Vec<u8>) -> Result<Draft, Error> {
        let outline = match key.collection() {
            "pods" => serde_json::from_slice(&json).map(|pod: Outline<PodSpec>| (pod.metadata, pod.spec.node)),
            _ => serde_json::from_slice(&json).map(|any: Outline<serde::de::IgnoredAny>| (any.metadata, "".into())),
        };
        let (metadata, node) =
            outline.map_err(|error| Error::Failed(format!("{} is malformed: {error}", key.path())))?;
        let gap = metadata.name.get().as_bytes().as_ptr_range().end.addr() - json.as_ptr().addr();
        let tags = Tags { labels: metadata.labels.into_iter().collect(), node };
        Ok(Draft { json, gap, tags })
    }

    pub fn into_object(self, key: Key, revision: Revision) -> Object {
        Object::assemble(key, revision, self.json.split_at(self.gap), self.tags)
    }
}
