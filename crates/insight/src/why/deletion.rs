//! An object that was deleted and is still there: who has yet to let go of it.

use anyhow::Result;
use futures::future::join_all;
use skiff_control::discovery::discover;

use super::inquiry::{CONTROLLERS, Inquiry, Thing, age, seconds_since, text};
use super::{Finding, pod};

impl Inquiry<'_> {
    pub(super) async fn deletion(&self, object: &Thing) -> Result<Finding> {
        let (deadline, mut causes) = (&object["/metadata/deletionTimestamp"], Vec::new());
        if object.kind.name == "Pod" && object.number("/metadata/deletionGracePeriodSeconds") > 0 {
            let node = object.text("/spec/nodeName");
            let trouble = self.node_trouble(object).await?;
            let hold = if trouble.is_none() { self.agent_hold(object).await? } else { None };
            causes.push(match trouble {
                Some(trouble) => {
                    Finding::fault(format!("only {node} can say that its containers have stopped")).because([trouble])
                }
                None if seconds_since(deadline) < 0 => {
                    Finding::fine(format!("its containers have {} left to stop", age(deadline)))
                }
                None => Finding::fault(format!("{node} has not stopped it")).because(self.last_warning(object).await?),
            });
            causes.extend(hold);
        }
        let finalizers = object.items("/metadata/finalizers").iter().chain(object.items("/spec/finalizers"));
        for (place, finalizer) in finalizers.enumerate() {
            causes.push(self.finalizer(object, place, text(finalizer)).await?);
        }
        Ok(Finding::fault(format!("{object} has been deleted, but cannot go yet")).because(causes))
    }

    async fn finalizer(&self, object: &Thing, place: usize, name: &str) -> Result<Finding> {
        let (remover, until, blockers) = match name {
            "kubernetes.io/pvc-protection" => ("claim-protection", "no pod uses it", self.users_of(object).await?),
            "kubernetes.io/pv-protection" => ("volume-reclaim", "no claim is bound to it", Vec::new()),
            "batch.kubernetes.io/job-tracking" => ("job", "its Job has counted it", Vec::new()),
            skiff_model::storage::NODE_FOLDER => {
                let help = "its node must be up, with its node-folder loop running";
                return Ok(
                    Finding::fault(format!("the finalizer {name} holds it until its node has wiped it")).help(help)
                );
            }
            "customresourcecleanup.apiextensions.k8s.io" => {
                let mut kinds = discover(self.api).await?.into_iter().map(|served| served.kind);
                let own = kinds.find(|kind| format!("{}.{}", kind.plural, kind.group()) == object.name());
                let left = if let Some(kind) = own { self.metadata(&kind, "").await? } else { Vec::new() };
                ("", "all objects of its kind are gone", left)
            }
            "orphan" => ("garbage-collector", "its dependents have been set free", Vec::new()),
            "foregroundDeletion" => {
                let mut dependents = self.contents(object.namespace()).await?;
                dependents.retain(|it| it.is_owned_by(object));
                ("garbage-collector", "its dependents are gone", dependents)
            }
            "kubernetes" => ("namespace", "it is empty", self.contents(object.name()).await?),
            _ => return Ok(foreign(object, place, name)),
        };
        let mut whole = Vec::new();
        for blocker in blockers.iter().take(100) {
            whole.extend(self.get(&blocker.kind, blocker.namespace(), blocker.name()).await?);
        }
        let sort = |it: &Thing| format!("{} {} {}", it.kind.name, it["/metadata/finalizers"], pod::sort(it));
        Ok(Finding::fault(format!("the finalizer {name} holds it until {until}"))
            .because(self.hold(CONTROLLERS, remover).await)
            .because(self.examples(whole.iter().collect(), sort).await?))
    }

    /// The metadata of all in a namespace, or in the cluster, that can be deleted and that the user may list.
    async fn contents(&self, namespace: &str) -> Result<Vec<Thing>> {
        let mut kinds = discover(self.api).await?;
        let mut seen = std::collections::BTreeSet::new();
        kinds.retain(|it| {
            let is_wanted = (it.kind.namespaced || namespace.is_empty()) && it.kind.name != "Event";
            is_wanted
                && it.verbs.iter().any(|it| it == "delete")
                && seen.insert((it.kind.group().to_owned(), it.kind.name.clone()))
        });
        let lists = join_all(kinds.iter().map(|served| self.metadata(&served.kind, namespace))).await;
        Ok(lists.into_iter().flatten().flatten().collect())
    }
}

fn foreign(object: &Thing, place: usize, name: &str) -> Finding {
    let field = format!("v:{name:?}");
    let mut managers = object.items("/metadata/managedFields").iter();
    let setter = managers.find(|it| it["fieldsV1"]["f:metadata"]["f:finalizers"].get(&field).is_some());
    let setter = setter.map_or(String::new(), |it| format!(" It was put there by {}.", text(&it["manager"])));
    let patch = format!(r#"[{{"op":"remove","path":"/metadata/finalizers/{place}"}}]"#);
    Finding::fault(format!("the finalizer {name} holds it, and no loop of skiff's removes that one.{setter}")).help(format!(
        "run the controller that it belongs to; or skip its clean-up: kubectl patch {object}{} --type json -p '{patch}'",
        object.flag()
    ))
}
