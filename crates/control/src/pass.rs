//! What a control loop is, and one pass of it: observe, compare, act.

use std::convert::Infallible;
use std::fmt::{Debug, Display};
use std::sync::Arc;
use std::time::Duration;

use skiff_model::Timestamp;
use tokio::task::JoinSet;

use crate::act::act;
use crate::hold::{Gate, Mode};
use crate::panel::Dial;
use crate::trace::journal::STEPS_KEPT;
use crate::trace::notes::{Notes, note};
use crate::trace::{Outcome, Pass, Record};
use crate::{BoxError, Cause, Failure, Plan, Queue, Reporter, Runtime, Step, metrics};

/// A control loop. `Local` is the type of the actions that it performs itself, beside writes to the API.
pub trait Loop<Local: LocalAction<Self> = Infallible>: Sized + Send + Sync + 'static {
    const NAME: &str;
    /// How many keys may be in a pass at once. A loop whose passes can be slow sets `usize::MAX`.
    const CONCURRENCY: usize = 32;

    /// What one pass is about: usually the [`Key`](skiff_model::Key) of an object.
    type Key: Ord + Clone + Display + Send + Sync + 'static;
    type Observed: Send;

    /// Gathers what is wanted and what is. `None` means that there is nothing to decide.
    fn observe(&self, key: &Self::Key) -> impl Future<Output = Result<Option<Self::Observed>, BoxError>> + Send;

    /// Decides. It has no `self`, so it can reach nothing but what was observed.
    fn compare(observed: &Self::Observed, now: Timestamp) -> Plan<Local>;

    /// Who its events are from.
    fn reporter(&self) -> Reporter {
        Reporter { component: format!("{}-controller", Self::NAME), host: None }
    }
}

/// An action that the loop `L` carries out by its own means. It may be slow: only its own key waits.
pub trait LocalAction<L>: Debug + Send + 'static {
    fn perform(self, owner: &L) -> impl Future<Output = Result<(), BoxError>> + Send;
}

impl<L: Sync> LocalAction<L> for Infallible {
    async fn perform(self, _: &L) -> Result<(), BoxError> {
        match self {}
    }
}

/// Gives each key that the queue hands out a pass, in a task of its own.
pub(crate) async fn drive<L: Loop<Local>, Local: LocalAction<L>>(runtime: Runtime, queue: Queue<L::Key>, owner: L) {
    let driver = Arc::new((Driver::new(L::NAME, runtime, queue.clone(), owner.reporter()), owner));
    let (mut passes, depth, mut waiting) = (JoinSet::new(), metrics::DEPTH.with_label_values(&[L::NAME]), 0);
    loop {
        // By difference, since a process may run this loop once for each of many nodes.
        let before = std::mem::replace(&mut waiting, queue.waiting() as i64);
        depth.add(waiting - before);
        // Passes that sit out a delay must not add to that of others.
        let has_room = passes.len() < L::CONCURRENCY || driver.0.dial.hold().delay_millis > 0;

        tokio::select! {
            biased;
            Some(ended) = passes.join_next() => crate::runtime::propagate_panic(ended),
            (key, cause) = queue.next(), if has_room => {
                let notes = driver.0.begin(&key, cause);
                passes.spawn(notes.taken_during(pass(driver.clone(), key)));
            }
        }
    }
}

async fn pass<L: Loop<Local>, Local: LocalAction<L>>(both: Arc<(Driver<L::Key>, L)>, key: L::Key) {
    let (driver @ Driver { runtime, gate, dial, reporter, .. }, owner) = &*both;
    let permit = gate.take_permit(&key);
    let (plan, unobserved) = match owner.observe(&key).await.transpose() {
        Some(Ok(observed)) => (L::compare(&observed, runtime.now()), None),
        Some(Err(error)) => (Plan::new(), Some(Failure::new(error))),
        // That a held plan is no longer needed goes on record.
        None if gate.holds(&key) => (Plan::new(), None),
        None => return gate.queue.finish(key, None, None),
    };
    note_plan(&plan);
    dial.lag().await;
    let look_again = plan.look_again;
    let is_held = dial.hold().mode == Mode::Paused && permit.is_none() && !plan.steps.is_empty();
    let failure = if is_held { None } else { unobserved.or(act(runtime, owner, reporter, plan).await.err()) };

    let record = driver.end(key, is_held, failure, look_again);
    permit.map(|permit| permit.send(record));
}

fn note_plan(Plan { measure, steps, .. }: &Plan<impl Debug>) {
    let deeds = steps.iter().take(STEPS_KEPT).map(Step::deed).collect();
    note(|pass| (pass.measure, pass.steps, pass.step_count) = (measure.clone(), deeds, steps.len()));
}

/// What the passes of one loop share. It does not know the loop's type, so most loops share its code too.
struct Driver<K> {
    runtime: Runtime,
    gate: Arc<Gate<K>>,
    dial: Arc<Dial>,
    reporter: Reporter,
    node: Option<Arc<str>>,
}

impl<K: Ord + Clone + Display + Send + 'static> Driver<K> {
    fn new(name: &'static str, runtime: Runtime, queue: Queue<K>, reporter: Reporter) -> Self {
        let (gate, dial) = (Arc::new(Gate::new(queue)), runtime.panel().add(name));
        dial.attach(Arc::<Gate<K>>::downgrade(&gate));
        Self { runtime, gate, dial, node: reporter.host.as_deref().map(Arc::from), reporter }
    }

    fn begin(&self, key: &K, cause: Cause) -> Notes {
        let Self { runtime, dial, node, .. } = self;
        let (id, r#loop, started) = (dial.serial(), dial.name.into(), runtime.now());
        let pass = Pass { id, r#loop, node: node.clone(), key: key.to_string(), cause, started, ..Pass::default() };
        Notes { pass: pass.into(), dial: dial.clone(), clock: runtime.clock() }
    }

    fn end(&self, key: K, is_held: bool, failure: Option<Failure>, look_again: Option<Timestamp>) -> Arc<Pass> {
        let mut pass = note(std::mem::take).unwrap_or_default();
        pass.ended = self.runtime.now();
        pass.outcome = match &failure {
            None if is_held => Outcome::Held,
            None => Outcome::Done,
            Some(Failure::Stale(_)) => Outcome::Stale,
            Some(Failure::Failed { message, .. }) => {
                tracing::warn!("{} {key}: {message}", self.dial.name);
                Outcome::Failed
            }
        };
        // A step's own error comes first, as it leaves out what may quote a Secret.
        pass.error = pass.error.or(failure.as_ref().map(Failure::to_string));
        tracing::debug!(steps = ?pass.steps, "{} {key}: {}", self.dial.name, pass.cause);
        let until = |from: Timestamp, to| Duration::try_from(from.duration_until(to)).unwrap_or_default();
        metrics::count_pass(self.dial.name, until(pass.started, pass.ended), failure.is_some());

        let pass = Arc::new(pass);
        self.gate.set(&key, is_held.then(|| pass.clone()));
        self.dial.record(Record::Pass(pass.clone()));
        self.gate.queue.finish(key, failure, look_again.map(|time| until(pass.ended, time)));
        pass
    }
}
