//! The conditions that an agent keeps on a pod. Those of other writers stay as they are.

use skiff_model::{Condition, Conditions, Phase, Timestamp};

use super::Outlook;
use crate::pod::{Container, Pod, Role, Status};
use crate::pods::efforts::Slot;
use crate::pods::work::Work;
use crate::pods::{Observed, fate};

/// Why a condition is false: a reason and a message.
type Obstacle = Option<(&'static str, String)>;

pub fn update(status: &mut Status, observed: &Observed, pod: &Pod, outlook: &Outlook, now: Timestamp) {
    let has_sandbox = observed.history.sandbox().is_some() && !status.is_final();
    let unready = unready_containers(status, pod, has_sandbox);
    let initialized = match uninitialized(status, observed, pod) {
        None if status.phase == Phase::Succeeded => Condition::new("Initialized", true, "PodCompleted", ""),
        obstacle => true_unless("Initialized", obstacle),
    };
    let resizing = [outlook.refused_resize.clone(), resize_in_progress(status, observed, pod)];
    let always = [
        Condition::new("PodReadyToStartContainers", has_sandbox, "", ""),
        initialized,
        true_unless("Ready", unready.clone().or_else(|| closed_gates(&status.conditions, pod))),
        true_unless("ContainersReady", unready),
        Condition::new("PodScheduled", true, "", ""),
    ];
    for (condition, name) in resizing.iter().zip(["PodResizePending", "PodResizeInProgress"]) {
        if condition.is_none() {
            status.conditions.remove(name);
        }
    }
    let was_ready = status.conditions.is_true("Ready");
    let is_vain =
        |it: &Condition| observed.node_counts_as_lost && !was_ready && it.r#type == "Ready" && it.status == true.into();
    for condition in always.into_iter().chain(resizing.into_iter().flatten()).filter(|it| !is_vain(it)) {
        status.conditions.renew(
            Condition { observed_generation: Some(pod.metadata.generation).filter(|it| *it > 0), ..condition },
            now,
        );
    }
}

fn true_unless(name: &str, obstacle: Obstacle) -> Condition {
    let (holds, (reason, message)) = (obstacle.is_none(), obstacle.unwrap_or_default());
    Condition::new(name, holds, reason, message)
}

/// A pod that was once initialized stays so, even while a new sandbox runs its init containers again.
fn uninitialized(status: &Status, observed: &Observed, pod: &Pod) -> Obstacle {
    let awaited = fate::awaited(pod, &observed.history);
    (!awaited.is_empty() && !status.conditions.is_true("Initialized"))
        .then(|| ("ContainersNotInitialized", format!("containers with incomplete status: {}", list(awaited.iter()))))
}

fn unready_containers(status: &Status, pod: &Pod, has_sandbox: bool) -> Obstacle {
    let is_unready = |it: &&Container| it.role != Role::Init && !status.of(&it.name).is_some_and(|it| it.ready);
    let unready = || pod.spec.own_containers().filter(is_unready);
    match status.phase {
        Phase::Succeeded => Some(("PodCompleted", String::new())),
        Phase::Failed => Some(("PodFailed", String::new())),
        _ if unready().next().is_none() && has_sandbox => None,
        _ => Some(("ContainersNotReady", format!("containers with unready status: {}", list(unready())))),
    }
}

fn closed_gates(conditions: &Conditions, pod: &Pod) -> Obstacle {
    let closed = pod.spec.readiness_gates.iter().map(|gate| &gate.condition_type).filter(|it| !conditions.is_true(it));
    let explain = |gate: &String| match conditions.get(gate) {
        Some(it) => format!("the status of pod readiness gate {gate:?} is not \"True\", but {:?}", it.status),
        None => format!("corresponding condition of pod readiness gate {gate:?} does not exist."),
    };
    let message = closed.map(explain).collect::<Vec<_>>().join(", ");
    (!message.is_empty()).then_some(("ReadinessGatesNotReady", message))
}

fn resize_in_progress(status: &Status, observed: &Observed, pod: &Pod) -> Option<Condition> {
    let is_behind = |it: &&Container| {
        status.of(&it.name).and_then(|it| it.resources.as_ref()).is_some_and(|held| *held != it.resources)
    };
    let container = pod.spec.own_containers().find(is_behind)?;
    let setback = observed.efforts.of(&Slot::Container(container.name.clone())).setback.as_ref();
    Some(match setback.filter(|setback| matches!(setback.work, Work::Resize { .. })) {
        Some(setback) => Condition::new("PodResizeInProgress", true, "Error", &setback.message),
        None => Condition::new("PodResizeInProgress", true, "", ""),
    })
}

fn list<'a>(containers: impl Iterator<Item = &'a Container>) -> String {
    format!("[{}]", containers.map(|container| &*container.name).collect::<Vec<_>>().join(" "))
}
