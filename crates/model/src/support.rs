//! Which fields of a pod's spec skiff acts on. A field that is not named here is reported to the user.

use serde_json::Value;

use crate::FieldPath;

/// A field that a pod sets and that skiff does not act on.
#[derive(Debug, PartialEq, Eq)]
pub struct Unsupported {
    /// From the pod's spec, as in `volumes[0].nfs`.
    pub path: String,
    /// Without this field the pod would compute something else, or be less confined than it asks: it must not start.
    pub holds_pod: bool,
}

/// Lists what `spec`, a PodSpec, asks for in vain.
pub fn unsupported_pod_fields(spec: &Value) -> Vec<Unsupported> {
    let mut found = Vec::new();
    visit(spec, &Parts(POD), &FieldPath::Root, &mut found);
    found
}

enum Support {
    Works,
    /// The pod runs as if the field were not set.
    Ignored,
    /// Only this value, the default, describes what skiff does. The pod runs with any other.
    Only(&'static str),
    /// Any value but these holds the pod.
    Needs(&'static [&'static str]),
    Holds,
    /// Decided for each field of this object, or of this list's items. One that is not named holds the pod. A name
    /// that ends in `*` stands for all that start so.
    Parts(&'static [(&'static str, Support)]),
}
use Support::{Holds, Ignored, Needs, Only, Parts, Works};

const POD: &[(&str, Support)] = &[
    ("activeDeadlineSeconds", Works),
    ("affinity", Works),
    ("automountServiceAccountToken", Works),
    ("containers", Parts(CONTAINER)),
    ("dnsConfig", Works),
    ("dnsPolicy", Works),
    ("enableServiceLinks", Works),
    ("ephemeralContainers", Parts(CONTAINER)),
    ("hostAliases", Works),
    ("hostIPC", Works),
    ("hostNetwork", Works),
    ("hostPID", Works),
    ("hostUsers", Needs(&["true"])),
    ("hostname", Works),
    ("hostnameOverride", Ignored),
    ("imagePullSecrets", Works),
    ("initContainers", Parts(CONTAINER)),
    ("nodeName", Works),
    ("nodeSelector", Works),
    ("os", Parts(&[("name", Only("linux"))])),
    ("overhead", Works),
    ("preemptionPolicy", Works),
    ("priority", Works),
    ("priorityClassName", Works),
    ("readinessGates", Works),
    ("resources", Ignored),
    ("restartPolicy", Works),
    ("runtimeClassName", Works),
    ("schedulerName", Works),
    ("schedulingGates", Works),
    ("securityContext", Parts(SECURITY)),
    ("serviceAccount", Works),
    ("serviceAccountName", Works),
    ("setHostnameAsFQDN", Works),
    ("shareProcessNamespace", Works),
    ("subdomain", Works),
    ("terminationGracePeriodSeconds", Works),
    ("tolerations", Works),
    ("topologySpreadConstraints", Works),
    ("volumes", Parts(VOLUME)),
];

const CONTAINER: &[(&str, Support)] = &[
    ("args", Works),
    ("command", Works),
    (
        "env",
        Parts(&[
            ("name", Works),
            ("value", Works),
            (
                "valueFrom",
                Parts(&[
                    ("configMapKeyRef", Works),
                    ("fieldRef", Works),
                    ("resourceFieldRef", Works),
                    ("secretKeyRef", Works),
                ]),
            ),
        ]),
    ),
    ("envFrom", Works),
    ("image", Works),
    ("imagePullPolicy", Works),
    ("lifecycle", Parts(&[("postStart", Works), ("preStop", Works), ("stopSignal", Ignored)])),
    ("livenessProbe", Works),
    ("name", Works),
    ("ports", Works),
    ("readinessProbe", Works),
    ("resizePolicy", Works),
    ("resources", Parts(&[("limits", Parts(LIMITS)), ("requests", Works)])),
    ("restartPolicy", Works),
    ("securityContext", Parts(SECURITY)),
    ("startupProbe", Works),
    ("stdin", Works),
    ("stdinOnce", Works),
    ("targetContainerName", Works),
    ("terminationMessagePath", Works),
    ("terminationMessagePolicy", Works),
    ("tty", Works),
    (
        "volumeMounts",
        Parts(&[
            ("mountPath", Works),
            ("mountPropagation", Works),
            ("name", Works),
            ("readOnly", Works),
            ("recursiveReadOnly", Needs(&["Disabled", "IfPossible"])),
            ("subPath", Works),
            ("subPathExpr", Works),
        ]),
    ),
    ("workingDir", Works),
];

