//! The status of one container.

use super::Outlook;
use crate::pod::{Container, ContainerStatus, MountStatus, Pod, Role, State, Terminated, VolumeMount, Waiting};
use crate::pods::fate;
use crate::pods::history::{History, Run, Stage};
use crate::pods::resize::{self, Allowance};

/// `has_ended` says that the whole pod has stopped for good.
pub fn status(
    history: &History,
    pod: &Pod,
    container: &Container,
    outlook: &Outlook,
    has_ended: bool,
) -> ContainerStatus {
    // A run does not count as running until its postStart hook has ended.
    let is_in_hook = |run: &&Run| matches!(run.stage, Stage::Running(..)) && !run.findings.is_hooked;
    let mut runs = history.started(&container.name).skip_while(is_in_hook);
    let (latest, previous) = (runs.next(), runs.next());
    let terminated = |exit: Option<&Terminated>| State { terminated: exit.cloned(), ..State::default() };
    let waiting = |wait| State { waiting: Some(wait), ..State::default() };

    let reported = pod.status.of(&container.name).and_then(|status| status.last_state.terminated.as_ref());
    let reported = reported.filter(|exit| latest.is_some_and(|run| run.url != exit.container_id));
    let before = terminated(previous.and_then(Run::exit).or(reported));
    let will_start = !outlook.is_over && !fate::is_done(pod, container, history);
    let wait = match outlook.waits.get(&container.name) {
        Some(wait) => wait.clone(),
        None if pod.spec.init_containers.is_empty() => Waiting::creating(),
        None => Waiting::new("PodInitializing", ""),
    };
    let was_cut_short = has_ended && (pod.metadata.is_deleting() || pod.spec.init_containers.is_empty());
    let (state, last_state) = match latest.map(|run| &run.stage) {
        Some(Stage::Running(since, _)) => (State { running: Some(since.clone()), ..State::default() }, before),
        Some(Stage::Exited(exit, _)) if will_start => (waiting(wait), terminated(Some(exit))),
        Some(Stage::Exited(exit, _)) => (terminated(Some(exit)), before),
        Some(_) => (waiting(Waiting::new("ContainerStatusUnknown", "")), before),
        None if was_cut_short => (terminated(Some(&Terminated::unknown("The pod ended before it started"))), before),
        None => (waiting(wait), before),
    };

    let findings = latest.filter(|_| state.running.is_some()).map(|run| &run.findings);
    let resources = latest.filter(|_| container.role != Role::Ephemeral).map(|run| {
        let is_behind = run.is_alive() && run.allowance.is_some_and(|held| held != Allowance::of(&container.resources));
        if is_behind { resize::held(pod, container) } else { &container.resources }
    });
    ContainerStatus {
        name: container.name.clone(),
        image: latest.map_or(&container.image, |run| &run.image).clone(),
        image_id: latest.map(|run| run.image_id.clone()).unwrap_or_default(),
        container_id: latest.map(|run| run.url.clone()).unwrap_or_default(),
        ready: match container.role {
            Role::Init => fate::has_succeeded(container, history),
            Role::Sidecar | Role::Ordinary => findings.is_some_and(|found| found.is_ready),
            Role::Ephemeral => false,
        },
        started: findings.is_some_and(|found| found.is_started),
        restart_count: latest.map_or(0, |run| run.attempt),
        state,
        last_state,
        resources: resources.cloned(),
        allocated_resources: resources.map(|_| container.resources.requests.clone()).unwrap_or_default(),
        volume_mounts: container.volume_mounts.iter().map(mount).collect(),
    }
}

fn mount(VolumeMount { name, mount_path, read_only, .. }: &VolumeMount) -> MountStatus {
    let recursive_read_only = read_only.then(|| "Disabled".into());
    MountStatus { name: name.clone(), mount_path: mount_path.clone(), read_only: *read_only, recursive_read_only }
}
