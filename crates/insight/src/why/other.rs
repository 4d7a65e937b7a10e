//! Nodes, and every kind of which only its conditions and events can tell.

use anyhow::Result;
use skiff_model::Kind;

use super::Finding;
use super::inquiry::{Inquiry, Thing, age, text};
use super::pod::agent_of;

impl Inquiry<'_> {
    pub(super) async fn node(&self, node: &Thing) -> Result<Finding> {
        let ready = node.condition("Ready");
        let finding = match text(&ready["status"]) {
            "True" => Finding::fine(format!("{node} is ready")),
            "False" => Finding::fault(format!("{node} says that it is not ready: {}", text(&ready["message"]))),
            _ => {
                let lease = self.get(&Kind::LEASE, "kube-node-lease", node.name()).await.ok().flatten();
                let last = lease.map_or(String::new(), |it| {
                    format!(": its last heartbeat was {} ago", age(&it["/spec/renewTime"]))
                });
                Finding::fault(format!("{node} has fallen silent{last}"))
                    .help("it may be off or cut off, which look the same from here; `skiff status` knows")
                    .because(self.hold(&agent_of(node), "heartbeat").await.filter(|it| it.text.contains(" loop ")))
            }
        };
        let others =
            node.items("/status/conditions").iter().filter(|it| it["type"] != "Ready" && it["status"] == "True");
        Ok(finding
            .because(others.map(|it| Finding::fault(format!("{}: {}", text(&it["type"]), text(&it["message"])))))
            .because(
                (node["/spec/unschedulable"] == true).then(|| Finding::fine("it is cordoned, and takes no new pods")),
            ))
    }

    pub(super) async fn other(&self, object: &Thing) -> Result<Finding> {
        let conditions = object.items("/status/conditions").iter().map(|it| {
            let why = it["message"].as_str().or(it["reason"].as_str()).map_or(String::new(), |why| format!(": {why}"));
            Finding::fine(format!("{} is {}{why}", text(&it["type"]), text(&it["status"])))
        });
        let causes: Vec<_> = conditions.chain(self.last_warning(object).await?).collect();
        let what =
            if causes.is_empty() { "exists, and has neither conditions nor warnings" } else { "says this of itself" };
        Ok(Finding { is_fault: causes.iter().any(|it| it.is_fault), ..Finding::fine(format!("{object} {what}")) }
            .because(causes))
    }
}
