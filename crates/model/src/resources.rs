//! Amounts of several resources: what a pod requests, or what a node offers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};

use crate::Quantity;

/// A short list, which is smaller and quicker than a map at the usual two or three entries.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "BTreeMap<String, Quantity>")]
pub struct Resources(Vec<(String, Quantity)>);

impl From<BTreeMap<String, Quantity>> for Resources {
    fn from(amounts: BTreeMap<String, Quantity>) -> Self {
        Self(amounts.into_iter().collect())
    }
}

impl Serialize for Resources {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl Resources {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Zero for a resource that is not listed.
    pub fn get(&self, resource: &str) -> Quantity {
        self.iter().find(|(name, _)| *name == resource).map(|(_, amount)| amount).unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Quantity)> {
        self.0.iter().map(|(name, amount)| (name.as_str(), *amount))
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, |ours, theirs| ours + theirs);
    }

    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, |ours, theirs| ours - theirs);
    }

    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, Quantity::max);
    }

    fn combine(&mut self, other: &Self, combine: fn(Quantity, Quantity) -> Quantity) {
        for (name, theirs) in &other.0 {
            match self.0.binary_search_by(|(ours, _)| ours.cmp(name)) {
                Ok(index) => self.0[index].1 = combine(self.0[index].1, *theirs),
                Err(index) => self.0.insert(index, (name.clone(), combine(Quantity::default(), *theirs))),
            }
        }
    }
}
