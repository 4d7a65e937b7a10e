//! Keeps watch over a running container: first its postStart hook, then its startup probe, then the other two.
//!
//! A vigil only finds things out. What follows from them is decided in the next pass, as all else is.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use skiff_control::Cause;
use skiff_cri::READY_ANNOTATION;
use skiff_model::{Timestamp, after};
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep};

use super::Pods;
use super::efforts::{Efforts, Slot};
use super::environment::Environment;
use super::handlers::{Call, Fault};
use super::history::{History, Run, Sandbox, Stage};
use super::work::Task;
use crate::Machine;
use crate::pod::{Container, Handler, Pod, Probe};

/// A container that is not up yet is tried again after this, and then twice as long each time, for one period.
const FIRST_EAGER_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Findings {
    /// Its postStart hook has ended well, or it has none.
    pub is_hooked: bool,
    pub is_started: bool,
    pub is_ready: bool,
    pub complaint: Option<Complaint>,
}

/// Why a container must be stopped.
#[derive(Clone, Debug, PartialEq)]
pub struct Complaint {
    pub message: String,
    pub grace_seconds: Option<i64>,
}

/// Adds to each container's latest run what is known of it. A restarted agent takes the word of the pod's status.
pub fn recall(pod: &Pod, efforts: &Efforts, machine: &Machine, history: &mut History) {
    let plays_unready = machine.is_simulated() && pod.metadata.annotation(READY_ANNOTATION) == Some("false");
    for container in pod.spec.all_containers() {
        let Some(run) = history.runs.get_mut(&container.name).and_then(|runs| runs.first_mut()) else { continue };
        let found = efforts.of(&Slot::Vigil(container.name.clone())).findings.as_ref().filter(|(id, _)| *id == run.id);
        let reported =
            pod.status.of(&container.name).filter(|it| it.container_id == run.url && it.state.running.is_some());
        let is_hooked = container.lifecycle.post_start.is_none() || reported.is_some();
        let is_started = is_hooked && (container.startup_probe.is_none() || reported.is_some_and(|it| it.started));
        let is_ready = is_started && (container.readiness_probe.is_none() || reported.is_some_and(|it| it.ready));
        run.findings =
            found.map_or(Findings { is_hooked, is_started, is_ready, complaint: None }, |(_, it)| it.clone());
        run.findings.is_ready &= !plays_unready;
    }
}

pub struct Vigil {
    pub run: String,
    started_at: Timestamp,
    known: Findings,
    hook: Option<Call>,
    startup: Option<Check>,
    liveness: Option<Check>,
    readiness: Option<Check>,
}

impl Vigil {
    /// `None` if there is nothing to find out.
    pub fn over(pod: &Pod, container: &Container, run: &Run, sandbox: &Sandbox, machine: &Machine) -> Option<Self> {
        let Stage::Running(_, started_at) = run.stage else { return None };
        let call = |handler: &Handler| Call::new(handler, pod, container, run, Some(sandbox), machine);
        let check = |name, probe: Option<&Probe>| {
            let (probe, environment) = (probe?, Environment::literal(container));
            let mut handler = probe.handler.clone();
            handler
                .exec
                .iter_mut()
                .flat_map(|exec| &mut exec.command)
                .for_each(|word| *word = environment.expand(word));
            Some(Check::new(name, probe, call(&handler)))
        };
        let vigil = Self {
            run: run.id.clone(),
            started_at,
            known: run.findings.clone(),
            hook: container.lifecycle.post_start.as_deref().filter(|_| !run.findings.is_hooked).map(call),
            startup: check("Startup", container.startup_probe.as_deref().filter(|_| !run.findings.is_started)),
            liveness: check("Liveness", container.liveness_probe.as_deref()),
            readiness: check("Readiness", container.readiness_probe.as_deref()),
        };
        let checks = [&vigil.startup, &vigil.liveness, &vigil.readiness];
        (vigil.hook.is_some() || checks.iter().any(|check| check.is_some())).then_some(vigil)
    }

    pub async fn keep(&self, task: &Task, pods: &Pods) -> Infallible {
        let post = Post { vigil: self, task, pods };
        post.note(|found| *found = self.known.clone());
        let complaint = post.until_complaint().await;
        post.note(|found| found.complaint = Some(complaint));
        pending().await
    }
}

struct Check {
    name: &'static str,
    call: Call,
    delay_seconds: i64,
    period: Duration,
    timeout_seconds: i64,
    /// How many results in a row it takes to settle on failure, and on success.
    thresholds: [u32; 2],
    grace_seconds: Option<i64>,
}

