//! Takes the tracking finalizer off the pods that no Job will count any more, so that they can be deleted.

use std::sync::Arc;

use skiff_control::{BoxError, Cache, Cause, Check, Loop, Plan, Queue, Runtime};
use skiff_model::{Key, Kind, Pod, Reference, Timestamp};

use super::tally::{FINALIZER, untrack};
use super::view::Job;

pub fn start(runtime: &Runtime) {
    let (jobs, pods) = (runtime.cache::<Job>(), runtime.cache::<Pod>());
    let queue = Queue::default();
    queue.follow(&pods, tracked);
    let (waker, all_pods) = (queue.clone(), pods.clone());
    jobs.on_change(move |change| {
        let runs_on = change.keeps(|old, new| old.metadata.uid == new.metadata.uid && !new.is_over());
        for job in change.versions().filter(|_| !runs_on) {
            let pods = all_pods.controlled_by(&job.metadata);
            pods.iter().filter_map(|pod| tracked(pod)).for_each(|key| waker.mark(key, || Cause::change_to(job)));
        }
    });
    runtime.start(queue, Release { jobs, pods });
}

fn tracked(pod: &Pod) -> Option<Key> {
    pod.metadata.has_finalizer(FINALIZER).then(|| pod.metadata.key())
}

struct Release {
    jobs: Cache<Job>,
    pods: Cache<Pod>,
}

struct Observed {
    pod: Arc<Pod>,
    /// The Job that the pod names, if the cache does not have it.
    missing_job: Option<Reference>,
}

impl Loop for Release {
    const NAME: &str = "job-release";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let Some(pod) = self.pods.get(key).filter(|pod| pod.metadata.has_finalizer(FINALIZER)) else { return Ok(None) };
        let Some((job_key, owner)) = pod.metadata.controller_of(&Kind::JOB).zip(pod.metadata.controller()) else {
            return Ok(Some(Observed { pod, missing_job: None }));
        };
        let missing_job = match self.jobs.get(&job_key).filter(|job| job.metadata.uid == owner.uid) {
            Some(job) if !job.is_over() && job.spec.selector.matches_labels(&pod.metadata.labels) => return Ok(None),
            Some(_) => None,
            None => Some(Reference { uid: owner.uid.clone(), ..Reference::named(Kind::JOB, job_key) }),
        };
        Ok(Some(Observed { pod, missing_job }))
    }

    fn compare(Observed { pod, missing_job }: &Observed, _: Timestamp) -> Plan {
        let mut plan = Plan::new();
        if let Some(job) = missing_job {
            plan.confirm(Check::Gone(job.clone()), "the cache may not have the Job yet");
        }
        untrack(&mut plan, pod, "no Job will count it");
        plan
    }
}
