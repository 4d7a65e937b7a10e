//! What the loops of one process share: the client, one cache for each kind, the event writer and the panel.

use std::any::TypeId;
use std::convert::Infallible;
use std::sync::Arc;

use futures::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use skiff_model::{Clock, Kind, Metadata, Object, Random, Revision, Timestamp};
use tokio::sync::mpsc;
use tokio::task::{JoinError, JoinSet};

use crate::api::{Api, JSON, METADATA_ONLY, Receipt};
use crate::events::{BACKLOG, Occurrence, write_events};
use crate::hold::Mode;
use crate::panel::{self, Panel};
use crate::watch::Watch;
use crate::{Cache, Event, LocalAction, Loop, Queue, Reporter, Store, pass};

type Task = BoxFuture<'static, ()>;

/// Make caches, start loops, then [`run`](Self::run). Clones share everything.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    api: Api,
    clock: Clock,
    random: Random,
    /// Each with the type of its view.
    watches: Mutex<Vec<(TypeId, Arc<Watch>)>>,
    events: mpsc::Sender<Occurrence>,
    panel: Arc<Panel>,
    new_tasks: mpsc::UnboundedSender<Task>,
    tasks: tokio::sync::Mutex<mpsc::UnboundedReceiver<Task>>,
}

impl Runtime {
    /// `manager` is the name under which the component's writes appear in `managedFields`.
    pub fn new(manager: &'static str, client: kube::Client, clock: Clock, random: Random) -> Self {
        let (events, occurrences) = mpsc::channel(BACKLOG);
        let (new_tasks, tasks) = mpsc::unbounded_channel();
        let (api, watches, tasks) = (Api::new(client, manager), Mutex::default(), tasks.into());
        let panel = panel::OF_PROCESS.get().cloned().unwrap_or_else(|| Panel::new(clock));
        let runtime = Self(Arc::new(Shared { api, clock, random, watches, events, panel, new_tasks, tasks }));
        runtime.spawn(write_events(runtime.api().clone(), occurrences));
        runtime
    }

    /// Runs every watch, loop and task. Dropping the future stops them all for good, as a crash would.
    pub async fn run(&self) -> Infallible {
        let mut clean_up = CleanUp { shared: &self.0, tasks: self.0.tasks.lock().await };
        let (tasks, mut running) = (&mut clean_up.tasks, JoinSet::new());
        loop {
            tokio::select! {
                biased;
                Some(task) = tasks.recv() => drop(running.spawn(task)),
                Some(ended) = running.join_next() => propagate_panic(ended),
            }
        }
    }

    /// Starts a loop over the keys of `queue`. Its first pass waits until every cache made so far is filled.
    pub fn start<L: Loop<Local>, Local: LocalAction<L>>(&self, queue: Queue<L::Key>, control_loop: L) {
        let (runtime, filled, dial) = (self.clone(), self.all_filled(), self.panel().add(L::NAME));
        self.spawn(async move {
            filled.await;
            let is_off = dial.hold().mode == Mode::Off;
            if is_off { queue.discard().await } else { pass::drive(runtime, queue, control_loop).await }
        });
    }

    /// Has these loops make no pass. Call it before [`Self::run`].
    pub fn leave_off(&self, names: &[String]) {
        names.iter().filter_map(|name| self.panel().dial(name)).for_each(|dial| dial.turn(|it| it.mode = Mode::Off));
    }

    /// Starts a loop that has work to do even without an API server, and asks [`Self::is_filled`] for itself.
    pub fn start_at_once<L: Loop<Local>, Local: LocalAction<L>>(&self, queue: Queue<L::Key>, control_loop: L) {
        self.spawn(pass::drive(self.clone(), queue, control_loop));
    }

    /// Whether the caches of `kind` have had their first list.
    pub fn is_filled(&self, kind: &Kind) -> bool {
        self.watches(|watched| watched == kind).iter().all(|watch| watch.is_filled())
    }

    pub async fn filled(&self, kind: &Kind) {
        join_all(self.watches(|watched| watched == kind).iter().map(|watch| watch.filled())).await;
    }

    /// Waits until every cache made so far is filled.
    pub fn all_filled(&self) -> impl Future<Output = ()> + use<> {
        let watches = self.watches(|_| true);
        async move { drop(join_all(watches.iter().map(|watch| watch.filled())).await) }
    }

