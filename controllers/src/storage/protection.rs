//! Holds back the deletion of a claim for as long as a pod on some node uses it.

use std::sync::Arc;

use skiff_control::{BoxError, Cache, Loop, Plan, Queue, Runtime};
use skiff_model::storage::{CLAIM_PROTECTION, Claim};
use skiff_model::{ClaimUse, Key, Pod, Timestamp};

use super::{ByClaim, claims_of, protect};

pub fn start(runtime: &Runtime, users: ByClaim<Pod>) {
    let (claims, pods) = (runtime.cache(), runtime.cache());
    let queue = Queue::following(&claims);
    queue.follow(&pods, claims_of);
    runtime.start(queue, Protection { runtime: runtime.clone(), claims, pods, users });
}

struct Protection {
    runtime: Runtime,
    claims: Cache<Claim>,
    pods: Cache<Pod>,
    users: ByClaim<Pod>,
}

struct Observed {
    claim: Arc<Claim>,
    /// Empty unless the claim is being deleted.
    users: Vec<Arc<Pod>>,
}

impl Loop for Protection {
    const NAME: &str = "claim-protection";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let Some(claim) = self.claims.get(key) else { return Ok(None) };
        if !claim.metadata.is_deleting() {
            return Ok(Some(Observed { claim, users: Vec::new() }));
        }
        // A pod that came just before the deletion counts too.
        self.runtime.catch_up_on(&self.pods, claim.metadata.resource_version).await;
        Ok(Some(Observed { claim, users: (self.users)(&key.to_string()) }))
    }

    fn compare(Observed { claim, users }: &Observed, _: Timestamp) -> Plan {
        let mut plan = Plan::new();
        protect(&mut plan, &**claim, CLAIM_PROTECTION, users.iter().any(|pod| holds(pod, claim)));
        plan
    }
}

/// A pod that has stopped for good may itself be waiting for the claim of its ephemeral volume to go.
fn holds(pod: &Pod, claim: &Claim) -> bool {
    let has_stopped = pod.metadata.deletion_grace_period_seconds == Some(0);
    let mut uses = pod.spec.claims.iter().filter(|using| claim.serves(&pod.metadata, using));
    pod.spec.node_name.is_some() && uses.any(|using| !has_stopped || matches!(using, ClaimUse::Named(_)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::*;
    use crate::storage::fixtures::claim;

    #[test]
    fn a_deleted_claim_stays_only_for_a_pod_that_has_a_node() {
        let claim = claim("1Gi").deleting().with(json!({"metadata": {"finalizers": [CLAIM_PROTECTION]}}));
        let user = pod("p").with(json!({"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}}));
        let is_let_go = |user: Draft| {
            let plan = Protection::compare(&Observed { claim: claim.clone().build(), users: build([user]) }, NOON);
            plan.patches() == [("data", &json!({"metadata": {"finalizers": []}}))]
        };
        assert!(!is_let_go(user.clone()) && !is_let_go(user.clone().deleting()));
        assert!(is_let_go(user.on("")));
    }
}
