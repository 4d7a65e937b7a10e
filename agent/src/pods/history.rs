//! What has run for a pod so far: its sandboxes, and each container's runs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;

use skiff_cri::Inspection;
use skiff_cri::api::{ContainerState, PodSandboxState, PodSandboxStatus};
use skiff_model::{Timestamp, whole_second};

use super::probes::Findings;
use super::resize::Allowance;
use crate::pod::{ContainerStatus, Running, Status, Terminated};

/// On a container: its image as the spec named it, so that a change of the spec shows.
pub const IMAGE_ANNOTATION: &str = "skiff.dev/image";
/// On a container: how many runs before it ended in a row. Kept there, the back-off outlives the agent.
pub const CRASHES_ANNOTATION: &str = "skiff.dev/crashes";
/// On a static pod's container: its grace period, for when the manifest is gone.
pub const GRACE_ANNOTATION: &str = "skiff.dev/grace-seconds";

/// Every list has the newest first.
#[derive(Debug, Default)]
pub struct History {
    pub sandboxes: Vec<Sandbox>,
    /// By the container's name.
    pub runs: BTreeMap<String, Vec<Run>>,
}

#[derive(Debug)]
pub struct Sandbox {
    pub id: String,
    pub attempt: u32,
    pub is_ready: bool,
    /// A sandbox that died keeps its address until it is stopped.
    pub address: Option<String>,
}

/// One start of a container.
#[derive(Debug)]
pub struct Run {
    /// The runtime's ID. Empty, like `sandbox`, if only the pod's status remembers the run.
    pub id: String,
    /// The ID as the API shows it.
    pub url: String,
    pub sandbox: String,
    pub attempt: u32,
    pub crashes: u32,
    pub stage: Stage,
    /// As the spec named it; `None` if that is forgotten.
    pub requested_image: Option<String>,
    pub image: String,
    pub image_id: String,
    pub log: Option<PathBuf>,
    pub grace_seconds: Option<i64>,
    /// What it has now. `None` if the runtime does not say.
    pub allowance: Option<Allowance>,
    pub findings: Findings,
}

#[derive(Debug)]
pub enum Stage {
    Created,
    /// With the exact time, of which a status keeps only the second.
    Running(Running, Timestamp),
    /// The runtime has lost track of it. Stopping it settles the matter.
    Unknown,
    Exited(Terminated, Timestamp),
}

impl History {
    /// `reported` fills in runs that the runtime has forgotten, so that none that finished is ever run again.
    pub fn new(runtime: &str, inspection: Inspection, reported: Option<&Status>) -> Self {
        let mut history =
            Self { sandboxes: inspection.sandboxes.into_iter().map(sandbox).collect(), ..Self::default() };
        for container in inspection.containers {
            let name = container.status.metadata.as_ref().map(|it| it.name.clone()).unwrap_or_default();
            history.runs.entry(name).or_default().push(run(runtime, container));
        }
        for status in reported.iter().flat_map(|it| it.all_containers()).filter(|it| !it.container_id.is_empty()) {
            let runs = history.runs.entry(status.name.clone()).or_default();
            if runs.iter().all(|run| run.attempt != status.restart_count) {
                runs.push(remembered(status));
            }
        }
        history.sandboxes.sort_by_key(|sandbox| Reverse(sandbox.attempt));
        history.runs.values_mut().for_each(|runs| runs.sort_by_key(|run| Reverse(run.attempt)));
        history
    }

    /// The sandbox in which containers can start.
    pub fn sandbox(&self) -> Option<&Sandbox> {
        self.sandboxes.first().filter(|sandbox| sandbox.is_ready)
    }

    pub fn latest(&self, container: &str) -> Option<&Run> {
        self.runs.get(container)?.first()
    }

    /// The runs that got as far as starting.
    pub fn started(&self, container: &str) -> impl Iterator<Item = &Run> {
        self.runs.get(container).into_iter().flatten().filter(|run| !matches!(run.stage, Stage::Created))
    }

    /// Each with its container's name.
    pub fn alive(&self) -> impl Iterator<Item = (&str, &Run)> {
        let all = self.runs.iter().flat_map(|(name, runs)| runs.iter().map(move |run| (name.as_str(), run)));
        all.filter(|(_, run)| run.is_alive())
    }
}

impl Run {
    pub fn is_alive(&self) -> bool {
        matches!(self.stage, Stage::Running(..) | Stage::Unknown)
    }

    pub fn has_exited(&self) -> bool {
        self.exit().is_some()
    }

    pub fn exit(&self) -> Option<&Terminated> {
        if let Stage::Exited(exit, _) = &self.stage { Some(exit) } else { None }
    }
}

fn sandbox(status: PodSandboxStatus) -> Sandbox {
    Sandbox {
        is_ready: status.state() == PodSandboxState::SandboxReady,
        attempt: status.metadata.map_or(0, |metadata| metadata.attempt),
        address: status.network.map(|network| network.ip).filter(|ip| !ip.is_empty()),
        id: status.id,
    }
}

fn run(runtime: &str, skiff_cri::Container { sandbox, mut status }: skiff_cri::Container) -> Run {
    let time = |nanoseconds: i64| Timestamp::from_nanosecond(nanoseconds.into()).ok().filter(|_| nanoseconds > 0);
    let (started_at, finished_at) = (time(status.started_at).map(whole_second), time(status.finished_at));
    let url = format!("{runtime}://{}", status.id);
    let stage = match status.state() {
        ContainerState::ContainerCreated => Stage::Created,
        ContainerState::ContainerRunning => {
            Stage::Running(Running { started_at }, time(status.started_at).unwrap_or_default())
        }
        ContainerState::ContainerUnknown => Stage::Unknown,
        ContainerState::ContainerExited => {
            let exit = Terminated {
                container_id: url.clone(),
                exit_code: status.exit_code,
                reason: status.reason,
                message: status.message,
                started_at,
                finished_at: finished_at.map(whole_second),
            };
            Stage::Exited(exit, finished_at.unwrap_or_default())
        }
    };
    Run {
        id: status.id,
        url,
        sandbox,
        attempt: status.metadata.map_or(0, |metadata| metadata.attempt),
        crashes: status.annotations.get(CRASHES_ANNOTATION).and_then(|count| count.parse().ok()).unwrap_or(0),
        stage,
        requested_image: status.annotations.remove(IMAGE_ANNOTATION),
        image: status.image.map(|spec| spec.image).unwrap_or_default(),
        image_id: status.image_ref,
        log: Some(status.log_path).filter(|path| !path.is_empty()).map(PathBuf::from),
        grace_seconds: status.annotations.get(GRACE_ANNOTATION).and_then(|seconds| seconds.parse().ok()),
        allowance: status.resources.and_then(|resources| resources.linux).map(Allowance::from),
        findings: Findings::default(),
    }
}

fn remembered(status: &ContainerStatus) -> Run {
    let reported = [&status.state, &status.last_state].into_iter().filter_map(|state| state.terminated.as_ref());
    let exit = reported.into_iter().find(|exit| exit.container_id == status.container_id).cloned();
    let lost = || Terminated {
        container_id: status.container_id.clone(),
        ..Terminated::unknown("The runtime lost the container")
    };
    Run {
        id: String::new(),
        url: status.container_id.clone(),
        sandbox: String::new(),
        attempt: status.restart_count,
        crashes: 0,
        stage: Stage::Exited(exit.unwrap_or_else(lost), Timestamp::default()),
        requested_image: None,
        image: status.image.clone(),
        image_id: status.image_id.clone(),
        log: None,
        grace_seconds: None,
        allowance: None,
        findings: Findings::default(),
    }
}