    /// Runs `task` beside the loops, and stops it with them.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        // The only error is that the loops have been stopped already.
        drop(self.0.new_tasks.send(Box::pin(task)));
    }

    /// The cache of all objects of `T`'s kind. Everyone who asks for it gets the same one.
    pub fn cache<T: Object>(&self) -> Cache<T> {
        self.cache_where("")
    }

    /// The cache of the objects that match a field selector, such as `spec.nodeName=node-1`.
    pub fn cache_where<T: Object>(&self, field_selector: &str) -> Cache<T> {
        self.cache_of_selection(field_selector, "")
    }

    /// The cache of the objects that match a label selector.
    pub fn cache_labelled<T: Object>(&self, label_selector: &str) -> Cache<T> {
        self.cache_of_selection("", label_selector)
    }

    fn cache_of_selection<T: Object>(&self, fields: &str, labels: &str) -> Cache<T> {
        let view = TypeId::of::<T>();
        let fits = |held, watch: &Watch| held == view && watch.selects(fields, labels);
        Cache::new(self.share(view, fits, |api| {
            let mut watch = Watch::new::<T>(api, T::KIND, fields, JSON);
            watch.label_selector = labels.to_owned();
            watch
        }))
    }

    /// The metadata of all objects of `kind`, from a cache that is already there if possible.
    pub fn metadata(&self, kind: &Kind) -> Arc<Store> {
        let fits = |_, watch: &Watch| watch.store.kind() == kind && watch.selects("", "");
        self.share(TypeId::of::<Metadata>(), fits, |api| Watch::new::<Metadata>(api, kind.clone(), "", METADATA_ONLY))
    }

    fn share(&self, view: TypeId, fits: impl Fn(TypeId, &Watch) -> bool, new: impl FnOnce(Api) -> Watch) -> Arc<Store> {
        let mut watches = self.0.watches.lock();
        if let Some((_, watch)) = watches.iter().find(|(view, watch)| fits(*view, watch)) {
            return watch.store.clone();
        }
        let (watch, random) = (Arc::new(new(self.api().clone())), self.random().clone());
        let store = watch.store.clone();
        watches.push((view, watch.clone()));
        self.spawn(async move { watch.run(random).await });
        store
    }

    /// Stops the watch that [`Self::metadata`] started, for a kind that is no longer served.
    pub fn forget_metadata(&self, kind: &Kind) {
        let mut watches = self.0.watches.lock();
        let forgotten =
            watches.extract_if(.., |(view, watch)| *view == TypeId::of::<Metadata>() && watch.store.kind() == kind);
        forgotten.for_each(|(_, watch)| watch.stop());
    }

    /// Waits until the caches of the `wanted` kinds show all changes up to `revision`.
    pub async fn catch_up(&self, revision: Revision, wanted: impl Fn(&Kind) -> bool) {
        join_all(self.watches(wanted).iter().map(|watch| watch.reach(Receipt { revision, changed: false }))).await;
    }

    /// Waits until the caches of one kind show all changes up to `revision`.
    pub async fn catch_up_on<T: Object>(&self, _: &Cache<T>, revision: Revision) {
        self.reach(&T::KIND, Receipt { revision, changed: false }).await;
    }

    pub(crate) async fn reach(&self, kind: &Kind, receipt: Receipt) {
        join_all(self.watches(|watched| watched == kind).iter().map(|watch| watch.reach(receipt))).await;
    }

    fn watches(&self, wanted: impl Fn(&Kind) -> bool) -> Vec<Arc<Watch>> {
        self.0
            .watches
            .lock()
            .iter()
            .filter(|(_, watch)| wanted(watch.store.kind()))
            .map(|(_, watch)| watch.clone())
            .collect()
    }

    /// Hands an event to the background writer. A plan's events come here by themselves.
    pub fn record(&self, reporter: &Reporter, event: Event) {
        if self.0.events.try_send(Occurrence { event, reporter: reporter.clone(), time: self.now() }).is_err() {
            tracing::debug!("dropping an event, as too many wait to be written");
        }
    }

    pub fn panel(&self) -> &Panel {
        &self.0.panel
    }

    pub fn api(&self) -> &Api {
        &self.0.api
    }

    pub fn now(&self) -> Timestamp {
        self.0.clock.now()
    }

    pub fn random(&self) -> &Random {
        &self.0.random
    }

    pub(crate) fn clock(&self) -> Clock {
        self.0.clock
    }
}

/// Listeners and waiting tasks hold the caches and the runtime that hold them, so a stopped runtime would stay in memory.
struct CleanUp<'a> {
    shared: &'a Shared,
    tasks: tokio::sync::MutexGuard<'a, mpsc::UnboundedReceiver<Task>>,
}

impl Drop for CleanUp<'_> {
    fn drop(&mut self) {
        self.tasks.close();
        while self.tasks.try_recv().is_ok() {}
        let watches = self.shared.watches.lock().clone();
        watches.iter().for_each(|(_, watch)| watch.store.dismiss_listeners());
    }
}

/// A panic is a bug, and a component that went on without one of its loops would hide it.
pub(crate) fn propagate_panic(ended: Result<(), JoinError>) {
    if let Err(Ok(panic)) = ended.map_err(JoinError::try_into_panic) {
        std::panic::resume_unwind(panic);
    }
}
