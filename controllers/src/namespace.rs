//! Empties a namespace that is being deleted, and then lets it go.

mod status;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use skiff_control::{Action, BoxError, Cache, Cause, Check, Failure, Loop, Plan, Queue, Runtime};
use skiff_model::{Key, Kind, Meta, Refer, Reference, Timestamp, View, after, object};

use self::status::{Status, status};
use crate::inventory::Inventory;

/// In `spec.finalizers`: holds the namespace until it is empty.
const FINALIZER: &str = "kubernetes";
const SECONDS_BETWEEN_DISCOVERIES: i64 = 1;

pub fn start(runtime: &Runtime, inventory: &Arc<Inventory>) {
    let namespaces = runtime.cache::<Namespace>();
    let queue = Queue::following(&namespaces);
    let (waker, known) = (queue.clone(), namespaces.clone());
    inventory.on_change(move |kind, change| {
        let Some(meta) = change.versions().last().map(|object| object.meta()) else { return };
        let key = Key::cluster_wide(&meta.namespace);
        if known.get(&key).is_some_and(|namespace| namespace.is_ending()) {
            waker.mark(key, || Cause::change_to(&Reference::new(kind.clone(), meta)));
        }
    });
    runtime.start(queue.clone(), Namespaces { inventory: inventory.clone(), namespaces, queue });
}

struct Namespaces {
    inventory: Arc<Inventory>,
    namespaces: Cache<Namespace>,
    queue: Queue,
}

struct Observed {
    namespace: Arc<Namespace>,
    /// For every kind that has namespaces, but Events.
    contents: Vec<(Kind, Vec<Arc<dyn View>>)>,
    /// If there is one, `contents` may lack some kinds.
    discovery_error: Option<String>,
    last_failure: Option<Failure>,
}

impl Loop for Namespaces {
    const NAME: &str = "namespace";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let Some(namespace) = self.namespaces.get(key).filter(|it| it.is_ending()) else { return Ok(None) };
        let discovery_error = self.inventory.refresh().await.err().map(|error| error.to_string());
        let stores = self.inventory.stores().into_iter().filter(|store| store.kind().namespaced);
        let contents = stores.map(|store| (store.kind().clone(), store.in_namespace(&key.name))).collect();
        Ok(Some(Observed { namespace, contents, discovery_error, last_failure: self.queue.last_failure(key) }))
    }

    fn compare(observed: &Observed, now: Timestamp) -> Plan {
        let Observed { namespace, contents, discovery_error, last_failure } = observed;
        let name = &namespace.metadata.name;
        let remaining = contents.iter().map(|(_, objects)| objects.len()).sum();
        let mut plan = Plan::measuring("objects", 0, remaining);
        let seems_empty = remaining == 0 && discovery_error.is_none();

        let delete_all = |kind: &Kind| Action::DeleteAll { kind: kind.clone(), namespace: name.clone() };
        for (kind, _) in contents.iter().filter(|(_, objects)| objects.iter().any(|it| !it.meta().is_deleting())) {
            plan.push(delete_all(kind), "the namespace is being deleted");
        }
        if seems_empty {
            plan.push(delete_all(&Kind::EVENT), "only its Events may be left, which no cache shows");
            for kind in contents.iter().map(|(kind, _)| kind.clone()).chain([Kind::EVENT]) {
                plan.confirm(Check::Empty { kind, namespace: name.clone() }, "the cache may not have everything yet");
            }
        }
        let is_emptying = !seems_empty && !plan.steps.is_empty();
        let refusal = match last_failure {
            Some(Failure::Failed { message, .. }) if is_emptying => Some(message.as_str()),
            _ => None,
        };
        // What is about to be deleted is not worth a report, unless that has failed before.
        if !is_emptying || refusal.is_some() {
            plan.set_status(namespace, &namespace.status, status(observed, refusal, now));
        }
        if discovery_error.is_some() {
            plan.look_again_at(after(now, SECONDS_BETWEEN_DISCOVERIES));
        }
        if seems_empty {
            plan.push(finalize(namespace), "it is empty");
        }
        plan
    }
}

fn finalize(namespace: &Namespace) -> Action<std::convert::Infallible> {
    let Meta { name, labels, annotations, finalizers, owner_references, .. } = &namespace.metadata;
    let others: Vec<_> = namespace.spec.finalizers.iter().filter(|held| *held != FINALIZER).collect();
    let object = json!({
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {
            "name": name, "labels": labels, "annotations": annotations,
            "finalizers": finalizers, "ownerReferences": owner_references,
        },
        "spec": {"finalizers": others},
    });
    Action::Replace { target: namespace.reference(), subresource: "finalize", object }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Namespace {
    pub metadata: Meta,
    spec: Spec,
    status: Status,
}
object!(Namespace, Kind::NAMESPACE);

impl Namespace {
    fn is_ending(&self) -> bool {
        self.metadata.is_deleting() && self.spec.finalizers.iter().any(|held| held == FINALIZER)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    finalizers: Vec<String>,
}

#[cfg(test)]
mod tests;
