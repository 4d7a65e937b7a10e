//! Waiting by watches, which see every state that an object passes through.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use kube::api::{DynamicObject, ListParams, WatchEvent, WatchParams};
use kube::core::{ApiResource, ClusterResourceScope, NamespaceResourceScope};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Cluster, Error, Result};

const PAUSE_AFTER_BREAK: Duration = Duration::from_millis(50);

/// Whether an object's status has a condition of this type, such as `Ready`, that is true and not out of date.
pub fn condition<K: Serialize>(name: &str) -> impl Fn(&K) -> bool {
    move |object| {
        let object = serde_json::json!(object);
        let (status, generation) = (&object["status"], object["metadata"]["generation"].as_i64());
        let is_current =
            |part: &serde_json::Value| part["observedGeneration"].as_i64().is_none_or(|seen| Some(seen) >= generation);
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        is_current(status) && conditions.any(|it| it["type"] == name && it["status"] == "True" && is_current(it))
    }
}

/// The type of a built-in or custom kind.
pub trait Object: Resource<DynamicType = (), Scope: Scope> + Clone + Debug + Serialize + DeserializeOwned {}
impl<K: Resource<DynamicType = (), Scope: Scope> + Clone + Debug + Serialize + DeserializeOwned> Object for K {}

pub trait Scope {
    const HAS_NAMESPACE: bool;
}

impl Scope for NamespaceResourceScope {
    const HAS_NAMESPACE: bool = true;
}

impl Scope for ClusterResourceScope {
    const HAS_NAMESPACE: bool = false;
}

impl Cluster {
    /// Until the object is there and `holds`. `name` is `NAMESPACE/NAME`, or a name alone for `default`.
    pub async fn wait<K: Object>(&self, name: &str, holds: impl Fn(&K) -> bool) -> Result<K> {
        self.wait_for_named(name, "to be as the test wants", |found| found.first().filter(|it| holds(it)).cloned())
            .await
    }

    pub async fn wait_gone<K: Object>(&self, name: &str) -> Result<()> {
        self.wait_for_named(name, "to go", |found: &[K]| found.is_empty().then_some(())).await
    }

    /// Until `holds` is true of all the objects with these labels, such as `app=web`, in every namespace.
    pub async fn wait_all<K: Object>(&self, labels: &str, holds: impl Fn(&[K]) -> bool) -> Result<Vec<K>> {
        let what = format!("the {} with the labels {labels:?}", K::plural(&()));
        self.watch(&what, None, ListParams::default().labels(labels), |all| holds(all).then(|| all.to_vec())).await
    }

    async fn wait_for_named<K: Object, T>(
        &self,
        name: &str,
        goal: &str,
        look: impl Fn(&[K]) -> Option<T>,
    ) -> Result<T> {
        let what = format!("the {} {name} {goal}", K::kind(&()));
        let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
        let selection = ListParams::default().fields(&format!("metadata.name={name}"));
        self.watch(&what, K::Scope::HAS_NAMESPACE.then_some(namespace), selection, look).await
    }

    async fn watch<K: Object, T>(
        &self,
        what: &str,
        namespace: Option<&str>,
        selection: ListParams,
        look: impl Fn(&[K]) -> Option<T>,
    ) -> Result<T> {
        let (kind, client) = (ApiResource::erase::<K>(&()), self.client());
        let api = match namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &kind),
            None => Api::all_with(client, &kind),
        };
        let (mut seen, mut trouble) = (Vec::new(), String::new());
        let follow = async {
            loop {
                match follow(&api, &selection, &mut seen, &look).await {
                    Ok(Some(found)) => return Ok(found),
                    Ok(None) => trouble.clear(),
                    // Nothing will mend a bad selector, or a type that does not fit.
                    Err(kube::Error::Api(status)) if status.code == 400 => return Err(kube::Error::Api(status)),
                    Err(error @ kube::Error::SerdeError(_)) => return Err(error),
                    Err(error) => trouble = format!("\nThe last request that failed: {error}"),
                }
                tokio::time::sleep(PAUSE_AFTER_BREAK).await;
            }
        };
        match tokio::time::timeout(self.patience, follow).await {
            Ok(outcome) => Ok(outcome?),
            Err(_) => Err(Error(format!(
                "gave up after {:?} waiting for {what}{trouble}\n{}",
                self.patience,
                self.explain(&seen).await
            ))),
        }
    }
}

/// One list and one watch. `None` if that ends first.
async fn follow<K: Object, T>(
    api: &Api<DynamicObject>,
    selection: &ListParams,
    seen: &mut Vec<K>,
    look: impl Fn(&[K]) -> Option<T>,
) -> kube::Result<Option<T>> {
    let typed = |object: DynamicObject| {
        let key = (object.namespace(), object.name_any());
        serde_json::from_value::<K>(serde_json::json!(object))
            .map(|object| (key, object))
            .map_err(kube::Error::SerdeError)
    };
    let list = api.list(selection).await?;
    let (mut keys, objects): (Vec<_>, Vec<_>) =
        list.items.into_iter().map(typed).collect::<kube::Result<BTreeMap<_, _>>>()?.into_iter().unzip();
    *seen = objects;
    if let Some(found) = look(seen) {
        return Ok(Some(found));
    }
    let (label_selector, field_selector) = (selection.label_selector.clone(), selection.field_selector.clone());
    let parameters = WatchParams { label_selector, field_selector, ..WatchParams::default() };
    let mut events = api.watch(&parameters, &list.metadata.resource_version.unwrap_or_default()).await?.boxed();
    while let Some(event) = events.try_next().await? {
        let (is_there, (key, object)) = match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => (true, typed(object)?),
            WatchEvent::Deleted(object) => (false, typed(object)?),
            WatchEvent::Bookmark(_) => continue,
            WatchEvent::Error(_) => break,
        };
        match (keys.binary_search(&key), is_there) {
            (Ok(index), true) => seen[index] = object,
            (Ok(index), false) => drop((keys.remove(index), seen.remove(index))),
            (Err(index), true) => {
                keys.insert(index, key);
                seen.insert(index, object);
            }
            (Err(_), false) => {}
        }
        if let Some(found) = look(seen) {
            return Ok(Some(found));
        }
    }
    Ok(None)
}
