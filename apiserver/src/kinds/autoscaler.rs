//! HorizontalPodAutoscaler. It is stored as `autoscaling/v2` has it, and `v1` is another view of that.

mod v1;

use serde_json::{Value, json};
use skiff_model::{Quantity, Timestamp};
use skiff_schema::builtin;

use super::kind::Alias;
use super::{Check, Column, Kind, Rules, Subresource, fill, items, text};
use crate::validation::path_segment;

/// Each type of metric, the field that describes it, and whether anything in skiff measures it.
const SOURCES: [(&str, &str, bool); 5] = [
    ("ContainerResource", "containerResource", true),
    ("External", "external", false),
    ("Object", "object", false),
    ("Pods", "pods", false),
    ("Resource", "resource", true),
];
const USUAL_CPU_PERCENT: i64 = 80;

pub fn kind() -> Kind {
    Kind { rules: Rules { defaults, validate, warnings, ..Rules::PLAIN }, ..either("v2") }
}

pub fn v1_kind() -> Kind {
    let stored = kind();
    let alias = Alias {
        stored_api_version: "autoscaling/v2",
        stored_schema: stored.schema,
        to_stored: v1::to_v2,
        from_stored: v1::from_v2,
    };
    let rules = Rules {
        defaults: v1::defaults,
        confine_status: v1::keep_spec,
        validate: |scaler, old| validate(&scaler.showing(&v1::to_v2(scaler.value.clone())), old),
        warnings: |scaler| warnings(&v1::to_v2(scaler.clone())),
        ..Rules::PLAIN
    };
    Kind { alias: Some(alias), rules, ..either("v1") }
}

fn either(version: &str) -> Kind {
    let schema = builtin(&format!("io.k8s.api.autoscaling.{version}.HorizontalPodAutoscaler"));
    Kind {
        short_names: vec!["hpa".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Status],
        columns: vec![
            Column::name(),
            Column::computed("Reference", |it, _| {
                let target = &it["spec"]["scaleTargetRef"];
                format!("{}/{}", text(&target["kind"]), text(&target["name"])).into()
            }),
            Column::computed("Targets", targets),
            Column::computed("MinPods", |it, _| it["spec"]["minReplicas"].to_string().into()),
            Column::integer("MaxPods", "/spec/maxReplicas"),
            Column::integer("Replicas", "/status/currentReplicas"),
            Column::age(),
        ],
        ..Kind::new("autoscaling", version, "HorizontalPodAutoscaler", "horizontalpodautoscalers", schema)
    }
}

fn defaults(scaler: &mut Value) {
    fill(&mut scaler["spec"], "metrics", [cpu_metric(&USUAL_CPU_PERCENT.into())]);
    if let Some(behavior) = scaler["spec"].get_mut("behavior") {
        let policy = |unit, value| json!({"type": unit, "value": value, "periodSeconds": 15});
        fill(&mut behavior["scaleUp"], "stabilizationWindowSeconds", 0);
        fill(&mut behavior["scaleUp"], "policies", [policy("Pods", 4), policy("Percent", 100)]);
        fill(&mut behavior["scaleDown"], "policies", [policy("Percent", 100)]);
    }
}

fn cpu_metric(percent: &Value) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": percent});
    json!({"type": "Resource", "resource": {"name": "cpu", "target": target}})
}

fn validate(scaler: &Check, _: Option<&Value>) {
    let spec = scaler.at("spec");
    let (least, most, target) = (spec.at("minReplicas"), spec.at("maxReplicas"), spec.at("scaleTargetRef"));
    least.positive();
    most.positive();
    if most.count() < least.count() {
        most.invalid("must be greater than or equal to `minReplicas`");
    }
    reference(&target);
    let slashes = target.at("apiVersion").text().matches('/').count();
    if slashes != 1 && (slashes > 1 || target.at("kind").text() != "ReplicationController") {
        target.at("apiVersion").invalid("apiVersion must specify API group, as in apps/v1");
    }
    spec.at("metrics").items().for_each(|one| metric(&one));
    for direction in ["scaleUp", "scaleDown"] {
        scaling_rules(&spec.at("behavior").at(direction));
    }
}

fn reference(object: &Check) {
    ["kind", "name"].iter().for_each(|part| object.at(part).required().follows(path_segment));
}

