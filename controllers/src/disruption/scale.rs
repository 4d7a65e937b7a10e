//! How many pods the controllers of some pods want. Few budgets need to know, so the API server is asked each time.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use skiff_control::api::{Api, JSON};
use skiff_control::discovery::discover;
use skiff_control::{Runtime, Store};
use skiff_model::{Key, Kind, Meta, OwnerReference, Pod};

const USUAL_OWNERS: [Kind; 4] = [Kind::DEPLOYMENT, Kind::REPLICA_SET, Kind::REPLICATION_CONTROLLER, Kind::STATEFUL_SET];

pub struct Scales {
    api: Api,
    replica_sets: Arc<Store>,
}

impl Scales {
    pub fn new(runtime: &Runtime) -> Self {
        Self { api: runtime.api().clone(), replica_sets: runtime.metadata(&Kind::REPLICA_SET) }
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
        let is_its_kind = |kind: &Kind| kind.is(&owner.api_version, &owner.kind);
        let kind = match USUAL_OWNERS.into_iter().find(is_its_kind) {
            None => discover(&self.api).await?.into_iter().map(|served| served.kind).find(is_its_kind),
            usual => usual,
        };
        let kind = kind.ok_or_else(|| anyhow::anyhow!("there is no such kind"))?;
        let scale: Scale = self.api.get(&(kind.path(&Key::new(namespace, &owner.name)) + "/scale"), JSON).await?;
        anyhow::ensure!(scale.metadata.uid == owner.uid, "it has been replaced");
        Ok(scale.spec.replicas)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Scale {
    metadata: Meta,
    spec: ScaleSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ScaleSpec {
    replicas: usize,
}
