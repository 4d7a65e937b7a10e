//! Decides what to stop, in which order, and what to remove.

use super::Planner;
use crate::pod::{Container, Pod, Role};
use crate::pods::Observed;
use crate::pods::efforts::Slot;
use crate::pods::handlers::Call;
use crate::pods::history::{History, Run, Sandbox};
use crate::pods::work::{Stop, Work};

/// For the containers of a pod that was deleted by force, and whose spec is gone.
const SHORTEST_GRACE_SECONDS: i64 = 2;
/// The current run and the one before it, whose log `--previous` shows.
const RUNS_KEPT: usize = 2;

impl Planner<'_> {
    /// Stops the containers, gracefully, and then the sandboxes. True once nothing is left to stop.
    pub(super) fn wind_down(&mut self, pod: Option<&Pod>, grace_seconds: i64) -> bool {
        let Observed { history, efforts, .. } = self.observed;
        for (name, run) in history.alive() {
            let stop = match pod.and_then(|pod| Some((pod, pod.spec.container(name)?))) {
                Some((pod, container)) => {
                    Stop { after: dependents(pod, container, history), ..self.stop(pod, container, run, grace_seconds) }
                }
                None => Stop {
                    id: run.id.clone(),
                    grace_seconds: run.grace_seconds.unwrap_or(grace_seconds),
                    ..Stop::default()
                },
            };
            let event = Some(("Killing", format!("Stopping container {name}")));
            self.ask_and_tell(
                Slot::Container(name.into()),
                Work::Stop(stop),
                "its pod or its sandbox has ended",
                event,
            );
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

    /// Stops one container. Its restart policy then says what follows.
    pub(super) fn restart(&mut self, pod: &Pod, container: &Container, run: &Run, grace_seconds: i64, why: String) {
        let work = Work::Stop(self.stop(pod, container, run, grace_seconds));
        self.ask_and_tell(
            Slot::Container(container.name.clone()),
            work,
            "it cannot go on as it is",
            Some(("Killing", why)),
        );
    }

    fn stop(&self, pod: &Pod, container: &Container, run: &Run, grace_seconds: i64) -> Stop {
        let Observed { history, efforts, machine, .. } = self.observed;
        // A stop that overtakes another does not run the hook again.
        let underway = efforts.of(&Slot::Container(container.name.clone())).underway.as_ref();
        let is_first = grace_seconds > 0 && !underway.is_some_and(|it| matches!(it.work, Work::Stop(_)));
        let handler = container.lifecycle.pre_stop.as_ref().filter(|_| is_first);
        let hook = handler.map(|handler| Call::new(handler, pod, container, run, history.sandboxes.first(), machine));
        Stop { id: run.id.clone(), grace_seconds, hook, after: vec![] }
    }

    /// Calls off the probes of containers that no longer run.
    pub(super) fn leave_the_dead(&mut self) {
        let Observed { history, efforts, .. } = self.observed;
        for (slot, effort) in &efforts.slots {
            if let Some(Work::Watch(vigil)) = effort.underway.as_ref().map(|underway| &underway.work)
                && history.alive().all(|(_, run)| run.id != vigil.run)
            {
                self.ask(slot.clone(), Work::Rest, "the container has exited");
            }
        }
    }

    pub(super) fn clear_away(&mut self) {
        if !self.wind_down(None, SHORTEST_GRACE_SECONDS) || self.observed.efforts.is_installing() {
            return;
        }
        let work = match self.observed.history.sandboxes.first() {
            Some(sandbox) => Work::RemoveSandbox(sandbox.id.clone()),
            None => Work::Release { is_gone: true },
        };
        self.ask(Slot::Sandbox, work, "it belongs to no pod");
    }

    /// Removes one thing that is only of historical interest.
    pub(super) fn tidy_up(&mut self) {
        let History { sandboxes, runs } = &self.observed.history;
        let mut old_runs = runs.values().flat_map(|runs| runs.iter().skip(RUNS_KEPT));
        let is_empty = |sandbox: &&Sandbox| runs.values().flatten().all(|run| run.sandbox != sandbox.id);
        if let Some(run) = old_runs.find(|run| !run.id.is_empty()) {
            self.ask(Slot::Sandbox, Work::remove(run), "two newer runs are kept");
        } else if let Some(sandbox) = sandboxes.iter().skip(1).find(is_empty) {
            self.ask(Slot::Sandbox, Work::RemoveSandbox(sandbox.id.clone()), "it was replaced");
        }
    }
}

/// The runs that a sidecar outlives: those of every container that starts after it.
fn dependents(pod: &Pod, container: &Container, history: &History) -> Vec<String> {
    let later =
        pod.spec.own_containers().rev().take_while(|it| container.role == Role::Sidecar && it.name != container.name);
    later.filter_map(|it| history.latest(&it.name)).filter(|run| run.is_alive()).map(|run| run.id.clone()).collect()
}
