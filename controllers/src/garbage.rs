//! Garbage collection: when an owner is deleted, deletes its dependents or sets them free.
//!
//! | `propagationPolicy` | The owner | Its dependents |
//! |---|---|---|
//! | `Background` | is gone at once | are deleted afterwards |
//! | `Foreground` | is held by a finalizer | are deleted first |
//! | `Orphan` | is held by a finalizer | lose their reference to it |

mod graph;

use std::sync::Arc;

use serde_json::json;
use skiff_control::{BoxError, Cause, Check, Loop, Plan, Queue, Runtime};
use skiff_model::{Reference, Timestamp};

use self::graph::{Dependent, FOREGROUND, Fate, Graph, ORPHAN, Owner, OwnerKey};
use crate::inventory::Inventory;

pub fn start(runtime: &Runtime, inventory: &Arc<Inventory>) {
    let queue = Queue::default();
    let waker = queue.clone();
    inventory.on_change(move |kind, change| {
        let is_routine = change.keeps(|old, new| {
            let (old, new) = (old.meta(), new.meta());
            old.uid == new.uid && old.owner_references == new.owner_references && !new.is_deleting()
        });
        for meta in change.versions().map(|object| object.meta()).filter(|_| !is_routine) {
            let owners = meta.owner_references.iter().map(|owner| OwnerKey::named_by(meta, owner));
            let itself = change.old.is_some() || meta.is_deleting();
            for key in owners.chain(itself.then(|| OwnerKey::of(kind, meta))) {
                waker.mark(key, || Cause::change_to(&Reference::new(kind.clone(), meta)));
            }
        }
    });
    runtime.start(queue, Collector { inventory: inventory.clone() });
}

struct Collector {
    inventory: Arc<Inventory>,
}

struct Observed {
    owner: Owner,
    dependents: Vec<Dependent>,
}

impl Loop for Collector {
    const NAME: &str = "garbage-collector";
    type Key = OwnerKey;
    type Observed = Observed;

    async fn observe(&self, key: &OwnerKey) -> Result<Option<Observed>, BoxError> {
        let mut graph = Graph(self.inventory.known_stores());
        let Some(owner) = graph.owner(key) else {
            let is_named = !graph.owned_by(key.uid()).is_empty();
            return if is_named {
                Err("an owner reference names a kind that is not served there".into())
            } else {
                Ok(None)
            };
        };
        match owner.fate {
            Fate::Stays => return Ok(None),
            // Its finalizer must not go while some cache has yet to show one of its dependents.
            Fate::Orphans | Fate::AwaitsDependents => {
                self.inventory.catch_up(owner.reference.revision).await?;
                graph = Graph(self.inventory.known_stores());
            }
            Fate::Gone => {}
        }
        let dependents = graph.dependents(&owner);
        skiff_control::trace::note_subject(&owner.reference.kind, &owner.reference.key, None);
        Ok((owner.fate != Fate::Gone || !dependents.is_empty()).then_some(Observed { owner, dependents }))
    }

    fn compare(Observed { owner, dependents }: &Observed, _: Timestamp) -> Plan {
        let mut plan = Plan::measuring("dependents", 0, dependents.len());
        let (freed, doomed): (Vec<_>, Vec<_>) =
            dependents.iter().partition(|it| owner.fate == Fate::Orphans || it.is_kept());
        let doomed: Vec<_> = doomed.into_iter().filter(|it| !it.object.meta().is_deleting()).collect();

        if !freed.is_empty() || !doomed.is_empty() {
            let others = doomed.iter().flat_map(|it| it.other_owners.iter().flatten());
            for missing in others.chain([owner]).filter(|owner| owner.fate == Fate::Gone) {
                plan.confirm(Check::Gone(missing.reference.clone()), "the cache may not have the owner yet");
            }
        }
        for Dependent { reference, object, .. } in freed {
            let owners = object.meta().owners_without(&owner.reference.uid);
            plan.patch(reference, json!({"metadata": {"ownerReferences": owners}}), "it outlives this owner");
        }
        for dependent in doomed {
            // If it has changed, it may have other owners by now.
            let preconditions = json!({"resourceVersion": dependent.reference.revision.to_string()});
            let options = json!({"propagationPolicy": propagation(owner, dependent), "preconditions": preconditions});
            plan.delete_with(&dependent.reference, options, "all its owners are deleted");
        }

        let finalizer = match owner.fate {
            // Not in the plan that frees them: the writes could go out together, and one that failed would be collected.
            Fate::Orphans if dependents.is_empty() => ORPHAN,
            Fate::AwaitsDependents if !dependents.iter().any(|it| it.blocks_owner) => FOREGROUND,
            _ => return plan,
        };
        let finalizers: Vec<_> = owner.finalizers.iter().filter(|held| *held != finalizer).collect();
        plan.patch(&owner.reference, json!({"metadata": {"finalizers": finalizers}}), "no dependent holds it");
        plan
    }
}

/// A foreground deletion is passed down the tree. A finalizer on the dependent states its own wish.
fn propagation(owner: &Owner, dependent: &Dependent) -> &'static str {
    let meta = dependent.object.meta();
    if meta.has_finalizer(ORPHAN) {
        "Orphan"
    } else if meta.has_finalizer(FOREGROUND) || (owner.fate == Fate::AwaitsDependents && dependent.can_await_its_own) {
        "Foreground"
    } else {
        "Background"
    }
}

#[cfg(test)]
mod tests;
