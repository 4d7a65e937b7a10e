//! A pod, as the agent that runs it sees it.

mod container;
mod status;
mod volume;

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use sha2::{Digest, Sha256};
use skiff_cri::PodId;
use skiff_model::support::unsupported_pod_fields;
use skiff_model::{Kind, Meta, PodSpec, Resources, object};

pub use self::container::*;
pub use self::status::*;
pub use self::volume::*;
use crate::pressure::CRITICAL_PRIORITY;

/// On a static pod and on its mirror in the API: the digest of the manifest.
pub const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

#[derive(Clone, Debug, Deserialize)]
pub struct Pod {
    pub metadata: Meta,
    #[serde(deserialize_with = "checked")]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}
object!(Pod, Kind::POD);

impl Pod {
    /// How the runtime knows it. A static pod outlives its mirrors, so it cannot go by their UIDs.
    pub fn id(&self) -> PodId {
        let Meta { namespace, name, uid, .. } = &self.metadata;
        let uid = match self.metadata.annotation(MIRROR_ANNOTATION) {
            Some(manifest) => digest(&format!("{namespace}/{name}/{manifest}")),
            None => uid.clone(),
        };
        PodId { namespace: namespace.clone(), name: name.clone(), uid }
    }

    pub fn is_static(&self) -> bool {
        self.metadata.annotation(MIRROR_ANNOTATION).is_some()
    }

    /// Whether the node cannot do without it, so that it is never evicted.
    pub fn is_critical(&self) -> bool {
        self.is_static() || self.spec.demands.priority >= CRITICAL_PRIORITY
    }

    pub fn grace_seconds(&self) -> i64 {
        self.metadata.deletion_grace_period_seconds.or(self.spec.termination_grace_period_seconds).unwrap_or(30)
    }
}

pub fn digest(text: &str) -> String {
    Sha256::digest(text).iter().take(16).map(|byte| format!("{byte:02x}")).collect()
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub init_containers: Vec<Container>,
    pub containers: Vec<Container>,
    pub ephemeral_containers: Vec<Container>,
    pub volumes: Vec<Volume>,
    pub restart_policy: RestartPolicy,
    pub termination_grace_period_seconds: Option<i64>,
    pub active_deadline_seconds: Option<i64>,
    pub readiness_gates: Vec<ReadinessGate>,
    pub node_name: String,
    pub service_account_name: String,
    pub image_pull_secrets: Vec<Named>,
    pub enable_service_links: Option<bool>,
    pub runtime_class_name: Option<String>,
    pub overhead: Resources,
    pub security_context: Security,
    pub host_network: bool,
    #[serde(rename = "hostPID")]
    pub host_pid: bool,
    #[serde(rename = "hostIPC")]
    pub host_ipc: bool,
    pub share_process_namespace: bool,
    pub hostname: String,
    pub subdomain: String,
    #[serde(rename = "setHostnameAsFQDN")]
    pub set_hostname_as_fqdn: bool,
    pub host_aliases: Vec<HostAlias>,
    pub dns_policy: DnsPolicy,
    pub dns_config: Dns,
    /// The paths of the fields that skiff does not act on, and without which the pod must not start.
    #[serde(skip)]
    pub held_by: Vec<String>,
    /// The same spec as the scheduler reads it.
    #[serde(skip)]
    pub demands: PodSpec,
}

impl Spec {
    /// Of every sort, in the order in which they start: init containers, ordinary ones and ephemeral ones.
    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.own_containers().chain(&self.ephemeral_containers)
    }

    /// Those that the pod was made with.
    pub fn own_containers(&self) -> impl DoubleEndedIterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers)
    }

    pub fn container(&self, name: &str) -> Option<&Container> {
        self.all_containers().find(|container| container.name == name)
    }

    /// The volumes that some container mounts. Any other is not set up.
    pub fn mounted_volumes(&self) -> impl Iterator<Item = &Volume> {
        let mounts = || self.all_containers().flat_map(|container| &container.volume_mounts);
        self.volumes.iter().filter(move |volume| mounts().any(|mount| mount.name == volume.name))
    }

    pub fn host_ports(&self) -> impl Iterator<Item = &Port> {
        let lasting = self.own_containers().filter(|container| container.role != Role::Init);
        lasting.flat_map(|container| &container.ports).filter(|port| port.host_port != 0)
    }

    /// The most that the containers add up to at any one time. Init containers run alone, beside earlier sidecars.
    pub fn peak(&self, amount: impl Fn(&Container) -> i64) -> i64 {
        let (mut lasting, mut peak) = (0_i64, 0);
        for container in self.own_containers() {
            let together = lasting.saturating_add(amount(container));
            peak = together.max(peak);
            lasting = if container.role == Role::Init { lasting } else { together };
        }
        peak
    }
}

fn checked<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Spec, D::Error> {
    let written = Value::deserialize(deserializer)?;
    let held_by = unsupported_pod_fields(&written).into_iter().filter(|field| field.holds_pod).map(|field| field.path);
    let demands = PodSpec::deserialize(&written).map_err(de::Error::custom)?;
    let mut spec =
        Spec { held_by: held_by.collect(), demands, ..Spec::deserialize(written).map_err(de::Error::custom)? };
    for container in &mut spec.init_containers {
        let stays = container.restart_policy == Some(RestartPolicy::Always);
        container.role = if stays { Role::Sidecar } else { Role::Init };
    }
    spec.ephemeral_containers.iter_mut().for_each(|container| container.role = Role::Ephemeral);
    Ok(spec)
}

/// Why a pod must end as Failed, whatever its containers do.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub reason: Cow<'static, str>,
    pub message: String,
    /// In place of the pod's own grace period.
    pub grace_seconds: Option<i64>,
}

impl Verdict {
    /// Against a pod that has not started.
    pub fn rejection(reason: impl Into<Cow<'static, str>>, why: &str) -> Self {
        Self { reason: reason.into(), message: format!("Pod was rejected: {why}"), grace_seconds: None }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum RestartPolicy {
    #[default]
    Always,
    OnFailure,
    Never,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReadinessGate {
    pub condition_type: String,
}

/// A header, a sysctl, a resolver's option or a reference to an object.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: String,
    pub value: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct HostAlias {
    pub ip: String,
    pub hostnames: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum DnsPolicy {
    #[default]
    ClusterFirst,
    ClusterFirstWithHostNet,
    Default,
    None,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Dns {
    pub nameservers: Vec<String>,
    pub searches: Vec<String>,
    pub options: Vec<Named>,
}
