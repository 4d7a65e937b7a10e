//! CronJob.

use serde_json::Value;
use skiff_batch::{Schedule, Zone};
use skiff_model::Timestamp;

use super::{Check, Column, Kind, Rules, Subresource, items, job, template};
use crate::output::table::age;

/// A Job's name is that of its CronJob and eleven more characters, and must fit in a label.
const LONGEST_NAME: usize = 52;

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["cj".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Status],
        columns: template::columns([
            Column::name(),
            Column::field("Schedule", "/spec/schedule", ""),
            Column::field("Timezone", "/spec/timeZone", "<none>"),
            Column::computed("Suspend", |it, _| if it["spec"]["suspend"] == true { "True" } else { "False" }.into()),
            Column::computed("Active", |it, _| items(&it["status"]["active"]).len().into()),
            Column::computed("Last Schedule", last_schedule),
        ]),
        rules: Rules {
            defaults: |it| template::defaults(&mut it["spec"]["jobTemplate"]),
            validate,
            warnings,
            generation_counts: &["/spec"],
            ..Rules::PLAIN
        },
        ..Kind::builtin("batch", "CronJob", "cronjobs")
    }
}

fn validate(cron: &Check, _: Option<&Value>) {
    if cron.at("metadata").at("name").text().len() > LONGEST_NAME {
        cron.at("metadata").at("name").invalid(format!("must be no more than {LONGEST_NAME} characters"));
    }
    let spec = cron.at("spec");
    spec.at("schedule")
        .required()
        .follows(|text| Vec::from_iter(text.parse::<Schedule>().err().map(|it| it.to_string())));
    let zone = spec.at("timeZone");
    if zone.is_set() && Zone::named(zone.text()).is_none() {
        zone.invalid("unknown time zone: give an IANA name, such as Europe/Paris or UTC");
    }
    for name in ["startingDeadlineSeconds", "successfulJobsHistoryLimit", "failedJobsHistoryLimit"] {
        spec.at(name).non_negative();
    }
    let template = spec.at("jobTemplate");
    let job = template.at("spec");
    template::validate_template(&job.at("template"));
    job::validate_spec(&job);
    if job.at("selector").is_set() {
        job.at("selector").invalid("`selector` will be auto-generated");
    }
    if job.value["manualSelector"] == true {
        job.at("manualSelector").invalid("must be unset or false");
    }
}

fn warnings(cron: &Value) -> Vec<String> {
    let pod = &cron["spec"]["jobTemplate"]["spec"]["template"]["spec"];
    template::pod_spec_warnings(pod, "spec.jobTemplate.spec.template.spec")
}

fn last_schedule(cron: &Value, now: Timestamp) -> Value {
    cron["status"].get("lastScheduleTime").map_or("<none>".into(), |time| age(time, now)).into()
}
