//! The order of a list that a patch or an apply has been merged into.

use serde_json::Value;

/// Where items that the list did not have go, among those that the request does not mention.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NewItems {
    First,
    Last,
}

/// Keeps the order within `unmentioned` and within `mentioned`, and between them the order of their old positions.
pub(crate) fn interleave(
    unmentioned: impl IntoIterator<Item = (usize, Value)>,
    mentioned: impl IntoIterator<Item = (Option<usize>, Value)>,
    new_items: NewItems,
) -> Vec<Value> {
    let mut unmentioned = unmentioned.into_iter().peekable();
    let mut list = Vec::new();
    for (position, item) in mentioned {
        let goes_before = |(other, _): &(usize, _)| position.map_or(new_items == NewItems::Last, |own| *other < own);
        list.extend(std::iter::from_fn(|| unmentioned.next_if(goes_before)).map(|(_, other)| other));
        list.push(item);
    }
    list.extend(unmentioned.map(|(_, item)| item));
    list
}
