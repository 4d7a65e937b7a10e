//! Topology spread that says `ScheduleAnyway`: the emptiest domains come first, and nodes in no domain last.

use skiff_model::Pod;

use crate::cluster::{Cluster, Places};
use crate::filter::spread::Spreads;

pub const REASON: &str = "its domain has the fewest such pods";

pub struct Crowding<'a>(Spreads<'a>);

impl<'a> Crowding<'a> {
    pub fn new(pod: &'a Pod, cluster: &Cluster) -> Self {
        Self(Spreads::new(pod, cluster, |spread| !spread.is_required()))
    }

    pub fn count(&mut self, other: &Pod, places: impl Places) {
        self.0.count(other, places);
    }

    pub fn cost(&self, node: usize) -> i64 {
        self.0.around(node).sum::<Option<i64>>().unwrap_or(i64::MAX)
    }

    pub fn is_used(&self) -> bool {
        self.0.is_used()
    }
}
