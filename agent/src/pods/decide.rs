//! What to do about one pod: a pure function of its spec and of what the runtime reports.
//!
//! Each pass asks for the next step only: a sandbox, then an image, a container, its start. The end of a step
//! brings the next pass, so the agent can be killed between any two.

use std::collections::BTreeMap;

use skiff_control::{Event, Plan};
use skiff_model::{Refer, Timestamp, after};

use super::history::{History, Run, Sandbox, Stage};
use super::work::{Slot, Task, Work};
use super::{Observed, config, status};
use crate::pod::{Container, Pod, PullPolicy, RestartPolicy, Waiting};

/// For the containers of a pod that was deleted by force, and whose spec is gone.
const SHORTEST_GRACE_SECONDS: i64 = 2;
/// A run this long ends a series of crashes.
const STEADY_SECONDS: i64 = 600;
/// For how long a failed pull shows as `ErrImagePull`, before it shows as `ImagePullBackOff`.
const FRESH_FAILURE_SECONDS: i64 = 5;
/// The current run and the one before it, whose log `--previous` shows.
const RUNS_KEPT: usize = 2;

pub fn compare(observed: &Observed, now: Timestamp) -> Plan<Task> {
    let wanted = observed.pod.as_ref().filter(|pod| !is_over(pod, &observed.history) && observed.verdict.is_none());
    let desired = wanted.map_or(0, |pod| pod.spec.containers.len());
    let plan = Plan::measuring("containers", desired, observed.history.alive().count());
    let mut planner = Planner { observed, now, plan };

    let Some(pod) = &observed.pod else {
        planner.clear_away();
        return planner.plan;
    };
    let (waits, has_stopped) = match wanted {
        Some(pod) => (planner.keep_running(pod), false),
        None => (
            BTreeMap::new(),
            planner.wind_down(observed.verdict.as_ref().and_then(|it| it.grace_seconds).unwrap_or(pod.grace_seconds())),
        ),
    };
    status::report(&mut planner.plan, observed, pod, &waits, now);
    if has_stopped && pod.metadata.deletion_grace_period_seconds.is_some_and(|seconds| seconds > 0) {
        planner.plan.delete_now(pod, "all its containers have stopped");
    }
    planner.plan
}

/// Whether nothing of the pod will be started again.
pub fn is_over(pod: &Pod, history: &History) -> bool {
    let is_done = |container: &Container| is_done(pod, container, history);
    pod.metadata.is_deleting() || pod.status.is_final() || pod.spec.containers.iter().all(is_done)
}

/// Whether a container has exited, and its restart policy leaves it at that.
pub fn is_done(pod: &Pod, container: &Container, history: &History) -> bool {
    let exit = history.latest(&container.name).filter(|run| !is_outdated(run, container)).and_then(Run::exit);
    exit.is_some_and(|exit| match pod.spec.restart_policy {
        RestartPolicy::Always => false,
        RestartPolicy::OnFailure => exit.exit_code == 0,
        RestartPolicy::Never => true,
    })
}

fn is_outdated(run: &Run, container: &Container) -> bool {
    run.requested_image.as_ref().is_some_and(|image| *image != container.image)
}

struct Planner<'a> {
    observed: &'a Observed,
    now: Timestamp,
    plan: Plan<Task>,
}

