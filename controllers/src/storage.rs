//! Gives each claim a volume, and sees to what is left when either goes.
//!
//! A binding has two halves. The volume's `claimRef` is written first, and decides any race for the volume; the
//! claim's `volumeName` follows. Each loop here looks at one side, and can finish from any state in between.

mod binding;
mod ephemeral;
#[cfg(test)]
mod fixtures;
mod protection;
mod provisioning;
mod reclaim;

use std::sync::Arc;

use serde_json::json;
use skiff_control::{Finder, Plan, Reporter, Runtime};
use skiff_model::storage::Volume;
use skiff_model::{Key, Object, Pod, View};

/// Finds the objects that name a claim, by that claim's key as text.
type ByClaim<T> = Arc<Finder<T>>;

pub fn start(runtime: &Runtime) {
    let users = runtime.cache::<Pod>().index_by(|pod| claims_of(pod).into_iter().map(|claim| claim.to_string()));
    let kept = runtime.cache::<Volume>().index_by(|volume| holder_of(volume).map(|claim| claim.to_string()));
    let (users, kept): (ByClaim<_>, ByClaim<_>) = (users.into(), kept.into());
    binding::start(runtime, kept.clone());
    reclaim::start(runtime, kept);
    protection::start(runtime, users.clone());
    ephemeral::start(runtime, users);
}

fn holder_of(volume: &Volume) -> Option<Key> {
    volume.spec.claim_ref.as_ref().map(|holder| holder.key())
}

fn keys<T: View>(objects: Vec<Arc<T>>) -> impl Iterator<Item = Key> {
    objects.into_iter().map(|object| object.meta().key())
}

fn claims_of(pod: &Pod) -> Vec<Key> {
    pod.claims().map(|name| Key::new(&pod.metadata.namespace, &name)).collect()
}

/// Keeps a finalizer on an object until that is being deleted and is no longer in use.
fn protect(plan: &mut Plan, object: &impl Object, finalizer: &str, is_in_use: bool) {
    let meta = object.meta();
    let mut finalizers: Vec<&str> = meta.finalizers_without(finalizer).into_iter().map(String::as_str).collect();
    let reason = match (meta.is_deleting(), meta.has_finalizer(finalizer)) {
        (true, true) if !is_in_use => "nothing needs it any more",
        (false, false) => {
            finalizers.push(finalizer);
            "it has lost its protection"
        }
        _ => return,
    };
    plan.patch(object, json!({"metadata": {"finalizers": finalizers}}), reason);
}

fn reporter() -> Reporter {
    Reporter { component: "persistentvolume-controller".into(), host: None }
}
