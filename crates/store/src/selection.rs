//! Which objects a list or a watch is about.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;
use skiff_model::LabelSelector;

use crate::Object;

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub collection: String,
    pub namespace: Option<String>,
    pub labels: LabelSelector,
    pub fields: Vec<FieldTest>,
}

/// One clause of a field selector.
#[derive(Clone, Debug)]
pub struct FieldTest {
    /// A JSON pointer, such as `/status/phase`.
    pub pointer: String,
    /// How the field reads when it is absent.
    pub unset: &'static str,
    pub value: String,
    /// Whether the field must equal `value`, or differ from it.
    pub equal: bool,
}

const NAME: &str = "/metadata/name";
const NAMESPACE: &str = "/metadata/namespace";
const NODE: &str = "/spec/nodeName";

impl Selection {
    pub fn matches(&self, object: &Object) -> bool {
        self.matches_tags(object) && self.matches_content(object)
    }

    /// The part of [`Self::matches`] that is cheap enough to do under a lock.
    pub(crate) fn matches_tags(&self, object: &Object) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| namespace == object.key.namespace())
            && self.fields.iter().all(|test| test.read_tag(object).is_none_or(|found| test.passes(found)))
            && self.labels.matches(|name| object.label(name))
    }

    /// The part that needs the object's JSON parsed.
    pub(crate) fn matches_content(&self, object: &Object) -> bool {
        let json = LazyCell::new(|| object.lean_json());
        self.fields.iter().filter(|test| test.read_tag(object).is_none()).all(|test| test.passes_in(&json))
    }

    /// The one name that it selects, if it does.
    pub fn name(&self) -> Option<&str> {
        self.required(NAME)
    }

    /// Terms of the index that every selected object has.
    pub(crate) fn index_terms(&self) -> impl Iterator<Item = Term> {
        let node = self.required(NODE).filter(|_| self.collection == "pods").map(|node| Term::Node(node.into()));
        node.into_iter()
            .chain(self.labels.required_labels().map(|(name, value)| Term::Label(name.into(), value.into())))
    }

    /// The term to file a watcher under: that which fewest objects are likely to have.
    pub(crate) fn narrowest_term(&self) -> Term {
        let name = self.name().map(|name| Term::Name(name.into()));
        let namespace = || self.namespace.as_deref().map(|namespace| Term::Namespace(namespace.into()));
        name.or_else(|| self.index_terms().next()).or_else(namespace).unwrap_or(Term::Any)
    }

    fn required(&self, pointer: &str) -> Option<&str> {
        self.fields.iter().find(|test| test.equal && test.pointer == pointer).map(|test| test.value.as_str())
    }
}

impl FieldTest {
    fn read_tag<'a>(&self, object: &'a Object) -> Option<&'a str> {
        match self.pointer.as_str() {
            NAME => Some(object.key.name()),
            NAMESPACE => Some(object.key.namespace()),
            NODE => object.tags().node.as_deref(),
            _ => None,
        }
    }

    fn passes_in(&self, json: &[u8]) -> bool {
        // Most objects have the value nowhere, which is much quicker to see than what is at the pointer.
        let is_unescaped = self.value.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\');
        if self.value != self.unset && is_unescaped && memchr::memmem::find(json, self.value.as_bytes()).is_none() {
            return !self.equal;
        }
        match value_at(json, &self.pointer) {
            None | Some(Value::Null) => self.passes(self.unset),
            Some(Value::String(text)) => self.passes(&text),
            Some(other) => self.passes(&other.to_string()),
        }
    }

    fn passes(&self, found: &str) -> bool {
        (found == self.value) == self.equal
    }
}

/// Skims the JSON one level at a time, and builds only the value that is asked for.
fn value_at(json: &[u8], pointer: &str) -> Option<Value> {
    let found = pointer.split('/').skip(1).try_fold(json, |json, name| {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_slice(json).ok()?;
        fields.get(name).map(|field| field.get().as_bytes())
    });
    serde_json::from_slice(found?).ok()
}

/// Something that an object has, and that objects and watchers can be looked up by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Term {
    Any,
    Namespace(Box<str>),
    Name(Box<str>),
    Node(Box<str>),
    Label(Box<str>, Box<str>),
}

impl Term {
    pub fn of(object: &Object) -> impl Iterator<Item = Term> {
        let of_key = [Term::Any, Term::Namespace(object.key.namespace().into()), Term::Name(object.key.name().into())];
        of_key.into_iter().chain(Term::of_tags(object))
    }

    pub fn of_tags(object: &Object) -> impl Iterator<Item = Term> {
        let labels = object.tags().labels.iter().map(|(name, value)| Term::Label(name.clone(), value.clone()));
        labels.chain(object.tags().node.clone().map(Term::Node))
    }
}
