//! Generates `crates/schema/table.json` from a running Kubernetes and the sources of the k8s-pb crate.

mod openapi;
mod probe;
mod tags;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use skiff_schema::table::Table;

/// Prints the schema table. Run it on the machine of the API server that KUBECONFIG names, which calls back.
#[derive(Parser)]
struct Options {
    /// The unpacked k8s-pb crate of the same Kubernetes version
    #[arg(long)]
    k8s_pb: PathBuf,
}

/// A kind that can be created, and so probed.
pub struct Root {
    pub schema: &'static str,
    pub api_version: &'static str,
    /// Where it is created, below its group and version.
    pub path: &'static str,
}

/// Deployment comes before Pod: a type is probed under the first root that has it, and admission adds to pods.
const ROOTS: &[Root] = &[
    root("io.k8s.api.apps.v1.Deployment", "apps/v1", "namespaces/default/deployments"),
    root("io.k8s.api.apps.v1.ControllerRevision", "apps/v1", "namespaces/default/controllerrevisions"),
    root("io.k8s.api.apps.v1.DaemonSet", "apps/v1", "namespaces/default/daemonsets"),
    root("io.k8s.api.apps.v1.ReplicaSet", "apps/v1", "namespaces/default/replicasets"),
    root("io.k8s.api.batch.v1.Job", "batch/v1", "namespaces/default/jobs"),
    root("io.k8s.api.coordination.v1.Lease", "coordination.k8s.io/v1", "namespaces/default/leases"),
    root("io.k8s.api.core.v1.Binding", "v1", "namespaces/default/bindings"),
    root("io.k8s.api.core.v1.ConfigMap", "v1", "namespaces/default/configmaps"),
    root("io.k8s.api.core.v1.Endpoints", "v1", "namespaces/default/endpoints"),
    root("io.k8s.api.core.v1.Event", "v1", "namespaces/default/events"),
    root("io.k8s.api.core.v1.Namespace", "v1", "namespaces"),
    root("io.k8s.api.core.v1.Node", "v1", "nodes"),
    root("io.k8s.api.core.v1.Pod", "v1", "namespaces/default/pods"),
    root("io.k8s.api.core.v1.ReplicationController", "v1", "namespaces/default/replicationcontrollers"),
    root("io.k8s.api.core.v1.Secret", "v1", "namespaces/default/secrets"),
    root("io.k8s.api.core.v1.Service", "v1", "namespaces/default/services"),
    root("io.k8s.api.core.v1.ServiceAccount", "v1", "namespaces/default/serviceaccounts"),
    root("io.k8s.api.events.v1.Event", "events.k8s.io/v1", "namespaces/default/events"),
    root("io.k8s.api.discovery.v1.EndpointSlice", "discovery.k8s.io/v1", "namespaces/default/endpointslices"),
    root("io.k8s.api.networking.v1.Ingress", "networking.k8s.io/v1", "namespaces/default/ingresses"),
    root("io.k8s.api.networking.v1.IngressClass", "networking.k8s.io/v1", "ingressclasses"),
    root("io.k8s.api.networking.v1.NetworkPolicy", "networking.k8s.io/v1", "namespaces/default/networkpolicies"),
    root("io.k8s.api.node.v1.RuntimeClass", "node.k8s.io/v1", "runtimeclasses"),
    root("io.k8s.api.rbac.v1.ClusterRole", "rbac.authorization.k8s.io/v1", "clusterroles"),
    root("io.k8s.api.rbac.v1.ClusterRoleBinding", "rbac.authorization.k8s.io/v1", "clusterrolebindings"),
    root("io.k8s.api.rbac.v1.Role", "rbac.authorization.k8s.io/v1", "namespaces/default/roles"),
    root("io.k8s.api.rbac.v1.RoleBinding", "rbac.authorization.k8s.io/v1", "namespaces/default/rolebindings"),
    root("io.k8s.api.authentication.v1.TokenReview", "authentication.k8s.io/v1", "tokenreviews"),
    root("io.k8s.api.core.v1.PersistentVolume", "v1", "persistentvolumes"),
    root("io.k8s.api.core.v1.PersistentVolumeClaim", "v1", "namespaces/default/persistentvolumeclaims"),
    root("io.k8s.api.core.v1.PodTemplate", "v1", "namespaces/default/podtemplates"),
    root("io.k8s.api.apps.v1.StatefulSet", "apps/v1", "namespaces/default/statefulsets"),
    root("io.k8s.api.autoscaling.v2.HorizontalPodAutoscaler", "autoscaling/v2", AUTOSCALERS),
    root("io.k8s.api.autoscaling.v1.HorizontalPodAutoscaler", "autoscaling/v1", AUTOSCALERS),
    root("io.k8s.api.batch.v1.CronJob", "batch/v1", "namespaces/default/cronjobs"),
    root("io.k8s.api.policy.v1.PodDisruptionBudget", "policy/v1", "namespaces/default/poddisruptionbudgets"),
    root("io.k8s.api.scheduling.v1.PriorityClass", "scheduling.k8s.io/v1", "priorityclasses"),
    root("io.k8s.api.storage.v1.StorageClass", "storage.k8s.io/v1", "storageclasses"),
    root("io.k8s.api.authentication.v1.SelfSubjectReview", "authentication.k8s.io/v1", "selfsubjectreviews"),
    root("io.k8s.api.authorization.v1.SubjectAccessReview", "authorization.k8s.io/v1", "subjectaccessreviews"),
    root(
        "io.k8s.api.authorization.v1.LocalSubjectAccessReview",
        "authorization.k8s.io/v1",
        "namespaces/default/localsubjectaccessreviews",
    ),
    root("io.k8s.api.authorization.v1.SelfSubjectAccessReview", "authorization.k8s.io/v1", "selfsubjectaccessreviews"),
    root("io.k8s.api.authorization.v1.SelfSubjectRulesReview", "authorization.k8s.io/v1", "selfsubjectrulesreviews"),
    root(
        "io.k8s.api.certificates.v1.CertificateSigningRequest",
        "certificates.k8s.io/v1",
        "certificatesigningrequests",
    ),
    root("io.k8s.api.flowcontrol.v1.FlowSchema", "flowcontrol.apiserver.k8s.io/v1", "flowschemas"),
    root(
        "io.k8s.api.flowcontrol.v1.PriorityLevelConfiguration",
        "flowcontrol.apiserver.k8s.io/v1",
        "prioritylevelconfigurations",
    ),
    root("io.k8s.api.core.v1.LimitRange", "v1", "namespaces/default/limitranges"),
    root("io.k8s.api.core.v1.ResourceQuota", "v1", "namespaces/default/resourcequotas"),
    root("io.k8s.api.networking.v1.IPAddress", "networking.k8s.io/v1", "ipaddresses"),
    root("io.k8s.api.networking.v1.ServiceCIDR", "networking.k8s.io/v1", "servicecidrs"),
    root("io.k8s.api.resource.v1.DeviceClass", "resource.k8s.io/v1", "deviceclasses"),
    root("io.k8s.api.resource.v1.ResourceClaim", "resource.k8s.io/v1", "namespaces/default/resourceclaims"),
    root(
        "io.k8s.api.resource.v1.ResourceClaimTemplate",
        "resource.k8s.io/v1",
        "namespaces/default/resourceclaimtemplates",
    ),
    root("io.k8s.api.resource.v1.ResourceSlice", "resource.k8s.io/v1", "resourceslices"),
    root("io.k8s.api.storage.v1.CSIDriver", "storage.k8s.io/v1", "csidrivers"),
    root("io.k8s.api.storage.v1.CSINode", "storage.k8s.io/v1", "csinodes"),
    root("io.k8s.api.storage.v1.CSIStorageCapacity", "storage.k8s.io/v1", "namespaces/default/csistoragecapacities"),
    root("io.k8s.api.storage.v1.VolumeAttachment", "storage.k8s.io/v1", "volumeattachments"),
    root("io.k8s.api.storage.v1.VolumeAttributesClass", "storage.k8s.io/v1", "volumeattributesclasses"),
    root("io.k8s.kube-aggregator.pkg.apis.apiregistration.v1.APIService", "apiregistration.k8s.io/v1", "apiservices"),
];

