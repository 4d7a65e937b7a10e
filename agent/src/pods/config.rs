//! Turns a pod's spec into the configurations that the runtime takes.

mod mounts;
mod names;
mod security;

use skiff_cri::RESTART_POLICY_ANNOTATION;
use skiff_cri::api::{
    ContainerConfig, ContainerMetadata, Image, ImageSpec, KeyValue, LinuxContainerConfig, LinuxContainerResources,
    LinuxPodSandboxConfig, PodSandboxConfig, PodSandboxMetadata,
};
use skiff_model::Quantity;

pub use self::mounts::Mounts;
pub use self::security::forbidden_sysctl;
use super::environment::Environment;
use super::history::{CRASHES_ANNOTATION, GRACE_ANNOTATION, IMAGE_ANNOTATION, Sandbox};
use super::objects::Objects;
use super::resize::{Allowance, RESIZABLE};
use super::{Observed, cgroup};
use crate::Machine;
use crate::pod::{Container, Pod};

pub fn sandbox(pod: &Pod, attempt: u32, machine: &Machine) -> PodSandboxConfig {
    let id = pod.id();
    let policy = (RESTART_POLICY_ANNOTATION.into(), format!("{:?}", pod.spec.restart_policy));
    let annotations = pod.metadata.annotations.iter().map(|(key, value)| (key.clone(), value.clone()));
    PodSandboxConfig {
        hostname: names::kernel_hostname(pod),
        dns_config: names::resolver(pod, &machine.settings),
        log_directory: machine.folder_of(&id.uid).unwrap_or_default().display().to_string(),
        labels: id.labels(),
        annotations: annotations.chain([policy]).collect(),
        linux: Some(LinuxPodSandboxConfig {
            cgroup_parent: cgroup::path(machine, &id.uid),
            security_context: Some(security::of_sandbox(pod, &machine.settings)),
            sysctls: security::sysctls(pod).collect(),
            ..Default::default()
        }),
        metadata: Some(PodSandboxMetadata { name: id.name, uid: id.uid, namespace: id.namespace, attempt }),
        ..Default::default()
    }
}

/// A pod in the node's network has the node's address.
pub fn address(pod: &Pod, sandbox: Option<&Sandbox>, machine: &Machine) -> Option<String> {
    if pod.spec.host_network { Some(machine.endpoint.ip().to_string()) } else { sandbox?.address.clone() }
}

/// Where a run stands among the runs of its container.
#[derive(Clone, Copy, Default)]
pub struct Series {
    pub attempt: u32,
    pub crashes: u32,
}

/// All that it takes to create a container.
pub struct Creation {
    pub sandbox: String,
    pub pod: PodSandboxConfig,
    pub container: ContainerConfig,
    pub mounts: Mounts,
    /// The pod's address and revision, if NetworkPolicies must apply to it first.
    pub guarded: Option<(std::net::Ipv4Addr, skiff_model::Revision)>,
}

/// What a container is made from, beside its spec.
pub struct Makings<'a> {
    pub observed: &'a Observed,
    pub sandbox: &'a Sandbox,
    pub objects: &'a Objects,
    pub image: &'a Image,
    pub series: Series,
}

/// The error says what the user must change or supply.
pub fn container(pod: &Pod, container: &Container, makings: Makings) -> Result<Creation, String> {
    let Makings { observed, sandbox: within, objects, image, series } = makings;
    let machine = &observed.machine;
    let security = security::of_container(pod, container, image, observed)?;
    let environment = Environment::new(pod, container, within, objects, machine)?;
    let expanded = |words: &[String]| words.iter().map(|word| environment.expand(word)).collect();
    let run_name = format!("{}.{}", container.name, series.attempt);
    let mounts = Mounts::new(pod, container, &run_name, within, &environment, machine)?;

    let mut labels = pod.id().labels();
    labels.insert("io.kubernetes.container.name".into(), container.name.clone());
    let annotations = [(IMAGE_ANNOTATION, container.image.clone()), (CRASHES_ANNOTATION, series.crashes.to_string())];
    let grace = pod.is_static().then(|| (GRACE_ANNOTATION, pod.grace_seconds().to_string()));
    let resources = LinuxContainerResources {
        oom_score_adj: oom_score(pod, container, machine),
        ..Allowance::of(&container.resources).into()
    };
    let config = ContainerConfig {
        metadata: Some(ContainerMetadata { name: container.name.clone(), attempt: series.attempt }),
        image: Some(ImageSpec { image: container.image.clone(), ..Default::default() }),
        command: expanded(&container.command),
        args: expanded(&container.args),
        working_dir: container.working_dir.clone(),
        envs: environment.variables().map(|(key, value)| KeyValue { key: key.into(), value: value.into() }).collect(),
        mounts: mounts.list.clone(),
        labels,
        annotations: annotations.into_iter().chain(grace).map(|(key, value)| (key.into(), value)).collect(),
        log_path: format!("{run_name}.log"),
        stdin: container.stdin,
        stdin_once: container.stdin_once,
        tty: container.tty,
        linux: Some(LinuxContainerConfig { resources: Some(resources), security_context: Some(security) }),
        ..Default::default()
    };
    // A static pod must start even with no API server. Policies reach it through its mirror.
    let own_address = within.address.as_ref().filter(|_| !pod.spec.host_network && !pod.is_static());
    let guarded = own_address.and_then(|address| Some((address.parse().ok()?, pod.metadata.resource_version)));
    Ok(Creation {
        guarded,
        sandbox: within.id.clone(),
        pod: sandbox(pod, within.attempt, machine),
        container: config,
        mounts,
    })
}

/// Out of memory, the kernel kills BestEffort containers first, then Burstable ones that asked for little, and
/// Guaranteed ones last.
fn oom_score(pod: &Pod, container: &Container, machine: &Machine) -> i64 {
    let share = container.resources.requests.get("memory").units().saturating_mul(1000);
    match () {
        () if is_best_effort(pod) => 1000,
        () if requests_and_limits(pod).all(|(request, limit)| request == limit && !limit.is_zero()) => -997,
        () => (1000 - share / machine.amount_of("memory").units().max(1)).clamp(3, 999),
    }
}

pub fn is_best_effort(pod: &Pod) -> bool {
    requests_and_limits(pod).all(|(request, limit)| request.is_zero() && limit.is_zero())
}

fn requests_and_limits(pod: &Pod) -> impl Iterator<Item = (Quantity, Quantity)> {
    let all = pod.spec.own_containers().map(|it| &it.resources);
    all.flat_map(|it| RESIZABLE.map(|resource| (it.requests.get(resource), it.limits.get(resource))))
}
