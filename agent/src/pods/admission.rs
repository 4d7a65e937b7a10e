//! Whether the node takes a pod that has just arrived. One that names its node has been past no scheduler.

use std::sync::Arc;

use skiff_model::{Effect, Quantity, Taint};

use super::{config, resize};
use crate::Machine;
use crate::node::Node;
use crate::pod::{Container, Pod, Verdict};
use crate::pressure::Resource;

/// Each with the reason of a refusal for lack of it.
const RESOURCES: [(&str, &str); 4] = [
    ("pods", "OutOfpods"),
    ("cpu", "OutOfcpu"),
    ("memory", "OutOfmemory"),
    ("ephemeral-storage", "OutOfephemeral-storage"),
];

/// The node as a new pod finds it.
pub struct Arrival {
    /// The pods that the node has begun, and that have not finished.
    pub residents: Vec<Arc<Pod>>,
    pub pressures: Vec<Resource>,
    /// `None` until it has registered.
    pub node: Option<Arc<Node>>,
}

/// Static pods are never refused, as nothing would replace them.
pub fn refusal(pod: &Pod, arrival: Option<&Arrival>, machine: &Machine) -> Option<Verdict> {
    let Arrival { residents, pressures, node } = arrival.filter(|_| !pod.is_static())?;
    pressure(pod, pressures)
        .or_else(|| lack_of_room(pod, residents, machine))
        .or_else(|| lack_of_extended_resource(pod, residents, node.as_deref()?))
        .or_else(|| wrong_node(pod, node.as_deref()?))
        .or_else(|| taken_port(pod, residents))
}

/// A shortage of memory alone keeps out only the pods that ask for nothing.
fn pressure(pod: &Pod, pressures: &[Resource]) -> Option<Verdict> {
    let taint = Taint::new(Taint::MEMORY_PRESSURE, Effect::NoSchedule);
    let is_welcome = match pressures {
        [] => true,
        _ if pod.is_critical() => true,
        [Resource::Memory] => !config::is_best_effort(pod) || pod.spec.demands.placement.tolerates(&taint),
        _ => false,
    };
    let conditions = || Vec::from_iter(pressures.iter().map(|it| it.condition(true).r#type)).join(" ");
    (!is_welcome).then(|| Verdict::rejection("Evicted", &format!("The node had condition: [{}].", conditions())))
}

fn lack_of_room(pod: &Pod, residents: &[Arc<Pod>], machine: &Machine) -> Option<Verdict> {
    RESOURCES.into_iter().find_map(|(resource, reason)| {
        Some(Verdict::rejection(reason, &shortfall(pod, residents, resource, machine.amount_of(resource))?))
    })
}

/// One that the node does not list at all may be the whole cluster's, and is left to whoever bound the pod.
fn lack_of_extended_resource(pod: &Pod, residents: &[Arc<Pod>], node: &Node) -> Option<Verdict> {
    pod.spec.demands.requests.iter().filter(|(resource, _)| resource.contains('/')).find_map(|(resource, _)| {
        let why = shortfall(pod, residents, resource, node.capacity(resource)?)?;
        Some(Verdict::rejection(format!("OutOf{resource}"), &why))
    })
}

fn wrong_node(pod: &Pod, node: &Node) -> Option<Verdict> {
    let why = "Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector";
    (!pod.spec.demands.placement.selects(&node.metadata)).then(|| Verdict::rejection("NodeAffinity", why))
}

fn taken_port(pod: &Pod, residents: &[Arc<Pod>]) -> Option<Verdict> {
    let taken = || residents.iter().flat_map(|resident| &resident.spec.demands.host_ports);
    let is_taken = pod.spec.demands.host_ports.iter().any(|port| taken().any(|theirs| port.clashes_with(theirs)));
    let why = "Predicate NodePorts failed: node(s) didn't have free ports for the requested pod ports";
    is_taken.then(|| Verdict::rejection("NodePorts", why))
}

fn shortfall(pod: &Pod, residents: &[Arc<Pod>], resource: &str, capacity: Quantity) -> Option<String> {
    let asked = Some(share(pod, resource)).filter(|asked| *asked > 0)?;
    let used = residents.iter().map(|it| share(it, resource)).fold(0, i64::saturating_add);
    let capacity = resize::count(resource, capacity);
    let figures = format!("requested: {asked}, used: {used}, capacity: {capacity}");
    (asked > capacity.saturating_sub(used)).then(|| format!("Node didn't have enough resource: {resource}, {figures}"))
}

/// During a resize the smaller amount counts, so that a pod for which the scheduler saw room is not refused.
fn share(pod: &Pod, resource: &str) -> i64 {
    let of_container = |it: &Container| {
        resize::count(resource, it.resources.requests.get(resource).min(resize::held(pod, it).requests.get(resource)))
    };
    match resource {
        "pods" => 1,
        _ => pod.spec.peak(of_container).saturating_add(resize::count(resource, pod.spec.overhead.get(resource))),
    }
}
