//! A what-if for one shape: the cluster as it was seen, with the pods that this pass has put in or taken out.

use std::collections::BTreeMap;
use std::iter::once;
use std::ops::Range;

use skiff_model::Pod;

use crate::cluster::{Cluster, Load};
use crate::filter::volumes::Need;
use crate::filter::{Filters, Misfit, local_misfits};
use crate::score::{Rank, Scores};

pub struct Trial<'a> {
    /// It stands for all pods of the shape.
    pub pod: &'a Pod,
    pub cluster: &'a Cluster,
    pub filters: Filters<'a>,
    pub scores: Scores<'a>,
    changed_loads: BTreeMap<usize, Load>,
}

impl<'a> Trial<'a> {
    pub fn new(pod: &'a Pod, cluster: &'a Cluster, needs: &'a [Need]) -> Self {
        let (mut filters, mut scores) = (Filters::new(pod, cluster, needs), Scores::new(pod, cluster));
        for (other, places) in cluster.company_for(pod) {
            filters.count(other, places.clone());
            scores.count(other, places);
        }
        Self { pod, cluster, filters, scores, changed_loads: BTreeMap::new() }
    }

    /// The nodes that are worth a look. A DaemonSet's pod names its node, and need not try thousands of others.
    pub fn candidates(&self) -> Range<usize> {
        match self.pod.spec.placement.pinned_node() {
            Some(name) => self.cluster.index_of(name).map_or(0..0, |node| node..node + 1),
            None => 0..self.cluster.sites.len(),
        }
    }

    pub fn misfits(&self, node: usize) -> Vec<Misfit<'a>> {
        let mut misfits = self.local_misfits(node);
        if misfits.is_empty() {
            misfits.extend(self.filters.check(node));
        }
        misfits
    }

    pub fn fits(&self, node: usize) -> bool {
        self.misfits(node).is_empty()
    }

    /// None if the node is ruled out whatever happens on others.
    pub fn rank(&self, node: usize) -> Option<Rank> {
        self.local_misfits(node).is_empty().then(|| self.scores.rank(node, self.load(node), &self.filters.volumes))
    }

    /// Puts one more pod of the shape on `node`.
    pub fn place(&mut self, node: usize) {
        self.count(self.pod, node, 1);
        self.scores.count(self.pod, once((node, 1)));
        self.scores.siblings.add(node);
    }

    /// Puts `other` on `node` for a `change` of 1, and takes it off for -1.
    pub fn count(&mut self, other: &Pod, node: usize, change: i64) {
        self.take_room(other, node, change);
        self.filters.count(other, once((node, change)));
    }

    /// Keeps room for the nominees that have precedence. `is_own` knows the UIDs of those that are being placed.
    pub fn hold_for_nominees(&mut self, is_own: impl Fn(&String) -> bool) {
        for (uid, (nominee, node)) in &self.cluster.nominees {
            let has_precedence = nominee.spec.priority >= self.pod.spec.priority && !is_own(uid);
            if let Some(node) = self.cluster.index_of(node).filter(|_| has_precedence) {
                self.take_room(nominee, node, 1);
                self.filters.count_as_obstacle(nominee, once((node, 1)));
            }
        }
    }

    fn take_room(&mut self, other: &Pod, node: usize, change: i64) {
        self.changed_loads.entry(node).or_insert_with(|| self.cluster.sites[node].load.clone()).count(other, change);
        self.filters.volumes.count(other, change);
    }

    fn local_misfits(&self, node: usize) -> Vec<Misfit<'a>> {
        local_misfits(&self.pod.spec, &self.cluster.sites[node].node, self.load(node))
    }

    pub fn load(&self, node: usize) -> &Load {
        self.changed_loads.get(&node).unwrap_or(&self.cluster.sites[node].load)
    }
}
