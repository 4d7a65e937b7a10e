//! A pod that has a node: what keeps each of its containers from being ready.

use anyhow::Result;
use serde_json::Value;
use skiff_control::api::query;
use skiff_model::{Key, Kind, Node};

use super::Finding;
use super::inquiry::{Inquiry, Thing, age, seconds_since, text};
use crate::count;

const LINES_QUOTED: &str = "5";
/// A container that has run for less than this since it last died has not shown that it will last.
const PROBATION_SECONDS: i64 = 10;

impl Inquiry<'_> {
    pub(super) async fn pod(&self, pod: &Thing) -> Result<Finding> {
        let node = pod.text("/spec/nodeName");
        if pod["/status/phase"] == "Succeeded" {
            return Ok(Finding::fine(format!("{pod} has run to its end")));
        }
        if node.is_empty() && !pod.has_ended() {
            return self.pending(pod).await;
        }
        if let Some(trouble) = self.node_trouble(pod).await?.filter(|_| !pod.has_ended()) {
            return Ok(
                Finding::fault(format!("{pod} is on {node}, and nobody knows how it is doing")).because([trouble])
            );
        }
        let mut causes = Vec::new();
        for status in statuses(pod) {
            causes.extend(self.container(pod, status).await?);
        }
        if pod.has_ended() {
            let verdict = Some(pod.text("/status/message")).filter(|it| !it.is_empty()).map(Finding::fault);
            return Ok(Finding::fault(format!("{pod} has failed, and will not run again"))
                .because(verdict)
                .because(causes));
        }
        if pod.is("Ready") && causes.iter().all(|cause| !cause.is_fault) {
            return Ok(Finding::fine(format!("{pod} is running on {node}, and ready")).because(causes));
        }
        let gates = pod.items("/spec/readinessGates").iter().map(|gate| text(&gate["conditionType"]));
        causes.extend(
            gates.filter(|it| !pod.is(it)).map(|it| Finding::fault(format!("its readiness gate {it} is shut"))),
        );
        if causes.is_empty() {
            let last = self.last_message(pod, is_about_setting_up).await?;
            causes.extend(
                last.map(|it| if it.starts_with("Pulling") { Finding::fine(it) } else { Finding::fault(it).lasting() }),
            );
        }
        causes.extend(self.agent_hold(pod).await?);
        let state = match pod["/status/phase"] == "Running" {
            true if pod.is("Ready") => "is ready just now, but not steady,",
            true => "is not ready",
            false => "has not started",
        };
        let causes = if causes.is_empty() { vec![Finding::fine("the node is still at work on it")] } else { causes };
        Ok(Finding::fault(format!("{pod} {state} on {node}")).because(causes))
    }

    pub(super) async fn node_trouble(&self, pod: &Thing) -> Result<Option<Finding>> {
        let name = pod.text("/spec/nodeName");
        Ok(match self.get(&Kind::NODE, "", name).await? {
            Some(node) if node.is("Ready") => None,
            Some(node) => Some(self.explain(&node).await?),
            None => Some(Finding::fault(format!("there is no node named {name:?}"))),
        })
    }

    pub(super) async fn agent_hold(&self, pod: &Thing) -> Result<Option<Finding>> {
        let Some(node) = self.get(&Kind::NODE, "", pod.text("/spec/nodeName")).await? else { return Ok(None) };
        Ok(self.hold(&agent_of(&node), "pod").await)
    }

    async fn container(&self, pod: &Thing, status: &Value) -> Result<Option<Finding>> {
        let (name, state, image) = (text(&status["name"]), &status["state"], text(&spec(pod, status)["image"]));
        let (waiting, restarts) = (&state["waiting"], status["restartCount"].as_u64().unwrap_or(0) as usize);
        let exit = [&state["terminated"], &status["lastState"]["terminated"]].into_iter().find(|it| it.is_object());
        let is_proven =
            state["running"].is_object() && seconds_since(&state["running"]["startedAt"]) > PROBATION_SECONDS;
        let is_init =
            pod.items("/spec/initContainers").iter().any(|it| it["name"] == name && it["restartPolicy"] != "Always");
        let own_event = async |start: &str| {
            let is_own = |event: &Thing| event.text("/involvedObject/fieldPath").ends_with(&format!("{{{name}}}"));
            self.last_message(pod, |event| event.text("/message").starts_with(start) && is_own(event)).await
        };
        let finding = match (text(&waiting["reason"]), exit) {
            ("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName", _) => {
                let why = own_event("Failed to pull").await?.unwrap_or_else(|| text(&waiting["message"]).into());
                Finding::fault(format!("container {name} cannot pull its image {image}")).quoting(vec![why]).help(
                    "check the name, the tag and the pull secrets; or put it on the nodes with `skiff image load`",
                )
            }
            ("CreateContainerConfigError" | "CreateContainerError", _) => {
                Finding::fault(format!("container {name} cannot be created: {}", text(&waiting["message"])))
            }
            _ if state["terminated"]["exitCode"] == 0
                && (status["ready"] == true || pod["/spec/restartPolicy"] != "Always") =>
            {
                return Ok(None);
            }
            (_, Some(exit)) if !is_proven => {
                let what = match restarts {
                    0 => "has stopped".into(),
                    1 if state["running"].is_object() => "has just been restarted".into(),
                    _ => format!("keeps crashing, after {}", count(restarts, "restart")),
                };
                let probe = own_event("Liveness probe").await?.or(own_event("Startup probe").await?);
                Finding::fault(format!("container {name} {what}: {}", ending(pod, status, exit)))
                    .quoting(self.last_lines(pod, name, state["running"].is_object()).await)
                    .because(probe.map(Finding::fault))
                    .because(waiting["message"].as_str().map(|wait| {
                        Finding::fine(format!(
                            "the node waits longer before each new try: {}",
                            wait.split(" restarting").next().unwrap_or(wait)
                        ))
                    }))
            }
            _ if state["running"].is_object() && is_init => Finding::fine(format!(
                "the init container {name} has run for {}, and must end first",
                age(&state["running"]["startedAt"])
            )),
            _ if state["running"].is_object() && status["ready"] != true => {
                let probe =
                    own_event(if status["started"] == true { "Readiness probe" } else { "Startup probe" }).await?;
                let Some(probe) = probe else {
                    return Ok(Some(Finding::fine(format!("container {name} runs, and has yet to pass its probe"))));
                };
                Finding::fault(format!("container {name} runs, but is not ready: {}", probe.trim_end()))
            }
            (_, Some(exit)) => {
                let (times, ago) = (count(restarts, "time"), age(&exit["finishedAt"]));
                Finding::fine(format!(
                    "container {name} was restarted {times}, last {ago} ago: {}",
                    ending(pod, status, exit)
                ))
            }
            _ => return Ok(None),
        };
        Ok(Some(finding.lasting()))
    }

    /// Empty if there is no log, or no right to read it.
    async fn last_lines(&self, pod: &Thing, container: &str, of_previous_run: bool) -> Vec<String> {
        let previous = of_previous_run.to_string();
        let query = query(&[
            ("container", container),
            ("tailLines", LINES_QUOTED),
            ("limitBytes", "2000"),
            ("previous", &previous),
        ]);
        let path = format!("{}/log?{query}", Kind::POD.path(&Key::new(pod.namespace(), pod.name())));
        let log = self.api.send(http::Request::get(path), Default::default()).await.unwrap_or_default();
        String::from_utf8_lossy(log.body()).lines().map(|line| format!("log: {line}")).collect()
    }
}

