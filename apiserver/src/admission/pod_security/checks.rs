//! The Pod Security Standards as a table. Each check says what a pod does wrong, if anything.

use serde_json::Value;

use super::Level::{self, Baseline, Restricted};
use super::Standard;
use super::found::{Found, join, plural};
use crate::kinds::{items, text};

pub struct Violation {
    pub reason: &'static str,
    pub detail: String,
}

/// The level that it starts at, the version that brought it, its name, and the parts of what it finds.
type Row = (Level, u32, &'static str, fn(&Pod) -> Vec<String>);

const CHECKS: [Row; 18] = [
    (Baseline, 0, "forbidden AppArmor profile", app_armor),
    (Baseline, 0, "non-default capabilities", default_capabilities),
    (Baseline, 0, "host namespaces", host_namespaces),
    (Baseline, 0, "hostPath volumes", host_paths),
    (Baseline, 0, "hostPort", host_ports),
    (Baseline, 34, "probe or lifecycle host", probe_hosts),
    (Baseline, 0, "privileged", privileged),
    (Baseline, 0, "procMount", proc_mount),
    (Baseline, 0, "seLinuxOptions", se_linux),
    (Baseline, 0, "seccompProfile", confined_seccomp),
    (Baseline, 0, "forbidden sysctls", sysctls),
    (Baseline, 0, "hostProcess", host_process),
    (Restricted, 8, "allowPrivilegeEscalation != false", escalation),
    (Restricted, 22, "unrestricted capabilities", dropped_capabilities),
    (Restricted, 0, "restricted volume types", volume_types),
    (Restricted, 0, "runAsNonRoot != true", non_root),
    (Restricted, 23, "runAsUser=0", root_user),
    (Restricted, 19, "seccompProfile", stated_seccomp),
];

const DEFAULT_CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP \
    SETGID SETPCAP SETUID SYS_CHROOT";
const SAFE_VOLUMES: &str = "configMap csi downwardAPI emptyDir ephemeral image persistentVolumeClaim projected secret";
/// With the version that first allowed them.
const SE_LINUX_TYPES: Allowed = &[(0, "container_t container_init_t container_kvm_t"), (31, "container_engine_t")];
const SAFE_SYSCTLS: Allowed = &[
    (0, "kernel.shm_rmid_forced net.ipv4.ip_local_port_range net.ipv4.ip_unprivileged_port_start"),
    (0, "net.ipv4.ping_group_range net.ipv4.tcp_syncookies"),
    (27, "net.ipv4.ip_local_reserved_ports"),
    (29, "net.ipv4.tcp_fin_timeout net.ipv4.tcp_keepalive_intvl net.ipv4.tcp_keepalive_probes"),
    (29, "net.ipv4.tcp_keepalive_time"),
    (32, "net.ipv4.tcp_rmem net.ipv4.tcp_wmem"),
];

type Allowed = &'static [(u32, &'static str)];

/// For a pod or a template.
pub fn violations(pod: &Value, standard: Standard) -> Vec<Violation> {
    let pod = Pod { annotations: &pod["metadata"]["annotations"], spec: &pod["spec"], standard };
    let due = CHECKS.iter().filter(|(level, since, ..)| pod.is_held_to(*level, *since));
    let found = due.map(|&(_, _, reason, check)| Violation { reason, detail: check(&pod).join("; ") });
    found.filter(|violation| !violation.detail.is_empty()).collect()
}

pub fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    ["initContainers", "containers", "ephemeralContainers"].into_iter().flat_map(|list| items(&spec[list]))
}

// Baseline. Where a restricted check says more about the same field, the one here keeps quiet.

fn app_armor(pod: &Pod) -> Vec<String> {
    let mut found = pod.anywhere(|context| unconfined(&context["appArmorProfile"]["type"]));
    found.add(pod.annotated("container.apparmor.security.beta.kubernetes.io/", &["", "runtime/default"]));
    found.say(|it| format!("{} must not set AppArmor profile type to {}", it.who(), it.quoted()))
}

fn default_capabilities(pod: &Pod) -> Vec<String> {
    if pod.is_held_to(Restricted, 22) { Vec::new() } else { added_beyond(pod, DEFAULT_CAPABILITIES) }
}

fn host_namespaces(pod: &Pod) -> Vec<String> {
    let shared = ["hostNetwork", "hostPID", "hostIPC"].into_iter().filter(|field| pod.spec[field] == true);
    vec![join(shared.map(|field| format!("{field}=true")))]
}

fn host_paths(pod: &Pod) -> Vec<String> {
    let found = pod.in_volumes(|source| source == "hostPath" && !pod.is_held_to(Restricted, 0));
    found.say(Found::who)
}

