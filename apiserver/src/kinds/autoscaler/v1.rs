//! `autoscaling/v1` has a field only for CPU. The rest travels in annotations, so that a round trip loses nothing.

use serde_json::{Map, Value, json};
use skiff_schema::{Extent, builtin, canonicalize};

use super::{SOURCES, USUAL_CPU_PERCENT, cpu_metric};
use crate::kinds::json::{fill, items, push, remove, restore, text};

const METRICS: &str = "autoscaling.alpha.kubernetes.io/metrics";
const BEHAVIOR: &str = "autoscaling.alpha.kubernetes.io/behavior";
const CURRENT_METRICS: &str = "autoscaling.alpha.kubernetes.io/current-metrics";
const CONDITIONS: &str = "autoscaling.alpha.kubernetes.io/conditions";

/// The two lists of metrics: the field that holds a metric's amounts in v2, with which their names start in v1.
const TARGET: &str = "target";
const CURRENT: &str = "current";

pub fn defaults(scaler: &mut Value) {
    if scaler["metadata"]["annotations"].get(METRICS).is_none() {
        fill(&mut scaler["spec"], "targetCPUUtilizationPercentage", USUAL_CPU_PERCENT);
    }
}

/// Two of the annotations are parts of the spec.
pub fn keep_spec(new: &mut Value, old: &Value) {
    for key in [METRICS, BEHAVIOR] {
        restore(&mut new["metadata"]["annotations"], &old["metadata"]["annotations"], key);
    }
    if new["metadata"]["annotations"].is_null() {
        remove(&mut new["metadata"], "annotations");
    }
}

pub fn from_v2(mut scaler: Value) -> Value {
    let (cpu, others): (Vec<_>, Vec<_>) =
        items(&scaler["spec"]["metrics"]).iter().partition(|metric| cpu_percent(metric, TARGET).is_some());
    let current = items(&scaler["status"]["currentMetrics"]);
    let list = |metrics: Vec<Value>| Some(Value::from(metrics)).filter(|list| !items(list).is_empty());
    let carried = [
        (METRICS, list(others.iter().chain(cpu.iter().skip(1)).map(|it| flatten(it, TARGET)).collect())),
        (BEHAVIOR, scaler["spec"].get("behavior").map(|behavior| respell(behavior, str::to_uppercase))),
        (CURRENT_METRICS, list(current.iter().map(|metric| flatten(metric, CURRENT)).collect())),
        (CONDITIONS, scaler["status"].get("conditions").cloned()),
    ];
    let additions = json!({
        "metadata": {"annotations": Value::from_iter(carried.map(|(key, it)| (key, it.map(|it| it.to_string()))))},
        "spec": {"targetCPUUtilizationPercentage": cpu.first().and_then(|metric| cpu_percent(metric, TARGET))},
        "status": {"currentCPUUtilizationPercentage": current.iter().find_map(|metric| cpu_percent(metric, CURRENT))},
    });
    json_patch::merge(&mut scaler, &additions);
    scaler
}

/// An annotation that does not hold what it should is dropped, as Kubernetes drops it.
pub fn to_v2(mut scaler: Value) -> Value {
    let schema = builtin("io.k8s.api.autoscaling.v2.HorizontalPodAutoscaler");
    for key in [METRICS, BEHAVIOR, CURRENT_METRICS, CONDITIONS] {
        let written = scaler["metadata"].get_mut("annotations").and_then(|all| remove(all, key));
        let Some(carried) = written.and_then(|it| serde_json::from_str::<Value>(text(&it)).ok()) else { continue };
        let metrics = |amounts| items(&carried).iter().map(|metric| nest(metric, amounts)).collect::<Value>();
        let (part, field, value) = match key {
            METRICS => ("spec", "metrics", metrics(TARGET)),
            BEHAVIOR => ("spec", "behavior", respell(&carried, str::to_lowercase)),
            CURRENT_METRICS => ("status", "currentMetrics", metrics(CURRENT)),
            _ => ("status", "conditions", carried.clone()),
        };
        let mut trial = json!({part: {field: value}});
        if canonicalize(&mut trial, &schema, Extent::Whole).is_ok()
            && let Some(value) = remove(&mut trial[part], field)
        {
            scaler[part][field] = value;
        }
    }
    if let Some(percent) = remove(&mut scaler["spec"], "targetCPUUtilizationPercentage") {
        push(&mut scaler["spec"], "metrics", cpu_metric(&percent));
    }
    if let Some(percent) = remove(&mut scaler["status"], "currentCPUUtilizationPercentage")
        && scaler["status"]["currentMetrics"].is_null()
    {
        let cpu = json!({"name": "cpu", "current": {"averageUtilization": percent}});
        scaler["status"]["currentMetrics"] = json!([{"type": "Resource", "resource": cpu}]);
    }
    super::defaults(&mut scaler);
    scaler
}

