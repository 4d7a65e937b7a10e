//! The volume's side: keeps its phase true, and carries out its reclaim policy once its claim is gone.
//!
//! No data is touched here. A node folder that is deleted has a finalizer, by which its node's agent wipes it.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde_json::json;
use skiff_control::{BoxError, Cache, Check, Event, Loop, Plan, Queue, Reporter, Runtime};
use skiff_model::storage::VolumePhase::{self, Available, Bound, Failed, Released};
use skiff_model::storage::{
    BOUND_BY_CONTROLLER, Claim, NODE_FOLDER, PROVISIONED_BY, ReclaimPolicy, VOLUME_PROTECTION, Volume, VolumeStatus,
};
use skiff_model::{Key, Kind, Node, Reference, Timestamp, whole_second};

use super::{ByClaim, keys, protect};

pub fn start(runtime: &Runtime, kept: ByClaim<Volume>) {
    let (volumes, claims, nodes) = (runtime.cache::<Volume>(), runtime.cache::<Claim>(), runtime.cache::<Node>());
    let deleted_on =
        volumes.index_by(|volume| volume.home().filter(|_| volume.metadata.is_deleting()).map(String::from));
    let queue = Queue::following(&volumes);
    queue.follow(&claims, move |claim| keys(kept(&claim.metadata.key().to_string())));
    queue.follow(&nodes, move |node| keys(deleted_on(&node.metadata.name)));
    runtime.start(queue, Reclaim { volumes, claims, nodes });
}

struct Reclaim {
    volumes: Cache<Volume>,
    claims: Cache<Claim>,
    nodes: Cache<Node>,
}

struct Observed {
    volume: Arc<Volume>,
    /// The one that it is kept for.
    claim: Option<Arc<Claim>>,
    /// Whether it is a folder on a node that exists.
    has_home: bool,
}

impl Loop for Reclaim {
    const NAME: &str = "volume-reclaim";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let Some(volume) = self.volumes.get(key) else { return Ok(None) };
        let claim = volume.spec.claim_ref.as_ref().and_then(|holder| self.claims.get(&holder.key()));
        let has_home = volume.home().is_some_and(|node| self.nodes.get(&Key::cluster_wide(node)).is_some());
        Ok(Some(Observed { claim: claim.filter(|claim| volume.is_kept_for(claim)), volume, has_home }))
    }

    fn compare(observed @ Observed { volume, claim, .. }: &Observed, now: Timestamp) -> Plan {
        let mut plan = Plan::new();
        let holder = volume.spec.claim_ref.as_ref().filter(|holder| !holder.uid.is_empty());
        let (phase, message) = match (holder, claim.as_ref().map(|claim| &claim.spec.volume_name)) {
            (None, _) => (Available, ""),
            (Some(holder), None) => {
                let claim = Reference { uid: holder.uid.clone(), ..Reference::named(Kind::CLAIM, holder.key()) };
                plan.confirm(Check::Gone(claim), "the cache may not have the claim yet");
                release(volume)
            }
            (_, Some(None)) => (volume.status.phase, ""),
            (_, Some(Some(chosen))) if *chosen == volume.metadata.name => (Bound, ""),
            // It was made for a claim that has since got another.
            _ if is_disposable(volume) => (Released, ""),
            _ => return set_free(volume),
        };

        if (phase, message) != (volume.status.phase, &volume.status.message) {
            let status = VolumeStatus { phase, message: message.into(), since: Some(whole_second(now)) };
            plan.set_status(&**volume, &volume.status, status);
            plan.events.extend((phase == Failed).then(|| Event::warning(volume, "VolumeFailedDelete", message)));
        } else if phase == Released && is_disposable(volume) && !volume.metadata.is_deleting() {
            // A user who has just changed the policy to Retain must be in time.
            let as_seen = json!({"preconditions": {"resourceVersion": volume.metadata.resource_version.to_string()}});
            plan.delete_with(volume, as_seen, "its claim is gone, and its policy is Delete");
        } else if volume.metadata.has_finalizer(VOLUME_PROTECTION) || !volume.metadata.is_deleting() {
            protect(&mut plan, &**volume, VOLUME_PROTECTION, phase == Bound);
        } else {
            waive_wiping(&mut plan, observed);
        }
        plan
    }

    fn reporter(&self) -> Reporter {
        super::reporter()
    }
}

/// A volume that another provisioner made is that one's to delete.
fn release(volume: &Volume) -> (VolumePhase, &'static str) {
    match volume.spec.reclaim_policy {
        ReclaimPolicy::Recycle => (Failed, "skiff does not recycle volumes: the data is kept"),
        ReclaimPolicy::Delete
            if volume.home().is_none()
                && volume.metadata.annotation(PROVISIONED_BY).is_none_or(|by| by == NODE_FOLDER) =>
        {
            (Failed, "skiff deletes only the volumes that it provisioned: the data is kept")
        }
        _ => (Released, ""),
    }
}

fn is_disposable(volume: &Volume) -> bool {
    volume.home().is_some() && volume.spec.reclaim_policy == ReclaimPolicy::Delete
}

/// Undoes as much of its half of a binding as the user did not write.
fn set_free(volume: &Volume) -> Plan {
    let patch = match volume.metadata.annotation(BOUND_BY_CONTROLLER) {
        Some(_) => json!({"metadata": {"annotations": {BOUND_BY_CONTROLLER: null}}, "spec": {"claimRef": null}}),
        None => json!({"spec": {"claimRef": {"uid": null}}}),
    };
    let mut plan = Plan::new();
    plan.patch(volume, patch, "its claim is bound to another");
    plan
}

/// Lets a deleted volume go without its agent, if there is nothing to wipe or no node to do it.
fn waive_wiping(plan: &mut Plan, Observed { volume, has_home, .. }: &Observed) {
    let awaits_agent = is_disposable(volume) && *has_home;
    if let Some(node) = volume.home().filter(|_| is_disposable(volume) && !has_home) {
        plan.confirm(Check::Gone(Reference::named(Kind::NODE, Key::cluster_wide(node))), "the cache may lack the node");
    }
    protect(plan, &**volume, NODE_FOLDER, awaits_agent);
}
