//! Carries out a pod's work in the background.
//!
//! A pull can take minutes and a stop its whole grace period. Meanwhile passes go on, and see the work as under way.

use std::io::ErrorKind::NotFound;
use std::mem::discriminant;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, fs};

use futures::FutureExt;
use futures::future::abortable;
use skiff_control::trace::Errand;
use skiff_control::{BoxError, Event, LocalAction};
use skiff_cri::api::{AuthConfig, PodSandboxConfig};
use skiff_cri::{Error, PodId, Runtime};
use skiff_model::{Reference, Timestamp};
use tokio::time::{Instant, timeout};

use super::config::Creation;
use super::efforts::{Slot, Underway};
use super::fixture::{self, Fixture};
use super::handlers::Call;
use super::history::{History, Run};
use super::probes::Vigil;
use super::resize::Allowance;
use super::{Pods, files, last_words, volumes};
use crate::logs::rotation::older;

/// Before another try at a runtime that did not answer.
const PAUSE_AFTER_SILENCE: Duration = Duration::from_millis(100);
/// What a container still gets when its hook, or the wait for other containers, has used up its grace period.
const LAST_CHANCE_SECONDS: i64 = 2;

pub struct Task {
    pub id: PodId,
    /// `None` if the pod is gone.
    pub subject: Option<Subject>,
    pub slot: Slot,
    pub work: Work,
}

#[derive(Clone)]
pub enum Work {
    RunSandbox {
        config: Arc<PodSandboxConfig>,
        handler: String,
    },
    Install(Arc<Fixture>),
    Pull {
        image: String,
        credentials: Vec<AuthConfig>,
    },
    Create(Arc<Creation>),
    Start(String),
    /// Goes on until other work takes its place.
    Watch(Arc<Vigil>),
    /// Does nothing, and so only ends what is under way.
    Rest,
    Resize {
        id: String,
        allowance: Allowance,
    },
    Stop(Stop),
    Remove {
        id: String,
        log: Option<PathBuf>,
    },
    StopSandbox(String),
    RemoveSandbox(String),
    Release {
        is_gone: bool,
    },
}

/// The hook, the wait and the signal share one grace period.
#[derive(Clone, Default)]
pub struct Stop {
    pub id: String,
    pub grace_seconds: i64,
    pub hook: Option<Call>,
    /// The runs that are to end first.
    pub after: Vec<String>,
}

impl LocalAction<Pods> for Task {
    async fn perform(self, pods: &Pods) -> Result<(), BoxError> {
        let (id, slot, work, since) = (self.id.clone(), self.slot.clone(), self.work.clone(), pods.control.now());
        let errand = Errand::begin(format!("{self:?}"), self.work.call_name());
        let (task, abort) = abortable(self.carry_out(pods.clone(), since, errand));
        let replaced =
            pods.workshop.update(&id, &slot, |effort| effort.underway.replace(Underway { work, since, abort }));
        replaced.inspect(|underway| underway.abort.abort());
        pods.control.spawn(task.map(drop));
        Ok(())
    }
}

impl Task {
    async fn carry_out(self, pods: Pods, since: Timestamp, errand: Errand) {
        let outcome = self.call(&pods).await;
        let cause = errand.end(outcome.as_ref().err().map(|error| self.work.tell(error)));
        let now = pods.control.now();
        if let Err(Error::Unavailable(_)) = outcome {
            tokio::time::sleep(PAUSE_AFTER_SILENCE).await;
        } else if let Some(event) = self.event(&outcome, now.duration_since(since).as_secs_f64()) {
            pods.control.record(&crate::reporter(&pods.machine), event);
        }
        if let Err(error) = &outcome {
            tracing::warn!("{}: cannot {self:?}: {error}", self.id);
        }
        pods.workshop.update(&self.id, &self.slot, |effort| effort.finish(self.work, outcome, now));
        pods.queue.mark(self.id, || cause);
    }

