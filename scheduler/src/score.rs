//! Which of the nodes that fit is best. Each score has a file, and gives a cost: less is better.
//!
//! Scores are not added up. Each only breaks the ties of those before it, so every choice has one reason.

mod attraction;
mod crowding;
mod fullness;
mod liking;
mod objections;
mod siblings;

use skiff_model::Pod;

use self::attraction::Attraction;
use self::crowding::Crowding;
use self::siblings::Siblings;
use crate::cluster::{Cluster, Load, Places};
use crate::filter::volumes::{Supply, Volumes};

/// A pod chooses its profile by `schedulerName`.
#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Profile {
    Spreading,
    /// Fills one node before it starts on the next, so that others stay empty.
    BinPacking,
}

impl Profile {
    /// None if the pod is for another scheduler.
    pub fn of(pod: &Pod) -> Option<Self> {
        match pod.spec.scheduler_name.as_deref() {
            None => Some(Self::Spreading),
            Some("skiff-bin-packing") => Some(Self::BinPacking),
            Some(_) => None,
        }
    }
}

/// A node's costs, in the order of their importance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank([i64; 8]);

impl Rank {
    pub const NAMES: [&str; 8] =
        ["taints", "node-affinity", "pod-affinity", "spread", "new-volumes", "siblings", "fullness", "pods"];

    pub fn costs(self) -> Vec<i64> {
        self.0.into()
    }
}

const ATTRACTION: usize = 2;
const CROWDING: usize = 3;

pub struct Scores<'a> {
    pod: &'a Pod,
    cluster: &'a Cluster,
    packs: bool,
    attraction: Attraction<'a>,
    crowding: Crowding<'a>,
    pub siblings: Siblings,
}

impl<'a> Scores<'a> {
    pub fn new(pod: &'a Pod, cluster: &'a Cluster) -> Self {
        Self {
            pod,
            cluster,
            packs: Profile::of(pod) == Some(Profile::BinPacking),
            attraction: Attraction::new(pod, cluster),
            crowding: Crowding::new(pod, cluster),
            siblings: Siblings::new(pod, cluster),
        }
    }

    pub fn rank(&self, index: usize, load: &Load, volumes: &Volumes) -> Rank {
        let (pod, node) = (&self.pod.spec, &*self.cluster.sites[index].node);
        let new_volumes = volumes.supplies(index).into_iter().flatten().filter(|it| matches!(it, Supply::Provision(_)));
        let sign = if self.packs { -1 } else { 1 };
        Rank([
            objections::cost(pod, node),
            liking::cost(pod, node),
            self.attraction.cost(index),
            self.crowding.cost(index),
            new_volumes.count() as i64,
            if self.packs { 0 } else { self.siblings.cost(index) },
            sign * fullness::cost(pod, node, load),
            sign * load.pods,
        ])
    }

    /// Names the first respect in which `best` beats the runner-up.
    pub fn why(&self, best: Rank, runner_up: Option<Rank>) -> &'static str {
        let Some(Rank(other)) = runner_up else { return "no other node fits" };
        let reasons = [
            objections::REASON,
            liking::REASON,
            attraction::REASON,
            crowding::REASON,
            "it has a volume to spare",
            siblings::REASON,
            if self.packs { "it has the least CPU and memory free" } else { "it has the most CPU and memory free" },
            if self.packs { "it has the most pods" } else { "it has the fewest pods" },
        ];
        (0..reasons.len())
            .find(|score| best.0[*score] < other[*score])
            .map_or("no other node is better", |it| reasons[it])
    }

    pub fn count(&mut self, other: &Pod, places: impl Places) {
        self.attraction.count(other, places.clone());
        self.crowding.count(other, places);
    }

    /// Brings ranks up to date with a pod that was placed on another node, perhaps in the same domain.
    pub fn refresh(&self, ranks: &mut [(Rank, usize)]) {
        if self.attraction.is_used() || self.crowding.is_used() {
            for (Rank(costs), node) in ranks {
                (costs[ATTRACTION], costs[CROWDING]) = (self.attraction.cost(*node), self.crowding.cost(*node));
            }
        }
    }
}
