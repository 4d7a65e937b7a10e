//! The claim's side: finds it the smallest volume that will do, completes the binding, and notices when that is lost.

#[cfg(test)]
mod tests;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde_json::json;
use skiff_control::{BoxError, Cache, Cause, Event, Finder, Loop, Plan, Queue, Reporter, Runtime};
use skiff_model::storage::{BIND_COMPLETED, BOUND_BY_CONTROLLER, Claim, ClaimPhase, ClaimStatus, StorageClass, Volume};
use skiff_model::{Key, Node, Timestamp};

use super::provisioning::provide;
use super::{ByClaim, holder_of, keys};

pub fn start(runtime: &Runtime, kept: ByClaim<Volume>) {
    let (claims, volumes) = (runtime.cache::<Claim>(), runtime.cache::<Volume>());
    let (classes, nodes) = (runtime.cache::<StorageClass>(), runtime.cache::<Node>());
    let free = volumes.index_by(class_if_free);
    let asking_for = claims.index_by(|claim| claim.spec.volume_name.clone());
    let waiting_on = claims.index_by(|claim| claim.selected_node().filter(|_| !claim.is_bound()).map(String::from));
    let waiting_in: Arc<Finder<_>> =
        claims.index_by(|claim| claim.spec.volume_name.is_none().then(|| claim.class().into())).into();

    let queue = Queue::following(&claims);
    queue.follow(&volumes, move |volume| keys(asking_for(&volume.metadata.name)).chain(holder_of(volume)));
    queue.follow(&nodes, move |node| keys(waiting_on(&node.metadata.name)));
    let (woken, hopeful) = (queue.clone(), waiting_in.clone());
    volumes.on_change(move |change| {
        let offered = change.new.as_deref().and_then(class_if_free);
        for claim in offered.into_iter().flat_map(|class| keys(hopeful(&class))) {
            woken.mark(claim, || Cause::other("a volume is on offer"));
        }
    });
    // Any class may have become the default, for the claims that have none.
    queue.follow(&classes, move |class| keys([waiting_in(&class.metadata.name), waiting_in("")].concat()));
    runtime.start(queue, Binding { claims, volumes, classes, nodes, kept, free });
}

fn class_if_free(volume: &Volume) -> Option<String> {
    volume.spec.claim_ref.is_none().then(|| volume.class().into())
}

struct Binding {
    claims: Cache<Claim>,
    volumes: Cache<Volume>,
    classes: Cache<StorageClass>,
    nodes: Cache<Node>,
    kept: ByClaim<Volume>,
    /// By class.
    free: Box<Finder<Volume>>,
}

pub struct Observed {
    pub claim: Arc<Claim>,
    /// The one that the claim names, or else those that are kept for it or are free in its class.
    pub volumes: Vec<Arc<Volume>>,
    pub classes: Vec<Arc<StorageClass>>,
    /// The one that the scheduler has selected.
    pub node: Option<Arc<Node>>,
}

impl Observed {
    pub fn class(&self) -> Option<&StorageClass> {
        self.classes.iter().map(Arc::as_ref).find(|class| class.metadata.name == self.claim.class())
    }
}

impl Loop for Binding {
    const NAME: &str = "volume-binding";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let Some(claim) = self.claims.get(key) else { return Ok(None) };
        let volumes = match &claim.spec.volume_name {
            Some(name) => Vec::from_iter(self.volumes.get(&Key::cluster_wide(name))),
            None => [(self.kept)(&key.to_string()), (self.free)(claim.class())].concat(),
        };
        let node = claim.selected_node().and_then(|name| self.nodes.get(&Key::cluster_wide(name)));
        Ok(Some(Observed { claim, volumes, classes: self.classes.all(), node }))
    }

    fn compare(observed: &Observed, _: Timestamp) -> Plan {
        let Observed { claim, volumes, .. } = observed;
        let mut plan = Plan::measuring("volumes", 1, claim.is_bound().into());
        match &claim.spec.volume_name {
            Some(_) if claim.is_bound() => keep_bound(&mut plan, claim, volumes.first()),
            _ if claim.metadata.is_deleting() => {}
            Some(name) => bind_as_asked(&mut plan, claim, name, volumes.first()),
            None => match best_volume(observed) {
                Some(volume) => bind(&mut plan, claim, volume),
                None => provide(&mut plan, observed),
            },
        }
        plan
    }

    fn reporter(&self) -> Reporter {
        super::reporter()
    }
}

