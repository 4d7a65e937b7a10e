//! A controller that gets every mark. It remembers nothing, and counts the pods afresh in each pass.

use std::sync::Arc;

use skiff_control::{BoxError, Cache, Loop, Plan, Queue, Runtime};
use skiff_model::{Key, Kind, Object, Pod, Timestamp};

use crate::flock::{Flock, Size};

pub fn start(runtime: &Runtime) {
    let (flocks, pods) = (runtime.cache(), runtime.cache());
    let queue = Queue::following(&flocks);
    queue.follow(&pods, |pod: &Pod| pod.metadata.controller_of(&Flock::KIND));
    runtime.start(queue, Shepherd { flocks, pods });
}

struct Shepherd {
    flocks: Cache<Flock>,
    pods: Cache<Pod>,
}

impl Loop for Shepherd {
    const NAME: &str = "flock";
    type Key = Key;
    type Observed = (Arc<Flock>, Vec<Arc<Pod>>);

    async fn observe(&self, key: &Key) -> Result<Option<Self::Observed>, BoxError> {
        let flock = self.flocks.get(key).filter(|flock| !flock.metadata.is_deleting());
        Ok(flock.map(|flock| (flock.clone(), self.pods.controlled_by(&flock.metadata))))
    }

    fn compare((flock, pods): &Self::Observed, _now: Timestamp) -> Plan {
        let live: Vec<_> = pods.iter().filter(|pod| pod.is_live()).collect();
        let mut plan = Plan::measuring("pods", flock.spec.size, live.len());
        for _ in live.len()..flock.spec.size {
            plan.create(Kind::POD, flock.new_pod(), "too few pods");
        }
        for pod in live.iter().skip(flock.spec.size) {
            plan.delete(*pod, "too many pods");
        }
        plan.set_status(flock, &flock.status, Size { size: live.len() });
        plan
    }
}
