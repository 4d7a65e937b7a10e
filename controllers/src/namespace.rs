//! Empties a namespace that is being deleted, and then lets it go.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use skiff_control::{Action, BoxError, Cache, Cause, Check, Loop, Plan, Queue, Runtime};
use skiff_model::{Condition, Conditions, Key, Kind, Meta, Refer, Reference, Timestamp, View, object};

use crate::inventory::Inventory;

/// In `spec.finalizers`: holds the namespace until it is empty.
const FINALIZER: &str = "kubernetes";

pub fn start(runtime: &Runtime, inventory: &Arc<Inventory>) {
    let namespaces = runtime.cache::<Namespace>();
    let queue = Queue::following(&namespaces);
    let (waker, known) = (queue.clone(), namespaces.clone());
    inventory.on_change(move |kind, change| {
        let Some(meta) = change.versions().last().map(|object| object.meta()) else { return };
        let key = Key::cluster_wide(&meta.namespace);
        if known.get(&key).is_some_and(|namespace| namespace.is_ending()) {
            waker.mark(key, || Cause::Change(Reference::new(kind.clone(), meta)));
        }
    });
    runtime.start(queue, Namespaces { inventory: inventory.clone(), namespaces });
}

struct Namespaces {
    inventory: Arc<Inventory>,
    namespaces: Cache<Namespace>,
}

struct Observed {
    namespace: Arc<Namespace>,
    /// For every kind that has namespaces.
    contents: Vec<(Kind, Vec<Arc<dyn View>>)>,
}

impl Loop for Namespaces {
    const NAME: &str = "namespace";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let Some(namespace) = self.namespaces.get(key).filter(|it| it.is_ending()) else { return Ok(None) };
        self.inventory.refresh().await?;
        let stores = self.inventory.stores().into_iter().filter(|store| store.kind().namespaced);
        let contents = stores.map(|store| (store.kind().clone(), store.in_namespace(&key.name))).collect();
        Ok(Some(Observed { namespace, contents }))
    }

    fn compare(Observed { namespace, contents }: &Observed, now: Timestamp) -> Plan {
        let name = &namespace.metadata.name;
        let remaining = contents.iter().map(|(_, objects)| objects.len()).sum();
        let mut plan = Plan::measuring("objects", 0, remaining);

        for (kind, objects) in contents {
            let (kind, namespace) = (kind.clone(), name.clone());
            if remaining == 0 {
                plan.confirm(Check::Empty { kind, namespace }, "the cache may not have everything yet");
            } else if objects.iter().any(|object| !object.meta().is_deleting()) {
                plan.push(Action::DeleteAll { kind, namespace }, "the namespace is being deleted");
            }
        }
        if plan.steps.is_empty() || remaining == 0 {
            plan.set_status(namespace, &namespace.status, status(namespace, contents, now));
        }
        if remaining == 0 {
            plan.push(finalize(namespace), "it is empty");
        }
        plan
    }
}

/// Says what the deletion is waiting for.
fn status(namespace: &Namespace, contents: &[(Kind, Vec<Arc<dyn View>>)], now: Timestamp) -> Status {
    let present = contents.iter().filter(|(_, objects)| !objects.is_empty());
    let kinds = present
        .map(|(kind, objects)| format!("{}.{} has {} resource instances", kind.plural, kind.group(), objects.len()));
    let mut held = BTreeMap::new();
    for finalizer in contents.iter().flat_map(|(_, objects)| objects).flat_map(|object| &object.meta().finalizers) {
        *held.entry(finalizer).or_insert(0) += 1;
    }
    let finalizers = held.iter().map(|(finalizer, count)| format!("{finalizer} in {count} resource instances"));

    let content = match kinds.collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => (false, "ContentRemoved", "All content successfully removed".to_owned()),
        list => (true, "SomeResourcesRemain", format!("Some resources are remaining: {list}")),
    };
    let finalizers = match finalizers.collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => {
            (false, "ContentHasNoFinalizers", "All content-preserving finalizers finished".to_owned())
        }
        list => {
            (true, "SomeFinalizersRemain", format!("Some content in the namespace has finalizers remaining: {list}"))
        }
    };
    let mut conditions = namespace.status.conditions.clone();
    for (r#type, (holds, reason, message)) in
        [("NamespaceContentRemaining", content), ("NamespaceFinalizersRemaining", finalizers)]
    {
        conditions.set(Condition::new(r#type, holds, reason, message), now);
    }
    Status { conditions }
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

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Conditions,
}

#[cfg(test)]
mod tests {
    use skiff_model::Pod;

    use super::*;
    use crate::fixtures::*;

    fn plan_with(pods: impl IntoIterator<Item = Draft>) -> Plan {
        let namespace = Draft::named("a").deleting().with(json!({"spec": {"finalizers": [FINALIZER]}})).build();
        let pods = build::<Pod>(pods).into_iter().map(|pod| pod as Arc<dyn View>).collect();
        Namespaces::compare(&Observed { namespace, contents: vec![(Kind::POD, pods), (Kind::JOB, Vec::new())] }, NOON)
    }

    #[test]
    fn only_kinds_with_objects_are_deleted() {
        let plan = plan_with([pod("p")]);
        assert!(
            matches!(plan.actions().collect::<Vec<_>>()[..], [Action::DeleteAll { kind, .. }] if *kind == Kind::POD)
        );
    }

    #[test]
    fn a_held_namespace_names_what_holds_it() {
        let plan = plan_with([pod("p").deleting().with(json!({"metadata": {"finalizers": ["a.io/b"]}}))]);
        let message = &plan.status_of("a")["conditions"][1]["message"];
        assert_eq!(message, "Some content in the namespace has finalizers remaining: a.io/b in 1 resource instances");
        assert_eq!(plan.steps.len(), 1);
    }

    #[test]
    fn a_namespace_goes_only_when_live_reads_find_it_empty() {
        let plan = plan_with([]);
        assert!(confirms_first(&plan));
        assert!(matches!(plan.actions().last(), Some(Action::Replace { subresource: "finalize", .. })));
    }
}
