//! How a pod is confined: its users, privileges, namespaces and sysctls.

use skiff_cri::api::security_profile::ProfileType;
use skiff_cri::api::{
    Capability, Image, Int64Value, LinuxContainerSecurityContext, LinuxSandboxSecurityContext, NamespaceMode,
    NamespaceOption, SecurityProfile,
};

use crate::pod::{Container, Pod, Seccomp, Spec};
use crate::pods::{Observed, Settings};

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

/// Those that affect nothing outside the pod's own namespaces.
const SAFE_SYSCTLS: [&str; 12] = [
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
];

pub fn of_sandbox(pod: &Pod, settings: &Settings) -> LinuxSandboxSecurityContext {
    let mut context = LinuxSandboxSecurityContext {
        namespace_options: Some(namespaces(&pod.spec)),
        privileged: pod.spec.all_containers().any(|container| container.security_context.privileged),
        ..Default::default()
    };
    // Containers that see the sandbox's own process must gain nothing by taking it over.
    if pod.spec.share_process_namespace {
        context.run_as_user = number(pod.spec.security_context.run_as_user);
        context.seccomp = Some(seccomp(&Seccomp::RuntimeDefault, settings));
    }
    context
}

pub fn of_container(
    pod: &Pod,
    container: &Container,
    image: &Image,
    observed: &Observed,
) -> Result<LinuxContainerSecurityContext, String> {
    let (own, shared) = (&container.security_context, &pod.spec.security_context);
    let (user, group) = (own.run_as_user.or(shared.run_as_user), own.run_as_group.or(shared.run_as_group));
    if own.run_as_non_root.or(shared.run_as_non_root) == Some(true) {
        let place = |why| format!("{why} (pod: \"{}\", container: {})", observed.id, container.name);
        check_not_root(user, image).map_err(place)?;
    }
    let mut namespaces = namespaces(&pod.spec);
    if let Some(target) = &container.target_container_name {
        let run = observed.history.latest(target).filter(|run| run.is_alive());
        namespaces.target_id = run.ok_or_else(|| format!("unable to find target container {target}"))?.id.clone();
        namespaces.set_pid(NamespaceMode::Target);
    }
    let profile = own.seccomp_profile.as_ref().or(shared.seccomp_profile.as_ref());
    let mut context = LinuxContainerSecurityContext {
        namespace_options: Some(namespaces),
        run_as_user: number(user),
        run_as_group: number(group),
        supplemental_groups: shared.fs_group.iter().chain(&shared.supplemental_groups).map(|&id| id.into()).collect(),
        capabilities: Some(Capability {
            add_capabilities: own.capabilities.add.clone(),
            drop_capabilities: own.capabilities.drop.clone(),
            ..Default::default()
        }),
        privileged: own.privileged,
        readonly_rootfs: own.read_only_root_filesystem,
        no_new_privs: own.allow_privilege_escalation == Some(false),
        seccomp: profile.map(|profile| seccomp(profile, &observed.machine.settings)),
        masked_paths: MASKED_PATHS.map(Into::into).into(),
        readonly_paths: READ_ONLY_PATHS.map(Into::into).into(),
        ..Default::default()
    };
    // The runtime takes a group only beside a user.
    if group.is_some() && user.is_none() {
        context.run_as_username = image.username.clone();
        context.run_as_user = image.username.is_empty().then(|| image.uid.unwrap_or_default());
    }
    Ok(context)
}

fn check_not_root(user: Option<u32>, image: &Image) -> Result<(), String> {
    match (user, image.uid.map_or(0, |uid| uid.value), image.username.as_str()) {
        (Some(0), ..) => Err("container's runAsUser breaks non-root policy".into()),
        (None, 0, "") => Err("container has runAsNonRoot and image will run as root".into()),
        (None, 0, name) => Err(format!(
            "container has runAsNonRoot and image has non-numeric user ({name}), cannot verify user is non-root"
        )),
        // The kernel would cut a larger number down, perhaps to zero.
        (None, uid, _) if !(1..=i32::MAX.into()).contains(&uid) => {
            Err(format!("the image's user {uid} is out of range"))
        }
        _ => Ok(()),
    }
}

/// By default containers share their pod's network and IPC, and each has processes of its own.
fn namespaces(spec: &Spec) -> NamespaceOption {
    let of_node_if = |is_shared, otherwise| i32::from(if is_shared { NamespaceMode::Node } else { otherwise });
    let processes = if spec.share_process_namespace { NamespaceMode::Pod } else { NamespaceMode::Container };
    NamespaceOption {
        network: of_node_if(spec.host_network, NamespaceMode::Pod),
        ipc: of_node_if(spec.host_ipc, NamespaceMode::Pod),
        pid: of_node_if(spec.host_pid, processes),
        ..Default::default()
    }
}

fn seccomp(profile: &Seccomp, settings: &Settings) -> SecurityProfile {
    let (sort, localhost_ref) = match profile {
        Seccomp::Unconfined => (ProfileType::Unconfined, String::new()),
        Seccomp::RuntimeDefault => (ProfileType::RuntimeDefault, String::new()),
        Seccomp::Localhost { localhost_profile } => {
            (ProfileType::Localhost, format!("{}/{localhost_profile}", settings.seccomp_dir.display()))
        }
    };
    SecurityProfile { profile_type: sort.into(), localhost_ref }
}

fn number(id: Option<u32>) -> Option<Int64Value> {
    id.map(|id| Int64Value { value: id.into() })
}

/// With their names spelled in dots.
pub fn sysctls(pod: &Pod) -> impl Iterator<Item = (String, String)> {
    pod.spec.security_context.sysctls.iter().map(|sysctl| (sysctl.name.replace('/', "."), sysctl.value.clone()))
}

pub fn forbidden_sysctl(pod: &Pod) -> Option<String> {
    sysctls(pod).find_map(|(name, _)| {
        let why = match name.starts_with("net.") {
            _ if !SAFE_SYSCTLS.contains(&&*name) => "not allowlisted",
            true if pod.spec.host_network => "not allowed with host net enabled",
            false if pod.spec.host_ipc => "not allowed with host ipc enabled",
            _ => return None,
        };
        Some(format!("forbidden sysctl: {name:?} {why}"))
    })
}
