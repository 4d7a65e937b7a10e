//! Gives pod after pod of one shape the best node that fits.

use crate::score::Rank;
use crate::trial::Trial;

/// The nodes that have room, each with its rank. All are filtered and ranked once. Placing a pod changes the room
/// on one node only, so only that one is done again.
pub struct Shortlist(Vec<(Rank, usize)>);

impl Shortlist {
    pub fn new(trial: &Trial) -> Self {
        Self(trial.candidates().filter_map(|node| Some((trial.rank(node)?, node))).collect())
    }

    /// Places one pod, and returns its node and the reason.
    pub fn choose(&mut self, trial: &mut Trial) -> Option<(usize, &'static str)> {
        let (mut best, mut runner_up): (Option<(&Rank, usize)>, Option<&Rank>) = (None, None);
        for (place, (rank, node)) in self.0.iter().enumerate() {
            if runner_up.is_some_and(|runner_up| runner_up <= rank) || trial.filters.check(*node).is_some() {
                continue;
            }
            match best {
                Some((best, _)) if best <= rank => runner_up = Some(rank),
                _ => runner_up = best.replace((rank, place)).map(|(rank, _)| rank),
            }
        }
        let (rank, place) = best?;
        let (node, reason) = (self.0[place].1, trial.scores.why(*rank, runner_up.copied()));

        trial.place(node);
        match trial.rank(node) {
            Some(rank) => self.0[place].0 = rank,
            None => _ = self.0.remove(place),
        }
        trial.scores.refresh(&mut self.0);
        Some((node, reason))
    }
}
