//! For `skiff why`: each node's verdict on one waiting pod, by the same filters and scores that decide.

use skiff_model::verdict::{NodeVerdict, Verdicts};
use skiff_model::{Pod, Quantity, Taint};

use crate::choose::Shortlist;
use crate::cluster::Cluster;
use crate::filter::Misfit;
use crate::filter::volumes::Need;
use crate::score::Rank;
use crate::trial::Trial;

pub fn verdicts(pod: &Pod, cluster: &Cluster, needs: &[Need]) -> Verdicts {
    let mut trial = Trial::new(pod, cluster, needs);
    if let Some(obstacle) = trial.filters.volumes.obstacle() {
        return Verdicts { obstacle: Some(obstacle), ..Verdicts::default() };
    }
    trial.hold_for_nominees(|uid| *uid == pod.metadata.uid);
    let name = |node: usize| cluster.sites[node].node.metadata.name.clone();
    let judge = |node| {
        let objections: Vec<_> = trial.misfits(node).into_iter().map(|misfit| words(misfit, &trial, node)).collect();
        let rank = trial.rank(node).filter(|_| objections.is_empty());
        NodeVerdict { node: name(node), objections, costs: rank.map_or(Vec::new(), Rank::costs) }
    };
    let nodes = (0..cluster.sites.len()).map(judge).collect();
    let choice = Shortlist::new(&trial).choose(&mut trial).map(|(node, reason)| (name(node), reason.into()));
    Verdicts { obstacle: None, costs: Rank::NAMES.map(String::from).into(), nodes, choice }
}

fn words(misfit: Misfit, trial: &Trial, node: usize) -> String {
    let (offered, load) = (&trial.cluster.sites[node].node.status.allocatable, trial.load(node));
    let fixed = match misfit {
        Misfit::Insufficient(resource) => {
            let (asked, all) = (trial.pod.spec.requests.get(resource), offered.get(resource));
            let free = (all - load.requested.get(resource)).max(Quantity::default());
            return format!("too little {resource}: the pod requests {asked}, and {free} of {all} is free");
        }
        Misfit::TooManyPods => return format!("it has its limit of {} pods", offered.get("pods")),
        Misfit::Taint { key: Taint::NOT_READY, .. } => "it is not ready",
        Misfit::Taint { key: Taint::UNREACHABLE, .. } => "it does not answer",
        Misfit::Taint { key, value: "" } => return format!("the pod does not tolerate its taint {key}"),
        Misfit::Taint { key, value } => return format!("the pod does not tolerate its taint {key}={value}"),
        Misfit::NotSelected => {
            let labels = &trial.cluster.sites[node].node.metadata;
            match trial.pod.spec.placement.node_selector.iter().find(|(key, it)| labels.label(key) != Some(it)) {
                Some((key, value)) => return format!("it lacks the label {key}={value}, which the pod selects"),
                None => "it does not match the pod's node affinity",
            }
        }
        Misfit::Unschedulable => "it is cordoned",
        Misfit::PortTaken => "a host port that the pod needs is taken",
        Misfit::ClaimInUse => "another pod uses a claim that only one pod may",
        Misfit::VolumeElsewhere => "the pod's volume is on another node",
        Misfit::NoVolume => "it has no volume for the pod's claim",
        Misfit::NoDomain => "it lacks the label over which the pod is to be spread",
        Misfit::Skew => "the pods would be spread too unevenly",
        Misfit::NoFriend => "the pod's affinity asks for a pod that is not near",
        Misfit::Foe => "the pod's anti-affinity rules out a pod that is near",
        Misfit::Unwanted => "the anti-affinity of a pod that is near rules this one out",
    };
    fixed.into()
}
