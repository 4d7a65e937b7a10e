//! Tells those who wait for a ValidatingAdmissionPolicy that its newest generation is in force.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skiff_control::{BoxError, Cache, Loop, Plan, Queue, Runtime};
use skiff_model::{Key, Kind, Meta, Timestamp, object};

pub fn start(runtime: &Runtime) {
    let policies = runtime.cache();
    runtime.start(Queue::following(&policies), Policies(policies));
}

#[derive(Deserialize)]
struct Policy {
    metadata: Meta,
    status: Status,
}
object!(
    Policy,
    Kind::cluster_wide("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies")
);

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
}

struct Policies(Cache<Policy>);

impl Loop for Policies {
    const NAME: &str = "admission-policy";
    type Key = Key;
    type Observed = Arc<Policy>;

    async fn observe(&self, key: &Key) -> Result<Option<Arc<Policy>>, BoxError> {
        Ok(self.0.get(key))
    }

    fn compare(policy: &Arc<Policy>, _: Timestamp) -> Plan {
        let mut plan = Plan::new();
        plan.set_status(policy, &policy.status, Status { observed_generation: policy.metadata.generation });
        plan
    }
}