/// What pods that are in the same trouble have in common.
pub fn sort(pod: &Thing) -> String {
    let is_pull = |it: &Value| text(&it["state"]["waiting"]["reason"]).contains("Image");
    let states = statuses(pod).map(|it| (is_pull(it), it["restartCount"] != 0, it["ready"] == true));
    format!(
        "{:?}",
        (pod.text("/status/phase"), pod["/spec/nodeName"].is_null(), pod.is_deleting(), Vec::from_iter(states))
    )
}

pub fn agent_of(node: &Thing) -> String {
    let is_simulated = node["/metadata/labels"].get(Node::SIMULATED_LABEL).is_some();
    if is_simulated { "fleet".into() } else { format!("agent.{}", node.name()) }
}

fn statuses(pod: &Thing) -> impl Iterator<Item = &Value> {
    pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"))
}

fn spec<'a>(pod: &'a Thing, status: &Value) -> &'a Value {
    let mut all = pod.items("/spec/initContainers").iter().chain(pod.items("/spec/containers"));
    all.find(|container| container["name"] == status["name"]).unwrap_or(&Value::Null)
}

fn ending(pod: &Thing, status: &Value, exit: &Value) -> String {
    match (text(&exit["reason"]), exit["exitCode"].as_i64().unwrap_or_default()) {
        ("OOMKilled", _) => match spec(pod, status)["resources"]["limits"]["memory"].as_str() {
            Some(limit) => format!("it was killed for using more memory than its limit of {limit}"),
            None => "it was killed when memory ran out".into(),
        },
        ("StartError", _) => format!("its command could not be run: {}", text(&exit["message"])),
        (_, 0) => "it ended with exit code 0, and its pod's restartPolicy is Always".into(),
        (_, code @ 129..160) => format!("it ended with exit code {code}, which stands for signal {}", code - 128),
        (_, code) => format!("it ended with exit code {code}"),
    }
}

fn is_about_setting_up(event: &Thing) -> bool {
    matches!(event.text("/reason"), "FailedMount" | "FailedCreatePodSandBox" | "Failed" | "Pulling")
}
