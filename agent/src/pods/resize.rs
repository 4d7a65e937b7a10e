//! Requests and limits as the kernel takes them, and whether a running pod may have new ones.

use std::borrow::Cow;

use skiff_cri::api::LinuxContainerResources;
use skiff_model::{Condition, Quantity, Resources};

use super::Observed;
use crate::pod::{Container, Pod, Requirements, Spec};

pub const CPU_PERIOD_MICROSECONDS: i64 = 100_000;
pub const MIN_SHARES: i64 = 2;
pub const MAX_SHARES: i64 = 262_144;
pub const RESIZABLE: [&str; 2] = ["cpu", "memory"];

/// Zero means no limit.
#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub struct Allowance {
    pub cpu_shares: i64,
    /// Microseconds in each period.
    pub cpu_quota: i64,
    pub memory_bytes: i64,
}

impl Allowance {
    pub fn of(Requirements { requests, limits }: &Requirements) -> Self {
        Self { cpu_shares: Self::shares(requests.get("cpu").milli()), ..Self::exactly(limits) }
    }

    pub fn exactly(amounts: &Resources) -> Self {
        let milli_cpus = amounts.get("cpu").milli();
        let quota = milli_cpus.saturating_mul(CPU_PERIOD_MICROSECONDS / 1000);
        Self {
            cpu_shares: Self::shares(milli_cpus),
            // The kernel takes nothing under a millisecond.
            cpu_quota: if quota > 0 { quota.max(1000) } else { 0 },
            memory_bytes: amounts.get("memory").units(),
        }
    }

    pub fn shares(milli_cpus: i64) -> i64 {
        (milli_cpus.saturating_mul(1024) / 1000).clamp(MIN_SHARES, MAX_SHARES)
    }

    /// Whether the container's resize policy wants a restart for the step from here to its spec.
    pub fn needs_restart(self, container: &Container) -> bool {
        let wanted = Self::of(&container.resources);
        let mut restarting =
            container.resize_policy.iter().filter(|policy| policy.restart_policy == "RestartContainer");
        restarting.any(|policy| match policy.resource_name.as_str() {
            "cpu" => (self.cpu_shares, self.cpu_quota) != (wanted.cpu_shares, wanted.cpu_quota),
            _ => self.memory_bytes != wanted.memory_bytes,
        })
    }
}

impl From<Allowance> for LinuxContainerResources {
    fn from(Allowance { cpu_shares, cpu_quota, memory_bytes }: Allowance) -> Self {
        Self {
            cpu_shares,
            cpu_quota,
            cpu_period: CPU_PERIOD_MICROSECONDS,
            memory_limit_in_bytes: memory_bytes,
            ..Self::default()
        }
    }
}

impl From<LinuxContainerResources> for Allowance {
    fn from(held: LinuxContainerResources) -> Self {
        Self { cpu_shares: held.cpu_shares, cpu_quota: held.cpu_quota, memory_bytes: held.memory_limit_in_bytes }
    }
}

/// The pod as the node lets it be. If it asks for more than there is, it keeps what it has, and a condition says why.
pub fn grant<'a>(pod: &'a Pod, Observed { neighbours, machine, .. }: &Observed) -> (Cow<'a, Pod>, Option<Condition>) {
    let refusal = RESIZABLE.into_iter().filter(|resource| asks_for_more(pod, resource)).find_map(|resource| {
        let (asked, capacity) = (requested(&pod.spec, resource), machine.amount_of(resource).milli());
        let used = neighbours.requests.get(resource).copied().unwrap_or(0);
        let unit = if resource == "cpu" { 1 } else { 1000 };
        let [asked, used, capacity] = [asked, used, capacity].map(|amount| amount / unit);
        let (reason, message) = match () {
            () if asked > capacity => {
                ("Infeasible", format!("capacity: {resource}, requested: {asked}, capacity: {capacity}"))
            }
            () if asked > capacity - used => {
                ("Deferred", format!("resource: {resource}, requested: {asked}, used: {used}, capacity: {capacity}"))
            }
            () => return None,
        };
        Some(Condition::new("PodResizePending", true, reason, format!("Node didn't have enough {message}")))
    });
    let mut granted = Cow::Borrowed(pod);
    if refusal.is_some() {
        let spec = &mut granted.to_mut().spec;
        for container in spec.init_containers.iter_mut().chain(&mut spec.containers) {
            container.resources = held(pod, container).clone();
        }
    }
    (granted, refusal)
}

pub fn asks_for_more(pod: &Pod, resource: &str) -> bool {
    pod.spec.own_containers().any(|it| it.resources.requests.get(resource) > held(pod, it).requests.get(resource))
}

/// As messages give it: CPU in thousandths, and all else whole.
pub fn count(resource: &str, amount: Quantity) -> i64 {
    if resource == "cpu" { amount.milli() } else { amount.units() }
}

/// In thousandths.
fn requested(spec: &Spec, resource: &str) -> i64 {
    spec.peak(|it| it.resources.requests.get(resource).milli()).saturating_add(spec.overhead.get(resource).milli())
}

/// What a container was last reported to have. One that has not run yet will have what it asks.
pub fn held<'a>(pod: &'a Pod, container: &'a Container) -> &'a Requirements {
    pod.status.of(&container.name).and_then(|status| status.resources.as_ref()).unwrap_or(&container.resources)
}
