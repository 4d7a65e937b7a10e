//! What to do about one pod: a pure function of its spec and of what was observed.
//!
//! Each pass asks for the next step only: a sandbox and volumes, then an image, a container, its start. The end of a
//! step brings the next pass, so the agent can be killed between any two.

mod ask;
mod containers;
mod fixtures;
mod stop;

use std::collections::BTreeMap;

use skiff_control::{Event, Plan};
use skiff_model::{Timestamp, after};

use super::efforts::Slot;
use super::status::{self, Outlook};
use super::work::{Task, Work};
use super::{Observed, admission, config, fate, resize};
use crate::pod::{Pod, Verdict, Waiting};

/// How often a pod looks whether another has made way for it.
const RECHECK_SECONDS: i64 = 2;
/// A controller replaces a refused pod at once, and if the node refused at once too, the two would fill the store.
const AGE_AT_REFUSAL_SECONDS: i64 = 2;

/// By container, anything worse than its ordinary creation that it waits for.
pub type Waits = BTreeMap<String, Waiting>;

struct Planner<'a> {
    observed: &'a Observed,
    now: Timestamp,
    plan: Plan<Task>,
}

pub fn compare(observed: &Observed, now: Timestamp) -> Plan<Task> {
    let mut planner =
        Planner { observed, now, plan: Plan::measuring("containers", 0, observed.history.alive().count()) };
    planner.leave_the_dead();
    let Some(pod) = &observed.pod else {
        planner.clear_away();
        return planner.plan;
    };
    let may_refuse_at = after(pod.metadata.creation_timestamp, AGE_AT_REFUSAL_SECONDS);
    if admission::refusal(pod, observed.arrival.as_ref(), &observed.machine).is_some()
        && !planner.plan.is_due(may_refuse_at, now)
    {
        return planner.plan;
    }
    let (pod, refused_resize) = resize::grant(pod, observed);
    if refused_resize.as_ref().is_some_and(|refusal| refusal.reason == "Deferred") {
        planner.plan.look_again_at(after(now, RECHECK_SECONDS));
    }

    let verdict = fate::verdict(&pod, observed, &mut planner.plan, now);
    let is_over = verdict.is_some() || fate::is_over(&pod, &observed.history);
    let (waits, has_stopped) = match is_over {
        false => (planner.keep_running(&pod), false),
        true => (Waits::new(), planner.bring_to_an_end(&pod, verdict.as_ref())),
    };
    status::report(&mut planner.plan, observed, &pod, &Outlook { is_over, verdict, waits, refused_resize }, now);
    if has_stopped && pod.metadata.deletion_grace_period_seconds.is_some_and(|seconds| seconds > 0) {
        planner.plan.delete_now(&*pod, "all its containers have stopped");
    }
    planner.plan
}

impl Planner<'_> {
    fn keep_running(&mut self, pod: &Pod) -> Waits {
        let history = &self.observed.history;
        let due = fate::due(pod, history);
        self.plan.measure.iter_mut().for_each(|measure| measure.desired = due.len());
        if !pod.spec.held_by.is_empty() {
            let why = format!("skiff does not support spec.{}", pod.spec.held_by.join(", spec."));
            let wait = Waiting::new("CreateContainerConfigError", why);
            return due.iter().map(|container| (container.name.clone(), wait.clone())).collect();
        }
        let Some(sandbox) = history.sandbox() else {
            if self.wind_down(Some(pod), pod.grace_seconds()) {
                self.run_sandbox(pod);
            }
            self.keep_volumes(pod);
            return Waits::new();
        };
        self.tidy_up();
        let footing = containers::Footing {
            sandbox,
            has_volumes: self.keep_volumes(pod),
            is_confined: self.keep_cgroup(pod) & self.keep_host_ports(pod, sandbox),
        };
        self.advance_all(pod, &due, &footing)
    }

    fn run_sandbox(&mut self, pod: &Pod) {
        let Observed { history, objects, neighbours, machine, .. } = self.observed;
        let hindrance =
            |why: &str| Event::warning(pod, "FailedCreatePodSandBox", format!("Failed to create pod sandbox: {why}"));
        if let Some(clash) = &neighbours.port_clash {
            self.plan.look_again_at(after(self.now, RECHECK_SECONDS));
            return self.plan.record(hindrance(clash));
        }
        let handler = match (&pod.spec.runtime_class_name, objects.as_ref().map(|it| &it.runtime_handler)) {
            (None, _) => String::new(),
            (Some(_), Some(Some(handler))) => handler.clone(),
            (Some(name), Some(None)) => {
                return self.plan.record(hindrance(&format!("RuntimeClass {name:?} not found")));
            }
            (Some(_), None) => return,
        };
        let attempt = history.sandboxes.first().map_or(0, |last| last.attempt + 1);
        let config = config::sandbox(pod, attempt, machine).into();
        self.ask(Slot::Sandbox, Work::RunSandbox { config, handler }, "it has no live sandbox");
    }

    /// True once nothing is left to stop.
    fn bring_to_an_end(&mut self, pod: &Pod, verdict: Option<&Verdict>) -> bool {
        if self.observed.history.alive().next().is_some() {
            self.keep_volumes(pod);
        }
        let has_stopped =
            self.wind_down(Some(pod), verdict.and_then(|it| it.grace_seconds).unwrap_or(pod.grace_seconds()));
        if has_stopped && self.observed.has_fixtures && !self.observed.efforts.is_installing() {
            self.ask(Slot::Sandbox, Work::Release { is_gone: false }, "the pod has ended");
        }
        has_stopped
    }
}