fn keep_bound(plan: &mut Plan, claim: &Claim, volume: Option<&Arc<Volume>>) {
    let (reason, message) = match volume {
        Some(volume) if volume.spec.claim_ref.is_none() || volume.is_kept_for(claim) => {
            return bind(plan, claim, volume);
        }
        Some(_) => ("ClaimMisbound", "Two claims are bound to the same volume, this one is bound incorrectly"),
        None => ("ClaimLost", "Bound claim has lost its PersistentVolume. Data on the volume is lost!"),
    };
    let lost = ClaimStatus { phase: ClaimPhase::Lost, ..ClaimStatus::default() };
    if let Some(write) = plan.set_status(claim, &claim.status, lost) {
        write.on_success(Event::warning(claim, reason, message));
    }
}

fn bind_as_asked(plan: &mut Plan, claim: &Claim, name: &str, volume: Option<&Arc<Volume>>) {
    let (reason, message) = match volume {
        None => ("FailedBinding", format!("volume {name:?} not found")),
        Some(volume) if volume.is_kept_for(claim) => return bind(plan, claim, volume),
        Some(volume) if volume.spec.claim_ref.is_some() => {
            ("FailedBinding", format!("volume {name:?} already bound to a different claim."))
        }
        Some(volume) => {
            let other_class = (volume.class() != claim.class()).then_some("storageClassName does not match");
            let Some(fault) = volume.shortcoming(claim).or(other_class) else { return bind(plan, claim, volume) };
            ("VolumeMismatch", format!("Cannot bind to requested volume {name:?}: {fault}"))
        }
    };
    plan.record(Event::warning(claim, reason, message));
}

/// If the claim waits for a consumer, the choice among free volumes is the scheduler's.
fn best_volume(observed: &Observed) -> Option<&Arc<Volume>> {
    let (claim, waits) = (&observed.claim, observed.class().is_some_and(StorageClass::waits_for_consumer));
    let usable = observed.volumes.iter().filter(|it| it.can_serve(claim) && (it.is_kept_for(claim) || !waits));
    usable.min_by_key(|volume| {
        // Claims that come together then reach for different ones among equal volumes.
        let mut lot = DefaultHasher::new();
        (&claim.metadata.uid, &volume.metadata.name).hash(&mut lot);
        (!volume.is_kept_for(claim), volume.capacity(), volume.spec.access_modes.len(), lot.finish())
    })
}

/// Writes what is missing of the binding. The status waits for a pass that finds both halves in place.
fn bind(plan: &mut Plan, claim: &Claim, volume: &Volume) {
    if volume.spec.claim_ref.as_ref().is_none_or(|holder| holder.uid.is_empty()) {
        plan.patch(volume, volume.reservation_for(claim), "no other claim may take it");
    }
    if !claim.is_bound() {
        let mut annotations = json!({BIND_COMPLETED: "yes"});
        if claim.spec.volume_name.is_none() {
            annotations[BOUND_BY_CONTROLLER] = "yes".into();
        }
        let half = json!({"metadata": {"annotations": annotations}, "spec": {"volumeName": volume.metadata.name}});
        plan.patch(claim, half, "a volume is kept for it");
    }
    if plan.steps.is_empty() {
        let (access_modes, capacity) = (volume.spec.access_modes.clone(), volume.spec.capacity.clone());
        plan.set_status(claim, &claim.status, ClaimStatus { phase: ClaimPhase::Bound, access_modes, capacity });
    }
}
