//! Makes a claim for each of a pod's ephemeral volumes. The pod owns it, so the two go together.

use std::sync::Arc;

use serde_json::json;
use skiff_control::{BoxError, Cache, Event, Loop, Plan, Queue, Runtime};
use skiff_model::storage::Claim;
use skiff_model::{ClaimUse, Key, Kind, Object, Pod, Timestamp};

use super::{ByClaim, claims_of, keys};

pub fn start(runtime: &Runtime, users: ByClaim<Pod>) {
    let (pods, claims, queue) = (runtime.cache::<Pod>(), runtime.cache::<Claim>(), Queue::default());
    queue.follow(&pods, |pod| has_ephemeral_volume(pod).then(|| pod.metadata.key()));
    queue.follow(&claims, move |claim| keys(users(&claim.metadata.key().to_string())));
    runtime.start(queue, Ephemeral { pods, claims });
}

fn has_ephemeral_volume(pod: &Pod) -> bool {
    pod.spec.claims.iter().any(|using| matches!(using, ClaimUse::Ephemeral { .. }))
}

struct Ephemeral {
    pods: Cache<Pod>,
    claims: Cache<Claim>,
}

struct Observed {
    pod: Arc<Pod>,
    /// For each that the pod uses, in order.
    claims: Vec<Option<Arc<Claim>>>,
}

impl Loop for Ephemeral {
    const NAME: &str = "ephemeral-volume";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let pod = self.pods.get(key).filter(|pod| pod.is_live() && has_ephemeral_volume(pod));
        Ok(pod.map(|pod| Observed { claims: claims_of(&pod).iter().map(|key| self.claims.get(key)).collect(), pod }))
    }

    fn compare(Observed { pod, claims }: &Observed, _: Timestamp) -> Plan {
        let mut plan = Plan::new();
        for (using, claim) in pod.spec.claims.iter().zip(claims) {
            let ClaimUse::Ephemeral { volume, template } = using else { continue };
            let failure =
                |why: String| Event::warning(pod, "FailedBinding", format!("ephemeral volume {volume}: {why}"));
            match claim {
                Some(claim) if claim.serves(&pod.metadata, using) => {}
                Some(other) => {
                    plan.record(failure(format!("PVC {} was not created for this pod", other.metadata.key())))
                }
                None => {
                    let (mut claim, name) = (template.clone(), using.name_for(&pod.metadata.name));
                    let own = json!({"namespace": pod.metadata.namespace, "name": name, "ownerReferences": [pod.as_controller()]});
                    json_patch::merge(&mut claim, &json!({"metadata": own}));
                    plan.create(Kind::CLAIM, claim, "the pod's volume has none").on_failure(failure(String::new()));
                }
            }
        }
        plan
    }
}
