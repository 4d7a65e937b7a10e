//! LimitRange: default requests and limits for containers, and bounds for containers, pods and claims.

use serde::Deserialize;
use serde_json::Value;
use skiff_model::{Quantity, Resources};

use crate::ApiServer;
use crate::kinds::{Verdict, items, items_mut, text};

#[derive(Deserialize)]
pub struct LimitRange {
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    limits: Option<Vec<Limit>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Limit {
    r#type: String,
    min: Resources,
    max: Resources,
    default: Resources,
    default_request: Resources,
    max_limit_request_ratio: Resources,
}

/// Gives a new pod's containers the amounts that they leave open, and says so in an annotation.
pub fn give_defaults(server: &ApiServer, pod: &mut Value) {
    let (ranges, namespace) = (server.admission.limit_ranges.read(&server.store), namespace_of(pod).to_owned());
    let limits = ranges.in_namespace(&namespace).flat_map(|range| range.spec.limits.iter().flatten());
    let mut notes = Vec::new();
    for limit in limits.filter(|limit| limit.r#type == "Container") {
        for (list, what) in [("containers", "container"), ("initContainers", "init container")] {
            for container in items_mut(&mut pod["spec"], list) {
                for (side, word, defaults) in
                    [("requests", "request", &limit.default_request), ("limits", "limit", &limit.default)]
                {
                    let given = fill_amounts(&mut container["resources"], side, defaults).join(", ");
                    if !given.is_empty() {
                        notes.push(format!("{given} {word} for {what} {}", text(&container["name"])));
                    }
                }
            }
        }
    }
    if !notes.is_empty() {
        let note = format!("LimitRanger plugin set: {}", notes.join("; "));
        pod["metadata"]["annotations"]["kubernetes.io/limit-ranger"] = note.into();
    }
}

/// Returns the resources that were not set.
fn fill_amounts<'a>(resources: &mut Value, side: &str, defaults: &'a Resources) -> Vec<&'a str> {
    let open: Vec<_> = defaults.iter().filter(|(name, _)| resources[side].get(name).is_none()).collect();
    open.iter().for_each(|(name, amount)| resources[side][name] = amount.to_string().into());
    open.into_iter().map(|(name, _)| name).collect()
}

/// For a pod or a claim.
pub fn check(server: &ApiServer, object: &Value) -> Verdict {
    let (ranges, spec) = (server.admission.limit_ranges.read(&server.store), &object["spec"]);
    let stated = |holder: &Value, side| Resources::deserialize(&holder["resources"][side]).unwrap_or_default();
    let mut breaches = Vec::new();
    for limit in ranges.in_namespace(namespace_of(object)).flat_map(|range| range.spec.limits.iter().flatten()) {
        match (limit.r#type.as_str(), text(&object["kind"])) {
            ("Container", "Pod") => {
                for container in items(&spec["containers"]).iter().chain(items(&spec["initContainers"])) {
                    breaches.extend(limit.breaches(&stated(container, "requests"), Some(&stated(container, "limits"))));
                }
            }
            ("Pod", "Pod") => {
                let [requests, limits] = ["requests", "limits"].map(|side| Resources::of_pod(spec, side));
                breaches.extend(limit.breaches(&requests, Some(&limits)));
            }
            ("PersistentVolumeClaim", "PersistentVolumeClaim") => {
                breaches.extend(limit.breaches(&stated(spec, "requests"), None));
            }
            _ => {}
        }
    }
    match &breaches[..] {
        [] => Ok(()),
        [only] => Err(only.clone()),
        several => Err(format!("[{}]", several.join(", "))),
    }
}

impl Limit {
    /// `limits` is `None` for a claim, which is judged by its request alone.
    fn breaches(&self, requests: &Resources, limits: Option<&Resources>) -> Vec<String> {
        let find = |amounts: &Resources, name| amounts.iter().find(|it| it.0 == name).map(|(_, amount)| amount);
        let request = |name| ("request", find(requests, name));
        let limit = |name| ("limit", limits.and_then(|limits| find(limits, name)));
        let per = &self.r#type;
        let too_small = self.min.iter().filter_map(|(name, least)| {
            let why = beyond(request(name), limit(name), |amount| amount < least)?;
            Some(format!("minimum {name} usage per {per} is {least}{why}"))
        });
        let too_large = self.max.iter().filter_map(|(name, most)| {
            let needed = if limits.is_some() { limit(name) } else { request(name) };
            let why = beyond(needed, request(name), |amount| amount > most)?;
            Some(format!("maximum {name} usage per {per} is {most}{why}"))
        });
        let too_far_apart = self.max_limit_request_ratio.iter().filter_map(|(name, most)| {
            let why = match (requests.get(name).milli() as f64, limits?.get(name).milli() as f64) {
                (0.0, _) => "no request is specified or request is 0".into(),
                (_, 0.0) => "no limit is specified or limit is 0".into(),
                (request, limit) if limit * 1000.0 <= request * most.milli() as f64 => return None,
                (request, limit) => format!("provided ratio is {:.6}", limit / request),
            };
            Some(format!("{name} max limit to request ratio per {per} is {most}, but {why}"))
        });
        too_small.chain(too_large).chain(too_far_apart).collect()
    }
}

/// A request or a limit: which of them, and its amount if it is set.
type Side = (&'static str, Option<Quantity>);

/// How a sentence about a bound ends, if `needed` is not set or either side is out of bounds.
fn beyond(needed: Side, other: Side, is_out: impl Fn(Quantity) -> bool) -> Option<String> {
    if needed.1.is_none() {
        return Some(format!(".  No {} is specified", needed.0));
    }
    let mut sides = [needed, other].into_iter();
    sides.find_map(|(side, amount)| Some(format!(", but {side} is {}", amount.filter(|it| is_out(*it))?)))
}

fn namespace_of(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}
