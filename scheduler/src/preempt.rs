//! Preemption: when a pod fits nowhere, finds the node on which the least harm makes room for it.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;

use skiff_model::budget::Budget;
use skiff_model::{Pod, Timestamp};

use crate::trial::Trial;

pub struct Preemption<'a> {
    /// Each budget, and how many more of its pods may go.
    allowances: Vec<(&'a Budget, i32)>,
    /// The UIDs of the pods that make way for earlier pods of this pass.
    doomed: BTreeSet<&'a str>,
    /// The nodes on which room can be made, least harm first. They are looked for when first needed.
    offers: Option<BinaryHeap<Reverse<(Harm, usize)>>>,
}

/// Compared field by field. Pods that are on their way out already add nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Harm {
    over_budget: usize,
    highest_priority: Option<i32>,
    victims: usize,
}

/// The pods that must leave `node`.
pub struct Clearance<'a> {
    pub node: usize,
    pub victims: Vec<&'a Arc<Pod>>,
    harm: Harm,
}

impl<'a> Preemption<'a> {
    pub fn new(budgets: &'a [Arc<Budget>]) -> Self {
        let allowances = budgets.iter().map(|budget| (&**budget, budget.status.disruptions_allowed)).collect();
        Self { allowances, doomed: BTreeSet::new(), offers: None }
    }

    /// Keeps a nominee's place, if it only has to wait there for pods that are leaving.
    pub fn confirm(&mut self, trial: &mut Trial<'a>, node: usize) -> Option<Clearance<'a>> {
        let clearance = self.clearance(trial, node).filter(|clearance| clearance.harm == Harm::default())?;
        Some(self.commit(trial, clearance))
    }

    /// Makes room for one more pod.
    pub fn make_room(&mut self, trial: &mut Trial<'a>) -> Option<Clearance<'a>> {
        let mut offers = self.offers.take().unwrap_or_else(|| {
            trial.candidates().filter_map(|node| Some(Reverse((self.clearance(trial, node)?.harm, node)))).collect()
        });
        // An offer may have got worse since it was made, through the pods and the budgets that others have used.
        let mut chosen = None;
        while chosen.is_none()
            && let Some(Reverse((harm, node))) = offers.pop()
        {
            let Some(clearance) = self.clearance(trial, node) else { continue };
            offers.push(Reverse((clearance.harm, node)));
            chosen = (clearance.harm <= harm).then_some(clearance);
        }
        self.offers = Some(offers);
        Some(self.commit(trial, chosen?))
    }

    /// Takes all pods of lower priority off the node, and then puts back those that it can, the dearest first.
    fn clearance(&self, trial: &mut Trial<'a>, node: usize) -> Option<Clearance<'a>> {
        let is_lesser = |other: &&Arc<Pod>| {
            other.spec.priority < trial.pod.spec.priority && !self.doomed.contains(other.metadata.uid.as_str())
        };
        let mut lesser: Vec<_> = trial.cluster.sites[node].pods.iter().filter(is_lesser).collect();
        lesser.sort_by_key(|pod| (Reverse(pod.spec.priority), pod.status.start_time.unwrap_or(Timestamp::MAX)));
        let mut allowances = self.allowances.clone();
        // The least important pods are the likeliest to go, so they use up the budgets first.
        let mut lesser: Vec<_> = lesser.into_iter().rev().map(|pod| (pod, spend(&mut allowances, pod))).collect();
        lesser.reverse();
        lesser.sort_by_key(|(pod, is_allowed)| (!pod.is_live(), *is_allowed));

        lesser.iter().for_each(|(pod, _)| trial.count(pod, node, -1));
        let can_fit = trial.fits(node);
        let mut victims = Vec::new();
        for (pod, _) in lesser {
            trial.count(pod, node, 1);
            if can_fit && !trial.fits(node) {
                trial.count(pod, node, -1);
                victims.push(pod);
            }
        }
        victims.iter().for_each(|pod| trial.count(pod, node, 1));
        can_fit.then(|| Clearance { node, harm: self.harm(&victims), victims })
    }

    fn harm(&self, victims: &[&Arc<Pod>]) -> Harm {
        let (live, mut allowances) = (victims.iter().filter(|pod| pod.is_live()), self.allowances.clone());
        Harm {
            over_budget: live.clone().filter(|pod| !spend(&mut allowances, pod)).count(),
            highest_priority: live.clone().map(|pod| pod.spec.priority).max(),
            victims: live.count(),
        }
    }

    fn commit(&mut self, trial: &mut Trial<'a>, clearance: Clearance<'a>) -> Clearance<'a> {
        for victim in &clearance.victims {
            trial.count(victim, clearance.node, -1);
            spend(&mut self.allowances, victim);
            self.doomed.insert(&victim.metadata.uid);
        }
        trial.place(clearance.node);
        clearance
    }
}

/// Charges the loss of `pod` to its budgets, and returns whether all of them allow it.
fn spend(allowances: &mut [(&Budget, i32)], pod: &Pod) -> bool {
    let is_charged = |budget: &Budget| {
        pod.is_live() && budget.covers(&pod.metadata) && !budget.status.disrupted_pods.contains_key(&pod.metadata.name)
    };
    allowances.iter_mut().filter(|(budget, _)| is_charged(budget)).fold(true, |is_allowed, (_, left)| {
        *left -= 1;
        is_allowed && *left >= 0
    })
}
