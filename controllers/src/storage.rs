//! Gives each claim a volume, and sees to what is left when either goes.
//!
//! A binding has two halves. The volume's `claimRef` is written first, and decides any race for the volume; the
//! claim's `volumeName` follows. Each loop here looks at one side, and can finish from any state in between.

mod binding;
mod ephemeral;
#[cfg(test)]
mod fixtures;
mod index;
mod protection;
mod provisioning;
mod reclaim;

use serde_json::json;
use skiff_control::{Plan, Reporter, Runtime};
use skiff_model::{Key, Object, Pod};

use self::index::Index;

pub fn start(runtime: &Runtime) {
    let users = Index::new(&runtime.cache(), claims_of);
    binding::start(runtime);
    reclaim::start(runtime);
    protection::start(runtime, users.clone());
    ephemeral::start(runtime, users);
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
