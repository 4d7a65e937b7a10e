//! Pod Security Admission: a namespace's labels choose the standard that its pods are held to.

mod checks;
mod found;

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;
use skiff_store::{Key, Selection};

use self::checks::Violation;
use super::Remarks;
use crate::ApiServer;
use crate::kinds::{Check, Subresource, Verdict, text};

const PREFIX: &str = "pod-security.kubernetes.io";
/// Each mode's labels: for the level, and for the version.
const ENFORCE: Mode = ["pod-security.kubernetes.io/enforce", "pod-security.kubernetes.io/enforce-version"];
const AUDIT: Mode = ["pod-security.kubernetes.io/audit", "pod-security.kubernetes.io/audit-version"];
const WARN: Mode = ["pod-security.kubernetes.io/warn", "pod-security.kubernetes.io/warn-version"];
const LEVELS: [(&str, Level); 3] =
    [("privileged", Level::Privileged), ("baseline", Level::Baseline), ("restricted", Level::Restricted)];
const LATEST: u32 = u32::MAX;
/// So many existing pods are checked when a namespace becomes stricter.
const MOST_PODS: usize = 3000;

type Mode = [&'static str; 2];

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Privileged,
    Baseline,
    Restricted,
}

#[derive(Clone, Copy, PartialEq)]
struct Standard {
    level: Level,
    /// The `x` of `v1.x`.
    version: u32,
}

/// Only a pod is ever refused. A workload gets the warning that its pods would.
pub fn check(
    server: &ApiServer,
    (collection, part): (&str, Option<Subresource>),
    (new, old): (&Value, Option<&Value>),
    remarks: &mut Remarks,
) -> Verdict {
    let pod = match (collection, part) {
        ("namespaces", None) if let Some(old) = old => {
            warn_of_pods(server, new, old, remarks);
            return Ok(());
        }
        ("pods", None | Some(Subresource::EphemeralContainers)) => new,
        ("podtemplates", None) => &new["template"],
        ("cronjobs.batch", None) => &new["spec"]["jobTemplate"]["spec"]["template"],
        ("daemonsets.apps" | "deployments.apps" | "replicasets.apps" | "statefulsets.apps", None)
        | ("jobs.batch" | "replicationcontrollers", None) => &new["spec"]["template"],
        _ => return Ok(()),
    };
    let Some(namespace) = server.store.get(&Key::new("namespaces", "", text(&new["metadata"]["namespace"]))) else {
        return Ok(());
    };
    let [enforce, audit, mut warn] = [ENFORCE, AUDIT, WARN].map(|mode| Standard::of(mode, |it| namespace.label(it)));
    if namespace.label(WARN[0]).is_none() {
        let version = if namespace.label(WARN[1]).is_some() { warn.version } else { enforce.version };
        warn = Standard { version, ..enforce };
    }
    let is_pod = collection == "pods";
    // A pod that was let in before the namespace became stricter can still be labelled, and lose its finalizers.
    if is_pod && old.is_some_and(|old| images(old).eq(images(new))) {
        return Ok(());
    }
    if let Some(why) = audit.objection(pod) {
        remarks.annotations.push((format!("{PREFIX}/audit-violations"), format!("would violate {why}")));
    }
    if is_pod && enforce.level != Level::Privileged {
        remarks.annotations.push((format!("{PREFIX}/enforce-policy"), enforce.to_string()));
        enforce.objection(pod).map_or(Ok(()), |why| Err(format!("violates {why}")))?;
    }
    remarks.warnings.extend(warn.objection(pod).map(|why| format!("would violate {why}")));
    Ok(())
}

fn images(pod: &Value) -> impl Iterator<Item = &Value> {
    checks::containers(&pod["spec"]).map(|container| &container["image"])
}

/// Names the pods that are there already, and that a stricter namespace would not let in.
fn warn_of_pods(server: &ApiServer, new: &Value, old: &Value, remarks: &mut Remarks) {
    let [now, before] = [new, old].map(|it| Standard::of(ENFORCE, |label| it["metadata"]["labels"][label].as_str()));
    if now.level == Level::Privileged || (now.version == before.version && now.level <= before.level) {
        return;
    }
    let name = text(&new["metadata"]["name"]);
    let all = Selection { collection: "pods".into(), namespace: Some(name.into()), ..Selection::default() };
    let pods = server.store.list(&all, None, None).map(|page| page.objects).unwrap_or_default();
    if pods.len() > MOST_PODS {
        let checked = format!("the first {MOST_PODS} of {} existing pods", pods.len());
        remarks.warnings.push(format!("new PodSecurity enforce level only checked against {checked}"));
    }
    let mut alike = BTreeMap::<String, Vec<&str>>::new();
    for pod in pods.iter().take(MOST_PODS) {
        let violations = checks::violations(&serde_json::from_slice(&pod.lean_json()).unwrap_or_default(), now);
        let reasons: Vec<_> = violations.iter().map(|violation| violation.reason).collect();
        alike.entry(reasons.join(", ")).or_default().push(pod.key.name());
    }
    alike.remove("");
    let lines = alike.iter().map(|(reasons, pods)| match pods.len() - 1 {
        0 => format!("{}: {reasons}", pods[0]),
        1 => format!("{} (and 1 other pod): {reasons}", pods[0]),
        others => format!("{} (and {others} other pods): {reasons}", pods[0]),
    });
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    let heading = format!("existing pods in namespace {name:?} violate the new PodSecurity enforce level \"{now}\"");
    remarks.warnings.extend((!lines.is_empty()).then_some(heading).into_iter().chain(lines));
}

/// The rule for a namespace's labels.
pub fn validate_labels(labels: &Check) {
    for [level, version] in [ENFORCE, AUDIT, WARN].map(|mode| mode.map(|label| labels.key(label))) {
        if level.is_set() && parse_level(level.text()).is_none() {
            level.invalid("must be one of privileged, baseline, restricted");
        }
        if version.is_set() && parse_version(version.text()).is_none() {
            version.invalid(r#"must be "latest" or "v1.x""#);
        }
    }
}

impl Standard {
    fn of<'a>([level, version]: Mode, label: impl Fn(&str) -> Option<&'a str>) -> Standard {
        Standard {
            level: label(level).map_or(Level::Privileged, |name| parse_level(name).unwrap_or(Level::Restricted)),
            version: label(version).and_then(parse_version).unwrap_or(LATEST),
        }
    }

    fn objection(self, pod: &Value) -> Option<String> {
        let violations = checks::violations(pod, self).into_iter();
        let each: Vec<_> = violations.map(|Violation { reason, detail }| format!("{reason} ({detail})")).collect();
        (!each.is_empty()).then(|| format!("PodSecurity \"{self}\": {}", each.join(", ")))
    }
}

fn parse_level(name: &str) -> Option<Level> {
    LEVELS.iter().find(|(known, _)| *known == name).map(|(_, level)| *level)
}

fn parse_version(name: &str) -> Option<u32> {
    let minor = name.strip_prefix("v1.").and_then(|minor| minor.parse().ok());
    minor.filter(|minor| name == format!("v1.{minor}")).or((name == "latest").then_some(LATEST))
}

impl fmt::Display for Standard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (level, _) = LEVELS[self.level as usize];
        if self.version == LATEST { write!(f, "{level}:latest") } else { write!(f, "{level}:v1.{}", self.version) }
    }
}
