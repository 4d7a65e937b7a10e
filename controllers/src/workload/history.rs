//! A workload's templates, kept as ControllerRevisions for `kubectl rollout history` and `undo`.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use skiff_control::{Cache, Plan};
use skiff_model::{Key, Kind, Meta, Object, object};

use super::{Claim, Template, hashed_name};

/// On a pod: the revision that it was made from.
pub const REVISION_LABEL: &str = "controller-revision-hash";

/// A workload that keeps its history in ControllerRevisions.
pub trait Versioned: Object {
    /// The label under which a revision shows the hash of its template.
    const HASH_LABEL: &str;

    fn template(&self) -> &Template;
    /// Its `status.collisionCount`.
    fn collisions(&self) -> usize;
    fn history_limit(&self) -> usize;
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ControllerRevision {
    pub metadata: Meta,
    revision: i64,
    #[serde(rename = "data", deserialize_with = "template_in_patch")]
    pub template: Template,
}
object!(ControllerRevision, Kind::CONTROLLER_REVISION);

/// The data is the patch that takes a workload back to the revision. Other owners may store anything there.
fn template_in_patch<'de, D: serde::Deserializer<'de>>(data: D) -> Result<Template, D::Error> {
    Ok(serde_json::Value::deserialize(data)?["spec"]["template"].clone().into())
}

pub struct History {
    pub revisions: Claim<ControllerRevision>,
    /// Whether some ControllerRevision has the name that a new one would get.
    pub is_name_taken: bool,
}

impl History {
    pub fn observe(owner: &impl Versioned, cache: &Cache<ControllerRevision>) -> Self {
        let is_name_taken = cache.get(&Key::new(&owner.meta().namespace, &new_name(owner))).is_some();
        Self { revisions: Claim::observe(owner, cache), is_name_taken }
    }

    /// The revision that holds the owner's template.
    pub fn latest(&self, owner: &impl Versioned) -> Option<&ControllerRevision> {
        self.all().filter(|it| it.template == *owner.template()).max_by_key(|it| it.revision)
    }

    pub fn named(&self, name: &str) -> Option<&ControllerRevision> {
        self.all().find(|it| it.metadata.name == name)
    }

    /// Records a template that has no revision yet.
    pub fn begin<Owner: Versioned>(&self, owner: &Owner) -> Plan {
        let mut plan = Plan::new();
        if self.is_name_taken {
            let status = |count| json!({"collisionCount": count});
            plan.set_status(owner, &status(owner.collisions()), status(owner.collisions() + 1));
            return plan;
        }
        let template = owner.template();
        let mut labels = template.labels.clone();
        labels.insert(Owner::HASH_LABEL.to_owned(), template.hash(owner.collisions()));
        let revision = json!({
            "metadata": {
                "namespace": owner.meta().namespace,
                "name": new_name(owner),
                "labels": labels,
                "annotations": owner.meta().annotations,
                "ownerReferences": [owner.as_controller()],
            },
            "revision": self.highest().saturating_add(1),
            "data": {"spec": {"template": template.with(&json!({"$patch": "replace"}))}},
        });
        plan.create(Kind::CONTROLLER_REVISION, revision, "the template is new");
        plan
    }

    /// Gives the owner's template the highest number, and deletes the oldest unused revisions past the limit.
    pub fn tidy(&self, plan: &mut Plan, owner: &impl Versioned, is_in_use: impl Fn(&Meta) -> bool) {
        let Some(latest) = self.latest(owner) else { return };
        if latest.revision < self.highest() {
            plan.patch(latest, json!({"revision": self.highest().saturating_add(1)}), "it was rolled back to");
        }
        let mut old: Vec<_> =
            self.all().filter(|it| it.metadata.uid != latest.metadata.uid && !it.metadata.is_deleting()).collect();
        old.sort_by_key(|it| it.revision);
        let excess = old.len().saturating_sub(owner.history_limit());
        for revision in old.into_iter().filter(|it| !is_in_use(&it.metadata)).take(excess) {
            plan.delete(revision, "it is past revisionHistoryLimit");
        }
    }

    fn highest(&self) -> i64 {
        self.all().map(|it| it.revision).max().unwrap_or(0)
    }

    fn all(&self) -> impl Iterator<Item = &ControllerRevision> {
        self.revisions.owned.iter().map(Arc::as_ref)
    }
}

fn new_name(owner: &impl Versioned) -> String {
    hashed_name(&owner.meta().name, &owner.template().hash(owner.collisions()))
}
