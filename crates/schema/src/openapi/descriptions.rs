//! The descriptions of built-in types and fields, which come from k8s-openapi.

use k8s_openapi::api::{
    apps, authentication, autoscaling, batch, coordination, core, discovery, events, networking, node, policy, rbac,
    scheduling, storage,
};
use k8s_openapi::apimachinery::pkg::apis::meta;
use schemars::SchemaGenerator;
use serde_json::Value;

/// k8s-openapi lacks these.
const METRICS: [(&str, &str); 2] = [
    ("NodeMetrics", "The CPU and memory that a node's pods use together."),
    ("PodMetrics", "The CPU and memory that each running container of a pod uses."),
];

pub(super) struct Descriptions(Value);

impl Descriptions {
    pub fn load() -> Descriptions {
        let mut generator = SchemaGenerator::default();
        macro_rules! describe {
            ($($root:ty),* $(,)?) => { $(generator.subschema_for::<$root>();)* };
        }
        describe!(
            apps::v1::ControllerRevision,
            apps::v1::DaemonSet,
            apps::v1::Deployment,
            apps::v1::ReplicaSet,
            apps::v1::StatefulSet,
            authentication::v1::TokenRequest,
            authentication::v1::TokenReview,
            autoscaling::v1::HorizontalPodAutoscaler,
            autoscaling::v1::Scale,
            autoscaling::v2::HorizontalPodAutoscaler,
            batch::v1::CronJob,
            batch::v1::Job,
            coordination::v1::Lease,
            core::v1::Binding,
            core::v1::ConfigMap,
            core::v1::Endpoints,
            core::v1::Event,
            core::v1::Namespace,
            core::v1::Node,
            core::v1::PersistentVolume,
            core::v1::PersistentVolumeClaim,
            core::v1::Pod,
            core::v1::PodTemplate,
            core::v1::ReplicationController,
            core::v1::Secret,
            core::v1::Service,
            core::v1::ServiceAccount,
            discovery::v1::EndpointSlice,
            events::v1::Event,
            meta::v1::DeleteOptions,
            meta::v1::Status,
            networking::v1::Ingress,
            networking::v1::IngressClass,
            networking::v1::NetworkPolicy,
            node::v1::RuntimeClass,
            policy::v1::Eviction,
            policy::v1::PodDisruptionBudget,
            rbac::v1::ClusterRole,
            rbac::v1::ClusterRoleBinding,
            rbac::v1::Role,
            rbac::v1::RoleBinding,
            scheduling::v1::PriorityClass,
            storage::v1::StorageClass,
        );
        let mut types = Value::from(generator.take_definitions(false));
        for (name, description) in METRICS {
            types[format!("io.k8s.metrics.pkg.apis.metrics.v1beta1.{name}")]["description"] = description.into();
        }
        Descriptions(types)
    }

    pub fn of_type(&self, name: &str) -> Value {
        self.0[name]["description"].clone()
    }

    pub fn of_field(&self, owner: &str, name: &str) -> Value {
        self.0[owner]["properties"][name]["description"].clone()
    }
}