    async fn call(&self, pods: &Pods) -> Result<(), Error> {
        let runtime = &pods.runtime;
        match &self.work {
            Work::RunSandbox { config, handler } => runtime.run_sandbox((**config).clone(), handler).await.map(drop),
            Work::Install(fixture) => Fixture::clone(fixture).install(&self.id, pods).await.map_err(refused),
            Work::Pull { image, credentials } => {
                let mut outcome = runtime.pull_image(image, credentials.first().cloned()).await;
                for other in credentials.iter().skip(1) {
                    if outcome.is_err() {
                        outcome = runtime.pull_image(image, Some(other.clone())).await;
                    }
                }
                outcome.map(drop)
            }
            Work::Create(creation) => {
                if let (Some(policies), Some((address, revision))) = (&pods.policies, creation.guarded) {
                    Box::pin(policies.cover(&self.id.uid, revision, address)).await;
                }
                if let Some(folders) = files::Folders::of(&pods.machine, &self.id.uid) {
                    let creation = creation.clone();
                    let prepare = move || folders.make().and_then(|()| creation.mounts.prepare());
                    files::in_background(prepare).await.map_err(refused)?;
                }
                runtime
                    .create_container(&creation.sandbox, creation.pod.clone(), creation.container.clone())
                    .await
                    .map(drop)
            }
            Work::Start(id) => runtime.start_container(id).await,
            Work::Watch(vigil) => match Box::pin(vigil.keep(self, pods)).await {},
            Work::Rest => Ok(()),
            Work::Resize { id, allowance } => resize(&**runtime, id, *allowance).await,
            Work::Stop(stop) => Box::pin(self.stop(stop, pods)).await,
            Work::Remove { id, log } => {
                // The files go first, as it is by the container that they would be found again.
                let files =
                    log.iter().flat_map(|log| [log.with_extension(last_words::EXTENSION), older(log), log.clone()]);
                match files.map(fs::remove_file).find_map(|removed| removed.err().filter(|it| it.kind() != NotFound)) {
                    Some(error) => Err(refused(error.into())),
                    None => runtime.remove_container(id).await,
                }
            }
            Work::StopSandbox(id) => runtime.stop_sandbox(id).await,
            Work::RemoveSandbox(id) => runtime.remove_sandbox(id).await,
            Work::Release { is_gone } => fixture::release(&self.id, pods, *is_gone).await.map_err(refused),
        }
    }

    async fn stop(&self, Stop { id, grace_seconds, hook, after }: &Stop, pods: &Pods) -> Result<(), Error> {
        let (began, mut exits) = (Instant::now(), pods.exits.subscribe());
        let preparation = async {
            if let Some(hook) = hook
                && hook.make(pods, *grace_seconds).await.is_err()
            {
                self.warn(pods, "FailedPreStopHook", "PreStopHook failed".into());
            }
            let are_gone = |history: History| history.alive().all(|(_, run)| !after.contains(&run.id));
            while !after.is_empty() && !pods.history(&self.id.uid, None).await.is_ok_and(are_gone) {
                _ = exits.changed().await;
            }
        };
        _ = timeout(Duration::from_secs(grace_seconds.unsigned_abs()), preparation).await;
        let left = grace_seconds.saturating_sub_unsigned(began.elapsed().as_secs());
        pods.runtime.stop_container(id, left.max(LAST_CHANCE_SECONDS.min(*grace_seconds))).await
    }

    pub fn warn(&self, pods: &Pods, reason: &'static str, message: String) {
        if let Some(subject) = &self.subject {
            pods.control.record(&crate::reporter(&pods.machine), subject.warning(reason, message));
        }
    }

    fn event(&self, outcome: &Result<(), Error>, seconds: f64) -> Option<Event> {
        let (subject, name) = (self.subject.as_ref()?, self.slot.container().unwrap_or_default());
        let normal = |reason, message| Some(subject.normal(reason, message));
        let warning = |reason, message| Some(subject.warning(reason, message));
        match (&self.work, outcome) {
            (Work::Pull { image, .. }, Ok(())) => {
                normal("Pulled", format!("Successfully pulled image {image:?} in {seconds:.3}s"))
            }
            (Work::Create(_), Ok(())) => normal("Created", format!("Created container: {name}")),
            (Work::Start(_), Ok(())) => normal("Started", format!("Started container {name}")),
            (Work::Install(_), Err(why)) if let Slot::Volume(name) = &self.slot => {
                warning("FailedMount", volumes::failure(name, &why.to_string()))
            }
            (Work::RunSandbox { .. }, Err(why)) => {
                warning("FailedCreatePodSandBox", format!("Failed to create pod sandbox: {why}"))
            }
            (Work::Pull { image, .. }, Err(why)) => warning("Failed", format!("Failed to pull image {image:?}: {why}")),
            (Work::Install(_) | Work::Create(_) | Work::Start(_) | Work::Resize { .. }, Err(why)) => {
                warning("Failed", format!("Error: {why}"))
            }
            (Work::Stop(_) | Work::StopSandbox(_), Err(why)) => {
                warning("FailedKillPod", format!("error killing pod: {why}"))
            }
            _ => None,
        }
    }
}

