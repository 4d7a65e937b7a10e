//! Carries out calls to the runtime in the background, and remembers how they went.
//!
//! A pull can take minutes and a stop its whole grace period. Meanwhile passes go on, and see the work as under way.

use std::collections::BTreeMap;
use std::io::ErrorKind::NotFound;
use std::mem::discriminant;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, fs};

use futures::FutureExt;
use futures::future::{AbortHandle, abortable};
use parking_lot::Mutex;
use skiff_control::{BoxError, Cause, Event, LocalAction};
use skiff_cri::api::PodSandboxConfig;
use skiff_cri::{Error, PodId, Runtime};
use skiff_model::{Reference, Timestamp};

use super::Pods;
use super::config::Creation;
use super::history::Run;
use crate::pod::Verdict;

/// Before another try at a runtime that did not answer.
const PAUSE_AFTER_SILENCE: Duration = Duration::from_millis(100);

pub struct Task {
    pub id: PodId,
    /// What its events are about, unless the pod is gone.
    pub pod: Option<Reference>,
    pub slot: Slot,
    pub work: Work,
}

/// A pod's slots work side by side, and each does one thing at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Sandbox,
    Container(String),
}

#[derive(Clone)]
pub enum Work {
    RunSandbox(Arc<PodSandboxConfig>),
    Pull(String),
    Create(Arc<Creation>),
    Start(String),
    Stop { id: String, grace_seconds: i64 },
    Remove { id: String, log: Option<PathBuf> },
    StopSandbox(String),
    RemoveSandbox { id: String, files: Option<PathBuf> },
}

impl LocalAction<Pods> for Task {
    async fn perform(self, pods: &Pods) -> Result<(), BoxError> {
        let (id, slot, work, since) = (self.id.clone(), self.slot.clone(), self.work.clone(), pods.control.now());
        let (task, abort) = abortable(self.carry_out(pods.clone(), since));
        let replaced =
            pods.workshop.update(&id, &slot, |effort| effort.underway.replace(Underway { work, since, abort }));
        replaced.inspect(|underway| underway.abort.abort());
        pods.control.spawn(task.map(drop));
        Ok(())
    }
}

impl Task {
    async fn carry_out(self, pods: Pods, since: Timestamp) {
        let outcome = self.work.call(&*pods.runtime).await;
        let now = pods.control.now();
        if let Err(Error::Unavailable(_)) = outcome {
            tokio::time::sleep(PAUSE_AFTER_SILENCE).await;
        } else if let Some(event) = self.event(&outcome, now.duration_since(since).as_secs_f64()) {
            pods.control.record(&crate::reporter(&pods.machine), self.slot.place(event));
        }
        if let Err(error) = &outcome {
            tracing::warn!("{}: cannot {self:?}: {error}", self.id);
        }
        pods.workshop.update(&self.id, &self.slot, |effort| effort.finish(self.work, outcome, now));
        pods.queue.mark(self.id, || Cause::Other("a call to the runtime ended"));
    }

    fn event(&self, outcome: &Result<(), Error>, seconds: f64) -> Option<Event> {
        let (pod, name) = (self.pod.as_ref()?, self.slot.container().unwrap_or_default());
        let normal = |reason, message: String| Some(Event::normal(pod, reason, message));
        let warning = |reason, message: String| Some(Event::warning(pod, reason, message));
        match (&self.work, outcome) {
            (Work::Pull(image), Ok(())) => {
                normal("Pulled", format!("Successfully pulled image {image:?} in {seconds:.3}s"))
            }
            (Work::Create(_), Ok(())) => normal("Created", format!("Created container: {name}")),
            (Work::Start(_), Ok(())) => normal("Started", format!("Started container {name}")),
            (Work::RunSandbox(_), Err(why)) => {
                warning("FailedCreatePodSandBox", format!("Failed to create pod sandbox: {why}"))
            }
            (Work::Pull(image), Err(why)) => warning("Failed", format!("Failed to pull image {image:?}: {why}")),
            (Work::Create(_) | Work::Start(_), Err(why)) => warning("Failed", format!("Error: {why}")),
            (Work::Stop { .. } | Work::StopSandbox(_), Err(why)) => {
                warning("FailedKillPod", format!("error killing pod: {why}"))
            }
            _ => None,
        }
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = self.slot.container().unwrap_or_default();
        match &self.work {
            Work::RunSandbox(_) => write!(out, "run a sandbox"),
            Work::Pull(image) => write!(out, "pull {image}"),
            Work::Create(_) => write!(out, "create {name}"),
            Work::Start(_) => write!(out, "start {name}"),
            Work::Stop { grace_seconds, .. } => write!(out, "stop {name} within {grace_seconds}s"),
            Work::Remove { id, .. } => write!(out, "remove the container {id}"),
            Work::StopSandbox(id) => write!(out, "stop the sandbox {id}"),
            Work::RemoveSandbox { id, .. } => write!(out, "remove the sandbox {id}"),
        }
    }
}

impl Slot {
    fn container(&self) -> Option<&str> {
        if let Self::Container(name) = self { Some(name) } else { None }
    }

    pub fn place(&self, event: Event) -> Event {
        self.container().into_iter().fold(event, Event::about_container)
    }
}

impl Work {
    pub fn remove(run: &Run) -> Self {
        Self::Remove { id: run.id.clone(), log: run.log.clone() }
    }

