//! Required pod affinity and anti-affinity: a pod needs a friend in its domain, and no foe. Enmity goes both ways.

use skiff_model::{Pod, PodTerm};

use super::Misfit;
use crate::cluster::{Cluster, Places};
use crate::topology::{Domains, Tally};

pub struct Affinity<'a> {
    pod: &'a Pod,
    cluster: &'a Cluster,
    /// For each affinity term, the pods that match all of them.
    friends: Vec<Domains>,
    /// While such a pod has no friend anywhere it may go anywhere, or the first of its group would wait for ever.
    is_own_friend: bool,
    friends_anywhere: i64,
    /// The pods that it will not be near, and those that will not have it near.
    foes: Tally<'a>,
    objectors: Tally<'a>,
}

impl<'a> Affinity<'a> {
    pub fn new(pod: &'a Pod, cluster: &'a Cluster) -> Self {
        let friends = affinity(pod).iter().map(|term| Domains::new(cluster, &term.topology_key, |_| true)).collect();
        let (foes, objectors) = (Tally::new(cluster), Tally::new(cluster));
        Self {
            pod,
            cluster,
            friends,
            is_own_friend: is_friend(cluster, pod, pod),
            friends_anywhere: 0,
            foes,
            objectors,
        }
    }

    pub fn count_as_friend(&mut self, other: &Pod, places: impl Places) {
        if is_friend(self.cluster, self.pod, other) {
            self.friends.iter_mut().for_each(|domains| domains.add(places.clone(), 1));
            let in_a_domain = places.filter(|(node, _)| self.friends.iter().any(|it| it.around(*node).is_some()));
            self.friends_anywhere += in_a_domain.map(|(_, count)| count).sum::<i64>();
        }
    }

    pub fn count_as_foe(&mut self, other: &Pod, places: impl Places) {
        for (tally, owner, meant) in [(&mut self.foes, self.pod, other), (&mut self.objectors, other, self.pod)] {
            let terms = owner.spec.company.iter().flat_map(|company| &company.anti_affinity);
            for term in terms.filter(|term| self.cluster.means(term, &owner.metadata, &meant.metadata)) {
                tally.add(&term.topology_key, places.clone(), 1);
            }
        }
    }

    pub fn check(&self, node: usize) -> Option<Misfit<'static>> {
        let is_first = self.is_own_friend && self.friends_anywhere == 0;
        if !self.friends.iter().all(|domains| domains.around(node).is_some_and(|friends| friends > 0 || is_first)) {
            return Some(Misfit::NoFriend);
        }
        let foe = (self.foes.around(node) > 0).then_some(Misfit::Foe);
        foe.or_else(|| (self.objectors.around(node) > 0).then_some(Misfit::Unwanted))
    }
}

fn is_friend(cluster: &Cluster, pod: &Pod, other: &Pod) -> bool {
    let terms = affinity(pod);
    !terms.is_empty() && terms.iter().all(|term| cluster.means(term, &pod.metadata, &other.metadata))
}

fn affinity(pod: &Pod) -> &[PodTerm] {
    pod.spec.company.as_ref().map_or(&[], |company| &company.affinity)
}