fn host_ports(pod: &Pod) -> Vec<String> {
    let numbers = |container: &Value| {
        items(&container["ports"]).iter().filter_map(|port| Some(port.get("hostPort")?.to_string())).collect()
    };
    let found = pod.in_containers(numbers);
    found.say(|it| format!("{} {} {}", it.who_uses(), plural("hostPort", it.values.len()), join(&it.values)))
}

fn probe_hosts(pod: &Pod) -> Vec<String> {
    let hosts = |container: &Value| {
        let probes = ["livenessProbe", "readinessProbe", "startupProbe"].map(|probe| &container[probe]);
        let handlers = probes.into_iter().chain(["postStart", "preStop"].map(|hook| &container["lifecycle"][hook]));
        let hosts = handlers.flat_map(|handler| ["httpGet", "tcpSocket"].map(|how| &handler[how]["host"]));
        hosts.filter_map(Value::as_str).map(String::from).collect()
    };
    let found = pod.in_containers(hosts);
    found.say(|it| format!("{} probe or lifecycle {} {}", it.who_uses(), plural("host", it.values.len()), it.quoted()))
}

fn privileged(pod: &Pod) -> Vec<String> {
    pod.in_contexts(|context| when(context["privileged"] == true)).must("not set securityContext.privileged=true")
}

fn proc_mount(pod: &Pod) -> Vec<String> {
    let found = pod.in_contexts(|context| other_than(&context["procMount"], |mount| mount == "Default"));
    found.say(|it| format!("{} must not set securityContext.procMount to {}", it.who(), it.quoted()))
}

fn se_linux(pod: &Pod) -> Vec<String> {
    let found = pod.anywhere(|context| {
        let options = &context["seLinuxOptions"];
        let types = other_than(&options["type"], |name| pod.allows(SE_LINUX_TYPES, name));
        let fields = ["user", "role"].into_iter().filter(|field| options.get(field).is_some());
        types
            .iter()
            .map(|name| format!("type {name:?}"))
            .chain(fields.map(|it| format!("{it} may not be set")))
            .collect()
    });
    found.say(|it| {
        let mut faults: Vec<_> = it.values.iter().map(String::as_str).collect();
        faults.sort_by_key(|fault| fault.starts_with("role"));
        format!("{} set forbidden securityContext.seLinuxOptions: {}", it.who(), faults.join("; "))
    })
}

fn confined_seccomp(pod: &Pod) -> Vec<String> {
    if !pod.is_held_to(Baseline, 19) {
        let found = pod.annotated("seccomp.security.alpha.kubernetes.io/", &["runtime/default", "docker/default"]);
        return found.say(|it| format!("forbidden {} {}", it.who(), join(&it.values)));
    }
    if pod.is_held_to(Restricted, 19) { Vec::new() } else { unconfined_seccomp(pod) }
}

fn sysctls(pod: &Pod) -> Vec<String> {
    let names = items(&pod.spec["securityContext"]["sysctls"]).iter().map(|sysctl| text(&sysctl["name"]));
    vec![join(names.filter(|name| !pod.allows(SAFE_SYSCTLS, name)))]
}

fn host_process(pod: &Pod) -> Vec<String> {
    let found = pod.anywhere(|context| when(context["windowsOptions"]["hostProcess"] == true));
    found.must("not set securityContext.windowsOptions.hostProcess=true")
}

// Restricted.

fn escalation(pod: &Pod) -> Vec<String> {
    let found = pod.in_contexts(|context| when(context["allowPrivilegeEscalation"] != false && pod.is_linux()));
    found.must("set securityContext.allowPrivilegeEscalation=false")
}

