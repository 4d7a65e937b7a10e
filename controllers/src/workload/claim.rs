//! Who belongs to whom: an owner adopts the orphans that its selector matches, and releases what no longer matches.

use std::sync::Arc;

use serde_json::json;
use skiff_control::{Cache, Check, Plan, Queue};
use skiff_model::{Object, Refer};

/// The objects that are one owner's, and those that should change hands.
pub struct Claim<T> {
    pub owned: Vec<Arc<T>>,
    orphans: Vec<Arc<T>>,
    strays: Vec<Arc<T>>,
}

impl<T: Object> Claim<T> {
    pub fn observe(owner: &impl Object, cache: &Cache<T>) -> Self {
        Self::among(owner, cache.controlled_by(owner.meta()), cache)
    }

    /// For an owner that needs to see only some of what it controls.
    pub fn among(owner: &impl Object, controlled: Vec<Arc<T>>, cache: &Cache<T>) -> Self {
        let orphans = owner.selector().map(|selector| cache.orphans(&owner.meta().namespace, selector));
        Self::sort(owner, controlled.into_iter().chain(orphans.into_iter().flatten()))
    }

    /// Sorts `objects` by what they are to `owner`. Those that are nothing to it are dropped.
    pub fn sort(owner: &impl Object, objects: impl IntoIterator<Item = Arc<T>>) -> Self {
        let mut claim = Self { owned: Vec::new(), orphans: Vec::new(), strays: Vec::new() };
        for object in objects {
            let meta = object.meta();
            let matches = owner.selector().is_some_and(|selector| selector.matches_labels(&meta.labels));
            let may_move = !owner.meta().is_deleting() && !meta.is_deleting();
            match (meta.is_controlled_by(owner.meta()), matches) {
                (true, true) => claim.owned.push(object),
                (true, false) if may_move => claim.strays.push(object),
                (false, true) if may_move && meta.controller().is_none() => claim.orphans.push(object),
                _ => {}
            }
        }
        claim
    }

    /// The adoptions and releases that are due, if any. They come before all else, as they change the count.
    pub fn transfers(&self, owner: &impl Object) -> Option<Plan> {
        let mut plan = Plan::new();
        if !self.orphans.is_empty() {
            plan.confirm(Check::Live(owner.reference()), "what a deleted owner adopts is collected");
        }
        let moves = [
            (&self.orphans, Some(owner.as_controller()), "it matches the selector and has no controller"),
            (&self.strays, None, "it no longer matches the selector"),
        ];
        for (objects, controller, reason) in moves {
            for object in objects {
                let mut owners = object.meta().owners_without(&owner.meta().uid);
                owners.extend(&controller);
                plan.patch(object, json!({"metadata": {"ownerReferences": owners}}), reason);
            }
        }
        (!plan.steps.is_empty()).then_some(plan)
    }
}

/// Has each change to a dependent mark its controller, or else every owner that might adopt it.
pub fn wake_owners<Owner: Object, T: Object>(queue: &Queue, owners: &Cache<Owner>, dependents: &Cache<T>) {
    let owners = owners.clone();
    queue.follow(dependents, move |dependent| match dependent.meta().controller() {
        Some(_) => Vec::from_iter(dependent.meta().controller_of(&Owner::KIND)),
        None => owners.selecting(dependent.meta()).iter().map(|owner| owner.meta().key()).collect(),
    });
}
