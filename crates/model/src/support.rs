//! Which fields of a pod's spec skiff acts on. A field that is not named here is reported to the user.

use serde_json::Value;

use crate::FieldPath;

/// A field that a pod sets and that skiff does not act on.
#[derive(Debug, PartialEq, Eq)]
pub struct Unsupported {
    /// From the pod's spec, as in `containers[0].livenessProbe`.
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
    Holds,
    /// Decided for each field of this object, or of this list's items. One that is not named holds the pod.
    Parts(&'static [(&'static str, Support)]),
}
use Support::{Holds, Ignored, Only, Parts, Works};

const POD: &[(&str, Support)] = &[
    ("activeDeadlineSeconds", Ignored),
    ("affinity", Parts(AFFINITY)),
    ("automountServiceAccountToken", Only("false")),
    ("containers", Parts(CONTAINER)),
    ("dnsConfig", Ignored),
    // With no Services there are no cluster names, and these policies all ask the host's resolver.
    ("dnsPolicy", Only("ClusterFirst")),
    // There are no Services, so both values give the same environment.
    ("enableServiceLinks", Works),
    ("ephemeralContainers", Ignored),
    ("hostAliases", Ignored),
    ("hostUsers", Holds),
    ("hostname", Works),
    ("hostnameOverride", Ignored),
    ("imagePullSecrets", Ignored),
    ("nodeName", Works),
    ("nodeSelector", Works),
    ("os", Parts(&[("name", Only("linux"))])),
    ("overhead", Works),
    ("preemptionPolicy", Only("PreemptLowerPriority")),
    ("priority", Only("0")),
    ("priorityClassName", Ignored),
    ("readinessGates", Ignored),
    ("resources", Ignored),
    ("restartPolicy", Works),
    ("schedulerName", Works),
    ("schedulingGates", Works),
    ("serviceAccount", Only("default")),
    ("serviceAccountName", Only("default")),
    ("setHostnameAsFQDN", Only("false")),
    ("subdomain", Ignored),
    ("terminationGracePeriodSeconds", Works),
    ("tolerations", Works),
    ("topologySpreadConstraints", Ignored),
    ("volumes", Parts(&[("name", Works), ("projected", Ignored)])),
];

const AFFINITY: &[(&str, Support)] = &[
    (
        "nodeAffinity",
        Parts(&[
            ("requiredDuringSchedulingIgnoredDuringExecution", Works),
            ("preferredDuringSchedulingIgnoredDuringExecution", Ignored),
        ]),
    ),
    ("podAffinity", Ignored),
    ("podAntiAffinity", Ignored),
];

const CONTAINER: &[(&str, Support)] = &[
    ("args", Works),
    ("command", Works),
    ("env", Parts(&[("name", Works), ("value", Works), ("valueFrom", Parts(&[("fieldRef", Works)]))])),
    ("image", Works),
    ("imagePullPolicy", Works),
    ("lifecycle", Ignored),
    ("livenessProbe", Ignored),
    ("name", Works),
    ("ports", Parts(PORT)),
    ("readinessProbe", Ignored),
    ("resizePolicy", Ignored),
    ("resources", Parts(&[("limits", Works), ("requests", Works)])),
    ("startupProbe", Ignored),
    ("stdin", Works),
    ("stdinOnce", Works),
    ("terminationMessagePath", Only("/dev/termination-log")),
    ("terminationMessagePolicy", Only("File")),
    ("tty", Works),
    ("volumeMounts", Ignored),
    ("workingDir", Works),
];

const PORT: &[(&str, Support)] =
    &[("containerPort", Works), ("hostIP", Ignored), ("hostPort", Ignored), ("name", Works), ("protocol", Works)];

fn visit(value: &Value, support: &Support, path: &FieldPath, found: &mut Vec<Unsupported>) {
    match (support, value) {
        (Works, _) => {}
        (Parts(_), Value::Array(items)) => {
            items.iter().enumerate().for_each(|(index, item)| visit(item, support, &path.item(index), found));
        }
        (Parts(parts), Value::Object(fields)) => {
            for (name, value) in fields {
                let support = parts.iter().find(|(known, _)| known == name).map_or(&Holds, |(_, support)| support);
                visit(value, support, &path.field(name), found);
            }
        }
        _ if is_unset(value) => {}
        (Only(default), Value::String(text)) if text == default => {}
        (Only(default), Value::Bool(_) | Value::Number(_)) if value.to_string().as_str() == *default => {}
        _ => found.push(Unsupported { path: path.to_string(), holds_pod: matches!(support, Holds) }),
    }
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
    fn a_probe_is_reported_and_a_volume_also_holds_the_pod() {
        let spec = json!({"containers": [{}, {"livenessProbe": {"exec": {}}}], "volumes": [{"nfs": {"path": "/"}}]});
        let found: Vec<_> = unsupported_pod_fields(&spec).into_iter().map(|f| (f.path, f.holds_pod)).collect();
        assert_eq!(found, [("containers[1].livenessProbe".into(), false), ("volumes[0].nfs".into(), true)]);
    }
}
