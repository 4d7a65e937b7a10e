//! A Deployment's ReplicaSets as its numbered revisions, which `kubectl rollout history` and `undo` read.

use std::sync::Arc;

use serde_json::json;
use skiff_control::{Action, Plan};
use skiff_model::{Labels, Refer};

use super::view::Deployment;
use crate::replica_set::ReplicaSet;

pub const HASH_LABEL: &str = "pod-template-hash";
const REVISION: &str = "deployment.kubernetes.io/revision";
/// The numbers that a ReplicaSet had before it was rolled back to.
const FORMER_REVISIONS: &str = "deployment.kubernetes.io/revision-history";
const FORMER_REVISIONS_KEPT: usize = 100;

pub struct History<'a> {
    /// The ReplicaSet with the Deployment's template.
    pub current: Option<&'a ReplicaSet>,
    /// Oldest revision first.
    pub old: Vec<&'a ReplicaSet>,
}

impl<'a> History<'a> {
    pub fn of(deployment: &Deployment, sets: &'a [Arc<ReplicaSet>]) -> Self {
        let mut old: Vec<_> = sets.iter().map(Arc::as_ref).collect();
        old.sort_by_key(|set| (revision(set), set.metadata.creation_timestamp));
        let current = old.iter().rposition(|set| set.spec.template == deployment.spec.template);
        Self { current: current.map(|index| old.remove(index)), old }
    }

    pub fn all(&self) -> impl Iterator<Item = &'a ReplicaSet> {
        self.old.iter().copied().chain(self.current)
    }

    pub fn is_current(&self, set: &ReplicaSet) -> bool {
        self.current.is_some_and(|current| current.metadata.uid == set.metadata.uid)
    }

    /// The current template is always the latest revision, so going back to an old one gives that a new number.
    fn current_revision(&self) -> u64 {
        let after_old = self.old.last().map_or(0, |set| revision(set)).saturating_add(1);
        after_old.max(self.current.map_or(0, revision))
    }

    /// Its number, and the user's own annotations, such as `kubernetes.io/change-cause`.
    pub fn annotations_of_current(&self, deployment: &Deployment) -> Labels {
        let mut annotations = (*deployment.metadata.annotations).clone();
        annotations.retain(|key, _| {
            !key.starts_with("deployment.kubernetes.io/") && key != "kubectl.kubernetes.io/last-applied-configuration"
        });
        annotations.insert(REVISION.to_owned(), self.current_revision().to_string());

        if let Some(set) = self.current.filter(|set| (1..self.current_revision()).contains(&revision(set))) {
            let earlier = set.metadata.annotation(FORMER_REVISIONS).into_iter().flat_map(|list| list.split(','));
            let former: Vec<_> = earlier.chain(set.metadata.annotation(REVISION)).collect();
            let kept = &former[former.len().saturating_sub(FORMER_REVISIONS_KEPT)..];
            annotations.insert(FORMER_REVISIONS.to_owned(), kept.join(","));
        }
        annotations
    }

    /// Notes the current revision on the Deployment. Written through `status`, it does not count as a new generation.
    pub fn stamp_revision(&self, plan: &mut Plan, deployment: &Deployment) {
        let revision = self.current_revision().to_string();
        let has_set = self.current.is_some() || !plan.creations().is_empty();
        if has_set && deployment.metadata.annotation(REVISION) != Some(&revision) {
            let patch = json!({"metadata": {"annotations": {REVISION: revision}}});
            let action = Action::Patch { target: deployment.reference(), subresource: Some("status"), patch };
            plan.push(action, "it is at a new revision");
        }
    }

    /// Deletes the oldest revisions past the limit, once they are empty.
    pub fn prune(&self, plan: &mut Plan, deployment: &Deployment) {
        let kept = self.old.iter().filter(|set| !set.metadata.is_deleting());
        let excess = kept.clone().count().saturating_sub(deployment.spec.revision_history_limit);
        let is_resized = |set: &ReplicaSet| plan.patches().iter().any(|(name, _)| *name == set.metadata.name);
        let prunable: Vec<_> = kept.take(excess).filter(|set| is_empty(set) && !is_resized(set)).collect();
        for set in prunable.into_iter().filter(|_| !deployment.metadata.is_deleting()) {
            plan.delete(*set, "it is past revisionHistoryLimit");
        }
    }
}

fn revision(set: &ReplicaSet) -> u64 {
    set.metadata.annotation(REVISION).and_then(|number| number.parse().ok()).unwrap_or(0)
}

/// Whether a ReplicaSet wants no pods, and its controller has confirmed that it has none.
pub fn is_empty(set: &ReplicaSet) -> bool {
    set.spec.replicas == 0 && set.status.replicas == 0 && set.status.observed_generation >= set.metadata.generation
}
