//! A user's own rules for what a failed pod means, and for when a Job has done enough.

use serde::Deserialize;
use skiff_batch::Indexes;
use skiff_model::{Condition, Pod};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct FailurePolicy {
    rules: Vec<FailureRule>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FailureRule {
    action: Verdict,
    on_exit_codes: Option<ExitCodes>,
    on_pod_conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Verdict {
    #[default]
    Count,
    Ignore,
    FailIndex,
    FailJob,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ExitCodes {
    container_name: Option<String>,
    operator: String,
    values: Vec<i32>,
}

impl FailurePolicy {
    pub fn verdict(&self, failed: &Pod) -> Verdict {
        self.judge(failed).map(|(verdict, _)| verdict).unwrap_or_default()
    }

    /// What the first rule that matches a failed pod says, and why it matches.
    pub fn judge(&self, failed: &Pod) -> Option<(Verdict, String)> {
        self.rules.iter().enumerate().find_map(|(index, rule)| {
            Some((rule.action, format!("{} matching {:?} rule at index {index}", rule.evidence(failed)?, rule.action)))
        })
    }
}

impl FailureRule {
    fn evidence(&self, pod: &Pod) -> Option<String> {
        let key = pod.metadata.key();
        let Some(ExitCodes { container_name, operator, values }) = &self.on_exit_codes else {
            let has =
                |it: &&Condition| pod.status.conditions.get(&it.r#type).is_some_and(|own| own.status == it.status);
            return Some(format!("Pod {key} has condition {}", self.on_pod_conditions.iter().find(has)?.r#type));
        };
        let (name, code) = pod.failed_containers().find(|(name, code)| {
            container_name.as_deref().is_none_or(|only| only == *name) && values.contains(code) == (operator == "In")
        })?;
        Some(format!("Container {name} for pod {key} failed with exit code {code}"))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct SuccessPolicy {
    rules: Vec<SuccessRule>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SuccessRule {
    succeeded_indexes: Option<Indexes>,
    succeeded_count: Option<usize>,
}

impl SuccessPolicy {
    /// The number of the first rule that is met.
    pub fn met_by(&self, completed: &Indexes) -> Option<usize> {
        self.rules.iter().position(|rule| {
            let listed = rule.succeeded_indexes.as_ref();
            let done = listed.map_or(completed.len(), |listed| listed.overlap(completed));
            done > 0 && rule.succeeded_count.or(listed.map(Indexes::len)).is_some_and(|needed| done >= needed)
        })
    }
}
