//! Values that many objects have alike, such as the labels of one workload's pods, kept once.

use std::any::Any;
use std::cell::RefCell;
use std::hash::{BuildHasher, Hash};
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Weak};

use foldhash::fast::FixedState;
use serde::{Deserialize, Deserializer, Serialize};

const REMEMBERED: usize = 2048;

thread_local! {
    /// The latest values, each in the slot of its hash. To lose one costs a second copy, and nothing else.
    static RECENT: RefCell<Vec<Option<Weak<dyn Any + Send + Sync>>>> = RefCell::new(vec![None; REMEMBERED]);
}

/// Reads as a `T`, and shares its memory with an equal one that was made lately. A change makes a copy first.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Shared<T>(Arc<T>);

/// What can be shared.
pub trait Plain: Any + Eq + Hash + Send + Sync {}
impl<T: Any + Eq + Hash + Send + Sync> Plain for T {}

impl<T: Plain> From<T> for Shared<T> {
    fn from(value: T) -> Self {
        let slot = FixedState::default().hash_one((value.type_id(), &value)) as usize % REMEMBERED;
        RECENT.with_borrow_mut(|recent| {
            let known = recent[slot].as_ref().and_then(|known| known.upgrade()?.downcast::<T>().ok());
            Self(known.filter(|known| **known == value).unwrap_or_else(|| {
                let new = Arc::new(value);
                recent[slot] = Some(Arc::<T>::downgrade(&new));
                new
            }))
        })
    }
}

impl<Item, T: Plain + FromIterator<Item>> FromIterator<Item> for Shared<T> {
    fn from_iter<I: IntoIterator<Item = Item>>(items: I) -> Self {
        T::from_iter(items).into()
    }
}

impl<T: Plain + Default> Default for Shared<T> {
    fn default() -> Self {
        T::default().into()
    }
}

impl<'de, T: Plain + Deserialize<'de>> Deserialize<'de> for Shared<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::from)
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Clone> DerefMut for Shared<T> {
    fn deref_mut(&mut self) -> &mut T {
        Arc::make_mut(&mut self.0)
    }
}

impl<'a, T> IntoIterator for &'a Shared<T>
where
    &'a T: IntoIterator,
{
    type Item = <&'a T as IntoIterator>::Item;
    type IntoIter = <&'a T as IntoIterator>::IntoIter;

    fn into_iter(self) -> Self::IntoIter {
        self.0.as_ref().into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_one_until_either_changes() {
        let (one, mut other) = (Shared::from(vec![1]), Shared::from(vec![1]));
        assert!(Arc::ptr_eq(&one.0, &other.0));
        other.push(2);
        assert_eq!([&*one, &*other], [&vec![1], &vec![1, 2]]);
    }
}
