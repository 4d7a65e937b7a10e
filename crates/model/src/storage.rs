//! Persistent volumes, the claims that ask for them, and the classes that say how to make more.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{ClaimUse, Key, Kind, LabelSelector, Meta, NodeSelector, Quantity, Resources, object};

/// On a claim: the node for which the scheduler wants a volume made.
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// On a claim: its binding was completed once, so that a missing volume means lost data.
pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
/// On a claim or a volume: its half of the binding was not written by the user, and may be undone.
pub const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
/// On a volume: the provisioner that made it, and that is to delete it.
pub const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
/// On a class: claims that name no class get this one.
pub const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";
/// On a claim or a volume: the old way to name a class, which still wins over the field.
pub const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

/// The finalizer that keeps a claim while a pod uses it.
pub const CLAIM_PROTECTION: &str = "kubernetes.io/pvc-protection";
/// The finalizer that keeps a volume while it is bound.
pub const VOLUME_PROTECTION: &str = "kubernetes.io/pv-protection";

/// skiff's own provisioner, whose volumes are folders on nodes. Such a volume has a finalizer of this name too.
pub const NODE_FOLDER: &str = "skiff.dev/node-folder";
/// Where a node keeps such volumes, each under its name.
pub const VOLUMES_FOLDER: &str = "/var/lib/skiff/volumes";
/// A label on such a volume: the name of its node.
pub const HOME: &str = "skiff.dev/node";

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Claim {
    pub metadata: Meta,
    pub spec: ClaimSpec,
    pub status: ClaimStatus,
}
object!(Claim, Kind::CLAIM);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    pub access_modes: Vec<AccessMode>,
    pub resources: ClaimResources,
    pub selector: Option<LabelSelector>,
    /// None asks for the default class, and an empty name for a volume of no class.
    pub storage_class_name: Option<String>,
    pub volume_mode: VolumeMode,
    pub volume_name: Option<String>,
    /// What the volume is to start with a copy of.
    pub data_source_ref: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ClaimResources {
    pub requests: Resources,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimStatus {
    pub phase: ClaimPhase,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub access_modes: Vec<AccessMode>,
    #[serde(skip_serializing_if = "Resources::is_empty")]
    pub capacity: Resources,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ClaimPhase {
    Bound,
    /// Its volume is gone, or belongs to another claim.
    Lost,
    #[default]
    #[serde(other)]
    Pending,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum AccessMode {
    ReadWriteOnce,
    ReadOnlyMany,
    ReadWriteMany,
    ReadWriteOncePod,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum VolumeMode {
    #[default]
    Filesystem,
    Block,
}

impl Claim {
    /// Whether its binding was completed. The volume may have been lost since.
    pub fn is_bound(&self) -> bool {
        self.spec.volume_name.is_some() && self.metadata.annotation(BIND_COMPLETED).is_some()
    }

    /// Empty if it has none.
    pub fn class(&self) -> &str {
        self.named_class().unwrap_or_default()
    }

    /// None if it leaves the choice to the default.
    pub fn named_class(&self) -> Option<&str> {
        self.metadata.annotation(CLASS_ANNOTATION).or(self.spec.storage_class_name.as_deref())
    }

    pub fn selected_node(&self) -> Option<&str> {
        self.metadata.annotation(SELECTED_NODE)
    }

    /// Whether only one pod at a time may use it.
    pub fn is_exclusive(&self) -> bool {
        self.spec.access_modes.contains(&AccessMode::ReadWriteOncePod)
    }

    /// Whether it is `pod`'s to use. The claim of an ephemeral volume must have been made for that very pod.
    pub fn serves(&self, pod: &Meta, using: &ClaimUse) -> bool {
        self.metadata.name == using.name_for(&pod.name)
            && (matches!(using, ClaimUse::Named(_)) || self.metadata.is_controlled_by(pod))
    }

    pub fn size(&self) -> Quantity {
        self.spec.resources.requests.get("storage")
    }

    /// The `claimRef` of a volume that belongs to it.
    pub fn as_holder(&self) -> Value {
        let Meta { namespace, name, uid, resource_version, .. } = &self.metadata;
        json!({
            "apiVersion": "v1", "kind": Kind::CLAIM.name,
            "namespace": namespace, "name": name, "uid": uid, "resourceVersion": resource_version.to_string(),
        })
    }
}

/// A PersistentVolume.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Volume {
    pub metadata: Meta,
    pub spec: VolumeSpec,
    pub status: VolumeStatus,
}
object!(Volume, Kind::VOLUME);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeSpec {
    pub access_modes: Vec<AccessMode>,
    pub capacity: Resources,
    pub claim_ref: Option<Holder>,
    pub host_path: Option<PathSource>,
    pub local: Option<PathSource>,
    pub node_affinity: Reach,
    #[serde(rename = "persistentVolumeReclaimPolicy")]
    pub reclaim_policy: ReclaimPolicy,
    pub storage_class_name: String,
    pub volume_mode: VolumeMode,
}

/// The claim that a volume belongs to. Without a UID, the volume is kept for any claim of this name.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Holder {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl Holder {
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct PathSource {
    pub path: String,
    /// What a `hostPath` must be.
    pub r#type: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Reach {
    required: Option<NodeSelector>,
}

/// What becomes of a volume when its claim is gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ReclaimPolicy {
    #[default]
    Retain,
    Delete,
    Recycle,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct VolumeStatus {
    pub phase: VolumePhase,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(rename = "lastPhaseTransitionTime")]
    pub since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum VolumePhase {
    Available,
    Bound,
    /// Its claim is gone. It still holds that claim's data, so no other gets it.
    Released,
    /// It is released, and its reclaim policy cannot be carried out.
    Failed,
    #[default]
    #[serde(other)]
    Pending,
}

impl Volume {
    /// Whether `claim` could be bound to it. Whoever keeps a volume for a claim overrules its class and selector.
    pub fn can_serve(&self, claim: &Claim) -> bool {
        let is_selected = claim.spec.selector.as_ref().is_none_or(|it| it.matches_labels(&self.metadata.labels));
        let is_on_offer = self.spec.claim_ref.is_none() && self.class() == claim.class() && is_selected;
        (is_on_offer || self.is_kept_for(claim)) && self.shortcoming(claim).is_none()
    }

    /// Why it is of no use to `claim`, whoever may have it.
    pub fn shortcoming(&self, claim: &Claim) -> Option<&'static str> {
        let has_modes = claim.spec.access_modes.iter().all(|mode| self.spec.access_modes.contains(mode));
        let faults = [
            (self.metadata.is_deleting(), "the volume is marked for deletion"),
            (self.capacity() < claim.size(), "requested PV is too small"),
            (self.spec.volume_mode != claim.spec.volume_mode, "incompatible volumeMode"),
            (!has_modes, "incompatible accessMode"),
        ];
        faults.into_iter().find_map(|(applies, fault)| applies.then_some(fault))
    }

    /// Whether its half of a binding names `claim`.
    pub fn is_kept_for(&self, claim: &Claim) -> bool {
        let Meta { namespace, name, uid, .. } = &claim.metadata;
        self.spec.claim_ref.as_ref().is_some_and(|holder| {
            (&holder.namespace, &holder.name) == (namespace, name) && (holder.uid.is_empty() || holder.uid == *uid)
        })
    }

    pub fn capacity(&self) -> Quantity {
        self.spec.capacity.get("storage")
    }

    pub fn class(&self) -> &str {
        self.metadata.annotation(CLASS_ANNOTATION).unwrap_or(&self.spec.storage_class_name)
    }

    /// Whether a pod on `node` can mount it.
    pub fn reaches(&self, node: &Meta) -> bool {
        self.spec.node_affinity.required.as_ref().is_none_or(|selector| selector.matches(node))
    }

    /// The node on which it lies, if it is one of skiff's node folders.
    pub fn home(&self) -> Option<&str> {
        let is_in_place = |local: &PathSource| local.path == format!("{VOLUMES_FOLDER}/{}", self.metadata.name);
        let is_ours = self.metadata.annotation(PROVISIONED_BY) == Some(NODE_FOLDER);
        self.metadata.label(HOME).filter(|_| is_ours && self.spec.local.as_ref().is_some_and(is_in_place))
    }

    /// The merge patch that writes its half of a binding to `claim`.
    pub fn reservation_for(&self, claim: &Claim) -> Value {
        let mut patch = json!({"spec": {"claimRef": claim.as_holder()}});
        if self.spec.claim_ref.is_none() {
            patch["metadata"] = json!({"annotations": {BOUND_BY_CONTROLLER: "yes"}});
        }
        patch
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StorageClass {
    pub metadata: Meta,
    pub provisioner: String,
    pub reclaim_policy: ReclaimPolicy,
    volume_binding_mode: String,
    allowed_topologies: Vec<Topology>,
}
object!(StorageClass, Kind::STORAGE_CLASS);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Topology {
    match_label_expressions: Vec<LabelValues>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct LabelValues {
    key: String,
    values: Vec<String>,
}

impl StorageClass {
    /// Whether its claims stay unbound until the scheduler has chosen a node for a pod that uses them.
    pub fn waits_for_consumer(&self) -> bool {
        self.volume_binding_mode == "WaitForFirstConsumer"
    }

    /// Whether someone makes volumes of this class on demand.
    pub fn provisions(&self) -> bool {
        self.provisioner != "kubernetes.io/no-provisioner"
    }

    /// Whether a volume may be made for `node`.
    pub fn allows(&self, node: &Meta) -> bool {
        let fits = |label: &LabelValues| node.labels.get(&label.key).is_some_and(|value| label.values.contains(value));
        self.allowed_topologies.is_empty()
            || self.allowed_topologies.iter().any(|topology| topology.match_label_expressions.iter().all(fits))
    }

    /// The class for claims that name none: the newest of those that are marked so.
    pub fn default_among<'a>(classes: impl IntoIterator<Item = &'a Self>) -> Option<&'a Self> {
        let marked = classes.into_iter().filter(|class| class.metadata.annotation(DEFAULT_CLASS) == Some("true"));
        marked.min_by_key(|class| (std::cmp::Reverse(class.metadata.creation_timestamp), &class.metadata.name))
    }
}