const AUTOSCALERS: &str = "namespaces/default/horizontalpodautoscalers";

/// Types that cannot be probed: they are never created, no webhook sees them, or they contain themselves.
const OTHERS: &[&str] = &[
    "io.k8s.api.admissionregistration.v1.MutatingWebhookConfiguration",
    "io.k8s.api.admissionregistration.v1.ValidatingAdmissionPolicy",
    "io.k8s.api.admissionregistration.v1.ValidatingAdmissionPolicyBinding",
    "io.k8s.api.admissionregistration.v1.ValidatingWebhookConfiguration",
    "io.k8s.api.authentication.v1.TokenRequest",
    "io.k8s.api.core.v1.ComponentStatus",
    "io.k8s.api.autoscaling.v1.Scale",
    "io.k8s.api.policy.v1.Eviction",
    "io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.CustomResourceDefinition",
    "io.k8s.apimachinery.pkg.apis.meta.v1.DeleteOptions",
    "io.k8s.apimachinery.pkg.apis.meta.v1.Status",
];

const fn root(schema: &'static str, api_version: &'static str, path: &'static str) -> Root {
    Root { schema, api_version, path }
}

impl Root {
    pub fn prefix(&self) -> String {
        format!("{}/{}", if self.api_version.contains('/') { "apis" } else { "api" }, self.api_version)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let client = kube::Client::try_default().await?;
    let mut table = openapi::read(&client, ROOTS, OTHERS).await?;
    tags::add(&mut table, &options.k8s_pb)?;
    probe::add_presence_and_defaults(&mut table, &client, ROOTS).await?;
    println!("{}", one_field_to_a_line(&table));
    Ok(())
}

fn one_field_to_a_line(table: &Table) -> String {
    let types = table.iter().map(|(name, row)| {
        let fields = row.fields.iter().map(|(name, field)| format!("  \"{name}\":{}", serde_json::json!(field)));
        let atomic = if row.atomic { "\"atomic\":true," } else { "" };
        let either = if row.either { "\"either\":true," } else { "" };
        format!("\"{name}\":{{{atomic}{either}\"fields\":{{\n{}}}}}", fields.collect::<Vec<_>>().join(",\n"))
    });
    format!("{{\n{}\n}}", types.collect::<Vec<_>>().join(",\n"))
}
