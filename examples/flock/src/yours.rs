//! Your controller. It works as long as nothing goes wrong, and flocks only grow.

use std::sync::Arc;

use skiff_control::{BoxError, Cache, Loop, Plan, Queue, Runtime};
use skiff_model::{Key, Kind, Timestamp};

use crate::flock::{Flock, Size};

pub fn start(runtime: &Runtime) {
    let flocks = runtime.cache();
    runtime.start(Queue::following(&flocks), Shepherd { flocks });
}

struct Shepherd {
    flocks: Cache<Flock>,
}

impl Loop for Shepherd {
    const NAME: &str = "flock";
    type Key = Key;
    type Observed = Arc<Flock>;

    async fn observe(&self, key: &Key) -> Result<Option<Self::Observed>, BoxError> {
        Ok(self.flocks.get(key))
    }

    fn compare(flock: &Self::Observed, _now: Timestamp) -> Plan {
        let (desired, actual) = (flock.spec.size, flock.status.size);
        let mut plan = Plan::measuring("pods", desired, actual);
        for _ in actual..desired {
            plan.create(Kind::POD, flock.new_pod(), "too few pods");
        }
        plan.set_status(flock, &flock.status, Size { size: desired });
        plan
    }
}
