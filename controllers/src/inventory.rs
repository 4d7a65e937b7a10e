//! The metadata of every object of every kind that discovery shows, for the loops that must overlook nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skiff_control::api::ApiError;
use skiff_control::discovery::discover;
use skiff_control::{Change, Runtime, Store};
use skiff_model::{Kind, View};

/// Discovery cannot be watched.
const REFRESH_PERIOD: Duration = Duration::from_secs(30);
const RETRY_PERIOD: Duration = Duration::from_millis(500);

type Listener = Arc<dyn Fn(&Kind, &Change<dyn View>) + Send + Sync>;

pub struct Inventory {
    runtime: Runtime,
    /// By group and name, since all versions of a kind show the same objects.
    stores: Mutex<BTreeMap<(String, String), Arc<Store>>>,
    listeners: Mutex<Vec<Listener>>,
}

impl Inventory {
    pub fn start(runtime: &Runtime) -> Arc<Self> {
        let inventory =
            Arc::new(Self { runtime: runtime.clone(), stores: Mutex::default(), listeners: Mutex::default() });
        let refreshed = inventory.clone();
        runtime.spawn(async move {
            loop {
                let outcome = refreshed.refresh().await.inspect_err(|error| tracing::debug!("discovery: {error}"));
                tokio::time::sleep(if outcome.is_ok() { REFRESH_PERIOD } else { RETRY_PERIOD }).await;
            }
        });
        inventory
    }

    /// Hears of every object and every change. Call it before the runtime runs.
    pub fn on_change(&self, listener: impl Fn(&Kind, &Change<dyn View>) + Send + Sync + 'static) {
        self.listeners.lock().push(Arc::new(listener));
    }

    /// Starts to follow the kinds that are new, and stops following those that are gone.
    pub async fn refresh(&self) -> Result<(), ApiError> {
        let mut kinds = BTreeMap::new();
        for served in discover(self.runtime.api()).await? {
            let is_collectable =
                ["list", "watch", "delete"].iter().all(|verb| served.verbs.iter().any(|has| has == verb));
            // That group shows the core group's Events a second time.
            if is_collectable && served.kind.group() != "events.k8s.io" {
                kinds.entry((served.kind.group().to_owned(), served.kind.name.to_string())).or_insert(served.kind);
            }
        }
        let mut stores = self.stores.lock();
        let gone = stores.extract_if(.., |name, store| kinds.get(name) != Some(store.kind()));
        gone.for_each(|(_, store)| self.runtime.forget_metadata(store.kind()));
        for (name, kind) in kinds {
            stores.entry(name).or_insert_with(|| self.follow(&kind));
        }
        Ok(())
    }

    fn follow(&self, kind: &Kind) -> Arc<Store> {
        let store = self.runtime.metadata(kind);
        for listener in self.listeners.lock().iter().cloned() {
            let kind = kind.clone();
            store.on_change(move |change| listener(&kind, change));
        }
        store
    }

    pub fn stores(&self) -> Vec<Arc<Store>> {
        self.stores.lock().values().cloned().collect()
    }
}
