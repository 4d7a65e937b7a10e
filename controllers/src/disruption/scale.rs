//! How many pods the controllers of some pods want. Few budgets need to know, so the API server is asked each time.

use std::collections::BTreeMap;
use std::sync::Arc;

use skiff_control::{Runtime, Store};
use skiff_model::{Key, Kind, Meta, OwnerReference, Pod};

use crate::scale::ScaleReader;

pub struct Scales {
    reader: ScaleReader,
    replica_sets: Arc<Store>,
}

impl Scales {
    pub fn new(runtime: &Runtime) -> Self {
        Self { reader: ScaleReader::new(runtime.api().clone()), replica_sets: runtime.metadata(&Kind::REPLICA_SET) }
    }

    /// Each controller counts once, and a pod that has none counts for nothing.
    pub async fn total(&self, pods: &[Arc<Pod>]) -> Result<usize, String> {
        let owners = pods.iter().filter_map(|pod| Some((self.owner_of(&pod.metadata)?, &pod.metadata.namespace)));
        let owners: BTreeMap<_, _> = owners.map(|(owner, namespace)| (owner.uid.clone(), (owner, namespace))).collect();
        let mut total = 0;
        for (owner, namespace) in owners.values() {
            let replicas = self.replicas(owner, namespace).await;
            total +=
                replicas.map_err(|why| format!("cannot read the scale of {} {}: {why}", owner.kind, owner.name))?;
        }
        Ok(total)
    }

    /// During a rollout a Deployment's ReplicaSets together want more or fewer than it does, so it speaks for them.
    fn owner_of(&self, pod: &Meta) -> Option<OwnerReference> {
        let set = pod.controller_of(&Kind::REPLICA_SET).and_then(|key| self.replica_sets.get(&key));
        let set =
            set.filter(|set| pod.is_controlled_by(set.meta()) && set.meta().controller_of(&Kind::DEPLOYMENT).is_some());
        set.as_ref().map_or(pod, |set| set.meta()).controller().cloned()
    }

    async fn replicas(&self, owner: &OwnerReference, namespace: &str) -> anyhow::Result<usize> {
        let (_, scale) = self.reader.read(&owner.api_version, &owner.kind, &Key::new(namespace, &owner.name)).await?;
        anyhow::ensure!(scale.metadata.uid == owner.uid, "it has been replaced");
        Ok(scale.spec.replicas)
    }
}
