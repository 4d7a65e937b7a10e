//! From a pod's claim to the place on the node that holds its data.

use std::sync::Arc;

use skiff_model::storage::{Claim, Volume as PersistentVolume, VolumeMode};

use super::objects::Objects;
use crate::Machine;
use crate::node_folders::NodeFolder;
use crate::pod::{HostPath, Pod, Volume};

/// A claim that a pod names, with the volume that the claim names.
#[derive(Clone)]
pub struct Binding {
    pub claim: Arc<Claim>,
    pub volume: Option<Arc<PersistentVolume>>,
}

#[derive(Clone, Hash)]
pub struct Persistent {
    pub place: Place,
    pub group: Option<Group>,
}

#[derive(Clone, Hash)]
pub enum Place {
    Provisioned(NodeFolder),
    Given(HostPath),
}

/// A pod's `fsGroup`, to which a volume's files are handed.
#[derive(Clone, Copy, Hash)]
pub struct Group {
    pub id: u32,
    /// If the top folder is the group's already, the rest is taken to be so too.
    pub trusts_root: bool,
}

/// The error says why the claim `name` cannot be mounted, or not yet.
pub fn resolve(
    pod: &Pod,
    volume: &Volume,
    name: &str,
    objects: &Objects,
    machine: &Machine,
) -> Result<Persistent, String> {
    let Binding { claim, volume: bound } =
        objects.claims.get(name).ok_or(format!("persistentvolumeclaim {name:?} not found"))?;
    if volume.ephemeral.is_some() && !claim.metadata.is_controlled_by(&pod.metadata) {
        return Err(format!("PVC {} was not created for this pod", claim.metadata.key()));
    }
    let bound = bound.as_ref().filter(|bound| claim.is_bound() && bound.is_kept_for(claim));
    let bound = bound.ok_or(format!("PVC {} is not bound", claim.metadata.key()))?;
    if !objects.node.as_ref().is_some_and(|node| bound.reaches(&node.metadata)) {
        return Err(format!("the node affinity of the volume {} does not match this node", bound.metadata.name));
    }

    let given = |path: &str, r#type: &str| Place::Given(HostPath { path: path.into(), r#type: r#type.into() });
    let place = match (&bound.spec.local, &bound.spec.host_path) {
        _ if bound.spec.volume_mode == VolumeMode::Block => {
            return Err("skiff does not support volumeMode: Block".into());
        }
        _ if let Some(folder) = NodeFolder::of(bound, machine) => Place::Provisioned(folder),
        (Some(local), _) => given(&local.path, "Directory"),
        (_, Some(host)) => given(&host.path, &host.r#type),
        _ => return Err("skiff supports only local and hostPath persistent volumes".into()),
    };
    // What a hostPath holds is the node's, and stays as it is.
    let security = &pod.spec.security_context;
    let group = security.fs_group.filter(|_| bound.spec.local.is_some() && !volume.is_read_only());
    let trusts_root = security.fs_group_change_policy == "OnRootMismatch";
    Ok(Persistent { place, group: group.map(|id| Group { id, trusts_root }) })
}
