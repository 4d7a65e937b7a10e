//! Sends stories to an OpenTelemetry collector, by OTLP over HTTP in JSON. Passes, steps and calls are its spans.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use http::{Method, Uri};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skiff_control::api::Api;
use skiff_model::Timestamp;

use crate::story::{Branch, Story};

const PATH: &str = "/v1/traces";
/// Keeps a request far below the 4 MiB that some receivers allow.
const SPANS_AT_ONCE: usize = 1000;
const STATUS_ERROR: u8 = 2;
const KIND_INTERNAL: u8 = 1;

pub struct Collector(Api);

impl Collector {
    /// `url` is as in `OTEL_EXPORTER_OTLP_ENDPOINT`, or has the path for traces already.
    pub fn at(url: &str) -> Result<Self> {
        let base = url.trim_end_matches('/').trim_end_matches(PATH).parse::<Uri>().ok();
        let base = base.filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let base = base.with_context(|| format!("{url:?} is not a URL such as http://localhost:4318"))?;
        ensure!(base.query().is_none(), "a collector's URL can have no query");
        Ok(Self(Api::new(kube::Config::new(base).try_into()?, "skiff")))
    }

    /// Gives the number of spans.
    pub async fn send(&self, stories: &[Story]) -> Result<usize> {
        let mut spans = Vec::new();
        for story in stories {
            if let Story::Passes(branches) = story {
                let first = (&*branches[0].component, branches[0].pass.id);
                let (trace, root) = (id(first, "trace", 16), id(first, "pass", 8));
                for (number, branch) in branches.iter().enumerate() {
                    add(&mut spans, &trace, if number == 0 { "" } else { &root }, branch);
                }
            }
        }
        for some in spans.chunks(SPANS_AT_ONCE) {
            let sent = self.0.write(Method::POST, PATH, &request(some)).await;
            sent.map_err(|error| anyhow::anyhow!(error.to_string().replace("the API server", "it")))
                .context("cannot send spans to the collector")?;
        }
        Ok(spans.len())
    }
}

fn add<'a>(spans: &mut Vec<(&'a str, Value)>, trace: &str, parent: &str, branch: &'a Branch) {
    let Branch { component, pass, sequels } = branch;
    let span = |part: &str, parent: &str, name: &str, times: (Timestamp, Timestamp), error: &Option<String>, facts| {
        let span = json!({
            "traceId": trace,
            "spanId": id((component, pass.id), part, 8),
            "parentSpanId": parent,
            "name": name,
            "kind": KIND_INTERNAL,
            "startTimeUnixNano": times.0.as_nanosecond().to_string(),
            "endTimeUnixNano": times.1.as_nanosecond().to_string(),
            "attributes": attributes(facts),
            "status": error.as_ref().map_or(json!({}), |why| json!({"code": STATUS_ERROR, "message": why})),
        });
        (&**component, span)
    };
    let measure = pass.measure.as_ref();
    let facts = json!({
        "skiff.loop": pass.r#loop,
        "skiff.cause": pass.cause.to_string(),
        "skiff.outcome": pass.outcome,
        "skiff.measure": measure.map(|it| &it.what),
        "skiff.desired": measure.map(|it| it.desired),
        "skiff.actual": measure.map(|it| it.actual),
        "k8s.namespace.name": pass.subject.as_ref().map(|it| &it.namespace).filter(|it| !it.is_empty()),
        "k8s.node.name": pass.node,
    });
    let name = format!("{} {}", pass.r#loop, pass.about());
    spans.push(span("pass", parent, &name, (pass.started, pass.ended), &pass.error, facts));

    let own_id = |part: &str| id((component, pass.id), part, 8);
    for (number, (deed, sequel)) in pass.steps.iter().zip(sequels).enumerate() {
        let (Some(times), step) = (deed.span, format!("step {number}")) else { continue };
        spans.push(span(&step, &own_id("pass"), &deed.what, times, &deed.error, json!({"skiff.reason": deed.reason})));
        if let Some(call) = &sequel.call {
            let part = format!("call {number}");
            spans.push(span(&part, &own_id(&step), &call.name, (call.started, call.ended), &call.error, json!({})));
        }
        sequel.woken.iter().for_each(|woken| add(spans, trace, &own_id(&step), woken));
    }
}

/// Made from the record, so that sending a story twice gives the same spans.
fn id((component, pass): (&str, u64), part: &str, bytes: usize) -> String {
    Sha256::digest(format!("{component} {pass} {part}"))[..bytes].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn attributes(facts: Value) -> Value {
    let attribute = |(key, value): (&String, &Value)| match value {
        Value::Number(number) => Some(json!({"key": key, "value": {"intValue": number.to_string()}})),
        Value::String(text) => Some(json!({"key": key, "value": {"stringValue": text}})),
        _ => None,
    };
    facts.as_object().into_iter().flatten().filter_map(attribute).collect()
}

fn request(spans: &[(&str, Value)]) -> Value {
    let mut by_component = BTreeMap::<_, Vec<_>>::new();
    spans.iter().for_each(|(component, span)| by_component.entry(component).or_default().push(span));
    let resource = |(component, spans)| {
        json!({
            "resource": {"attributes": attributes(json!({"service.name": component, "service.namespace": "skiff"}))},
            "scopeSpans": [{"scope": {"name": "skiff", "version": env!("CARGO_PKG_VERSION")}, "spans": spans}],
        })
    };
    json!({"resourceSpans": by_component.into_iter().map(resource).collect::<Value>()})
}
