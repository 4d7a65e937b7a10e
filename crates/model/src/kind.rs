//! The names of a kind of object, and the paths at which the API serves it.

use std::borrow::Cow;

use crate::Key;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub name: Cow<'static, str>,
    pub api_version: Cow<'static, str>,
    pub plural: Cow<'static, str>,
    pub namespaced: bool,
}

impl Kind {
    pub const AUTOSCALER: Self =
        Self::namespaced("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers");
    pub const CLAIM: Self = Self::namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
    pub const CONFIG_MAP: Self = Self::namespaced("v1", "ConfigMap", "configmaps");
    pub const CONTROLLER_REVISION: Self = Self::namespaced("apps/v1", "ControllerRevision", "controllerrevisions");
    pub const CRON_JOB: Self = Self::namespaced("batch/v1", "CronJob", "cronjobs");
    pub const DAEMON_SET: Self = Self::namespaced("apps/v1", "DaemonSet", "daemonsets");
    pub const DEPLOYMENT: Self = Self::namespaced("apps/v1", "Deployment", "deployments");
    pub const DISRUPTION_BUDGET: Self = Self::namespaced("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
    pub const ENDPOINTS: Self = Self::namespaced("v1", "Endpoints", "endpoints");
    pub const ENDPOINT_SLICE: Self = Self::namespaced("discovery.k8s.io/v1", "EndpointSlice", "endpointslices");
    pub const EVENT: Self = Self::namespaced("v1", "Event", "events");
    pub const INGRESS: Self = Self::namespaced("networking.k8s.io/v1", "Ingress", "ingresses");
    pub const INGRESS_CLASS: Self = Self::cluster_wide("networking.k8s.io/v1", "IngressClass", "ingressclasses");
    pub const JOB: Self = Self::namespaced("batch/v1", "Job", "jobs");
    pub const LEASE: Self = Self::namespaced("coordination.k8s.io/v1", "Lease", "leases");
    pub const NAMESPACE: Self = Self::cluster_wide("v1", "Namespace", "namespaces");
    pub const NETWORK_POLICY: Self = Self::namespaced("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies");
    pub const NODE: Self = Self::cluster_wide("v1", "Node", "nodes");
    pub const POD: Self = Self::namespaced("v1", "Pod", "pods");
    pub const REPLICA_SET: Self = Self::namespaced("apps/v1", "ReplicaSet", "replicasets");
    pub const REPLICATION_CONTROLLER: Self = Self::namespaced("v1", "ReplicationController", "replicationcontrollers");
    pub const RUNTIME_CLASS: Self = Self::cluster_wide("node.k8s.io/v1", "RuntimeClass", "runtimeclasses");
    pub const SECRET: Self = Self::namespaced("v1", "Secret", "secrets");
    pub const SERVICE: Self = Self::namespaced("v1", "Service", "services");
    pub const SERVICE_ACCOUNT: Self = Self::namespaced("v1", "ServiceAccount", "serviceaccounts");
    pub const SIGNING_REQUEST: Self =
        Self::cluster_wide("certificates.k8s.io/v1", "CertificateSigningRequest", "certificatesigningrequests");
    pub const STATEFUL_SET: Self = Self::namespaced("apps/v1", "StatefulSet", "statefulsets");
    pub const STORAGE_CLASS: Self = Self::cluster_wide("storage.k8s.io/v1", "StorageClass", "storageclasses");
    pub const VOLUME: Self = Self::cluster_wide("v1", "PersistentVolume", "persistentvolumes");

    pub const fn namespaced(api_version: &'static str, name: &'static str, plural: &'static str) -> Self {
        let (api_version, name, plural) = (Cow::Borrowed(api_version), Cow::Borrowed(name), Cow::Borrowed(plural));
        Self { api_version, name, plural, namespaced: true }
    }

    pub const fn cluster_wide(api_version: &'static str, name: &'static str, plural: &'static str) -> Self {
        let mut kind = Self::namespaced(api_version, name, plural);
        kind.namespaced = false;
        kind
    }

    /// The API group, which is empty for the core group.
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// Whether an object that gives this `apiVersion` and `kind` is of this kind, in any version.
    pub fn is(&self, api_version: &str, name: &str) -> bool {
        self.name == name && self.group() == group_of(api_version)
    }

    /// The path of all objects in `namespace`, or in every namespace if it is empty.
    pub fn collection_path(&self, namespace: &str) -> String {
        let Self { api_version, plural, .. } = self;
        let root = if self.group().is_empty() { "api" } else { "apis" };
        match self.namespaced && !namespace.is_empty() {
            true => format!("/{root}/{api_version}/namespaces/{}/{plural}", escape(namespace)),
            false => format!("/{root}/{api_version}/{plural}"),
        }
    }

    pub fn path(&self, key: &Key) -> String {
        format!("{}/{}", self.collection_path(&key.namespace), escape(&key.name))
    }
}

fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Keeps a name to one segment of a path, whatever it holds.
fn escape(name: &str) -> impl std::fmt::Display {
    const RESERVED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    percent_encoding::utf8_percent_encode(name, RESERVED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_follow_group_and_scope() {
        assert_eq!(Kind::JOB.path(&Key::new("a", "b/c")), "/apis/batch/v1/namespaces/a/jobs/b%2Fc");
        assert_eq!(Kind::NODE.path(&Key::new("a", "node-1")), "/api/v1/nodes/node-1");
        assert_eq!(Kind::POD.collection_path(""), "/api/v1/pods");
    }
}
