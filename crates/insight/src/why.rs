//! Why an object is as it is, in plain words, followed down to the cause. Each kind has a file.

mod claim;
mod deletion;
mod finding;
mod inquiry;
mod other;
mod pending;
mod pod;
mod service;
mod workload;

use anyhow::{Result, anyhow};
use http::StatusCode;
use serde_json::Value;
use skiff_control::api::{Api, JSON};
use skiff_model::{Key, Kind};

pub use self::finding::Finding;
use self::inquiry::{Inquiry, Thing};
use crate::suggest;

pub async fn why(api: &Api, kind: &Kind, key: &Key) -> Result<Finding> {
    let object = Thing { kind: kind.clone(), json: find(api, kind, key).await? };
    Inquiry::new(api).explain(&object).await
}

/// The object, or an error with the names that the user may have meant.
pub async fn find(api: &Api, kind: &Kind, key: &Key) -> Result<Value> {
    match api.get(&kind.path(key), JSON).await {
        Err(error) if error.is(StatusCode::NOT_FOUND) => {}
        found => return Ok(found?),
    }
    let all = Inquiry::new(api).metadata(kind, "").await?;
    let (near, far): (Vec<_>, Vec<_>) =
        all.iter().partition(|it| !kind.namespaced || it.namespace() == &*key.namespace);
    let help = match far.iter().find(|it| it.name() == &*key.name) {
        Some(namesake) => format!("there is one in another namespace: add `-n {}`", namesake.namespace()),
        None => suggest(&key.name, near.iter().map(|it| it.name())),
    };
    let place = if kind.namespaced { format!(" in the namespace {:?}", key.namespace) } else { String::new() };
    Err(anyhow!("there is no {} named {:?}{place}\n  help: {}", kind.name, key.name, crate::plain(&help)))
}

impl Inquiry<'_> {
    async fn explain(&self, object: &Thing) -> Result<Finding> {
        if !self.is_new(object) {
            return Ok(Finding::fault(format!("{object}, as above")));
        }
        let explanation = async {
            match (&*object.kind.name, object.kind.group()) {
                _ if object.is_deleting() => self.deletion(object).await,
                ("Pod", "") => self.pod(object).await,
                ("Deployment", "apps") => self.deployment(object).await,
                ("ReplicaSet" | "StatefulSet" | "DaemonSet", "apps") | ("ReplicationController", "") => {
                    self.replicas(object).await
                }
                ("Job", "batch") => self.job(object).await,
                ("Service", "") => self.service(object).await,
                ("PersistentVolumeClaim", "") => self.claim(object).await,
                ("Node", "") => self.node(object).await,
                _ => self.other(object).await,
            }
        };
        Box::pin(explanation).await
    }
}
