//! The conditions in which a namespace says what its deletion is waiting for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skiff_model::{Condition, Conditions, Timestamp};

use super::Observed;

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    conditions: Conditions,
}

/// `refusal` is the error of the last try to delete the contents.
pub fn status(observed: &Observed, refusal: Option<&str>, now: Timestamp) -> Status {
    // Each has a type, a reason and message for when all is well, and those of the obstacle if there is one.
    let obstacles = [
        (
            "NamespaceDeletionDiscoveryFailure",
            ("ResourcesDiscovered", "All resources successfully discovered"),
            observed.discovery_error.as_ref().map(|error| ("DiscoveryFailed", format!("Discovery failed: {error}"))),
        ),
        // Discovery gives groups and versions apart, so there is nothing to parse. Clients still expect the condition.
        (
            "NamespaceDeletionGroupVersionParsingFailure",
            ("ParsedGroupVersions", "All legacy kube types successfully parsed"),
            None,
        ),
        (
            "NamespaceDeletionContentFailure",
            ("ContentDeleted", "All content successfully deleted, may be waiting on finalization"),
            refusal.map(|error| ("ContentDeletionFailed", format!("Failed to delete all resource types: {error}"))),
        ),
        (
            "NamespaceContentRemaining",
            ("ContentRemoved", "All content successfully removed"),
            kinds(observed).map(|list| ("SomeResourcesRemain", format!("Some resources are remaining: {list}"))),
        ),
        (
            "NamespaceFinalizersRemaining",
            ("ContentHasNoFinalizers", "All content-preserving finalizers finished"),
            finalizers(observed).map(|list| {
                ("SomeFinalizersRemain", format!("Some content in the namespace has finalizers remaining: {list}"))
            }),
        ),
    ];
    let mut conditions = observed.namespace.status.conditions.clone();
    for (r#type, (reason, message), obstacle) in obstacles {
        let holds = obstacle.is_some();
        let (reason, message) = obstacle.unwrap_or((reason, message.to_owned()));
        conditions.set(Condition::new(r#type, holds, reason, message), now);
    }
    Status { conditions }
}

fn kinds(Observed { contents, .. }: &Observed) -> Option<String> {
    let present = contents.iter().filter(|(_, objects)| !objects.is_empty());
    list(
        present.map(|(kind, objects)| {
            format!("{}.{} has {} resource instances", kind.plural, kind.group(), objects.len())
        }),
    )
}

fn finalizers(Observed { contents, .. }: &Observed) -> Option<String> {
    let mut held = BTreeMap::new();
    for finalizer in contents.iter().flat_map(|(_, objects)| objects).flat_map(|object| &object.meta().finalizers) {
        *held.entry(finalizer).or_insert(0) += 1;
    }
    list(held.iter().map(|(finalizer, count)| format!("{finalizer} in {count} resource instances")))
}

fn list(items: impl Iterator<Item = String>) -> Option<String> {
    Some(items.collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty())
}
