//! A node must reach the volumes of a pod's claims. A claim that waits for its first consumer must be able to get one.

use std::sync::Arc;

use skiff_model::storage::{Claim, StorageClass, Volume};
use skiff_model::{ClaimUse, Meta, Pod};

use super::Misfit;
use crate::cluster::Cluster;

/// One of a pod's claims, with what the scheduler must know of it.
pub struct Need {
    pub name: String,
    pub claim: Option<Arc<Claim>>,
    pub class: Option<Arc<StorageClass>>,
    /// Its own volume; or, while it has none, those that could serve it, smallest first.
    pub volumes: Vec<Arc<Volume>>,
}

/// How a claim that has no volume gets one on a given node.
pub enum Supply<'a> {
    Reserve(&'a Claim, &'a Volume),
    Provision(&'a Claim),
}

pub struct Volumes<'a> {
    pod: &'a Pod,
    cluster: &'a Cluster,
    needs: &'a [Need],
    /// How many mounts other pods have of those claims that only one pod may use.
    rivals: i64,
}

impl<'a> Volumes<'a> {
    pub fn new(pod: &'a Pod, cluster: &'a Cluster, needs: &'a [Need]) -> Self {
        let rivals = exclusive(needs).filter_map(|claim| cluster.mounts.get(&claim.key())).sum();
        Self { pod, cluster, needs, rivals }
    }

    pub fn count(&mut self, other: &Pod, change: i64) {
        let is_shared =
            |claim: &&Meta| claim.namespace == other.metadata.namespace && other.claims().any(|it| it == claim.name);
        self.rivals += change * exclusive(self.needs).filter(is_shared).count() as i64;
    }

    /// Why no node at all will do, if so.
    pub fn obstacle(&self) -> Option<String> {
        self.needs.iter().zip(&self.pod.spec.claims).find_map(|(Need { name, claim, class, volumes }, usage)| {
            let is_ephemeral = matches!(usage, ClaimUse::Ephemeral { .. });
            let fault = match claim {
                None if is_ephemeral => "is yet to be made",
                None => "not found",
                Some(claim) if claim.metadata.is_deleting() => "is being deleted",
                Some(claim) if is_ephemeral && !claim.metadata.is_controlled_by(&self.pod.metadata) => {
                    "was not made for this pod"
                }
                Some(claim) if claim.is_bound() && volumes.is_empty() => "is bound to a volume that does not exist",
                Some(claim) if claim.is_bound() => return None,
                Some(claim) => {
                    let waits =
                        claim.spec.volume_name.is_none() && class.as_ref().is_some_and(|it| it.waits_for_consumer());
                    return (!waits).then(|| "pod has unbound immediate PersistentVolumeClaims".to_owned());
                }
            };
            Some(format!("persistentvolumeclaim {name:?} {fault}"))
        })
    }

    pub fn check(&self, node: usize) -> Option<Misfit<'static>> {
        if self.rivals > 0 { Some(Misfit::ClaimInUse) } else { self.supplies(node).err() }
    }

    pub fn are_bound(&self) -> bool {
        self.needs.iter().flat_map(|need| &need.claim).all(|claim| claim.is_bound())
    }

    /// What is still to be asked for, so that every claim gets a volume that `node` reaches.
    pub fn supplies(&self, node: usize) -> Result<Vec<Supply<'a>>, Misfit<'static>> {
        let mut supplies = Vec::new();
        for (index, Need { name, claim, class, volumes }) in self.needs.iter().enumerate() {
            let is_repeat = self.needs[..index].iter().any(|earlier| earlier.name == *name);
            let Some(claim) = claim.as_deref().filter(|_| !is_repeat) else { continue };
            let node = &self.cluster.sites[node].node.metadata;
            let is_free = |volume: &Volume| {
                !supplies.iter().any(|it| matches!(it, Supply::Reserve(_, taken) if std::ptr::eq(*taken, volume)))
            };
            let own = volumes.iter().find(|volume| claim.is_bound() || volume.is_kept_for(claim));
            match (own, claim.selected_node()) {
                (Some(own), _) if own.reaches(node) => {}
                (Some(_), _) => return Err(Misfit::VolumeElsewhere),
                (None, Some(selected)) if selected == node.name => {}
                (None, Some(_)) => return Err(Misfit::NoVolume),
                _ if let Some(volume) = volumes.iter().find(|volume| volume.reaches(node) && is_free(volume)) => {
                    supplies.push(Supply::Reserve(claim, volume));
                }
                _ if class.as_ref().is_some_and(|class| class.provisions() && class.allows(node)) => {
                    supplies.push(Supply::Provision(claim));
                }
                _ => return Err(Misfit::NoVolume),
            }
        }
        Ok(supplies)
    }
}

fn exclusive(needs: &[Need]) -> impl Iterator<Item = &Meta> {
    needs.iter().flat_map(|need| &need.claim).filter(|claim| claim.is_exclusive()).map(|claim| &claim.metadata)
}
