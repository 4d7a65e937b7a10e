//! A pod's status, worked out from what the runtime reports.

use std::collections::BTreeMap;
use std::time::Duration;

use skiff_control::{Event, Plan};
use skiff_model::{Condition, Conditions, Phase, Timestamp, whole_second};

use super::Observed;
use super::decide::{is_done, is_over};
use super::history::{Run, Stage};
use super::work::Task;
use crate::pod::{Address, Container, ContainerStatus, Pod, State, Status, Terminated, Waiting};

/// A pod whose every step is quicker than this goes from Pending to Ready in one write, which no step waits for.
const QUIET_START: Duration = Duration::from_millis(500);

/// Adds the status to the plan, with an event for each container that has a new reason to wait.
pub fn report(
    plan: &mut Plan<Task>,
    observed: &Observed,
    pod: &Pod,
    waits: &BTreeMap<String, Waiting>,
    now: Timestamp,
) {
    let status = status(observed, pod, waits, now);
    let busy_since = observed.efforts.busy_since().or((!plan.steps.is_empty()).then_some(now));
    let quiet_until = busy_since.and_then(|since| since.checked_add(QUIET_START).ok());
    if status.phase == Phase::Pending && waits.is_empty() && quiet_until.is_some_and(|time| !plan.is_due(time, now)) {
        return;
    }
    for (name, wait) in waits {
        let reported = pod.status.of(name).and_then(|status| status.state.waiting.as_ref());
        if reported != Some(wait) {
            events(pod, name, wait).into_iter().for_each(|event| plan.record(event.about_container(name)));
        }
    }
    plan.set_status(pod, &pod.status, status);
}

fn status(observed: &Observed, pod: &Pod, waits: &BTreeMap<String, Waiting>, now: Timestamp) -> Status {
    let Observed { history, efforts, machine, .. } = observed;
    let is_over = is_over(pod, history) || observed.verdict.is_some();
    let has_ended = is_over && history.alive().next().is_none() && !efforts.is_starting();
    let outlook = |container: &Container| match () {
        () if has_ended => Outlook::Ended,
        () if is_over || is_done(pod, container, history) => Outlook::NoRestart,
        () => Outlook::Starting(waits.get(&container.name).cloned().unwrap_or_else(Waiting::creating)),
    };
    let mut containers: Vec<_> =
        pod.spec.containers.iter().map(|it| container(observed, pod, it, outlook(it))).collect();
    containers.sort_by(|a, b| a.name.cmp(&b.name));

    let succeeded = |status: &ContainerStatus| status.state.terminated.as_ref().is_some_and(|exit| exit.exit_code == 0);
    let phase = match () {
        () if pod.status.is_final() => pod.status.phase,
        () if has_ended && observed.verdict.is_none() && containers.iter().all(succeeded) => Phase::Succeeded,
        () if has_ended => Phase::Failed,
        () if containers.iter().any(|status| status.container_id.is_empty()) => Phase::Pending,
        () => Phase::Running,
    };

    let sandbox = history.sandbox().filter(|_| !has_ended);
    // A pod that is over keeps its last address on record. Any other must not show one that it has lost.
    let pod_ip = history.sandbox().and_then(|it| it.address.clone()).or(pod.status.pod_ip.clone().filter(|_| is_over));
    let host_ip = Some(machine.endpoint.ip().to_string());
    let listed = |ip: &Option<String>| ip.iter().map(|ip| Address { ip: ip.clone() }).collect();
    Status {
        phase,
        reason: observed.verdict.as_ref().map(|it| it.reason.into()).or(pod.status.reason.clone()),
        message: observed.verdict.as_ref().map(|it| it.message.clone()).or(pod.status.message.clone()),
        conditions: conditions(pod, phase, sandbox.is_some(), &containers, now),
        container_statuses: containers,
        host_ips: listed(&host_ip),
        host_ip,
        pod_ips: listed(&pod_ip),
        pod_ip,
        start_time: pod.status.start_time.or(Some(whole_second(now))),
        observed_generation: pod.metadata.generation,
    }
}

