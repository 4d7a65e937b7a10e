//! Counts each of a Job's pods exactly once, whenever pods are deleted and whenever the controller is killed.
//!
//! No write can change a pod and its Job together, so a pod that ends takes three, each in a pass of its own:
//!
//! 1. Its UID is noted in the Job's status. Until then a finalizer keeps the pod from vanishing unseen.
//! 2. Its finalizer is removed, so that it is never noted again.
//! 3. The note becomes one more in `succeeded` or `failed`.

use std::collections::BTreeSet;

use serde_json::json;
use skiff_control::Plan;
use skiff_model::{Phase, Pod};

use super::policy::Verdict;
use super::view::{Job, Status};

pub const FINALIZER: &str = "batch.kubernetes.io/job-tracking";
/// Keeps the status small. The rest wait for a later pass.
const MOST_NOTES: usize = 500;

/// All pods that have ever ended, whichever step they are at.
#[derive(Clone, Copy)]
pub struct Ended {
    pub succeeded: usize,
    pub failed: usize,
}

pub fn is_tracked(pod: &Pod) -> bool {
    pod.metadata.has_finalizer(FINALIZER)
}

/// Whether a pod has ended and has been counted, so that its Job need never look at it again.
pub fn is_settled(pod: &Pod) -> bool {
    pod.is_finished() && !is_tracked(pod)
}

/// Takes each of the `tracked` pods that has ended one step further, unless it `must_wait`.
pub fn count(
    plan: &mut Plan,
    job: &Job,
    tracked: &[&Pod],
    must_wait: impl Fn(&Pod) -> bool,
    status: &mut Status,
) -> Ended {
    let still_tracked: BTreeSet<_> = tracked.iter().map(|pod| &pod.metadata.uid).collect();
    let notes = status.uncounted_terminated_pods.get_or_insert_default();
    status.succeeded += notes.succeeded.extract_if(.., |uid| !still_tracked.contains(uid)).count();
    status.failed += notes.failed.extract_if(.., |uid| !still_tracked.contains(uid)).count();

    let mut ended =
        Ended { succeeded: status.succeeded + notes.succeeded.len(), failed: status.failed + notes.failed.len() };
    for pod in tracked.iter().filter(|pod| job.has_ended(pod)) {
        let (uid, has_succeeded) = (&pod.metadata.uid, pod.status.phase == Phase::Succeeded);
        let is_noted = notes.succeeded.contains(uid) || notes.failed.contains(uid);
        let needs_note = match has_succeeded {
            // An index can be noted any number of times, so it takes the place of the UID.
            true => !job.is_indexed(),
            false => job.spec.pod_failure_policy.verdict(pod) != Verdict::Ignore,
        };
        if needs_note && !is_noted {
            let (total, notes) = match has_succeeded {
                true => (&mut ended.succeeded, &mut notes.succeeded),
                false => (&mut ended.failed, &mut notes.failed),
            };
            *total += 1;
            if notes.len() < MOST_NOTES && !must_wait(pod) {
                notes.insert(uid.clone());
            }
        } else if !must_wait(pod) {
            untrack(plan, pod, "its end is noted in the Job");
        }
    }
    ended
}

/// Sees that every live pod will be counted, also one that was adopted, except for the `excused`.
pub fn track_all_but(plan: &mut Plan, live: &[&Pod], excused: &[&Pod]) {
    let excused: BTreeSet<_> = excused.iter().map(|pod| &pod.metadata.uid).collect();
    for pod in live {
        match (is_tracked(pod), excused.contains(&pod.metadata.uid)) {
            (true, true) => untrack(plan, pod, "its deletion is no failure"),
            (false, false) => {
                let finalizers = [&pod.metadata.finalizers[..], &[FINALIZER.to_owned()]].concat();
                plan.patch(*pod, json!({"metadata": {"finalizers": finalizers}}), "its end must be counted");
            }
            _ => {}
        }
    }
}

pub fn untrack(plan: &mut Plan, pod: &Pod, reason: &'static str) {
    plan.patch(pod, json!({"metadata": {"finalizers": pod.metadata.finalizers_without(FINALIZER)}}), reason);
}