fn dropped_capabilities(pod: &Pod) -> Vec<String> {
    if !pod.is_linux() {
        return Vec::new();
    }
    let keeping = pod.in_contexts(|context| when(items(&context["capabilities"]["drop"]).iter().all(|it| it != "ALL")));
    [keeping.must(r#"set securityContext.capabilities.drop=["ALL"]"#), added_beyond(pod, "NET_BIND_SERVICE")].concat()
}

fn volume_types(pod: &Pod) -> Vec<String> {
    let found = pod.in_volumes(|source| !has_word(SAFE_VOLUMES, source));
    found.say(|it| format!("{} restricted volume {} {}", it.who_uses(), plural("type", it.values.len()), it.quoted()))
}

fn non_root(pod: &Pod) -> Vec<String> {
    let root = pod.anywhere(|context| when(context["runAsNonRoot"] == false));
    pod.or_unset(root.must("not set securityContext.runAsNonRoot=false"), "runAsNonRoot", "runAsNonRoot=true")
}

fn root_user(pod: &Pod) -> Vec<String> {
    pod.anywhere(|context| when(context["runAsUser"] == 0)).must("not set runAsUser=0")
}

fn stated_seccomp(pod: &Pod) -> Vec<String> {
    let wanted = r#"seccompProfile.type to "RuntimeDefault" or "Localhost""#;
    if pod.is_linux() { pod.or_unset(unconfined_seccomp(pod), "seccompProfile", wanted) } else { Vec::new() }
}

// Shared by both levels.

fn added_beyond(pod: &Pod, allowed: &str) -> Vec<String> {
    let found = pod.in_contexts(|context| {
        let added = items(&context["capabilities"]["add"]).iter();
        added.flat_map(|name| other_than(name, |name| has_word(allowed, name))).collect()
    });
    found.say(|it| format!("{} must not include {} in securityContext.capabilities.add", it.who(), it.quoted()))
}

fn unconfined_seccomp(pod: &Pod) -> Vec<String> {
    let found = pod.anywhere(|context| unconfined(&context["seccompProfile"]["type"]));
    found.say(|it| format!("{} must not set securityContext.seccompProfile.type to {}", it.who(), it.quoted()))
}

fn unconfined(profile: &Value) -> Vec<String> {
    other_than(profile, |name| ["RuntimeDefault", "Localhost"].contains(&name))
}

/// The value, if it is set and not allowed.
fn other_than(value: &Value, is_allowed: impl Fn(&str) -> bool) -> Vec<String> {
    value.as_str().filter(|text| !is_allowed(text)).map(String::from).into_iter().collect()
}

/// A fault that has no value to show.
fn when(is_wrong: bool) -> Vec<String> {
    is_wrong.then(String::new).into_iter().collect()
}

fn has_word(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

struct Pod<'a> {
    annotations: &'a Value,
    spec: &'a Value,
    standard: Standard,
}

/// Each search takes a function that gives the wrong values in one place.
impl Pod<'_> {
    fn is_held_to(&self, level: Level, since: u32) -> bool {
        self.standard.level >= level && self.standard.version >= since
    }

    fn is_linux(&self) -> bool {
        self.spec["os"]["name"] != "windows" || self.standard.version < 25
    }

    fn allows(&self, allowed: Allowed, word: &str) -> bool {
        allowed.iter().any(|(since, words)| self.standard.version >= *since && has_word(words, word))
    }

    /// In the security contexts of the pod and of its containers.
    fn anywhere(&self, wrong: impl Fn(&Value) -> Vec<String>) -> Found {
        let mut found = Found::called("pod".into(), 1, wrong(&self.spec["securityContext"]));
        found.add(self.in_contexts(wrong));
        found
    }

    fn in_contexts(&self, wrong: impl Fn(&Value) -> Vec<String>) -> Found {
        self.in_containers(|container| wrong(&container["securityContext"]))
    }

    fn in_containers(&self, wrong: impl Fn(&Value) -> Vec<String>) -> Found {
        Found::among("container", containers(self.spec), wrong)
    }

    fn in_volumes(&self, is_wrong: impl Fn(&str) -> bool) -> Found {
        Found::among("volume", items(&self.spec["volumes"]).iter(), |volume| {
            let fields = volume.as_object().into_iter().flat_map(|fields| fields.keys());
            fields.filter(|field| *field != "name" && is_wrong(field)).cloned().collect()
        })
    }

    /// The older way to name a profile. One on the node is always allowed.
    fn annotated(&self, key_part: &str, allowed: &[&str]) -> Found {
        let is_allowed = |profile: &str| allowed.contains(&profile) || profile.starts_with("localhost/");
        let all = self.annotations.as_object().into_iter().flatten();
        let wrong = all.filter(|(key, profile)| key.contains(key_part) && !is_allowed(text(profile)));
        let wrong: Vec<_> = wrong.map(|(key, profile)| format!("{key}={profile}")).collect();
        Found::called(plural("annotation", wrong.len()), wrong.len(), wrong)
    }

    /// If nothing is set wrongly, finds the containers that leave `field` open, as the pod does.
    fn or_unset(&self, set_wrongly: Vec<String>, field: &str, wanted: &str) -> Vec<String> {
        if !set_wrongly.is_empty() || self.spec["securityContext"].get(field).is_some() {
            return set_wrongly;
        }
        let found = self.in_contexts(|context| when(context.get(field).is_none()));
        found.say(|it| format!("pod or {} must set securityContext.{wanted}", it.who()))
    }
}
