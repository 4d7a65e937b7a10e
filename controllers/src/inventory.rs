//! The metadata of every object of every kind that discovery shows, for the loops that must overlook nothing.
//! Events are left out: they are very many, own nothing, and expire by themselves.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use skiff_control::discovery::{Discovered, discover_all};
use skiff_control::{BoxError, Cache, Change, Runtime, Store};
use skiff_model::{Key, Kind, Revision, View};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::api_service::ApiService;

const DEFINITION: Kind =
    Kind::cluster_wide("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");
/// Another server's kinds can change with no event here.
const REFRESH_PERIOD: Duration = Duration::from_secs(30);
const RETRY_PERIOD: Duration = Duration::from_millis(500);
/// Definitions come in bursts, and one look will do for many.
const PAUSE: Duration = Duration::from_millis(50);

type Listener = Arc<dyn Fn(&Kind, &Change<dyn View>) + Send + Sync>;

pub struct Inventory {
    runtime: Runtime,
    definitions: Arc<Store>,
    api_services: Cache<ApiService>,
    /// Counts the changes to those two.
    changes: Arc<AtomicU64>,
    known: Mutex<Known>,
    listeners: Mutex<Vec<Listener>>,
}

#[derive(Default)]
struct Known {
    /// By group and name, since all versions of a kind show the same objects.
    kinds: BTreeMap<(String, String), Followed>,
    /// How many of the changes it shows.
    as_of: Option<u64>,
}

struct Followed {
    store: Arc<Store>,
    is_custom: bool,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Served,
    /// Its objects may still exist, but we cannot see them.
    Hidden,
    /// Its definition is gone, and so are its objects. The empty store tells the collector so.
    Undefined,
}

impl Inventory {
    pub fn start(runtime: &Runtime) -> Arc<Self> {
        let inventory = Arc::new(Self {
            runtime: runtime.clone(),
            definitions: runtime.metadata(&DEFINITION),
            api_services: runtime.cache(),
            changes: Arc::default(),
            known: Mutex::default(),
            listeners: Mutex::default(),
        });
        let (changes, changed) = (inventory.changes.clone(), Arc::new(Notify::new()));
        let waker = changed.clone();
        let wake = move || {
            changes.fetch_add(1, Relaxed);
            waker.notify_one();
        };
        let wake_too = wake.clone();
        inventory.definitions.on_change(move |_| wake());
        inventory.api_services.on_change(move |_| wake_too());

        let refreshed = inventory.clone();
        runtime.spawn(async move {
            loop {
                let outcome = refreshed.look().await.inspect_err(|error| tracing::debug!("discovery: {error}"));
                sleep(PAUSE).await;
                _ = timeout(if outcome.is_ok() { REFRESH_PERIOD } else { RETRY_PERIOD }, changed.notified()).await;
            }
        });
        inventory
    }

    /// Hears of every object and every change. Call it before the runtime runs.
    pub fn on_change(&self, listener: impl Fn(&Kind, &Change<dyn View>) + Send + Sync + 'static) {
        self.listeners.lock().push(Arc::new(listener));
    }

    /// Asks discovery now. If some groups do not answer, the others are followed all the same.
    pub async fn refresh(&self) -> Result<(), BoxError> {
        let silent = self.look().await?;
        if silent.is_empty() { Ok(()) } else { Err(format!("no list of kinds from {}", silent.join(", ")).into()) }
    }

    /// Waits until it shows all changes up to `revision`, in kinds that are new too.
    /// Other servers count revisions their own way, so theirs are not waited for.
    pub async fn catch_up(&self, revision: Revision) -> Result<(), BoxError> {
        self.runtime.catch_up(revision, |kind| *kind == DEFINITION).await;
        if self.known.lock().as_of < Some(self.changes.load(Relaxed)) {
            self.look().await?;
        }
        let is_ours = |kind: &Kind| {
            let name = kind.api_version.rsplit('/').collect::<Vec<_>>().join(".");
            self.api_services.get(&Key::cluster_wide(&name)).is_none_or(|service| service.is_local())
        };
        self.runtime.catch_up(revision, is_ours).await;
        Ok(())
    }

    /// The kinds that are served.
    pub fn stores(&self) -> Vec<Arc<Store>> {
        self.stores_that(|state| state == State::Served)
    }

    /// The kinds of which we know which objects exist.
    pub fn known_stores(&self) -> Vec<Arc<Store>> {
        self.stores_that(|state| state != State::Hidden)
    }

    fn stores_that(&self, are: impl Fn(State) -> bool) -> Vec<Arc<Store>> {
        self.known.lock().kinds.values().filter(|it| are(it.state)).map(|it| it.store.clone()).collect()
    }

    /// Follows the kinds that are new, and no longer those that are gone. Returns the versions that did not answer.
    async fn look(&self) -> Result<Vec<String>, BoxError> {
        let as_of = Some(self.changes.load(Relaxed));
        let Discovered { served, silent } = discover_all(self.runtime.api()).await?;
        let mut kinds = BTreeMap::new();
        for served in served {
            let is_collectable =
                ["list", "watch", "delete"].iter().all(|verb| served.verbs.iter().any(|has| has == verb));
            let is_event = matches!(served.kind.group(), "" | "events.k8s.io") && served.kind.plural == "events";
            if is_collectable && !is_event {
                kinds.entry((served.kind.group().to_owned(), served.kind.name.to_string())).or_insert(served.kind);
            }
        }
        let mut known = self.known.lock();
        // Otherwise a later look has overtaken this one.
        if known.as_of <= as_of {
            known.as_of = as_of;
            known.kinds.iter_mut().for_each(|(name, followed)| self.review(followed, kinds.get(name)));
            for (name, kind) in kinds {
                if known.kinds.get(&name).is_none_or(|followed| followed.state != State::Served) {
                    known.kinds.insert(name, self.follow(&kind));
                }
            }
        }
        Ok(silent)
    }

    fn review(&self, followed: &mut Followed, served: Option<&Kind>) {
        let kind = followed.store.kind();
        let is_defined = self.is_defined(kind);
        followed.is_custom |= is_defined;
        if followed.state == State::Served && served != Some(kind) {
            self.runtime.forget_metadata(kind);
            followed.state = State::Hidden;
        }
        if followed.state != State::Served {
            followed.state = if followed.is_custom && !is_defined { State::Undefined } else { State::Hidden };
        }
        if followed.state == State::Undefined {
            // The watch may have ended before it told of every deletion.
            followed.store.clear();
        }
    }

    fn is_defined(&self, kind: &Kind) -> bool {
        self.definitions.get(&Key::cluster_wide(&format!("{}.{}", kind.plural, kind.group()))).is_some()
    }

    fn follow(&self, kind: &Kind) -> Followed {
        let store = self.runtime.metadata(kind);
        for listener in self.listeners.lock().iter().cloned() {
            let kind = kind.clone();
            store.on_change(move |change| listener(&kind, change));
        }
        Followed { store, is_custom: self.is_defined(kind), state: State::Served }
    }
}
