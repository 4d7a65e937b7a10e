//! What a pod's spec says of one container.

use serde::{Deserialize, Serialize};
use skiff_model::{Quantity, Resources, Shared};

use super::{Named, RestartPolicy, VolumeMount};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    #[serde(skip)]
    pub role: Role,
    pub image: String,
    pub image_pull_policy: PullPolicy,
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub working_dir: String,
    pub env_from: Vec<Variables>,
    pub env: Shared<Vec<Variable>>,
    pub ports: Vec<Port>,
    pub volume_mounts: Vec<VolumeMount>,
    pub resources: Requirements,
    pub resize_policy: Vec<ResizePolicy>,
    pub restart_policy: Option<RestartPolicy>,
    pub security_context: Security,
    pub startup_probe: Option<Box<Probe>>,
    pub liveness_probe: Option<Box<Probe>>,
    pub readiness_probe: Option<Box<Probe>>,
    pub lifecycle: Lifecycle,
    pub termination_message_path: Option<String>,
    pub termination_message_policy: MessagePolicy,
    /// The container whose processes an ephemeral one sees.
    pub target_container_name: Option<String>,
    pub stdin: bool,
    pub stdin_once: bool,
    pub tty: bool,
}

impl Container {
    pub fn field_path(&self) -> String {
        let list = match self.role {
            Role::Init | Role::Sidecar => "initContainers",
            Role::Ordinary => "containers",
            Role::Ephemeral => "ephemeralContainers",
        };
        format!("spec.{list}{{{}}}", self.name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    /// Runs to its end before the next container starts.
    Init,
    /// Starts in its turn among the init containers, and stops last.
    Sidecar,
    #[default]
    Ordinary,
    /// Added later for debugging. It runs once, and the pod does not depend on it.
    Ephemeral,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum PullPolicy {
    Always,
    #[default]
    IfNotPresent,
    Never,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum MessagePolicy {
    #[default]
    File,
    FallbackToLogsOnError,
}

/// All the keys of a ConfigMap or a Secret.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Variables {
    pub prefix: String,
    pub config_map_ref: Option<KeyReference>,
    pub secret_ref: Option<KeyReference>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Variable {
    pub name: String,
    pub value: String,
    pub value_from: Option<Box<Origin>>,
}

/// One of the four is set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Origin {
    pub field_ref: Option<FieldReference>,
    pub resource_field_ref: Option<ResourceReference>,
    pub config_map_key_ref: Option<KeyReference>,
    pub secret_key_ref: Option<KeyReference>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct KeyReference {
    pub name: String,
    pub key: String,
    pub optional: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FieldReference {
    pub field_path: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceReference {
    pub container_name: String,
    pub resource: String,
    pub divisor: Quantity,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    pub name: String,
    pub container_port: u16,
    pub host_port: u16,
    #[serde(rename = "hostIP")]
    pub host_ip: String,
    pub protocol: skiff_model::service::Protocol,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requirements {
    #[serde(skip_serializing_if = "Resources::is_empty")]
    pub requests: Resources,
    #[serde(skip_serializing_if = "Resources::is_empty")]
    pub limits: Resources,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResizePolicy {
    pub resource_name: String,
    pub restart_policy: String,
}

/// The security context of a pod or of a container. Where both set a field, the container's counts.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Security {
    pub run_as_user: Option<u32>,
    pub run_as_group: Option<u32>,
    pub run_as_non_root: Option<bool>,
    pub seccomp_profile: Option<Seccomp>,

    pub fs_group: Option<u32>,
    pub fs_group_change_policy: String,
    pub supplemental_groups: Vec<u32>,
    pub sysctls: Vec<Named>,

    pub capabilities: Capabilities,
    pub privileged: bool,
    pub read_only_root_filesystem: bool,
    pub allow_privilege_escalation: Option<bool>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub enum Seccomp {
    Unconfined,
    RuntimeDefault,
    Localhost { localhost_profile: String },
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Capabilities {
    pub add: Vec<String>,
    pub drop: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lifecycle {
    pub post_start: Option<Box<Handler>>,
    pub pre_stop: Option<Box<Handler>>,
}

/// Zero stands for the default.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Probe {
    #[serde(flatten)]
    pub handler: Handler,
    pub initial_delay_seconds: u32,
    pub period_seconds: u32,
    pub timeout_seconds: u32,
    pub success_threshold: u32,
    pub failure_threshold: u32,
    pub termination_grace_period_seconds: Option<i64>,
}

/// What a probe or a hook does. One field is set.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Handler {
    pub exec: Option<Exec>,
    pub http_get: Option<Endpoint>,
    pub tcp_socket: Option<Endpoint>,
    pub grpc: Option<Endpoint>,
    pub sleep: Option<Sleep>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Exec {
    pub command: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Endpoint {
    pub host: String,
    /// A number, or the name of one of the container's ports.
    pub port: serde_json::Value,
    pub scheme: String,
    pub path: String,
    pub http_headers: Vec<Named>,
    pub service: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Sleep {
    pub seconds: u64,
}
