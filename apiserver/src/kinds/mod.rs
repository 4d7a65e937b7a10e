//! The kinds. Each is one entry, in a file of its own: names, subresources, columns, defaults and rules.
//! Types and constant defaults come from the schema table, and everything else from the pipeline.

mod admission;
mod api_service;
mod autoscaler;
mod config_map;
mod controller_revision;
mod cron_job;
mod daemon_set;
mod definition;
mod deployment;
mod disruption_budget;
mod endpoints;
mod event;
mod flow_control;
mod inert;
mod ingress;
mod job;
mod json;
mod kind;
mod lease;
mod metrics;
mod namespace;
mod network_policy;
mod node;
mod pod;
mod pod_admission;
mod pod_changes;
mod pod_columns;
mod pod_template;
mod priority_class;
mod rbac;
mod registry;
mod replica_set;
mod replication_controller;
mod review;
mod runtime_class;
mod secret;
mod service;
mod service_account;
mod signing_request;
mod stateful_set;
mod storage;
mod subresource;
mod template;
mod token;

pub(crate) use definition::CLEANUP;
pub(crate) use json::{count, fill, holds, items, items_mut, remove, restore, spell, text, time};
pub use kind::{Answerer, Context, Deletion, Kind, Measure, Rules, Selectable, Verdict};
pub(crate) use namespace::SYSTEM_NAMESPACES;
pub(crate) use pod_admission::MIRROR_ANNOTATION;
pub(crate) use priority_class::SYSTEM_CLASSES;
pub use registry::{Kinds, Registry};
pub use subresource::{ScalePaths, Subresource};
pub(crate) use template::selector;

pub use crate::output::table::Column;
pub use crate::validation::Check;

fn builtin() -> Vec<Kind> {
    let mut kinds = vec![
        subresource::binding_kind(),
        config_map::kind(),
        endpoints::kind(),
        event::core_kind(),
        namespace::kind(),
        node::kind(),
        storage::claim_kind(),
        storage::volume_kind(),
        pod::kind(),
        pod_template::kind(),
        replication_controller::kind(),
        secret::kind(),
        service_account::kind(),
        service::kind(),
        controller_revision::kind(),
        daemon_set::kind(),
        deployment::kind(),
        replica_set::kind(),
        stateful_set::kind(),
        event::kind(),
        autoscaler::kind(),
        autoscaler::v1_kind(),
        cron_job::kind(),
        job::kind(),
        signing_request::kind(),
        lease::kind(),
        endpoints::slice_kind(),
        ingress::class_kind(),
        ingress::kind(),
        network_policy::kind(),
        disruption_budget::kind(),
        storage::class_kind(),
        priority_class::kind(),
        runtime_class::kind(),
        token::review_kind(),
        api_service::kind(),
        definition::kind(),
    ];
    kinds.extend(review::kinds());
    kinds.extend(rbac::kinds());
    kinds.extend(admission::kinds());
    kinds.extend(inert::kinds());
    kinds.extend(flow_control::kinds());
    kinds.extend(metrics::kinds());
    kinds
}