impl Planner<'_> {
    /// Gives, by container, anything worse than its ordinary creation that it waits for.
    fn keep_running(&mut self, pod: &Pod) -> BTreeMap<String, Waiting> {
        let history = &self.observed.history;
        let unfinished = pod.spec.containers.iter().filter(|container| !is_done(pod, container, history));
        if !pod.spec.held_by.is_empty() {
            let why = format!("skiff does not support spec.{}", pod.spec.held_by.join(", spec."));
            return unfinished.map(|it| (it.name.clone(), Waiting::new("CreateContainerConfigError", &why))).collect();
        }
        let Some(sandbox) = history.sandbox() else {
            if self.wind_down(pod.grace_seconds()) {
                let attempt = history.sandboxes.first().map_or(0, |last| last.attempt + 1);
                let config = config::sandbox(pod, attempt, &self.observed.machine);
                self.ask(Slot::Sandbox, Work::RunSandbox(config.into()), "it has no live sandbox");
            }
            return BTreeMap::new();
        };
        self.tidy_up();
        unfinished.filter_map(|it| Some((it.name.clone(), self.advance(pod, it, sandbox)?))).collect()
    }

    /// Takes a container one step toward running.
    fn advance(&mut self, pod: &Pod, container: &Container, sandbox: &Sandbox) -> Option<Waiting> {
        let slot = Slot::Container(container.name.clone());
        let Some(run) = self.observed.history.latest(&container.name) else {
            return self.create(pod, container, sandbox, config::Series::default());
        };
        let is_current = run.sandbox == sandbox.id && !is_outdated(run, container);
        match &run.stage {
            Stage::Running(_) if is_current => {}
            Stage::Running(_) => self.stop(&container.name, run, pod.grace_seconds(), "its image was changed"),
            Stage::Unknown => self.stop(&container.name, run, 0, "the runtime lost track of it"),
            Stage::Created if is_current => self.ask(slot, Work::Start(run.id.clone()), "it is created"),
            Stage::Created => self.ask(slot, Work::remove(run), "it is out of date before it started"),
            Stage::Exited(exit, at) => {
                // A run that ended with its sandbox, or for a new image, did not crash.
                let was_steady = exit.started_at.is_some_and(|start| after(start, STEADY_SECONDS) <= *at);
                let crashes = if is_current && !was_steady { run.crashes } else { 0 };
                let pause = back_off_seconds(crashes);
                if pause > 0 && !self.plan.is_due(after(*at, pause), self.now) {
                    let (pause, name, id) = (spell_seconds(pause), &container.name, &self.observed.id);
                    let why = format!("back-off {pause} restarting failed container={name} pod={id}");
                    return Some(Waiting::new("CrashLoopBackOff", why));
                }
                let crashes = crashes.saturating_add(is_current.into());
                return self.create(
                    pod,
                    container,
                    sandbox,
                    config::Series { attempt: run.attempt.saturating_add(1), crashes },
                );
            }
        }
        None
    }

    fn create(
        &mut self,
        pod: &Pod,
        container: &Container,
        sandbox: &Sandbox,
        series: config::Series,
    ) -> Option<Waiting> {
        let Container { name, image, image_pull_policy, .. } = container;
        let slot = Slot::Container(name.clone());
        let effort = self.observed.efforts.of(&slot);
        let was_pulled = effort.pulled.as_ref() == Some(image);
        let is_present = self.observed.images.contains(image);
        match image_pull_policy {
            PullPolicy::Never if !is_present => {
                let why = format!("Container image {image:?} is not present with pull policy of Never");
                return Some(Waiting::new("ErrImageNeverPull", why));
            }
            PullPolicy::IfNotPresent if !was_pulled && !is_present => return self.pull(container),
            PullPolicy::Always if !was_pulled => return self.pull(container),
            _ => {}
        }

        let work = Work::Create(config::container(pod, container, sandbox, series, &self.observed.machine).into());
        let failure = effort.setback_in(&work).map(|setback| Waiting::new("CreateContainerError", &setback.message));
        let event = (!was_pulled).then(|| ("Pulled", format!("Container image {image:?} already present on machine")));
        self.ask_and_tell(slot, work, "it should run, and does not", event);
        failure
    }

    fn pull(&mut self, Container { name, image, .. }: &Container) -> Option<Waiting> {
        let (slot, work) = (Slot::Container(name.clone()), Work::Pull(image.clone()));
        let setback = self.observed.efforts.of(&slot).setback_in(&work);
        self.ask_and_tell(slot, work, "it needs its image", Some(("Pulling", format!("Pulling image {image:?}"))));
        let setback = setback?;
        Some(if self.plan.is_due(after(setback.at, FRESH_FAILURE_SECONDS), self.now) {
            Waiting::new(
                "ImagePullBackOff",
                format!("Back-off pulling image {image:?}: ErrImagePull: {}", setback.message),
            )
        } else {
            Waiting::new("ErrImagePull", &setback.message)
        })
    }

    /// Stops the containers, gracefully, and then the sandboxes. True once nothing is left to stop.
    fn wind_down(&mut self, grace_seconds: i64) -> bool {
        let Observed { history, efforts, .. } = self.observed;
        for (name, run) in history.alive() {
            self.stop(name, run, grace_seconds, "its pod or its sandbox has ended");
        }
        if history.alive().next().is_some() || efforts.is_starting() {
            return false;
        }
        let holding_on = history.sandboxes.iter().find(|sandbox| sandbox.is_ready || sandbox.address.is_some());
        if let Some(sandbox) = holding_on {
            self.ask(Slot::Sandbox, Work::StopSandbox(sandbox.id.clone()), "no container needs it");
        }
        holding_on.is_none()
    }

    fn stop(&mut self, container: &str, run: &Run, grace_seconds: i64, reason: &'static str) {
        let work = Work::Stop { id: run.id.clone(), grace_seconds };
        let event = ("Killing", format!("Stopping container {container}"));
        self.ask_and_tell(Slot::Container(container.into()), work, reason, Some(event));
    }

    fn clear_away(&mut self) {
        let Observed { id, history, machine, .. } = self.observed;
        if self.wind_down(SHORTEST_GRACE_SECONDS)
            && let Some(sandbox) = history.sandboxes.first()
        {
            let work = Work::RemoveSandbox { id: sandbox.id.clone(), files: machine.folder_of(&id.uid) };
            self.ask(Slot::Sandbox, work, "it belongs to no pod");
        }
    }

    /// Removes one thing that is only of historical interest.
    fn tidy_up(&mut self) {
        let History { sandboxes, runs } = &self.observed.history;
        let mut old_runs = runs.values().flat_map(|runs| runs.iter().skip(RUNS_KEPT));
        let is_empty = |sandbox: &&Sandbox| runs.values().flatten().all(|run| run.sandbox != sandbox.id);
        if let Some(run) = old_runs.find(|run| !run.id.is_empty()) {
            self.ask(Slot::Sandbox, Work::remove(run), "two newer runs are kept");
        } else if let Some(sandbox) = sandboxes.iter().skip(1).find(is_empty) {
            self.ask(Slot::Sandbox, Work::RemoveSandbox { id: sandbox.id.clone(), files: None }, "it was replaced");
        }
    }

    fn ask(&mut self, slot: Slot, work: Work, reason: &'static str) {
        self.ask_and_tell(slot, work, reason, None);
    }

    /// Plans `work`, unless its slot is busy or it failed a moment ago. `event` is recorded as it begins.
    fn ask_and_tell(&mut self, slot: Slot, work: Work, reason: &'static str, event: Option<(&'static str, String)>) {
        let effort = self.observed.efforts.of(&slot);
        let is_busy = effort.underway.as_ref().is_some_and(|underway| !work.supersedes(&underway.work));
        let retry_at = effort.setback_in(&work).map(|setback| match work {
            Work::Pull(_) => after(setback.at, back_off_seconds(setback.count)),
            _ => after(setback.at, back_off_seconds(setback.count) / 10),
        });
        if is_busy || retry_at.is_some_and(|time| !self.plan.is_due(time, self.now)) {
            return;
        }
        let pod = self.observed.pod.as_ref().map(Refer::reference);
        let event =
            pod.as_ref().zip(event).map(|(pod, (reason, message))| slot.place(Event::normal(pod, reason, message)));
        self.plan.local(Task { id: self.observed.id.clone(), pod, slot, work }, reason).on_success = event;
    }
}

/// Nothing at first, then 10 seconds, doubling up to five minutes.
fn back_off_seconds(failures: u32) -> i64 {
    if failures == 0 { 0 } else { (5 << failures.min(6)).min(300) }
}

fn spell_seconds(seconds: i64) -> String {
    if seconds < 60 { format!("{seconds}s") } else { format!("{}m{}s", seconds / 60, seconds % 60) }
}
