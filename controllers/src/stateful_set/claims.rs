//! A StatefulSet's claims. It never deletes one: it gives it an owner, and the garbage collector does the rest.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use skiff_control::{Cache, Event, Plan, Queue};
use skiff_model::storage::Claim;
use skiff_model::{Key, Kind, Object, OwnerReference};

use super::Members;
use super::view::{Fate, StatefulSet, split_ordinal};

/// A claim is called `TEMPLATE-SET-ORDINAL`, and the first two may have dashes of their own.
pub fn wake_sets(queue: &Queue, sets: Cache<StatefulSet>, claims: &Cache<Claim>) {
    queue.follow(claims, move |claim| {
        let stem = split_ordinal(&claim.metadata.name).map_or("", |(stem, _)| stem);
        let keys = stem.match_indices('-').map(|(dash, _)| Key::new(&claim.metadata.namespace, &stem[dash + 1..]));
        keys.filter(|key| sets.get(key).is_some()).collect::<Vec<_>>()
    });
}

/// The claims that have the names that a set's templates give, by ordinal.
pub struct Claims(BTreeMap<usize, Vec<Arc<Claim>>>);

impl Claims {
    pub fn observe(set: &StatefulSet, cache: &Cache<Claim>) -> Self {
        let stems = set.spec.volume_claim_templates.iter().map(|template| template.name_for(&set.metadata.name));
        Self::sort(stems.flat_map(|stem| {
            let candidates = cache.with_prefix(&set.metadata.namespace, &stem).into_iter();
            candidates.filter(move |claim| split_ordinal(&claim.metadata.name).is_some_and(|(own, _)| own == stem))
        }))
    }

    pub fn sort(claims: impl IntoIterator<Item = Arc<Claim>>) -> Self {
        let mut by_ordinal: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for claim in claims {
            if let Some((_, ordinal)) = split_ordinal(&claim.metadata.name) {
                by_ordinal.entry(ordinal).or_default().push(claim);
            }
        }
        Self(by_ordinal)
    }

    /// Makes each claim belong to whatever the retention policy says that it is to go with.
    pub fn set_owners(&self, plan: &mut Plan, set: &StatefulSet, members: &Members) {
        for (ordinal, claim) in self.0.iter().flat_map(|(it, claims)| claims.iter().map(move |claim| (it, claim))) {
            let pod = members.get(ordinal);
            let is_ours = |owner: &OwnerReference| {
                owner.uid == set.metadata.uid || pod.is_some_and(|pod| owner.uid == pod.metadata.uid)
            };
            // That includes a pod which is gone: its claim is as good as collected.
            if claim.metadata.controller().is_some_and(|controller| !is_ours(controller)) {
                continue;
            }
            let is_scaled_away = !set.ordinals().contains(ordinal) && set.spec.retention.when_scaled == Fate::Delete;
            let owner = pod.filter(|_| is_scaled_away).map(|pod| pod.as_controller()).or_else(|| usual_owner(set));
            if claim.metadata.controller() != owner.as_ref() {
                let others = claim.metadata.owner_references.iter().filter(|owner| !is_ours(owner));
                let owners: Vec<_> = others.chain(&owner).collect();
                plan.patch(claim, json!({"metadata": {"ownerReferences": owners}}), "the retention policy says so");
            }
        }
    }

    /// A claim of a vacant ordinal that is on its way out. A new pod waits for it to go, and gets a fresh one.
    pub fn leaving(&self, ordinal: usize) -> Option<&str> {
        let mut claims = self.of(ordinal).map(|claim| &claim.metadata);
        claims.find(|claim| claim.is_deleting() || claim.controller_of(&Kind::POD).is_some()).map(|claim| &*claim.name)
    }

    pub fn make_missing(&self, plan: &mut Plan, set: &StatefulSet, ordinal: usize) {
        let pod = set.pod_name(ordinal);
        for template in &set.spec.volume_claim_templates {
            let name = template.name_for(&pod);
            if self.of(ordinal).any(|claim| claim.metadata.name == name) {
                continue;
            }
            let mut metadata = json!({
                "namespace": set.metadata.namespace,
                "name": name,
                "labels": template.metadata["labels"],
                "annotations": template.metadata["annotations"],
                "finalizers": template.metadata["finalizers"],
                "ownerReferences": Vec::from_iter(usual_owner(set)),
            });
            json_patch::merge(&mut metadata["labels"], &Value::from_iter(set.spec.selector.required_labels()));
            let deed = format!("create Claim {name} Pod {pod} in StatefulSet {}", set.metadata.name);
            plan.create(Kind::CLAIM, json!({"metadata": metadata, "spec": template.spec}), "its pod needs it")
                .on_success(Event::normal(set, "SuccessfulCreate", format!("{deed} success")))
                .on_failure(Event::warning(set, "FailedCreate", format!("{deed} failed error: ")));
        }
    }

    fn of(&self, ordinal: usize) -> impl Iterator<Item = &Arc<Claim>> {
        self.0.get(&ordinal).into_iter().flatten()
    }
}

fn usual_owner(set: &StatefulSet) -> Option<OwnerReference> {
    (set.spec.retention.when_deleted == Fate::Delete).then(|| set.as_controller())
}
