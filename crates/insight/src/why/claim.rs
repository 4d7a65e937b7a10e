//! A PersistentVolumeClaim: why it has no volume.

use anyhow::Result;
use skiff_model::Kind;

use super::inquiry::{CONTROLLERS, Inquiry, Thing};
use super::pending::claims_of;
use super::{Finding, pod};
use crate::suggest;

impl Inquiry<'_> {
    pub(super) async fn claim(&self, claim: &Thing) -> Result<Finding> {
        let (volume, class_name) = (claim.text("/spec/volumeName"), claim.text("/spec/storageClassName"));
        if claim["/status/phase"] == "Bound" {
            return Ok(Finding::fine(format!("{claim} is bound to the volume {volume}")));
        }
        let classes = self.list(&Kind::STORAGE_CLASS, "", "").await?;
        let class = classes.iter().find(|class| class.name() == class_name);
        let unbound = |why: &str| Finding::fault(format!("{claim} is not bound: {why}"));
        let is_placed = claim["/metadata/annotations"].get(skiff_model::storage::SELECTED_NODE).is_some();
        let finding = match class {
            _ if !volume.is_empty() => {
                unbound(&format!("it cannot have the volume {volume}")).because(self.last_warning(claim).await?)
            }
            None if class_name.is_empty() => {
                unbound("no free volume suits it, and it has no storage class to make one")
            }
            None => unbound(&format!("there is no storage class named {class_name:?}, and no free volume of it"))
                .help(suggest(class_name, classes.iter().map(Thing::name))),
            Some(class) if class["/volumeBindingMode"] == "WaitForFirstConsumer" && !is_placed => {
                let users = self.users_of(claim).await?;
                let why = format!("its class {class_name} makes a volume only once a pod that uses it has a node");
                match users.is_empty() {
                    true => unbound(&why).because([Finding::fault("no pod uses it")]),
                    false => unbound(&why).because(self.examples(users.iter().collect(), pod::sort).await?),
                }
            }
            Some(class) => unbound(&format!("the provisioner {} has not made a volume", class.text("/provisioner")))
                .because(self.last_message(claim, |_| true).await?.map(Finding::fault)),
        };
        Ok(finding.because(self.hold(CONTROLLERS, "volume-binding").await))
    }

    pub(super) async fn users_of(&self, claim: &Thing) -> Result<Vec<Thing>> {
        let mut pods = self.list(&Kind::POD, claim.namespace(), "").await?;
        pods.retain(|pod| claims_of(pod).iter().any(|name| name == claim.name()));
        Ok(pods)
    }
}