fn metric(metric: &Check) {
    metric.at("type").required().one_of(&SOURCES.map(|(r#type, ..)| r#type));
    for (r#type, field, is_resource) in SOURCES {
        let source = metric.at(field);
        match (metric.at("type").text() == r#type, source.is_set()) {
            (true, false) => source.missing("must populate information for the given metric source"),
            (false, true) => source.forbidden("must populate the given metric source only"),
            (true, true) if is_resource => resource_source(&source, r#type),
            (true, true) => other_source(&source, r#type),
            (false, false) => {}
        }
    }
}

fn resource_source(source: &Check, r#type: &str) {
    source.at("name").required();
    if r#type == "ContainerResource" {
        source.at("container").required().follows(skiff_model::names::dns_label);
    }
    let target = source.at("target");
    goal(&target);
    let (percent, amount) = (target.at("averageUtilization"), target.at("averageValue"));
    match (percent.is_set(), amount.is_set()) {
        (false, false) => percent.missing("must set either a target raw value or a target utilization"),
        (true, true) => amount.forbidden("may not set both a target raw value and a target utilization"),
        _ => {}
    }
}

fn other_source(source: &Check, r#type: &str) {
    source.at("metric").at("name").required().follows(path_segment);
    if r#type == "Object" {
        reference(&source.at("describedObject"));
    }
    let target = source.at("target");
    goal(&target);
    if r#type == "Pods" || !target.at("value").is_set() {
        target.at("averageValue").required();
    }
}

fn goal(target: &Check) {
    target.at("type").required().one_of(&["Utilization", "Value", "AverageValue"]);
    target.at("averageUtilization").positive();
    for amount in ["value", "averageValue"].map(|name| target.at(name)) {
        if amount.text().parse().is_ok_and(|amount: Quantity| amount <= Quantity::default()) {
            amount.invalid("must be positive");
        }
    }
}

fn scaling_rules(rules: &Check) {
    rules.at("stabilizationWindowSeconds").between(0, 3600);
    rules.at("selectPolicy").if_set().one_of(&["Disabled", "Max", "Min"]);
    if rules.at("tolerance").text().parse().is_ok_and(Quantity::is_negative) {
        rules.at("tolerance").invalid("must be greater than or equal to 0");
    }
    for policy in rules.at("policies").items() {
        policy.at("type").required().one_of(&["Percent", "Pods"]);
        policy.at("value").positive();
        policy.at("periodSeconds").between(1, 1800);
    }
}

fn warnings(scaler: &Value) -> Vec<String> {
    let is_measured = |metric: &Value| {
        let mut resources = SOURCES.iter().filter(|(.., is_resource)| *is_resource);
        resources.any(|(_, field, _)| ["cpu", "memory"].contains(&text(&metric[field]["name"])))
    };
    let unmeasured = items(&scaler["spec"]["metrics"]).iter().enumerate().filter(|(_, metric)| !is_measured(metric));
    let effect = "only cpu and memory are measured, and with an unknown metric the target is never scaled down";
    unmeasured.map(|(index, _)| format!("spec.metrics[{index}]: not supported by skiff: {effect}")).collect()
}

/// As in `cpu: 12%/80%`.
fn targets(scaler: &Value, _: Timestamp) -> Value {
    const SHOWN: usize = 2;
    let scaler = if scaler["apiVersion"] == "autoscaling/v1" { v1::to_v2(scaler.clone()) } else { scaler.clone() };
    let metrics = items(&scaler["spec"]["metrics"]);
    let cell = |(index, metric): (usize, &Value)| {
        let field = SOURCES.iter().find(|(r#type, ..)| metric["type"] == *r#type).map_or("", |(_, field, _)| field);
        let (target, current) =
            (&metric[field]["target"], &scaler["status"]["currentMetrics"][index][field]["current"]);
        let name = metric[field]["name"].as_str().map_or(String::new(), |name| format!("{name}: "));
        let measure = ["averageUtilization", "averageValue"].into_iter().find(|it| target.get(it).is_some());
        let [current, target] = [current, target].map(|amounts| match &amounts[measure.unwrap_or("value")] {
            Value::String(amount) => amount.clone(),
            Value::Number(percent) => format!("{percent}%"),
            _ => "<unknown>".into(),
        });
        format!("{name}{current}/{target}")
    };
    let shown = metrics.iter().enumerate().take(SHOWN).map(cell).collect::<Vec<_>>().join(", ");
    if metrics.len() > SHOWN { format!("{shown} + {} more...", metrics.len() - SHOWN) } else { shown }.into()
}