impl Check {
    fn new(name: &'static str, probe: &Probe, call: Call) -> Self {
        let or = |given, default| if given == 0 { default } else { given };
        Self {
            name,
            call,
            delay_seconds: probe.initial_delay_seconds.into(),
            period: Duration::from_secs(or(probe.period_seconds, 10).into()),
            timeout_seconds: or(probe.timeout_seconds, 1).into(),
            thresholds: [or(probe.failure_threshold, 3), or(probe.success_threshold, 1)],
            grace_seconds: probe.termination_grace_period_seconds,
        }
    }
}

/// A vigil at work.
struct Post<'a> {
    vigil: &'a Vigil,
    task: &'a Task,
    pods: &'a Pods,
}

impl Post<'_> {
    async fn until_complaint(&self) -> Complaint {
        let Vigil { hook, startup, liveness, readiness, known, .. } = self.vigil;
        if let Some(hook) = hook
            && hook.make(self.pods, i64::MAX).await.is_err()
        {
            self.task.warn(self.pods, "FailedPostStartHook", "PostStartHook failed".into());
            return Complaint { message: "FailedPostStartHook".into(), grace_seconds: None };
        }
        self.note(|found| found.is_hooked = true);

        if let Some(check) = startup
            && !self.comes_up(check).await
            && !self.next_change(check, None, Duration::ZERO).await
        {
            return self.complaint(check);
        }
        self.note(|found| (found.is_started, found.is_ready) = (true, known.is_ready || readiness.is_none()));

        let follow_readiness = async {
            let Some(check) = readiness else { return pending::<Infallible>().await };
            let mut is_ready = known.is_ready || self.comes_up(check).await;
            loop {
                self.note(|found| found.is_ready = is_ready);
                is_ready = self.next_change(check, Some(is_ready), check.period).await;
            }
        };
        let await_death = async {
            let Some(check) = liveness else { return pending().await };
            // Judged at its first instant, a container would get one period less than its probe's numbers promise.
            let first = self.time_until(check.delay_seconds.max(check.period.as_secs().cast_signed()));
            self.next_change(check, Some(true), first).await;
            self.complaint(check)
        };
        tokio::select! {
            biased;
            complaint = await_death => complaint,
            never = follow_readiness => match never {},
        }
    }

    /// Waits out the initial delay, and then tries eagerly for a period. These early failures count for nothing.
    async fn comes_up(&self, check: &Check) -> bool {
        sleep(self.time_until(check.delay_seconds)).await;
        let (end, mut pause) = (Instant::now() + check.period, FIRST_EAGER_PAUSE);
        while check.thresholds[1] == 1 && Instant::now() < end {
            if check.call.make(self.pods, check.timeout_seconds).await.is_ok() {
                return true;
            }
            sleep(pause.min(end.saturating_duration_since(Instant::now()))).await;
            pause *= 2;
        }
        false
    }

    /// Probes once a period, from `first` on, until the results settle on something other than `settled`.
    async fn next_change(&self, check: &Check, settled: Option<bool>, first: Duration) -> bool {
        let mut ticks = interval_at(Instant::now() + first, check.period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut last, mut streak) = (true, 0_u32);
        loop {
            ticks.tick().await;
            let outcome = check.call.make(self.pods, check.timeout_seconds).await;
            let warn = |what| self.task.warn(self.pods, "Unhealthy", format!("{} probe {what}", check.name));
            match &outcome {
                Ok(()) => {}
                Err(Fault::Failed(why)) => warn(format!("failed: {why}")),
                Err(Fault::Inconclusive(why)) => {
                    warn(format!("errored and resulted in unknown state: {why}"));
                    continue;
                }
            }
            streak = if outcome.is_ok() == last { streak.saturating_add(1) } else { 1 };
            last = outcome.is_ok();
            if settled != Some(last) && streak >= check.thresholds[usize::from(last)] {
                return last;
            }
        }
    }

    /// Until the container is `age_seconds` old.
    fn time_until(&self, age_seconds: i64) -> Duration {
        self.pods.control.now().duration_until(after(self.vigil.started_at, age_seconds)).try_into().unwrap_or_default()
    }

    fn complaint(&self, check: &Check) -> Complaint {
        let (container, probe) = (self.task.slot.container().unwrap_or_default(), check.name.to_lowercase());
        let message = format!("Container {container} failed {probe} probe, will be restarted");
        Complaint { message, grace_seconds: check.grace_seconds }
    }

    fn note(&self, change: impl FnOnce(&mut Findings)) {
        let Self { vigil, task, pods } = self;
        let is_news = pods.workshop.update(&task.id, &task.slot, |effort| {
            let before =
                effort.findings.take().filter(|(run, _)| *run == vigil.run).map_or(vigil.known.clone(), |it| it.1);
            let (_, found) = effort.findings.insert((vigil.run.clone(), before.clone()));
            change(found);
            *found != before
        });
        if is_news {
            pods.queue.mark(task.id.clone(), || Cause::other("a hook or a probe has news"));
        }
    }
}
