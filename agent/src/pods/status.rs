//! A pod's status, worked out from what was observed.

mod conditions;
mod container;

use std::borrow::Cow;

use std::time::Duration;

use skiff_control::{Event, Plan};
use skiff_model::{Condition, Phase, Timestamp, whole_second};

use super::decide::Waits;
use super::work::Task;
use super::{Observed, config, fate};
use crate::pod::{Address, Container, Pod, Status, Verdict, Waiting};

/// A pod whose every step is quicker than this goes from Pending to Ready in one write, which no step waits for.
const QUIET_START: Duration = Duration::from_millis(500);

/// What the pass has decided about a pod.
pub struct Outlook {
    pub is_over: bool,
    pub verdict: Option<Verdict>,
    pub waits: Waits,
    pub refused_resize: Option<Condition>,
}

/// Adds the status to the plan, with an event for each new verdict, and each new reason for a container to wait.
pub fn report(plan: &mut Plan<Task>, observed: &Observed, pod: &Pod, outlook: &Outlook, now: Timestamp) {
    let status = status(observed, pod, outlook, now);
    let is_busy_now = !plan.steps.is_empty() || observed.objects.is_none();
    let busy_since = observed.efforts.busy_since().or(is_busy_now.then_some(now));
    let quiet_until = busy_since.and_then(|since| since.checked_add(QUIET_START).ok());
    let is_uneventful = status.phase == Phase::Pending && outlook.waits.is_empty() && !outlook.is_over;
    let has_no_mirror = pod.metadata.uid.is_empty();
    if has_no_mirror || is_uneventful && quiet_until.is_some_and(|time| !plan.is_due(time, now)) {
        return;
    }
    for container in pod.spec.all_containers() {
        let reported = pod.status.of(&container.name).and_then(|status| status.state.waiting.as_ref());
        let news = outlook.waits.get(&container.name).filter(|wait| reported != Some(wait));
        for event in news.into_iter().flat_map(|wait| events(pod, container, wait)) {
            plan.record(Event { field_path: Some(container.field_path()), ..event });
        }
    }
    // Whoever hands down a verdict has an event of its own.
    if let Some(Verdict { reason, message, .. }) = &outlook.verdict
        && observed.efforts.verdict.is_none()
        && status.reason != pod.status.reason
    {
        let event = if *reason == fate::DEADLINE_EXCEEDED { Event::normal } else { Event::warning };
        // Only the lack of an extended resource has a reason that is made up on the spot.
        let reason = if let Cow::Borrowed(known) = reason { known } else { "OutOfResource" };
        plan.record(event(pod, reason, message));
    }
    plan.set_status(pod, &pod.status, status);
}

fn status(observed: &Observed, pod: &Pod, outlook: &Outlook, now: Timestamp) -> Status {
    let Observed { history, efforts, machine, .. } = observed;
    let has_ended = outlook.is_over && history.alive().next().is_none() && !efforts.is_starting();
    let statuses = |containers: &[Container], by_name: bool| {
        let mut list =
            Vec::from_iter(containers.iter().map(|it| container::status(history, pod, it, outlook, has_ended)));
        if by_name {
            list.sort_by(|a, b| a.name.cmp(&b.name));
        }
        list
    };
    let container_statuses = statuses(&pod.spec.containers, true);
    let has_succeeded =
        outlook.verdict.is_none() && pod.spec.containers.iter().all(|it| fate::has_succeeded(it, history));
    let phase = match () {
        () if pod.status.is_final() => pod.status.phase,
        () if has_ended && has_succeeded => Phase::Succeeded,
        () if has_ended => Phase::Failed,
        () if container_statuses.iter().any(|status| status.container_id.is_empty()) => Phase::Pending,
        () => Phase::Running,
    };

    // A pod that is over keeps its last address on record. Any other must not show one that it has lost.
    let pod_ip =
        config::address(pod, history.sandbox(), machine).or(pod.status.pod_ip.clone().filter(|_| outlook.is_over));
    let host_ip = Some(machine.endpoint.ip().to_string());
    let listed = |ip: &Option<String>| ip.iter().map(|ip| Address { ip: ip.clone() }).collect();
    let verdict = outlook.verdict.as_ref();
    let mut status = Status {
        phase,
        reason: verdict.map(|it| it.reason.to_string()).or(pod.status.reason.clone()),
        message: verdict.map(|it| it.message.clone()).or(pod.status.message.clone()),
        conditions: pod.status.conditions.clone(),
        init_container_statuses: statuses(&pod.spec.init_containers, false),
        container_statuses,
        ephemeral_container_statuses: statuses(&pod.spec.ephemeral_containers, true),
        host_ips: listed(&host_ip),
        host_ip,
        pod_ips: listed(&pod_ip),
        pod_ip,
        start_time: pod.status.start_time.or(Some(whole_second(now))),
        observed_generation: pod.metadata.generation,
    };
    conditions::update(&mut status, observed, pod, outlook, now);
    status
}

/// A wait that follows a failed call needs little here: that failure had an event of its own.
fn events(pod: &Pod, container: &Container, Waiting { reason, message }: &Waiting) -> Vec<Event> {
    let failed = |what| Event::warning(pod, "Failed", format!("Error: {what}"));
    match reason.as_str() {
        "CrashLoopBackOff" => {
            let message = format!("Back-off restarting failed container {} in pod {}", container.name, pod.id());
            vec![Event::warning(pod, "BackOff", message)]
        }
        "ImagePullBackOff" => {
            let without_cause = message.split(": ErrImagePull").next().unwrap_or(message);
            vec![Event::normal(pod, "BackOff", without_cause), failed(reason)]
        }
        "ErrImagePull" => vec![failed(reason)],
        "ErrImageNeverPull" => vec![Event::warning(pod, "ErrImageNeverPull", message), failed(reason)],
        "CreateContainerConfigError" => vec![failed(message)],
        _ => vec![],
    }
}
