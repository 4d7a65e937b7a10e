//! What is on each node, as running totals, so that no pass has to add up all pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use skiff_model::{HostPort, Key, Labels, Meta, Node, Pod, PodTerm, Resources};

use crate::shape::digest;

#[derive(Clone, Default)]
pub struct Cluster {
    /// In the order of their names. Within one pass a node is known by its index here.
    pub sites: Vec<Site>,
    /// For pods that are seen before their node, or outlast it.
    absent: BTreeMap<String, Site>,
    /// By UID, the waiting pods for which room is kept, with the node.
    pub nominees: BTreeMap<String, (Arc<Pod>, String)>,
    pub namespaces: BTreeMap<String, Labels>,
    /// The pods that do not mind which others are near, and those that do.
    indifferent: BTreeMap<u64, Kin>,
    choosy: BTreeMap<u64, Kin>,
    /// By the UID of a controller, where its live pods are.
    workloads: BTreeMap<String, Counts<String>>,
    /// How many pods mount each claim.
    pub mounts: Counts<Key>,
    priorities: Counts<i32>,
}

#[derive(Clone, Default)]
pub struct Site {
    pub node: Arc<Node>,
    pub load: Load,
    pub pods: Vec<Arc<Pod>>,
}

#[derive(Clone, Debug, Default)]
pub struct Load {
    pub requested: Resources,
    pub host_ports: Vec<HostPort>,
    pub pods: i64,
}

/// Pods that no selector can tell apart, and whose own selectors are the same. Most workloads are one kin, so a
/// selector is tried once for a workload and not once for each pod.
#[derive(Clone)]
struct Kin {
    sample: Arc<Pod>,
    nodes: Counts<String>,
}

/// Has no entry for a count of zero.
pub type Counts<K> = BTreeMap<K, i64>;

/// Where some pods are: the index of each node, and how many are there. A negative number takes pods away.
pub trait Places: Iterator<Item = (usize, i64)> + Clone {}
impl<T: Iterator<Item = (usize, i64)> + Clone> Places for T {}

impl Cluster {
    pub fn set_node(&mut self, name: &str, node: Option<Arc<Node>>) {
        match (self.search(name), node) {
            (Ok(index), Some(node)) => self.sites[index].node = node,
            (Err(index), Some(node)) => {
                self.sites.insert(index, Site { node, ..self.absent.remove(name).unwrap_or_default() });
            }
            (Ok(index), None) => {
                let site = self.sites.remove(index);
                self.absent.extend((!site.pods.is_empty()).then(|| (name.to_owned(), site)));
            }
            (Err(_), None) => {}
        }
    }

    /// Puts `pod` on `node` for a `change` of 1, and takes it off for -1.
    pub fn count(&mut self, pod: &Arc<Pod>, node: &str, change: i64) {
        let site = match self.index_of(node) {
            Some(index) => &mut self.sites[index],
            None => self.absent.entry(node.to_owned()).or_default(),
        };
        site.load.count(pod, change);
        if change > 0 {
            site.pods.push(pod.clone());
        } else if let Some(place) = site.pods.iter().rposition(|other| other.metadata.uid == pod.metadata.uid) {
            site.pods.swap_remove(place);
        }
        if site.pods.is_empty() {
            self.absent.remove(node);
        }

        let Pod { metadata, spec, .. } = &**pod;
        let kins = if spec.company.is_some() { &mut self.choosy } else { &mut self.indifferent };
        let kinship = digest((&metadata.namespace, &metadata.labels, metadata.is_deleting(), &spec.company));
        let kin = kins.entry(kinship).or_insert_with(|| Kin { sample: pod.clone(), nodes: Counts::new() });
        if !add(&mut kin.nodes, node.to_owned(), change) {
            kins.remove(&kinship);
        }
        if let Some(owner) = metadata.controller().filter(|_| pod.is_live())
            && !add(self.workloads.entry(owner.uid.clone()).or_default(), node.to_owned(), change)
        {
            self.workloads.remove(&owner.uid);
        }
        for claim in pod.claims() {
            add(&mut self.mounts, Key::new(&metadata.namespace, &claim), change);
        }
        add(&mut self.priorities, spec.priority, change);
    }

    pub fn index_of(&self, node: &str) -> Option<usize> {
        self.search(node).ok()
    }

    /// One pod of each kin that `pod` could mind, or be minded by, and where that kin is.
    pub fn company_for(&self, pod: &Pod) -> impl Iterator<Item = (&Pod, impl Places)> {
        let indifferent = pod.spec.company.is_some().then(|| self.indifferent.values()).into_iter().flatten();
        self.choosy.values().chain(indifferent).map(|kin| (&*kin.sample, self.places(&kin.nodes)))
    }

    /// Where the live pods of the same controller are.
    pub fn siblings_of(&self, pod: &Pod) -> Option<impl Places> {
        Some(self.places(self.workloads.get(&pod.metadata.controller()?.uid)?))
    }

    /// Whether `pod` may preempt, and some pod has a lower priority.
    pub fn has_prey_for(&self, pod: &Pod) -> bool {
        !pod.spec.never_preempts && self.priorities.keys().next().is_some_and(|lowest| *lowest < pod.spec.priority)
    }

    /// Whether a rule of `pod`, as against a mere wish, is about `other`.
    pub fn minds(&self, pod: &Pod, other: &Pod) -> bool {
        let (Some(company), pod, other) = (&pod.spec.company, &pod.metadata, &other.metadata) else { return false };
        company.affinity.iter().chain(&company.anti_affinity).any(|term| self.means(term, pod, other))
            || company.spreads.iter().any(|spread| spread.is_required() && spread.counts(pod, other))
    }

    /// Whether `term`, which belongs to the pod `owner`, means the pod `other`.
    pub fn means(&self, term: &PodTerm, owner: &Meta, other: &Meta) -> bool {
        let is_in_reach = match &term.namespace_selector {
            None if term.namespaces.is_empty() => owner.namespace == other.namespace,
            _ if term.namespaces.contains(&other.namespace) => true,
            None => false,
            Some(selector) => selector.matches(|key| Some(self.namespaces.get(&other.namespace)?.get(key)?.as_str())),
        };
        is_in_reach && term.label_selector.as_ref().is_some_and(|selector| selector.matches_labels(&other.labels))
    }

    fn places<'a>(&'a self, nodes: &'a Counts<String>) -> impl Places {
        nodes.iter().filter_map(|(node, count)| Some((self.index_of(node)?, *count)))
    }

    fn search(&self, node: &str) -> Result<usize, usize> {
        self.sites.binary_search_by(|site| site.node.metadata.name.as_str().cmp(node))
    }
}

impl Load {
    pub fn count(&mut self, pod: &Pod, change: i64) {
        self.pods += change;
        if change > 0 {
            self.requested.add(&pod.spec.requests);
            return self.host_ports.extend_from_slice(&pod.spec.host_ports);
        }
        self.requested.subtract(&pod.spec.requests);
        // Pods that name their node can claim one port twice, and then one claim must stay.
        for port in &pod.spec.host_ports {
            if let Some(place) = self.host_ports.iter().position(|taken| taken == port) {
                self.host_ports.swap_remove(place);
            }
        }
    }
}

/// Returns whether any count is left.
fn add<K: Ord>(counts: &mut Counts<K>, key: K, change: i64) -> bool {
    let total = counts.get(&key).unwrap_or(&0) + change;
    _ = if total == 0 { counts.remove(&key) } else { counts.insert(key, total) };
    !counts.is_empty()
}