fn cpu_percent<'a>(metric: &'a Value, amounts: &str) -> Option<&'a Value> {
    metric["resource"][amounts].get("averageUtilization").filter(|_| metric["resource"]["name"] == "cpu")
}

/// The fields of a metric's source: the path in v2, and the name in v1.
fn names(source: &str, amounts: &'static str) -> [([&'static str; 2], String); 5] {
    let average = if source == "object" { "averageValue".into() } else { format!("{amounts}AverageValue") };
    [
        (["metric", "name"], "metricName".into()),
        (["metric", "selector"], if source == "external" { "metricSelector" } else { "selector" }.into()),
        ([amounts, "value"], format!("{amounts}Value")),
        ([amounts, "averageValue"], average),
        ([amounts, "averageUtilization"], format!("{amounts}AverageUtilization")),
    ]
}

fn flatten(metric: &Value, amounts: &'static str) -> Value {
    convert(metric, |field, source| {
        let moved = names(field, amounts).map(|([outer, inner], name)| (name, source[outer][inner].clone()));
        let mut flat =
            json!({"name": source["name"], "container": source["container"], "target": source["describedObject"]});
        json_patch::merge(&mut flat, &Value::from_iter(moved));
        flat
    })
}

fn nest(metric: &Value, amounts: &'static str) -> Value {
    convert(metric, |field, flat| {
        let mut source =
            json!({"name": flat["name"], "container": flat["container"], "describedObject": flat["target"]});
        for ([outer, inner], name) in names(field, amounts) {
            source[outer][inner] = flat[name].clone();
        }
        let goal = &mut source[amounts];
        // v1 writes a zero for the value of an object that has only an average.
        if goal["value"] == "0" && !goal["averageValue"].is_null() {
            goal["value"] = Value::Null;
        }
        let types = [("averageUtilization", "Utilization"), ("averageValue", "AverageValue")];
        goal["type"] =
            types.iter().find(|(name, _)| !goal[name].is_null()).map_or("Value", |(_, r#type)| r#type).into();
        source
    })
}

/// `metric` with its source, whichever that is, converted. What comes out null is left out.
fn convert(metric: &Value, convert: impl Fn(&str, &Value) -> Value) -> Value {
    let mut converted = json!({"type": metric["type"]});
    for (_, field, _) in SOURCES.iter().filter(|(_, field, _)| metric.get(field).is_some()) {
        json_patch::merge(&mut converted[field], &convert(field, &metric[field]));
    }
    converted
}

/// In its annotation a behaviour has keys that start with a capital.
fn respell(value: &Value, first_letter: fn(&str) -> String) -> Value {
    let key = |key: &str| key.split_at_checked(1).map_or(key.to_owned(), |(first, rest)| first_letter(first) + rest);
    match value {
        Value::Object(fields) => {
            Map::from_iter(fields.iter().map(|(name, it)| (key(name), respell(it, first_letter)))).into()
        }
        Value::Array(items) => items.iter().map(|item| respell(item, first_letter)).collect(),
        other => other.clone(),
    }
}