    /// Whether this should go ahead in place of what is under way in its slot.
    pub fn supersedes(&self, underway: &Self) -> bool {
        match (self, underway) {
            (Self::Stop { grace_seconds: new, .. }, Self::Stop { grace_seconds: old, .. }) => new < old,
            (_, Self::Pull(_)) => matches!(self, Self::Pull(_)) && !self.repeats(underway),
            _ => false,
        }
    }

    fn repeats(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Pull(new), Self::Pull(old)) => new == old,
            _ => discriminant(self) == discriminant(earlier),
        }
    }

    /// Files are made after, and deleted before, the sandbox or container by which they would be found again.
    async fn call(&self, runtime: &dyn Runtime) -> Result<(), Error> {
        match self {
            Self::RunSandbox(config) => runtime.run_sandbox((**config).clone(), "").await.map(drop),
            Self::Pull(image) => runtime.pull_image(image, None).await.map(drop),
            Self::Create(creation) => {
                let Creation { sandbox, pod, container, hosts } = &**creation;
                if let Some((file, text)) = hosts {
                    on_disk(fs::create_dir_all(&pod.log_directory).and_then(|()| fs::write(file, text)))?;
                }
                runtime.create_container(sandbox, pod.clone(), container.clone()).await.map(drop)
            }
            Self::Start(id) => runtime.start_container(id).await,
            Self::Stop { id, grace_seconds } => runtime.stop_container(id, *grace_seconds).await,
            Self::Remove { id, log } => {
                on_disk(log.iter().try_for_each(fs::remove_file))?;
                runtime.remove_container(id).await
            }
            Self::StopSandbox(id) => runtime.stop_sandbox(id).await,
            Self::RemoveSandbox { id, files } => {
                on_disk(files.iter().try_for_each(fs::remove_dir_all))?;
                runtime.remove_sandbox(id).await
            }
        }
    }
}

fn on_disk(outcome: std::io::Result<()>) -> Result<(), Error> {
    match outcome {
        Err(error) if error.kind() != NotFound => {
            Err(Error::Refused(format!("cannot change the pod's files: {error}")))
        }
        _ => Ok(()),
    }
}

/// The efforts of all pods. Losing them, as a restarted agent does, costs only an early retry.
#[derive(Clone, Default)]
pub struct Workshop(Arc<Mutex<BTreeMap<PodId, Efforts>>>, Arc<Mutex<BTreeMap<PodId, Verdict>>>);

impl Workshop {
    pub fn efforts(&self, pod: &PodId) -> Efforts {
        self.0.lock().get(pod).cloned().unwrap_or_default()
    }

    pub fn condemn(&self, pod: &PodId, verdict: Verdict) {
        self.1.lock().insert(pod.clone(), verdict);
    }

    pub fn verdict(&self, pod: &PodId) -> Option<Verdict> {
        self.1.lock().get(pod).cloned()
    }

    /// Drops the records of a pod that is gone, and gives up any pull for it.
    pub fn forget(&self, pod: &PodId) {
        self.1.lock().remove(pod);
        let efforts = self.0.lock().remove(pod).unwrap_or_default();
        efforts.underway().for_each(|underway| underway.abort.abort());
    }

    fn update<T>(&self, pod: &PodId, slot: &Slot, change: impl FnOnce(&mut Effort) -> T) -> T {
        change(self.0.lock().entry(pod.clone()).or_default().0.entry(slot.clone()).or_default())
    }
}

#[derive(Clone, Default)]
pub struct Efforts(pub BTreeMap<Slot, Effort>);

impl Efforts {
    pub fn of(&self, slot: &Slot) -> &Effort {
        self.0.get(slot).unwrap_or(const { &Effort { underway: None, setback: None, pulled: None } })
    }

    /// Whether the runtime may be about to hold something more, or to run it.
    pub fn is_starting(&self) -> bool {
        self.underway().any(|it| matches!(it.work, Work::RunSandbox(_) | Work::Create(_) | Work::Start(_)))
    }

    pub fn busy_since(&self) -> Option<Timestamp> {
        self.underway().map(|underway| underway.since).min()
    }

    fn underway(&self) -> impl Iterator<Item = &Underway> {
        self.0.values().filter_map(|effort| effort.underway.as_ref())
    }
}

#[derive(Clone, Default)]
pub struct Effort {
    pub underway: Option<Underway>,
    pub setback: Option<Setback>,
    /// The image that was pulled for the container that is to be created next.
    pub pulled: Option<String>,
}

#[derive(Clone)]
pub struct Underway {
    pub work: Work,
    pub since: Timestamp,
    pub abort: AbortHandle,
}

/// The last of `count` failures in a row.
#[derive(Clone)]
pub struct Setback {
    work: Work,
    pub message: String,
    pub at: Timestamp,
    pub count: u32,
}

impl Effort {
    pub fn setback_in(&self, work: &Work) -> Option<&Setback> {
        self.setback.as_ref().filter(|setback| work.repeats(&setback.work))
    }

    pub fn finish(&mut self, work: Work, outcome: Result<(), Error>, now: Timestamp) {
        self.underway = None;
        match outcome {
            Ok(()) => {
                *self =
                    Self { pulled: if let Work::Pull(image) = work { Some(image) } else { None }, ..Self::default() }
            }
            Err(Error::Refused(message)) => {
                let count = self.setback_in(&work).map_or(0, |setback| setback.count).saturating_add(1);
                self.setback = Some(Setback { work, message, at: now, count });
            }
            Err(Error::Unavailable(_)) => {}
        }
    }
}
