//! Turns a pod's spec into the configurations that the runtime takes.

use std::path::PathBuf;

use skiff_cri::RESTART_POLICY_ANNOTATION;
use skiff_cri::api::{
    ContainerConfig, ContainerMetadata, ImageSpec, KeyValue, LinuxContainerConfig, LinuxContainerResources,
    LinuxContainerSecurityContext, LinuxPodSandboxConfig, LinuxSandboxSecurityContext, Mount, NamespaceMode,
    NamespaceOption, PodSandboxConfig, PodSandboxMetadata,
};

use super::environment::Environment;
use super::history::{CRASHES_ANNOTATION, IMAGE_ANNOTATION, Sandbox};
use crate::Machine;
use crate::pod::{Container, Pod, Requirements};

const MAX_HOSTNAME: usize = 63;
const CPU_PERIOD_MICROSECONDS: i64 = 100_000;
/// Kernel files that would show or change the machine. containerd protects only those that it is told to.
const MASKED_PATHS: [&str; 12] = [
    "/proc/acpi",
    "/proc/asound",
    "/proc/interrupts",
    "/proc/kcore",
    "/proc/keys",
    "/proc/latency_stats",
    "/proc/sched_debug",
    "/proc/scsi",
    "/proc/timer_list",
    "/proc/timer_stats",
    "/sys/devices/virtual/powercap",
    "/sys/firmware",
];
const READ_ONLY_PATHS: [&str; 5] = ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"];

pub fn sandbox(pod: &Pod, attempt: u32, machine: &Machine) -> PodSandboxConfig {
    let id = pod.id();
    let policy = (RESTART_POLICY_ANNOTATION.into(), format!("{:?}", pod.spec.restart_policy));
    let annotations = pod.metadata.annotations.iter().map(|(key, value)| (key.clone(), value.clone()));
    PodSandboxConfig {
        hostname: hostname(pod).into(),
        log_directory: machine.folder_of(&id.uid).unwrap_or_default().display().to_string(),
        labels: id.labels(),
        annotations: annotations.chain([policy]).collect(),
        linux: Some(LinuxPodSandboxConfig {
            cgroup_parent: machine.cgroup_parent.clone(),
            security_context: Some(LinuxSandboxSecurityContext {
                namespace_options: namespaces(),
                ..Default::default()
            }),
            ..Default::default()
        }),
        metadata: Some(PodSandboxMetadata { name: id.name, uid: id.uid, namespace: id.namespace, attempt }),
        ..Default::default()
    }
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
    /// The place and text of its `/etc/hosts`, in the folder that its log goes to.
    pub hosts: Option<(PathBuf, String)>,
}

pub fn container(pod: &Pod, container: &Container, within: &Sandbox, series: Series, machine: &Machine) -> Creation {
    let address = within.address.as_deref().unwrap_or_default();
    let environment = Environment::new(pod, container, address, &machine.endpoint.ip().to_string());
    let expanded = |words: &[String]| words.iter().map(|word| environment.expand(word)).collect();
    let hosts = machine.folder_of(&pod.metadata.uid).map(|folder| {
        let text = format!("127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost\n{address}\t{}\n", hostname(pod));
        // A file for each container, so that writing it disturbs none that runs.
        (folder.join(format!("{}.hosts", container.name)), text)
    });
    let mount = |(file, _): &(PathBuf, _)| Mount {
        container_path: "/etc/hosts".into(),
        host_path: file.display().to_string(),
        ..Default::default()
    };

    let mut labels = pod.id().labels();
    labels.insert("io.kubernetes.container.name".into(), container.name.clone());
    let annotations = [(IMAGE_ANNOTATION, container.image.clone()), (CRASHES_ANNOTATION, series.crashes.to_string())];
    let config = ContainerConfig {
        metadata: Some(ContainerMetadata { name: container.name.clone(), attempt: series.attempt }),
        image: Some(ImageSpec { image: container.image.clone(), ..Default::default() }),
        command: expanded(&container.command),
        args: expanded(&container.args),
        working_dir: container.working_dir.clone(),
        envs: environment.variables().map(|(key, value)| KeyValue { key: key.into(), value: value.into() }).collect(),
        mounts: hosts.iter().map(mount).collect(),
        labels,
        annotations: annotations.map(|(key, value)| (key.into(), value)).into(),
        log_path: format!("{}.{}.log", container.name, series.attempt),
        stdin: container.stdin,
        stdin_once: container.stdin_once,
        tty: container.tty,
        linux: Some(LinuxContainerConfig {
            resources: Some(resources(&container.resources)),
            security_context: Some(LinuxContainerSecurityContext {
                namespace_options: namespaces(),
                masked_paths: MASKED_PATHS.map(Into::into).into(),
                readonly_paths: READ_ONLY_PATHS.map(Into::into).into(),
                ..Default::default()
            }),
        }),
        ..Default::default()
    };
    Creation { sandbox: within.id.clone(), pod: sandbox(pod, within.attempt, machine), container: config, hosts }
}

fn hostname(pod: &Pod) -> &str {
    let name = if pod.spec.hostname.is_empty() { &pod.metadata.name } else { &pod.spec.hostname };
    name[..name.floor_char_boundary(MAX_HOSTNAME)].trim_end_matches(['-', '.'])
}

/// Containers share their pod's network and IPC, and each has processes of its own.
fn namespaces() -> Option<NamespaceOption> {
    Some(NamespaceOption { pid: NamespaceMode::Container.into(), ..Default::default() })
}

/// Zero means no limit. The bounds are the kernel's.
fn resources(Requirements { requests, limits }: &Requirements) -> LinuxContainerResources {
    let quota = limits.get("cpu").milli().saturating_mul(CPU_PERIOD_MICROSECONDS / 1000);
    LinuxContainerResources {
        cpu_shares: (requests.get("cpu").milli().saturating_mul(1024) / 1000).clamp(2, 262_144),
        cpu_period: CPU_PERIOD_MICROSECONDS,
        cpu_quota: if quota > 0 { quota.max(1000) } else { 0 },
        memory_limit_in_bytes: limits.get("memory").units(),
        ..Default::default()
    }
}
