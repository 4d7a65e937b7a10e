//! What a control loop is, and one pass of it: observe, compare, act.

use std::convert::Infallible;
use std::fmt::{Debug, Display};
use std::sync::Arc;
use std::time::Duration;

use skiff_model::Timestamp;
use tokio::task::JoinSet;

use crate::act::act;
use crate::{BoxError, Cause, Failure, Pass, Plan, Queue, Reporter, Runtime, metrics};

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
    let driver = Arc::new(Driver { runtime, queue, reporter: owner.reporter(), owner });
    let (mut passes, depth, mut waiting) = (JoinSet::new(), metrics::DEPTH.with_label_values(&[L::NAME]), 0);
    loop {
        // By difference, since a process may run this loop once for each of many nodes.
        let before = std::mem::replace(&mut waiting, driver.queue.waiting() as i64);
        depth.add(waiting - before);

        tokio::select! {
            biased;
            Some(ended) = passes.join_next() => crate::runtime::propagate_panic(ended),
            (key, cause) = driver.queue.next(), if passes.len() < L::CONCURRENCY => {
                passes.spawn(pass(driver.clone(), key, cause));
            }
        }
    }
}

struct Driver<L, K> {
    runtime: Runtime,
    queue: Queue<K>,
    reporter: Reporter,
    owner: L,
}

async fn pass<L: Loop<Local>, Local: LocalAction<L>>(driver: Arc<Driver<L, L::Key>>, key: L::Key, cause: Cause) {
    let Driver { runtime, queue, reporter, owner } = &*driver;
    let started = runtime.now();
    let (plan, unobserved) = match owner.observe(&key).await {
        Ok(Some(observed)) => (L::compare(&observed, runtime.now()), None),
        Ok(None) => return queue.finish(key, None, None),
        Err(error) => (Plan::new(), Some(Failure::new(error))),
    };
    let look_again = plan.look_again;
    let mut record = Pass::new(L::NAME, key.to_string(), cause, started, &plan);

    let failure = unobserved.or(act(runtime, owner, reporter, plan).await.err());

    if let Some(Failure::Failed { message, .. }) = &failure {
        tracing::warn!("{} {key}: {message}", L::NAME);
    }
    record.ended = runtime.now();
    record.failure.clone_from(&failure);
    let wait = look_again.map(|time| Duration::try_from(record.ended.duration_until(time)).unwrap_or_default());
    let took = Duration::try_from(record.ended.duration_since(started)).unwrap_or_default();
    metrics::count_pass(L::NAME, took, failure.is_some());
    runtime.trace().push(record);
    queue.finish(key, failure, wait);
}