/// The kernel would meet a memory limit below what is in use by killing the container.
async fn resize(runtime: &dyn Runtime, id: &str, allowance: Allowance) -> Result<(), Error> {
    let limit = allowance.memory_bytes.unsigned_abs();
    if limit > 0
        && let Some(stats) = runtime.stats().await?.iter().find(|it| it.id == id && it.memory_bytes > limit)
    {
        let (name, used) = (&stats.name, stats.memory_bytes);
        let why = format!("attempting to set container {name:?} memory limit ({limit}) below current usage ({used})");
        return Err(Error::Refused(format!("cannot decrease memory limits: {why}")));
    }
    runtime.resize_container(id, allowance.into()).await
}

fn refused(error: anyhow::Error) -> Error {
    Error::Refused(format!("{error:#}"))
}

/// Names the work and shows none of its content, which may come from a Secret.
impl fmt::Debug for Task {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = self.slot.container().unwrap_or_default();
        match &self.work {
            Work::RunSandbox { .. } => write!(out, "run a sandbox"),
            Work::Install(fixture) => match &**fixture {
                Fixture::Volume(name, _) => write!(out, "fill the volume {name}"),
                Fixture::Cgroup(..) => write!(out, "limit the pod"),
                Fixture::Ports(..) => write!(out, "open the host ports"),
            },
            Work::Pull { image, .. } => write!(out, "pull {image}"),
            Work::Create(_) => write!(out, "create {name}"),
            Work::Start(_) => write!(out, "start {name}"),
            Work::Watch(_) => write!(out, "watch over {name}"),
            Work::Rest => write!(out, "stop watching over {name}"),
            Work::Resize { .. } => write!(out, "resize {name}"),
            Work::Stop(stop) => write!(out, "stop {name} within {}s", stop.grace_seconds),
            Work::Remove { id, .. } => write!(out, "remove the container {id:.12}"),
            Work::StopSandbox(id) => write!(out, "stop the sandbox {id:.12}"),
            Work::RemoveSandbox(id) => write!(out, "remove the sandbox {id:.12}"),
            Work::Release { is_gone: false } => write!(out, "release the volumes"),
            Work::Release { is_gone: true } => write!(out, "remove the files"),
        }
    }
}

impl Work {
    pub fn remove(run: &Run) -> Self {
        Self::Remove { id: run.id.clone(), log: run.log.clone() }
    }

    /// For the trace: the CRI call that does it, or else where the agent does it by itself.
    fn call_name(&self) -> &'static str {
        match self {
            Self::RunSandbox { .. } => "CRI RunPodSandbox",
            Self::Pull { .. } => "CRI PullImage",
            Self::Create(_) => "CRI CreateContainer",
            Self::Start(_) => "CRI StartContainer",
            Self::Resize { .. } => "CRI UpdateContainerResources",
            Self::Stop(_) => "CRI StopContainer",
            Self::Remove { .. } => "CRI RemoveContainer",
            Self::StopSandbox(_) => "CRI StopPodSandbox",
            Self::RemoveSandbox(_) => "CRI RemovePodSandbox",
            Self::Install(_) | Self::Release { .. } => "work on the node",
            Self::Watch(_) | Self::Rest => "work in the agent",
        }
    }

    /// An error for the trace. A container's may quote its environment or its files, and so a Secret.
    fn tell(&self, error: &Error) -> String {
        match self {
            Self::Install(_) | Self::Create(_) | Self::Start(_) => "it failed, and the pod's events say why".into(),
            _ => error.to_string(),
        }
    }

    /// Whether this should go ahead in place of what is under way in its slot.
    pub fn supersedes(&self, underway: &Self) -> bool {
        match (self, underway) {
            (Self::Stop(new), Self::Stop(old)) => new.grace_seconds < old.grace_seconds,
            (Self::Pull { .. }, Self::Pull { .. }) => !self.repeats(underway),
            (Self::Rest, Self::Watch(_)) => true,
            _ => false,
        }
    }

    pub fn repeats(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Pull { image, credentials }, Self::Pull { image: old, credentials: tried }) => {
                (image, credentials) == (old, tried)
            }
            (Self::Install(new), Self::Install(old)) => new.digest() == old.digest(),
            _ => discriminant(self) == discriminant(earlier),
        }
    }
}

/// What a task's events are about: a pod, or one of its containers.
pub struct Subject {
    pub pod: Reference,
    pub field_path: Option<String>,
}

impl Subject {
    pub fn normal(&self, reason: &'static str, message: String) -> Event {
        Event { field_path: self.field_path.clone(), ..Event::normal(&self.pod, reason, message) }
    }

    pub fn warning(&self, reason: &'static str, message: String) -> Event {
        Event { field_path: self.field_path.clone(), ..Event::warning(&self.pod, reason, message) }
    }
}