const LIMITS: &[(&str, Support)] = &[("hugepages-*", Holds), ("*", Works)];

/// Of a pod and of a container.
const SECURITY: &[(&str, Support)] = &[
    ("allowPrivilegeEscalation", Works),
    ("appArmorProfile", Parts(&[("type", Needs(&["Unconfined"]))])),
    ("capabilities", Works),
    ("fsGroup", Works),
    ("fsGroupChangePolicy", Works),
    ("privileged", Works),
    ("procMount", Needs(&["Default"])),
    ("readOnlyRootFilesystem", Works),
    ("runAsGroup", Works),
    ("runAsNonRoot", Works),
    ("runAsUser", Works),
    ("seLinuxChangePolicy", Ignored),
    ("seLinuxOptions", Ignored),
    ("seccompProfile", Works),
    ("supplementalGroups", Works),
    ("supplementalGroupsPolicy", Needs(&["Merge"])),
    ("sysctls", Works),
    ("windowsOptions", Ignored),
];

const VOLUME: &[(&str, Support)] = &[
    ("configMap", Works),
    ("downwardAPI", Works),
    ("emptyDir", Parts(&[("medium", Needs(&["", "Memory"])), ("sizeLimit", Works)])),
    ("ephemeral", Works),
    ("hostPath", Works),
    ("name", Works),
    ("persistentVolumeClaim", Works),
    (
        "projected",
        Parts(&[
            ("defaultMode", Works),
            (
                "sources",
                Parts(&[
                    ("configMap", Works),
                    ("downwardAPI", Works),
                    ("secret", Works),
                    ("serviceAccountToken", Works),
                ]),
            ),
        ]),
    ),
    ("secret", Works),
];

fn visit(value: &Value, support: &Support, path: &FieldPath, found: &mut Vec<Unsupported>) {
    match (support, value) {
        (Works, _) => {}
        (Parts(_), Value::Array(items)) => {
            items.iter().enumerate().for_each(|(index, item)| visit(item, support, &path.item(index), found));
        }
        (Parts(parts), Value::Object(fields)) => {
            for (name, value) in fields {
                let fits = |known: &str| known.strip_suffix('*').map_or(known == name, |start| name.starts_with(start));
                let support = parts.iter().find(|(known, _)| fits(known)).map_or(&Holds, |(_, support)| support);
                visit(value, support, &path.field(name), found);
            }
        }
        _ if is_unset(value) => {}
        (Only(default), _) if spells(value, default) => {}
        (Needs(allowed), _) if allowed.iter().any(|word| spells(value, word)) => {}
        _ => found.push(Unsupported { path: path.to_string(), holds_pod: matches!(support, Holds | Needs(_)) }),
    }
}

fn spells(value: &Value, word: &str) -> bool {
    value.as_str().map_or_else(|| value.to_string().as_str() == word, |text| text == word)
}

fn is_unset(value: &Value) -> bool {
    value.is_null()
        || value.as_object().is_some_and(|map| map.is_empty())
        || value.as_array().is_some_and(Vec::is_empty)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_are_not_reported() {
        let spec = json!({"dnsPolicy": "ClusterFirst", "priority": 0, "securityContext": {},
            "containers": [{"name": "a", "resources": {}, "terminationMessagePolicy": "File"}]});
        assert_eq!(unsupported_pod_fields(&spec), []);
    }

    #[test]
    fn a_stop_signal_is_reported_and_a_network_volume_also_holds_the_pod() {
        let spec =
            json!({"containers": [{}, {"lifecycle": {"stopSignal": "SIGHUP"}}], "volumes": [{"nfs": {"path": "/"}}]});
        let found: Vec<_> = unsupported_pod_fields(&spec).into_iter().map(|f| (f.path, f.holds_pod)).collect();
        assert_eq!(found, [("containers[1].lifecycle.stopSignal".into(), false), ("volumes[0].nfs".into(), true)]);
    }
}
