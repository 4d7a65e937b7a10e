//! Objects that run pods: what they lack, and the pods that are to blame.

use anyhow::Result;
use skiff_model::Kind;

use super::inquiry::{CONTROLLERS, Inquiry, Thing, age, text};
use super::{Finding, pod};
use crate::count;

const REVISION: &str = "/metadata/annotations/deployment.kubernetes.io~1revision";

impl Inquiry<'_> {
    pub(super) async fn deployment(&self, deployment: &Thing) -> Result<Finding> {
        let wanted = deployment.number("/spec/replicas");
        let [all, updated, available] =
            ["replicas", "updatedReplicas", "availableReplicas"].map(|it| deployment.number(&format!("/status/{it}")));
        let (sets, progress) = (self.owned(&Kind::REPLICA_SET, deployment).await?, deployment.condition("Progressing"));
        let mut causes = Vec::from_iter(self.hold(CONTROLLERS, "deployment").await);
        for set in &sets {
            let is_current = set[REVISION] == deployment[REVISION];
            if is_current || set.number("/status/replicas") > set.number("/spec/replicas") || all == updated {
                causes.extend(Some(self.explain(set).await?).filter(|finding| finding.is_fault));
            }
        }
        let is_overdue = progress["reason"] == "ProgressDeadlineExceeded";
        let is_complete = [all, updated, available] == [wanted; 3];
        let tally = format!(
            "{updated} of {} of the new template, and {} of the old",
            count(wanted, "pod"),
            all.saturating_sub(updated)
        );
        let finding = if deployment.is_ahead_of_status() {
            Finding::fault(format!("{deployment} has a spec that its controller has not acted on"))
        } else if is_complete && causes.iter().all(|cause| cause.causes.is_empty()) {
            Finding::fine(format!(
                "{deployment} is as its spec asks: {} available and up to date",
                count(wanted, "pod")
            ))
        } else if deployment["/spec/paused"] == true {
            Finding::fault(format!("the rollout of {deployment} is paused, with {tally}"))
                .help(format!("`kubectl rollout resume {deployment}{}`", deployment.flag()))
        } else if all > updated && !is_overdue && !causes.iter().any(Finding::has_lasting_cause) {
            Finding::fault(format!("the rollout of {deployment} is under way: it has {tally}"))
        } else if all > updated {
            let state = match is_overdue {
                true => "is stuck past its deadline".into(),
                false => format!("has not moved for {}", age(&progress["lastUpdateTime"])),
            };
            let least = &deployment["/spec/strategy/rollingUpdate/maxUnavailable"];
            causes.extend((!least.is_null()).then(|| {
                Finding::fine(format!(
                    "old pods go only as new ones become available, since maxUnavailable is {}",
                    least.to_string().replace('"', "")
                ))
            }));
            Finding::fault(format!("the rollout of {deployment} {state}: it has {tally}")).help(format!(
                "mend the template, or go back with `kubectl rollout undo {deployment}{}`",
                deployment.flag()
            ))
        } else {
            Finding::fault(format!("{deployment} wants {}, and reports {available} available", count(wanted, "pod")))
        };
        let refusal =
            (progress["reason"] == "ReplicaSetCreateError").then(|| Finding::fault(text(&progress["message"])));
        Ok(finding.because(refusal).because(causes))
    }

    /// A ReplicaSet, or anything else that keeps a number of pods running.
    pub(super) async fn replicas(&self, set: &Thing) -> Result<Finding> {
        let is_daemon = set.kind.name == "DaemonSet";
        let wanted = set.number(if is_daemon { "/status/desiredNumberScheduled" } else { "/spec/replicas" });
        let pods = self.owned(&Kind::POD, set).await?;
        let live = pods.iter().filter(|pod| !pod.has_ended() && !pod.is_deleting()).count();
        let ready = pods.iter().filter(|pod| pod.is("Ready") && !pod.is_deleting()).count();
        // With those that its strategy leaves as they are.
        let updated = match &*set.kind.name {
            _ if set["/spec/updateStrategy/type"] == "OnDelete" => live,
            "StatefulSet" => live.min(
                set.number("/status/updatedReplicas") + set.number("/spec/updateStrategy/rollingUpdate/partition"),
            ),
            "DaemonSet" => set.number("/status/updatedNumberScheduled"),
            _ => live,
        };
        let hold = self.hold(CONTROLLERS, &set.kind.name.to_lowercase()).await;
        if [live, ready, updated] == [wanted; 3] && !set.is_ahead_of_status() {
            return Ok(
                Finding::fine(format!("{set} is as its spec asks: {} ready", count(wanted, "pod"))).because(hold)
            );
        }
        let refusal =
            self.last_message(set, |event| event["/reason"] == "FailedCreate").await?.filter(|_| live < wanted);
        let stale = if updated < live { format!(", {} of an older template", live - updated) } else { String::new() };
        let troubled = pods.iter().filter(|pod| !pod.has_ended() && (!pod.is("Ready") || pod.is_deleting()));
        Ok(Finding::fault(format!("{set} wants {}, and has {live}: {ready} ready{stale}", count(wanted, "pod")))
            .because(hold)
            .because(refusal.map(|why| Finding::fault(format!("its pods are refused: {why}")).lasting()))
            .because(self.examples(troubled.collect(), pod::sort).await?))
    }

    pub(super) async fn job(&self, job: &Thing) -> Result<Finding> {
        let (succeeded, wanted) = (job.number("/status/succeeded"), job.number("/spec/completions").max(1));
        let finding = match job.condition("Failed") {
            _ if job.is("Complete") => return Ok(Finding::fine(format!("{job} is complete"))),
            failed if job.is("Failed") => Finding::fault(format!("{job} has failed: {}", text(&failed["message"]))),
            _ if job["/spec/suspend"] == true => Finding::fault(format!("{job} is suspended by its spec")),
            _ => Finding::fine(format!("{job} is under way: {succeeded} of {} succeeded", count(wanted, "pod"))),
        };
        let pods = self.owned(&Kind::POD, job).await?;
        let is_short =
            job.number("/status/active") < job.number("/spec/parallelism").min(wanted.saturating_sub(succeeded));
        let refusal = self.last_message(job, |event| event["/reason"] == "FailedCreate").await?.filter(|_| is_short);
        // Pods that failed matter only while it has not made up for them.
        let is_troubled = |pod: &&Thing| {
            if pod.has_ended() { is_short && pod["/status/phase"] == "Failed" } else { !pod.is("Ready") }
        };
        let mut examples = self.examples(pods.iter().filter(is_troubled).collect(), pod::sort).await?;
        if !finding.is_fault && !examples.iter().any(Finding::has_lasting_cause) {
            examples.clear();
        }
        let finding = finding
            .because(self.hold(CONTROLLERS, "job").await)
            .because(refusal.map(|why| Finding::fault(format!("its pods are refused: {why}"))))
            .because(examples);
        Ok(Finding { is_fault: finding.is_fault || !finding.causes.is_empty(), ..finding })
    }
}
