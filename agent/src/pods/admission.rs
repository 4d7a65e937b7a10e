//! Whether the node takes a pod that has just arrived. One that names its node has been past no scheduler.

use std::sync::Arc;

use skiff_model::{Effect, Taint};

use super::{Observed, config, resize};
use crate::Machine;
use crate::pod::{Container, Pod, Verdict};
use crate::pressure::{CRITICAL_PRIORITY, Resource};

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
}

/// Static pods are never refused, as nothing would replace them.
pub fn refusal(pod: &Pod, Observed { arrival, machine, .. }: &Observed) -> Option<Verdict> {
    let Arrival { residents, pressures } = arrival.as_ref()?;
    let refusal = pressure(pod, pressures).or_else(|| lack_of_room(pod, residents, machine));
    refusal.filter(|_| !pod.is_static()).map(|(reason, why)| Verdict::rejection(reason, &why))
}

/// A shortage of memory alone keeps out only the pods that ask for nothing.
fn pressure(pod: &Pod, pressures: &[Resource]) -> Option<(&'static str, String)> {
    let taint = Taint::new(Taint::MEMORY_PRESSURE, Effect::NoSchedule);
    let is_welcome = match pressures {
        [] => true,
        _ if pod.spec.priority >= CRITICAL_PRIORITY => true,
        [Resource::Memory] => {
            !config::is_best_effort(pod) || pod.spec.tolerations.iter().any(|it| it.tolerates(&taint))
        }
        _ => false,
    };
    let conditions = || Vec::from_iter(pressures.iter().map(|it| it.condition(true).r#type)).join(" ");
    (!is_welcome).then(|| ("Evicted", format!("The node had condition: [{}].", conditions())))
}

fn lack_of_room(pod: &Pod, residents: &[Arc<Pod>], machine: &Machine) -> Option<(&'static str, String)> {
    RESOURCES.into_iter().find_map(|(resource, reason)| {
        let asked = Some(share(pod, resource)).filter(|asked| *asked > 0)?;
        let used = residents.iter().map(|it| share(it, resource)).fold(0, i64::saturating_add);
        let capacity = resize::count(resource, machine.amount_of(resource));
        let figures = format!("requested: {asked}, used: {used}, capacity: {capacity}");
        (asked > capacity - used).then(|| (reason, format!("Node didn't have enough resource: {resource}, {figures}")))
    })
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
