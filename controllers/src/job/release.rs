//! Takes the tracking finalizer off the pods that no Job will count any more, so that they can be deleted.
//! Also releases a settled pod that no longer matches its Job, as the Job itself has stopped looking at it.

use std::sync::Arc;

use skiff_control::{BoxError, Cache, Cause, Check, Loop, Plan, Queue, Runtime};
use skiff_model::{Key, Kind, Pod, Reference, Timestamp};

use super::tally::{is_settled, is_tracked, untrack};
use super::view::Job;
use crate::workload::Claim;

pub fn start(runtime: &Runtime) {
    let (jobs, pods) = (runtime.cache::<Job>(), runtime.cache::<Pod>());
    let queue = Queue::default();
    queue.follow(&pods, |pod| {
        (is_tracked(pod) || pod.metadata.controller_of(&Kind::JOB).is_some()).then(|| pod.metadata.key())
    });
    let (waker, all_pods) = (queue.clone(), pods.clone());
    jobs.on_change(move |change| {
        let runs_on = change.keeps(|old, new| old.metadata.uid == new.metadata.uid && !new.is_over());
        for job in change.versions().filter(|_| !runs_on) {
            let pods = all_pods.controlled_by(&job.metadata);
            let tracked = pods.iter().filter(|pod| is_tracked(pod));
            tracked.for_each(|pod| waker.mark(pod.metadata.key(), || Cause::change_to(job)));
        }
    });
    runtime.start(queue, Release { jobs, pods });
}

struct Release {
    jobs: Cache<Job>,
    pods: Cache<Pod>,
}

enum Observed {
    Tracked {
        pod: Arc<Pod>,
        /// The Job that the pod names, if the cache does not have it.
        missing_job: Option<Reference>,
    },
    Stray {
        pod: Arc<Pod>,
        job: Arc<Job>,
    },
}

impl Loop for Release {
    const NAME: &str = "job-release";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let Some(pod) = self.pods.get(key) else { return Ok(None) };
        let owner = pod.metadata.controller_of(&Kind::JOB).zip(pod.metadata.controller());
        let named = owner.map(|(key, owner)| Reference { uid: owner.uid.clone(), ..Reference::named(Kind::JOB, key) });
        let job =
            named.as_ref().and_then(|named| self.jobs.get(&named.key).filter(|job| job.metadata.uid == named.uid));
        let matches = job.as_ref().is_some_and(|job| job.spec.selector.matches_labels(&pod.metadata.labels));
        Ok(match job {
            Some(job) if !job.is_over() && (matches || !job.is_ours()) => None,
            Some(job) if !job.is_over() && is_settled(&pod) => Some(Observed::Stray { pod, job }),
            job => is_tracked(&pod).then(|| Observed::Tracked { pod, missing_job: named.filter(|_| job.is_none()) }),
        })
    }

    fn compare(observed: &Observed, _: Timestamp) -> Plan {
        match observed {
            Observed::Stray { pod, job } => Claim::sort(&**job, [pod.clone()]).transfers(&**job).unwrap_or_default(),
            Observed::Tracked { pod, missing_job } => {
                let mut plan = Plan::new();
                if let Some(job) = missing_job {
                    plan.confirm(Check::Gone(job.clone()), "the cache may not have the Job yet");
                }
                untrack(&mut plan, pod, "no Job will count it");
                plan
            }
        }
    }
}
