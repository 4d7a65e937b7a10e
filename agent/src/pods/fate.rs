//! How far a pod has come: which of its containers have had their turn or are done, and whether it is over.

use skiff_control::Plan;
use skiff_model::{Timestamp, after};

use super::history::{History, Run};
use super::work::Task;
use super::{Observed, admission, config};
use crate::pod::{Container, Pod, RestartPolicy, Role, Verdict};

pub const DEADLINE_EXCEEDED: &str = "DeadlineExceeded";
const EVICTED: &str = "Evicted";

/// Whether nothing of the pod will be started again, even with no verdict against it.
pub fn is_over(pod: &Pod, history: &History) -> bool {
    let is_done = |container: &Container| is_done(pod, container, history);
    let has_failed = |container: &Container| is_done(container) && !has_succeeded(container, history);
    pod.metadata.is_deleting()
        || pod.status.is_final()
        || pod.spec.containers.iter().all(is_done)
        || pod.spec.init_containers.iter().any(has_failed)
}

/// Why the pod must fail, if it must.
pub fn verdict(pod: &Pod, observed: &Observed, plan: &mut Plan<Task>, now: Timestamp) -> Option<Verdict> {
    let verdict = |reason: &'static str, message| Some(Verdict { reason: reason.into(), message, grace_seconds: None });
    let deadline =
        pod.status.start_time.zip(pod.spec.active_deadline_seconds).map(|(start, seconds)| after(start, seconds));
    match &observed.efforts.verdict {
        _ if pod.status.is_final() => None,
        Some(given) => Some(given.clone()),
        // An earlier agent began it.
        None if pod.status.reason.as_deref() == Some(EVICTED) => {
            verdict(EVICTED, pod.status.message.clone().unwrap_or_default())
        }
        None if let Some(why) = config::forbidden_sysctl(pod) => Some(Verdict::rejection("SysctlForbidden", &why)),
        None if let Some(refusal) = admission::refusal(pod, observed.arrival.as_ref(), &observed.machine) => {
            Some(refusal)
        }
        None if deadline.is_some_and(|time| plan.is_due(time, now)) => {
            verdict(DEADLINE_EXCEEDED, "Pod was active on the node longer than the specified deadline".into())
        }
        None => None,
    }
}

/// Whether a container has exited, and its restart policy leaves it at that.
pub fn is_done(pod: &Pod, container: &Container, history: &History) -> bool {
    let Some(run) = history.latest(&container.name) else { return false };
    let Some(exit) = run.exit() else { return false };
    match (container.role, container.restart_policy.unwrap_or(pod.spec.restart_policy)) {
        (Role::Ephemeral, _) => true,
        (Role::Init, _) if exit.exit_code == 0 => true,
        _ if is_outdated(run, container) => false,
        (_, RestartPolicy::Always) => false,
        (_, RestartPolicy::OnFailure) => exit.exit_code == 0 && run.findings.complaint.is_none(),
        (_, RestartPolicy::Never) => true,
    }
}

pub fn has_succeeded(container: &Container, history: &History) -> bool {
    history.latest(&container.name).and_then(Run::exit).is_some_and(|exit| exit.exit_code == 0)
}

pub fn is_outdated(run: &Run, container: &Container) -> bool {
    run.requested_image.as_ref().is_some_and(|image| *image != container.image)
}

/// The init containers that have yet to finish, or as sidecars to start, in the newest sandbox.
pub fn awaited<'a>(pod: &'a Pod, history: &History) -> &'a [Container] {
    let sandbox = history.sandboxes.first().map(|sandbox| &sandbox.id);
    let run_here = |container: &Container| history.latest(&container.name).filter(|run| Some(&run.sandbox) == sandbox);
    let all = &pod.spec.init_containers;
    if pod.spec.containers.iter().any(|container| run_here(container).is_some()) {
        return &[];
    }
    // Whatever became of those before it, they must have had their turn.
    let Some(furthest) = all.iter().rposition(|container| run_here(container).is_some()) else { return all };
    let is_through = match all[furthest].role {
        Role::Sidecar => run_here(&all[furthest]).is_some_and(|run| run.is_alive() && run.findings.is_started),
        _ => has_succeeded(&all[furthest], history),
    };
    &all[furthest + usize::from(is_through)..]
}

/// The containers that should run now.
pub fn due<'a>(pod: &'a Pod, history: &History) -> Vec<&'a Container> {
    let awaited = awaited(pod, history);
    let passed = &pod.spec.init_containers[..pod.spec.init_containers.len() - awaited.len()];
    let sidecars = passed.iter().filter(|container| container.role == Role::Sidecar);
    let ordinary = pod.spec.containers.iter().filter(|_| awaited.is_empty());
    let unfinished = ordinary.chain(&pod.spec.ephemeral_containers).filter(|it| !is_done(pod, it, history));
    sidecars.chain(awaited.first()).chain(unfinished).collect()
}

pub fn may_need_image(pod: &Pod, container: &Container, history: &History) -> bool {
    let Some(run) = history.latest(&container.name) else { return true };
    let is_here = history.sandbox().is_some_and(|sandbox| sandbox.id == run.sandbox);
    run.has_exited() && !(is_here && is_done(pod, container, history))
}
