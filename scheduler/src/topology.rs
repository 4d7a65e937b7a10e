//! Counting pods by domain. A domain is all the nodes with one value of a label, such as a zone or a host name.

use std::collections::HashMap;

use skiff_model::Node;

use crate::cluster::{Cluster, Places};

/// A count for each domain of one label.
pub struct Domains {
    of_node: Vec<Option<usize>>,
    pub counts: Vec<i64>,
}

impl Domains {
    /// A node that lacks the label, or that `includes` turns down, is in no domain, and its pods are not counted.
    pub fn new(cluster: &Cluster, label: &str, includes: impl Fn(&Node) -> bool) -> Self {
        let mut numbers = HashMap::new();
        let of_node = cluster.sites.iter().map(|site| {
            let (value, next) = (site.node.metadata.label(label).filter(|_| includes(&site.node))?, numbers.len());
            Some(*numbers.entry(value).or_insert(next))
        });
        Self { of_node: of_node.collect(), counts: vec![0; numbers.len()] }
    }

    pub fn add(&mut self, places: impl Places, weight: i64) {
        for (node, count) in places {
            self.of_node[node].inspect(|domain| self.counts[*domain] += count * weight);
        }
    }

    /// The count in the node's domain, if it is in one.
    pub fn around(&self, node: usize) -> Option<i64> {
        Some(self.counts[self.of_node[node]?])
    }
}

/// Counts by any number of labels, each of which costs nothing until it is used.
pub struct Tally<'a> {
    cluster: &'a Cluster,
    by_label: Vec<(String, Domains)>,
}

impl<'a> Tally<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, by_label: Vec::new() }
    }

    pub fn add(&mut self, label: &str, places: impl Places, weight: i64) {
        let known = self.by_label.iter().position(|(known, _)| known == label);
        let (_, domains) = match known {
            Some(index) => &mut self.by_label[index],
            None => self.by_label.push_mut((label.to_owned(), Domains::new(self.cluster, label, |_| true))),
        };
        domains.add(places, weight);
    }

    /// The sum over all the domains that the node is in.
    pub fn around(&self, node: usize) -> i64 {
        self.by_label.iter().filter_map(|(_, domains)| domains.around(node)).sum()
    }

    pub fn is_used(&self) -> bool {
        !self.by_label.is_empty()
    }
}
