//! A DaemonSet's templates, kept as ControllerRevisions for `kubectl rollout history` and `undo`.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use skiff_control::Plan;
use skiff_model::{Kind, Meta, Object, Pod, object};

use super::view::{DaemonSet, Status};
use crate::workload::{Template, hashed_name};

/// On a revision and on the pods that were made from it.
pub const HASH_LABEL: &str = "controller-revision-hash";

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ControllerRevision {
    metadata: Meta,
    revision: i64,
    #[serde(rename = "data", deserialize_with = "template_in_patch")]
    template: Template,
}
object!(ControllerRevision, Kind::CONTROLLER_REVISION);

/// The data is the patch that takes a DaemonSet back to the revision. Other owners may store anything there.
fn template_in_patch<'de, D: serde::Deserializer<'de>>(data: D) -> Result<Template, D::Error> {
    Ok(serde_json::Value::deserialize(data)?["spec"]["template"].clone().into())
}

impl ControllerRevision {
    pub fn hash(&self) -> &str {
        self.metadata.label(HASH_LABEL).unwrap_or_default()
    }
}

/// The revision that holds the DaemonSet's template.
pub fn current<'a>(set: &DaemonSet, revisions: &'a [Arc<ControllerRevision>]) -> Option<&'a ControllerRevision> {
    revisions.iter().map(Arc::as_ref).filter(|it| it.template == set.spec.template).max_by_key(|it| it.revision)
}

pub fn new_name(set: &DaemonSet) -> String {
    hashed_name(&set.metadata.name, &set.spec.template.hash(set.status.collision_count))
}

/// Records a template that has no revision yet.
pub fn begin(set: &DaemonSet, revisions: &[Arc<ControllerRevision>], is_name_taken: bool) -> Plan {
    let mut plan = Plan::new();
    if is_name_taken {
        plan.set_status(
            set,
            &set.status,
            Status { collision_count: set.status.collision_count + 1, ..set.status.clone() },
        );
        return plan;
    }
    let template = &set.spec.template;
    let mut labels = template.labels.clone();
    labels.insert(HASH_LABEL.to_owned(), template.hash(set.status.collision_count));
    let revision = json!({
        "metadata": {
            "namespace": set.metadata.namespace,
            "name": new_name(set),
            "labels": labels,
            "annotations": set.metadata.annotations,
            "ownerReferences": [set.as_controller()],
        },
        "revision": latest(revisions).saturating_add(1),
        "data": {"spec": {"template": template.with(&json!({"$patch": "replace"}))}},
    });
    plan.create(Kind::CONTROLLER_REVISION, revision, "the template is new");
    plan
}

/// Makes `current` the latest revision, and deletes the oldest ones past the limit that no pod still runs.
pub fn tidy(
    plan: &mut Plan,
    set: &DaemonSet,
    current: &ControllerRevision,
    revisions: &[Arc<ControllerRevision>],
    pods: &[Arc<Pod>],
) {
    if current.revision < latest(revisions) {
        plan.patch(current, json!({"revision": latest(revisions).saturating_add(1)}), "it was rolled back to");
    }
    let mut old: Vec<_> =
        revisions.iter().filter(|it| it.metadata.uid != current.metadata.uid && !it.metadata.is_deleting()).collect();
    old.sort_by_key(|it| it.revision);
    let in_use: BTreeSet<_> = pods.iter().filter_map(|pod| pod.metadata.label(HASH_LABEL)).collect();
    let excess = old.len().saturating_sub(set.spec.revision_history_limit);
    for revision in old.into_iter().filter(|it| !in_use.contains(it.hash())).take(excess) {
        plan.delete(revision, "it is past revisionHistoryLimit");
    }
}

fn latest(revisions: &[Arc<ControllerRevision>]) -> i64 {
    revisions.iter().map(|it| it.revision).max().unwrap_or(0)
}
