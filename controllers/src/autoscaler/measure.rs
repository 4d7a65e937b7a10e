//! What an autoscaler reads afresh in each pass: its target's scale, and what that target's pods request and use.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use skiff_control::api::{Api, JSON, query};
use skiff_model::{Key, Kind, Meta, PodStatus, Reference, Resources, Timestamp};

use super::Trouble;
use super::view::{Autoscaler, TargetName};
use crate::scale::ScaleReader;

const POD_METRICS: Kind = Kind::namespaced("metrics.k8s.io/v1beta1", "PodMetrics", "pods");

pub struct Target {
    /// By name alone, as a workload's status changes too often for a conditional write.
    pub reference: Reference,
    pub replicas: usize,
    pub selector: String,
}

/// A pod, with what each container requests. The shared cache keeps only their sum.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Sample {
    pub metadata: Meta,
    pub spec: SampleSpec,
    pub status: PodStatus,
    pub usage: Option<Usage>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SampleSpec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
}

impl SampleSpec {
    /// The name and requests of each container that runs as long as the pod does.
    pub fn requests(&self) -> impl Iterator<Item = (&str, &Resources)> {
        let sidecars = self.init_containers.iter().filter(|it| it.restart_policy == "Always");
        self.containers.iter().chain(sidecars).map(|it| (&*it.name, &it.resources.requests))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    restart_policy: String,
    resources: Requirements,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Usage {
    metadata: Meta,
    timestamp: Timestamp,
    window: String,
    pub containers: Vec<ContainerUsage>,
}

impl Usage {
    /// The start of the time over which CPU was measured.
    pub fn since(&self) -> Timestamp {
        let window = self.window.parse::<jiff::SignedDuration>().unwrap_or_default();
        self.timestamp.checked_sub(window).unwrap_or(self.timestamp)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ContainerUsage {
    pub name: String,
    pub usage: Resources,
}

pub struct Meter {
    api: Api,
    scales: ScaleReader,
}

impl Meter {
    pub fn new(api: Api) -> Self {
        Self { scales: ScaleReader::new(api.clone()), api }
    }

    pub async fn target(&self, scaler: &Autoscaler) -> Result<Target, String> {
        let TargetName { api_version, kind, name } = &scaler.spec.scale_target_ref;
        let key = Key::new(&scaler.metadata.namespace, name);
        let (kind, scale) = self.scales.read(api_version, kind, &key).await.map_err(|error| error.to_string())?;
        Ok(Target {
            reference: Reference::named(kind, key),
            replicas: scale.spec.replicas,
            selector: scale.status.selector,
        })
    }

    pub async fn pods(&self, target: &Target) -> Result<Vec<Sample>, Trouble> {
        if target.selector.is_empty() {
            return Err(Trouble { reason: "InvalidSelector", message: "the target's scale has no selector".into() });
        }
        let usages = self.list::<Usage>(&POD_METRICS, target).await?;
        let mut usages: BTreeMap<_, _> = usages.into_iter().map(|it| (it.metadata.name.clone(), it)).collect();
        let mut pods = self.list::<Sample>(&Kind::POD, target).await?;
        pods.iter_mut().for_each(|pod| pod.usage = usages.remove(&pod.metadata.name));
        Ok(pods)
    }

    async fn list<T: DeserializeOwned>(&self, kind: &Kind, target: &Target) -> Result<Vec<T>, Trouble> {
        #[derive(Deserialize)]
        struct List<T> {
            items: Vec<T>,
        }
        let selector = query(&[("labelSelector", &target.selector)]);
        let path = format!("{}?{selector}", kind.collection_path(&target.reference.key.namespace));
        let list = self.api.get::<List<T>>(&path, JSON).await.map(|list| list.items);
        list.map_err(|why| Trouble {
            reason: "FailedGetResourceMetric",
            message: format!("cannot list {}: {why}", kind.name),
        })
    }
}
