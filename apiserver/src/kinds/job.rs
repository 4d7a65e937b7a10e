//! Job.

mod spec;

use serde_json::{Value, json};
use skiff_model::{Timestamp, names};

pub(super) use self::spec::validate_spec;
use super::json::{count, fill, holds, restore, time};
use super::{Check, Column, Deletion, Kind, Rules, Selectable, Subresource, template};
use crate::output::table::duration;

const CONTROLLER_UID: &str = "batch.kubernetes.io/controller-uid";

pub fn kind() -> Kind {
    Kind {
        categories: vec!["all".into()],
        subresources: vec![Subresource::Status],
        columns: template::columns([
            Column::name(),
            Column::computed("Status", status),
            Column::computed("Completions", completions),
            Column::computed("Duration", run_time),
        ]),
        selectable: Selectable::metadata_and([Selectable::at("status.successful", "/status/succeeded").or("0")]),
        rules: Rules {
            defaults,
            prepare,
            validate,
            warnings: template::warnings,
            generation_counts: &["/spec"],
            deletion: Deletion { orphans_by_default: true, ..Deletion::AT_ONCE },
            validate_status: crate::validation::status::job,
            ..Rules::PLAIN
        },
        ..Kind::builtin("batch", "Job", "jobs")
    }
}

fn defaults(job: &mut Value) {
    template::defaults(job);
    // A new job waits for its generated labels.
    if job["metadata"].get("uid").is_some() {
        inherit_labels(job);
    }
    let spec = &mut job["spec"];
    // With parallelism alone, the pods share a queue and the first success ends the job.
    if spec.get("parallelism").is_none() {
        fill(spec, "completions", 1);
    }
    fill(spec, "parallelism", 1);
    fill(spec, "completionMode", "NonIndexed");
    fill(spec, "manualSelector", false);
    fill(spec, "suspend", false);
    fill(spec, "backoffLimit", if spec.get("backoffLimitPerIndex").is_some() { i32::MAX } else { 6 });
    fill(
        spec,
        "podReplacementPolicy",
        if spec.get("podFailurePolicy").is_some() { "Failed" } else { "TerminatingOrFailed" },
    );
}

/// Gives the job a selector that no other job's pods can match.
fn prepare(job: &mut Value, old: Option<&Value>) {
    if old.is_none() && job["spec"]["manualSelector"] != true {
        for (label, value) in generated_labels(job) {
            fill(&mut job["spec"]["template"]["metadata"]["labels"], label, value);
        }
        let uid = job["metadata"]["uid"].clone();
        fill(&mut job["spec"]["selector"]["matchLabels"], CONTROLLER_UID, uid);
    }
    inherit_labels(job);
}

fn inherit_labels(job: &mut Value) {
    if let Some(labels) = job["spec"]["template"]["metadata"].get("labels").cloned() {
        fill(&mut job["metadata"], "labels", labels);
    }
}

fn generated_labels(job: &Value) -> [(&'static str, Value); 4] {
    let labels = [
        (CONTROLLER_UID, "uid"),
        ("controller-uid", "uid"),
        ("batch.kubernetes.io/job-name", "name"),
        ("job-name", "name"),
    ];
    labels.map(|(label, field)| (label, job["metadata"].get(field).cloned().unwrap_or(json!(""))))
}

fn validate(job: &Check, old: Option<&Value>) {
    template::validate(job, old);
    let spec = job.at("spec");
    validate_spec(&spec);
    if spec.at("completionMode").text() == "Indexed" && spec.at("completions").count() > 0 {
        let metadata = job.at("metadata");
        let hostname = format!("{}-{}", metadata.at("name").text(), spec.at("completions").count() - 1);
        if !names::dns_label(&hostname).is_empty() {
            metadata.at("name").invalid(format!("the last pod's host name would not be a DNS label: {hostname}"));
        }
    }
    let template = spec.at("template");
    match old {
        Some(old) => validate_update(&spec, old),
        None if spec.value["manualSelector"] == true => {}
        None => {
            let generated = Value::from_iter(generated_labels(job.value));
            let differs = |(label, value): (&String, &Value)| template.value["metadata"]["labels"][label] != *value;
            let selects_by_other =
                spec.at("selector").at("matchLabels").entries().any(|(label, _)| generated.get(label).is_none());
            if selects_by_other || generated.as_object().into_iter().flatten().any(differs) {
                spec.at("selector").invalid("`selector` not auto-generated");
            }
        }
    }
}

fn validate_update(spec: &Check, old: &Value) {
    for name in ["completionMode", "podFailurePolicy", "successPolicy", "backoffLimitPerIndex", "managedBy"] {
        spec.at(name).unchanged(Some(&old["spec"][name]));
    }
    let completions = spec.at("completions");
    if spec.at("completionMode").text() != "Indexed" {
        completions.unchanged(Some(&old["spec"]["completions"]));
    } else if *completions.value != old["spec"]["completions"] && *completions.value != spec.value["parallelism"] {
        completions.invalid("can only be modified in tandem with spec.parallelism");
    }
    // Until a suspended job first starts, a queue may still decide where its pods go.
    let mut allowed = old["spec"]["template"].clone();
    if old["spec"]["suspend"] == true && old["status"].get("startTime").is_none() {
        let new = &spec.value["template"];
        ["annotations", "labels"].iter().for_each(|name| restore(&mut allowed["metadata"], &new["metadata"], name));
        let placement = ["affinity", "nodeSelector", "schedulingGates", "tolerations"];
        if let Some(fields) = allowed["spec"].as_object_mut() {
            fields.retain(|name, _| !placement.contains(&name.as_str()));
            fields.extend(placement.iter().filter_map(|&name| Some((name.into(), new["spec"].get(name)?.clone()))));
        }
    }
    spec.at("template").unchanged(Some(&allowed));
}

fn status(job: &Value, _: Timestamp) -> Value {
    let is_deleted = job["metadata"].get("deletionTimestamp").is_some();
    let states = ["Complete", "Failed", "Terminating", "Suspended", "FailureTarget", "SuccessCriteriaMet"];
    states
        .into_iter()
        .find(|&state| holds(job, state) || (state == "Terminating" && is_deleted))
        .unwrap_or("Running")
        .into()
}

fn completions(job: &Value, _: Timestamp) -> Value {
    let succeeded = count(&job["status"]["succeeded"]);
    match (job["spec"]["completions"].as_i64(), count(&job["spec"]["parallelism"])) {
        (Some(wanted), _) => format!("{succeeded}/{wanted}"),
        (None, ..=1) => format!("{succeeded}/1"),
        (None, parallelism) => format!("{succeeded}/1 of {parallelism}"),
    }
    .into()
}

fn run_time(job: &Value, now: Timestamp) -> Value {
    let end = time(&job["status"]["completionTime"]).unwrap_or(now);
    time(&job["status"]["startTime"])
        .map(|start| duration(end.as_second() - start.as_second()))
        .unwrap_or_default()
        .into()
}
