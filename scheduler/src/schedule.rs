//! The loop: feeds the ledger from the caches, and gives each shape that it wakes a pass.

use std::sync::Arc;

use parking_lot::Mutex;
use skiff_control::trace::{note_count, note_subject};
use skiff_control::{BoxError, Cache, Cause, Failure, LocalAction, Loop, Plan, Queue, Reporter, Runtime};
use skiff_model::budget::Budget;
use skiff_model::storage::{Claim, StorageClass, Volume};
use skiff_model::{Key, Kind, Pod, Timestamp};

use crate::decide::{self, Observed};
use crate::explain;
use crate::filter::volumes::Need;
use crate::ledger::{Booking, Ledger};
use crate::shape::Shape;

pub fn start(runtime: &Runtime) {
    let ledger = Arc::new(Mutex::new(Ledger::default()));
    let scheduler = Scheduler {
        ledger: ledger.clone(),
        claims: runtime.cache(),
        volumes: runtime.cache(),
        classes: runtime.cache(),
        budgets: runtime.cache(),
    };
    let [nodes, pods, namespaces] = [(); 3].map(|()| ledger.clone());
    runtime.cache().on_change(move |change| nodes.lock().node_changed(change));
    runtime.cache().on_change(move |change| pods.lock().pod_changed(change));
    runtime.metadata(&Kind::NAMESPACE).on_change(move |change| {
        let labels = change.new.as_ref().map(|namespace| &*namespace.meta().labels);
        change.versions().take(1).for_each(|it| namespaces.lock().namespace_changed(&it.meta().name, labels));
    });

    let uses =
        |pod: &Pod, claim: &Key| *claim.namespace == pod.metadata.namespace && pod.claims().any(|it| it == *claim.name);
    scheduler.wake_by(&scheduler.claims, move |pod, claim| uses(pod, &claim.metadata.key()));
    scheduler.wake_by(&scheduler.classes, |pod, _| !pod.spec.claims.is_empty());
    scheduler.wake_by(&scheduler.volumes, move |pod, volume| match &volume.spec.claim_ref {
        Some(holder) => uses(pod, &holder.key()),
        None => !pod.spec.claims.is_empty(),
    });

    let (asked, pods) = (scheduler.clone(), runtime.cache::<Pod>());
    runtime.panel().explain_with(move |key| {
        let pod = pods.get(key).filter(|pod| Shape::of_waiting(pod).is_some())?;
        let verdicts = explain::verdicts(&pod, &asked.ledger.lock().cluster, &asked.needs(&pod));
        serde_json::to_value(verdicts).ok()
    });

    // The first lists come in the order of names. Once they are in, the queue starts afresh in the order of priority.
    let (filled, shared) = (runtime.all_filled(), runtime.clone());
    runtime.spawn(async move {
        filled.await;
        let mut ledger = ledger.lock();
        ledger.queue = Queue::default();
        ledger.wake_all(|| Cause::other("the scheduler started"));
        shared.start(ledger.queue.clone(), scheduler);
    });
}

#[derive(Clone)]
struct Scheduler {
    ledger: Arc<Mutex<Ledger>>,
    claims: Cache<Claim>,
    volumes: Cache<Volume>,
    classes: Cache<StorageClass>,
    budgets: Cache<Budget>,
}

impl Loop<Booking> for Scheduler {
    const NAME: &str = "scheduler";
    type Key = Shape;
    type Observed = Observed;

    async fn observe(&self, shape: &Shape) -> Result<Option<Observed>, BoxError> {
        let mut ledger = self.ledger.lock();
        let pods = ledger.begin_pass(shape);
        let Some(pod) = pods.first() else { return Ok(None) };
        note_subject(&Kind::POD, &pod.metadata.key(), Some(&pod.metadata));
        note_count(&Kind::POD, pods.len());
        note_count(&Kind::NODE, ledger.cluster.sites.len());
        let needs = self.needs(pod);
        let budgets = ledger.cluster.has_prey_for(pod).then(|| self.budgets.all());
        let (shape, cluster, version) = (shape.clone(), ledger.cluster.clone(), ledger.version);
        Ok(Some(Observed { shape, pods, cluster, version, needs, budgets }))
    }

    fn compare(observed: &Observed, now: Timestamp) -> Plan<Booking> {
        decide::compare(observed, now)
    }

    fn reporter(&self) -> Reporter {
        Reporter { component: "default-scheduler".to_owned(), host: None }
    }
}

impl Scheduler {
    fn wake_by<T: skiff_model::Object>(&self, cache: &Cache<T>, concerns: impl Fn(&Pod, &T) -> bool + Send + 'static) {
        let ledger = self.ledger.clone();
        cache.on_change(move |change| {
            for object in change.versions() {
                ledger.lock().wake_particular(|pod| concerns(pod, object), || Cause::change_to(object));
            }
        });
    }

    fn needs(&self, pod: &Pod) -> Vec<Need> {
        pod.claims().map(|name| self.need(&pod.metadata.namespace, name)).collect()
    }

    fn need(&self, namespace: &str, name: String) -> Need {
        let claim = self.claims.get(&Key::new(namespace, &name));
        let class = claim.as_ref().and_then(|claim| self.classes.get(&Key::cluster_wide(claim.class())));
        let mut volumes = claim.as_ref().map_or(Vec::new(), |claim| match &claim.spec.volume_name {
            Some(own) => self.volumes.get(&Key::cluster_wide(own)).into_iter().collect(),
            None => self.volumes.all().into_iter().filter(|volume| volume.can_serve(claim)).collect(),
        });
        volumes.sort_by_key(|volume| volume.capacity());
        Need { name, claim, class, volumes }
    }
}

impl LocalAction<Scheduler> for Booking {
    async fn perform(self, scheduler: &Scheduler) -> Result<(), BoxError> {
        if scheduler.ledger.lock().book(&self) {
            Ok(())
        } else {
            Err(Failure::Stale("another pass placed pods in the meantime".into()).into())
        }
    }
}