/// What comes next for a container that is not running.
enum Outlook {
    Starting(Waiting),
    NoRestart,
    /// The whole pod has stopped for good.
    Ended,
}

fn container(observed: &Observed, pod: &Pod, container: &Container, outlook: Outlook) -> ContainerStatus {
    let mut runs = observed.history.started(&container.name);
    let (latest, previous) = (runs.next(), runs.next());
    let terminated = |exit: Option<&Terminated>| State { terminated: exit.cloned(), ..State::default() };
    let waiting = |wait| State { waiting: Some(wait), ..State::default() };
    let running = |running| State { running: Some(running), ..State::default() };

    let reported = pod.status.of(&container.name).and_then(|status| status.last_state.terminated.as_ref());
    let reported = reported.filter(|exit| latest.is_some_and(|run| run.url != exit.container_id));
    let before = terminated(previous.and_then(Run::exit).or(reported));
    let (state, last_state) = match (latest.map(|run| &run.stage), outlook) {
        (Some(Stage::Running(since)), _) => (running(since.clone()), before),
        (Some(Stage::Exited(exit, _)), Outlook::Starting(wait)) => (waiting(wait), terminated(Some(exit))),
        (Some(Stage::Exited(exit, _)), _) => (terminated(Some(exit)), before),
        (Some(_), _) => (waiting(Waiting::new("ContainerStatusUnknown", "")), before),
        (None, Outlook::Starting(wait)) => (waiting(wait), before),
        (None, Outlook::NoRestart) => (waiting(Waiting::creating()), before),
        (None, Outlook::Ended) => (terminated(Some(&Terminated::unknown("The pod ended before it started"))), before),
    };
    ContainerStatus {
        name: container.name.clone(),
        image: latest.map_or(&container.image, |run| &run.image).clone(),
        image_id: latest.map(|run| run.image_id.clone()).unwrap_or_default(),
        container_id: latest.map(|run| run.url.clone()).unwrap_or_default(),
        ready: state.running.is_some(),
        started: state.running.is_some(),
        restart_count: latest.map_or(0, |run| run.attempt),
        state,
        last_state,
    }
}

fn conditions(
    pod: &Pod,
    phase: Phase,
    has_sandbox: bool,
    containers: &[ContainerStatus],
    now: Timestamp,
) -> Conditions {
    let unready: Vec<_> = containers.iter().filter(|status| !status.ready).map(|status| &*status.name).collect();
    let (ready, reason, message) = match phase {
        Phase::Succeeded => (false, "PodCompleted", String::new()),
        Phase::Failed => (false, "PodFailed", String::new()),
        _ if unready.is_empty() && has_sandbox => (true, "", String::new()),
        _ => (false, "ContainersNotReady", format!("containers with unready status: [{}]", unready.join(" "))),
    };
    let mut conditions = pod.status.conditions.clone();
    conditions.set(Condition::new("PodReadyToStartContainers", has_sandbox, "", ""), now);
    conditions.set(Condition::new("Initialized", true, if phase == Phase::Succeeded { reason } else { "" }, ""), now);
    conditions.set(Condition::new("Ready", ready, reason, &message), now);
    conditions.set(Condition::new("ContainersReady", ready, reason, message), now);
    conditions.set(Condition::new("PodScheduled", true, "", ""), now);
    conditions
}

/// A wait that follows a failed call needs little here: that failure had an event of its own.
fn events(pod: &Pod, container: &str, Waiting { reason, message }: &Waiting) -> Vec<Event> {
    let failed = |what| Event::warning(pod, "Failed", format!("Error: {what}"));
    match reason.as_str() {
        "CrashLoopBackOff" => {
            let message = format!("Back-off restarting failed container {container} in pod {}", pod.id());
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
