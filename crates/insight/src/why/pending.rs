//! A pod that has no node. The scheduler itself is asked for each node's verdict.

use std::collections::BTreeMap;

use anyhow::Result;
use http::Request;
use skiff_model::verdict::{NodeVerdict, Verdicts};
use skiff_model::{ClaimUse, Kind};

use super::Finding;
use super::inquiry::{Inquiry, Thing, text};
use crate::count;

/// With more nodes than this, those with one verdict share a line.
const MOST_NODES: usize = 12;

impl Inquiry<'_> {
    pub(super) async fn pending(&self, pod: &Thing) -> Result<Finding> {
        let pending = |why: &str| Finding::fault(format!("{pod} is pending: {why}"));
        let gates: Vec<_> = pod.items("/spec/schedulingGates").iter().map(|gate| text(&gate["name"])).collect();
        if !gates.is_empty() {
            let help = "whoever set a gate removes it from spec.schedulingGates";
            return Ok(pending(&format!("it waits behind the scheduling gates {}", gates.join(", "))).help(help));
        }
        let path = format!("/skiff/verdicts/scheduler/{}/{}", pod.namespace(), pod.name());
        let verdicts = crate::ask::<Option<Verdicts>>(self.api, Request::get(path)).await;
        let finding = match (verdicts, pod.text("/spec/schedulerName")) {
            (Ok(Some(Verdicts { obstacle: Some(obstacle), .. })), _) => pending(&format!("its {obstacle}")).lasting(),
            (Ok(Some(verdicts)), _) if verdicts.nodes.is_empty() => {
                pending("there are no nodes").help("`skiff node add`")
            }
            (Ok(Some(verdicts)), _) => match &verdicts.choice {
                Some((node, reason)) => {
                    pending(&format!("it fits, and would go to {node}, as {reason}")).quoting(costs(&verdicts))
                }
                None => pending(&format!("it fits on none of {}", count(verdicts.nodes.len(), "node"))).lasting(),
            }
            .because(refusals(&verdicts.nodes)),
            (Ok(None), other) if other != "default-scheduler" => {
                pending(&format!("the scheduler {other:?} has not placed it"))
            }
            _ => pending(pod.condition("PodScheduled")["message"].as_str().unwrap_or("no node has been chosen yet")),
        };
        let nomination =
            pod["/status/nominatedNodeName"].as_str().map(|it| Finding::fine(format!("room is kept for it on {it}")));
        Ok(finding
            .because(nomination)
            .because(self.unbound_claims(pod).await?)
            .because(self.hold("scheduler", "scheduler").await))
    }

    async fn unbound_claims(&self, pod: &Thing) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for name in claims_of(pod) {
            if let Some(claim) = self.get(&Kind::CLAIM, pod.namespace(), &name).await?
                && claim["/status/phase"] != "Bound"
            {
                findings.push(self.explain(&claim).await?);
            }
        }
        Ok(findings)
    }
}

pub fn claims_of(pod: &Thing) -> Vec<String> {
    let claim = |volume: &serde_json::Value| match volume["persistentVolumeClaim"]["claimName"].as_str() {
        Some(name) => Some(name.into()),
        None => volume.get("ephemeral").map(|_| ClaimUse::ephemeral_name(pod.name(), text(&volume["name"]))),
    };
    pod.items("/spec/volumes").iter().filter_map(claim).collect()
}

fn refusals(nodes: &[NodeVerdict]) -> Vec<Finding> {
    let refusing = nodes.iter().filter(|it| !it.objections.is_empty()).map(|it| (&*it.node, it.objections.join("; ")));
    if nodes.len() <= MOST_NODES {
        return refusing.map(|(node, why)| Finding::fault(format!("{node}: {why}"))).collect();
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    refusing.for_each(|(node, why)| groups.entry(why).or_default().push(node));
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, nodes)| std::cmp::Reverse(nodes.len()));
    let line = |(why, nodes): &(String, Vec<&str>)| match nodes.len() - 1 {
        0 => format!("{}: {why}", nodes[0]),
        others => format!("{} and {}: {why}", nodes[0], count(others, "other")),
    };
    let rest: usize = groups.iter().skip(MOST_NODES).map(|(_, nodes)| nodes.len()).sum();
    let last = (rest > 0).then(|| format!("and {} with other verdicts", count(rest, "node")));
    groups.iter().take(MOST_NODES).map(line).chain(last).map(Finding::fault).collect()
}

/// A table of the best nodes, with the costs in which any is not zero.
fn costs(Verdicts { costs, nodes, .. }: &Verdicts) -> Vec<String> {
    let mut fitting: Vec<_> = nodes.iter().filter(|it| it.objections.is_empty()).collect();
    fitting.sort_by_key(|it| &it.costs);
    fitting.truncate(MOST_NODES);
    let used: Vec<_> = costs.iter().enumerate().filter(|(at, _)| fitting.iter().any(|it| it.costs[*at] != 0)).collect();
    let width = fitting.iter().map(|it| it.node.len()).max().unwrap_or(0).max("node".len());
    let row = |label: &str, cell: &dyn Fn(usize) -> String| {
        let cells = used.iter().map(|(at, name)| format!("  {:>1$}", cell(*at), name.len()));
        format!("{label:<width$}{}", String::from_iter(cells))
    };
    let rows = fitting.iter().map(|it| row(&it.node, &|at| it.costs[at].to_string()));
    if used.is_empty() {
        Vec::new()
    } else {
        ["costs, compared from left to right; the least wins:".into(), row("node", &|at| costs[at].clone())]
            .into_iter()
            .chain(rows)
            .collect()
    }
}
