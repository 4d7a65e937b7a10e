//! A Deployment's status: the sums over its ReplicaSets, and whether it is available and getting anywhere.

use skiff_control::{Failure, Plan};
use skiff_model::{Condition, Timestamp, Truth, after};

use super::history::History;
use super::view::{Deployment, Status};
use super::{Observed, new_set_name};
use crate::replica_set::{REPLICA_FAILURE, ReplicaSet};

const PROGRESSING: &str = "Progressing";
const COMPLETE: &str = "NewReplicaSetAvailable";
const PAUSED: &str = "DeploymentPaused";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";
pub const CREATE_ERROR: &str = "ReplicaSetCreateError";
/// The `progressDeadlineSeconds` that means no deadline, and so no `Progressing` condition.
const NO_DEADLINE: i64 = i32::MAX as i64;

/// `plan` holds this pass's changes to the ReplicaSets, and gains a wake-up for the progress deadline.
pub fn observe(plan: &mut Plan, observed: &Observed, history: &History, now: Timestamp) -> Status {
    let deployment = &observed.deployment;
    let sum = |count: fn(&ReplicaSet) -> usize| history.all().map(count).sum::<usize>();
    let available = sum(|set| set.status.available_replicas);
    let mut status = Status {
        observed_generation: deployment.metadata.generation,
        replicas: sum(|set| set.status.replicas),
        updated_replicas: history.current.map_or(0, |set| set.status.replicas),
        ready_replicas: sum(|set| set.status.ready_replicas),
        available_replicas: available,
        unavailable_replicas: sum(|set| set.spec.replicas).saturating_sub(available),
        ..deployment.status.clone()
    };

    let availability = match available >= deployment.spec.min_available() {
        true => Condition::new("Available", true, "MinimumReplicasAvailable", "Deployment has minimum availability."),
        false => Condition::new(
            "Available",
            false,
            "MinimumReplicasUnavailable",
            "Deployment does not have minimum availability.",
        ),
    };
    status.conditions.set(availability.updated(now), now);

    match history.all().filter_map(|set| set.status.conditions.get(REPLICA_FAILURE)).last() {
        Some(failure) => status.conditions.set(failure.clone().updated(now), now),
        None => status.conditions.remove(REPLICA_FAILURE),
    }

    if deployment.spec.progress_deadline_seconds == NO_DEADLINE {
        status.conditions.remove(PROGRESSING);
        return status;
    }
    let subject = history.current.map_or(format!("Deployment {:?}", deployment.metadata.name), |set| {
        format!("ReplicaSet {:?}", set.metadata.name)
    });
    if let Some(progress) = progress(plan, observed, &status, &subject) {
        status.conditions.renew(progress.updated(now), now);
    }
    if deadline(deployment, &status).is_some_and(|deadline| plan.is_due(deadline, now)) {
        let timed_out = Condition::new(PROGRESSING, false, TIMED_OUT, format!("{subject} has timed out progressing."));
        status.conditions.set(timed_out.updated(now), now);
    }
    status
}

/// The news about the rollout, if there is any. Each piece of news restarts the deadline.
fn progress(plan: &Plan, observed: &Observed, new: &Status, subject: &str) -> Option<Condition> {
    let Deployment { spec, status: old, .. } = &*observed.deployment;
    let last = old.conditions.get(PROGRESSING).map_or("", |condition| condition.reason.as_str());
    let news = |status: Truth, reason, message: String| Some(Condition::new(PROGRESSING, status, reason, message));
    let once = |status, reason, message| news(status, reason, message).filter(|_| last != reason);

    if spec.paused {
        return once(Truth::Unknown, PAUSED, "Deployment is paused".into()).filter(|_| last != TIMED_OUT);
    }
    if !plan.creations().is_empty() {
        let name = new_set_name(&observed.deployment);
        return match &observed.last_failure {
            Some(Failure::Failed { reason: Some(CREATE_ERROR), message }) => {
                once(Truth::False, CREATE_ERROR, format!("Failed to create new replica set {name:?}: {message}"))
            }
            _ => news(Truth::True, "NewReplicaSetCreated", format!("Created new replica set {name:?}")),
        };
    }
    let completed = format!("{subject} has successfully progressed.");
    if new.is_complete(spec.replicas) {
        let is_known = old.conditions.get(PROGRESSING).is_some_and(|condition| condition.message == completed);
        return news(Truth::True, COMPLETE, completed).filter(|_| !is_known);
    }
    // Scaling, or the loss of a pod, does not reopen a finished rollout.
    if last == COMPLETE && new.old_replicas() == 0 {
        return None;
    }
    let has_advanced = !plan.patches().is_empty()
        || new.updated_replicas > old.updated_replicas
        || new.old_replicas() < old.old_replicas()
        || new.ready_replicas > old.ready_replicas
        || new.available_replicas > old.available_replicas;
    match last {
        _ if has_advanced || last.is_empty() => {
            news(Truth::True, "ReplicaSetUpdated", format!("{subject} is progressing."))
        }
        PAUSED => news(Truth::Unknown, "DeploymentResumed", "Deployment is resumed".into()),
        _ => None,
    }
}

/// When a rollout that is under way will have gone too long without news.
fn deadline(deployment: &Deployment, status: &Status) -> Option<Timestamp> {
    let progress = status.conditions.get(PROGRESSING)?;
    let is_under_way = progress.status != Truth::False && ![COMPLETE, PAUSED].contains(&progress.reason.as_str());
    Some(after(progress.last_update_time.filter(|_| is_under_way)?, deployment.spec.progress_deadline_seconds))
}
