//! Static pods: those that a node runs from files of its own, with or without an API server.
//!
//! The pod loop runs them. The loop here only keeps a mirror of each in the API, for its status to be written to.

mod manifests;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use skiff_control::{BoxError, Cache, Cause, Loop, Plan, Queue, Runtime};
use skiff_cri::PodId;
use skiff_model::{Key, Kind, Timestamp};

use self::manifests::Manifest;
use crate::Machine;
use crate::pod::Pod;

/// Clones share everything.
#[derive(Clone)]
pub struct Statics {
    manifests: Arc<Mutex<BTreeMap<Key, Manifest>>>,
    stored: Cache<Pod>,
}

impl Statics {
    /// Reads the folder before it returns, so that no static pod is taken for one that is gone.
    pub fn start(control: &Runtime, stored: &Cache<Pod>, pods: &Queue<PodId>, machine: &Machine) -> Self {
        let statics = Self { manifests: Arc::default(), stored: stored.clone() };
        let mirrors = Queue::default();
        mirrors.follow(stored, |pod: &Pod| pod.is_static().then(|| pod.metadata.key()));
        control.start(mirrors.clone(), statics.clone());

        let (held, pods) = (statics.manifests.clone(), pods.clone());
        let take = move |new: BTreeMap<Key, Manifest>| {
            let old = std::mem::replace(&mut *held.lock(), new.clone());
            for (key, manifest) in old.into_iter().chain(new) {
                pods.mark(manifest.pod.id(), || Cause::other("the static pods were read"));
                mirrors.mark(key, || Cause::other("the static pods were read"));
            }
        };
        if !machine.is_simulated() {
            match manifests::follow(machine.settings.static_pod_dir.clone(), machine.name.clone(), take) {
                Ok(following) => control.spawn(following),
                Err(error) => tracing::error!("cannot watch {}: {error}", machine.settings.static_pod_dir.display()),
            }
        }
        statics
    }

    pub fn get(&self, id: &PodId) -> Option<Arc<Pod>> {
        let manifests = self.manifests.lock();
        manifests.get(&Key::new(&id.namespace, &id.name)).map(|it| it.pod.clone()).filter(|pod| pod.id() == *id)
    }

    pub fn all(&self) -> Vec<Arc<Pod>> {
        self.manifests.lock().values().map(|manifest| manifest.pod.clone()).collect()
    }
}

/// The spec always comes from the file. The mirror lends its status, and the metadata that it takes to write one.
pub fn as_mirrored(pod: Arc<Pod>, mirror: Option<Arc<Pod>>) -> Arc<Pod> {
    match mirror.filter(|mirror| !mirror.metadata.is_deleting()) {
        Some(mirror) => {
            Arc::new(Pod { metadata: mirror.metadata.clone(), spec: pod.spec.clone(), status: mirror.status.clone() })
        }
        None => pod,
    }
}

impl Loop for Statics {
    const NAME: &str = "mirror";
    type Key = Key;
    type Observed = (Option<Manifest>, Option<Arc<Pod>>);

    async fn observe(&self, key: &Key) -> Result<Option<Self::Observed>, BoxError> {
        Ok(Some((self.manifests.lock().get(key).cloned(), self.stored.get(key))))
    }

    fn compare((manifest, stored): &Self::Observed, _: Timestamp) -> Plan {
        let mut plan = Plan::new();
        match (manifest, stored) {
            (Some(manifest), None) => _ = plan.create(Kind::POD, manifest.mirror.clone(), "a static pod has no mirror"),
            (Some(manifest), Some(mirror)) if manifest.pod.id() == mirror.id() && !mirror.metadata.is_deleting() => {}
            (_, Some(mirror)) if mirror.is_static() => {
                _ = plan.delete_now(mirror, "it was deleted, or mirrors no static pod")
            }
            _ => {}
        }
        plan
    }
}
