//! Amounts of several resources: what a pod requests, or what a node offers.

use std::borrow::Borrow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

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

impl<'a> FromIterator<(&'a str, Quantity)> for Resources {
    fn from_iter<I: IntoIterator<Item = (&'a str, Quantity)>>(amounts: I) -> Self {
        amounts.into_iter().map(|(name, amount)| (name.to_owned(), amount)).collect::<BTreeMap<_, _>>().into()
    }
}

impl Serialize for Resources {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl Resources {
    /// The most that containers take at any one time, as they start in order. One that does not last ends before the next.
    pub fn peak(containers: impl Iterator<Item = (impl Borrow<Self>, bool)>) -> Self {
        let (mut running, mut peak) = (Self::default(), Self::default());
        for (amounts, lasts) in containers {
            running.add(amounts.borrow());
            peak.raise_to(&running);
            if !lasts {
                running.subtract(amounts.borrow());
            }
        }
        peak
    }

    /// The `requests` or the `limits` of a whole pod, without its overhead. What it states for itself wins.
    pub fn of_pod(spec: &Value, side: &str) -> Self {
        let stated = |holder: &Value| Self::deserialize(&holder["resources"][side]).unwrap_or_default();
        let list = |name| spec[name].as_array().into_iter().flatten();
        let inits = list("initContainers").map(|it| (stated(it), it["restartPolicy"] == "Always"));
        let mut peak = Self::peak(inits.chain(list("containers").map(|container| (stated(container), true))));
        peak.combine(&stated(spec), |_, own| own);
        peak
    }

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

    pub fn set(&mut self, resource: &str, amount: Quantity) {
        self.combine(&Self(vec![(resource.into(), amount)]), |_, new| new);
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
