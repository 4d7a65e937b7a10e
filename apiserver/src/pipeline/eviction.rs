//! `pods/eviction`: a delete that first asks the pod's disruption budget.
//!
//! A disruption is taken from the budget's status by compare-and-swap before the pod is touched. So evictions that
//! come together cannot spend the same one twice.

use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};
use skiff_model::budget::{Budget, BudgetStatus};
use skiff_model::{Condition, Phase, Pod, whole_second};
use skiff_schema::{Extent, canonicalize};

use super::Call;
use crate::kinds::items;
use crate::request::Target;
use crate::status::{Result, Status};

/// So many wait in a budget's status only if its controller has stopped.
const MOST_DISRUPTED: usize = 2000;

impl Call<'_> {
    pub(super) async fn evict(&mut self, bytes: &[u8]) -> Result<Response> {
        let (mut eviction, _) = self.decode_unstored(bytes)?;
        self.admit_unstored(&mut eviction).await?;
        let options = self.check_delete_options(eviction.get("deleteOptions").cloned().unwrap_or(json!({})))?;
        let dry_run = !items(&options["dryRun"]).is_empty();
        loop {
            let old = self.current().await?;
            let mut new = self.marked(&old, &options)?;
            let pod = Pod::deserialize(&old.object).map_err(Status::internal)?;
            if let Some(budget) = self.budget_to_charge(&pod)?
                && !self.charge(&budget, &pod, dry_run).await?
            {
                continue;
            }
            if pod.is_live() {
                let mut conditions = pod.status.conditions;
                let why = Condition::new("DisruptionTarget", true, "EvictionByEvictionAPI", "Eviction API: evicting");
                conditions.set(why, self.now);
                new["status"]["conditions"] = json!(conditions);
                canonicalize(&mut new, &self.target.kind.schema, Extent::Whole).map_err(Status::internal)?;
            }
            if self.swap(Some(old), new, dry_run).await?.is_some() {
                return Ok(self.format.status(&Status::success().with("code", 201)));
            }
        }
    }

    /// `None` if the pod may go for free, and an error if it may not go.
    fn budget_to_charge(&self, pod: &Pod) -> Result<Option<Budget>> {
        if !pod.is_live() || pod.status.phase == Phase::Pending {
            return Ok(None);
        }
        let budgets = self.server.views::<Budget>(&pod.metadata.namespace)?;
        let mut covering = budgets.into_iter().filter(|budget| budget.covers(&pod.metadata));
        let Some(budget) = covering.next() else { return Ok(None) };
        if covering.next().is_some() {
            let why =
                "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.";
            return Err(Status::new(500, "", why));
        }
        if !pod.is_ready() && budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow" {
            return Ok(None);
        }
        if budget.is_stale() {
            return Err(refusal(&budget, "is still being processed by the server.").detail("retryAfterSeconds", 10));
        }
        let BudgetStatus { current_healthy, desired_healthy, disrupted_pods, conditions, .. } = &budget.status;
        let is_spare = !pod.is_ready() && (1..=*current_healthy).contains(desired_healthy);
        if is_spare || disrupted_pods.contains_key(&pod.metadata.name) {
            return Ok(None);
        }
        match conditions.get(BudgetStatus::CONDITION) {
            _ if disrupted_pods.len() >= MOST_DISRUPTED => Err(refusal(&budget, "has too many unconfirmed evictions")),
            _ if budget.status.disruptions_allowed > 0 => Ok(Some(budget)),
            Some(failure) if failure.reason == BudgetStatus::UNCOUNTABLE => {
                Err(refusal(&budget, &format!("does not allow evicting pods currently: {}", failure.message)))
            }
            _ => Err(refusal(
                &budget,
                &format!("needs {desired_healthy} healthy pods and has {current_healthy} currently"),
            )),
        }
    }

    /// False if the budget has changed since it was read.
    async fn charge(&self, budget: &Budget, pod: &Pod, dry_run: bool) -> Result<bool> {
        let mut status = budget.status.clone();
        status.allow(status.disruptions_allowed - 1, self.now);
        status.disrupted_pods.insert(pod.metadata.name.clone(), whole_second(self.now));

        let kinds = self.server.kinds.snapshot();
        let kind = kinds.find("policy", "v1", "poddisruptionbudgets").ok_or_else(Status::no_such_path)?;
        let name = Some(budget.metadata.name.clone());
        let mut call =
            Call::new(self.server, Target { kind: kind.clone(), name, subresource: None, ..self.target.clone() });
        let Some(old) = call.current().await.ok().filter(|old| old.revision.0 == budget.metadata.resource_version.0)
        else {
            return Ok(false);
        };
        let mut new: Value = old.object.clone();
        new["status"] = json!(status);
        canonicalize(&mut new, &kind.schema, Extent::Whole).map_err(Status::internal)?;
        Ok(call.swap(Some(old), new, dry_run).await?.is_some())
    }
}

fn refusal(budget: &Budget, why: &str) -> Status {
    let message = format!("The disruption budget {} {why}", budget.metadata.name);
    Status::new(429, "TooManyRequests", "Cannot evict pod as it would violate the pod's disruption budget.")
        .detail("causes", json!([{"reason": "DisruptionBudget", "message": message}]))
}
