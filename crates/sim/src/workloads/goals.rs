//! What must be true in the end, once nothing goes wrong any more.

use std::collections::BTreeSet;

use serde_json::Value;
use skiff_model::Kind;

use super::Workloads;
use crate::truth::{has_ended, is_deleting, is_ready, name, number, owner_uid, text, uid};
use crate::{Goal, Scenario, Truth, demand};

pub const ALL: &[Goal] = &[
    nothing_lingers,
    every_workload_has_its_pods_and_says_so,
    every_job_is_complete,
    the_nodes_run_what_the_api_says,
    the_service_leads_to_the_ready_pods,
];

fn nothing_lingers(truth: &Truth) -> Result<(), String> {
    let all = || Workloads::KINDS.iter().flat_map(|kind| truth.all(kind));
    let is_orphan = |object: &Value| {
        let owner = owner_uid(object);
        !owner.is_empty() && object["kind"] != "EndpointSlice" && all().all(|other| uid(other) != owner)
    };
    let lingering = all().find(|object| is_deleting(object) || is_orphan(object));
    demand!(lingering.is_none(), "{} is still there", lingering.map_or("", name))
}

fn every_workload_has_its_pods_and_says_so(truth: &Truth) -> Result<(), String> {
    let counts = [
        (Kind::DEPLOYMENT, ["replicas", "updatedReplicas", "availableReplicas"]),
        (Kind::STATEFUL_SET, ["replicas", "updatedReplicas", "readyReplicas"]),
        (Kind::DAEMON_SET, ["currentNumberScheduled", "updatedNumberScheduled", "numberReady"]),
    ];
    for (workload, counts) in counts.iter().flat_map(|(kind, counts)| truth.all(kind).map(move |it| (it, counts))) {
        let (name, spec, status) = (name(workload), &workload["spec"], &workload["status"]);
        let wanted = spec.get("replicas").map_or(truth.runtimes.len(), number);
        let pods: Vec<_> = truth.all(&Kind::POD).filter(|pod| app(pod) == name && !has_ended(pod)).collect();
        let good = pods.iter().filter(|pod| is_ready(pod) && image(pod) == image(&spec["template"])).count();
        demand!((pods.len(), good) == (wanted, wanted), "{name} has {} pods, {good} of {wanted} good", pods.len())?;
        let is_current = status["observedGeneration"] == workload["metadata"]["generation"];
        let is_true = is_current && counts.iter().all(|count| number(&status[count]) == wanted);
        demand!(is_true, "{name} has {wanted} good pods, and its status is {status}")?;
    }
    Ok(())
}

fn every_job_is_complete(truth: &Truth) -> Result<(), String> {
    truth.all(&Kind::JOB).try_for_each(|job| {
        let status = &job["status"];
        let is_done = status["completionTime"].is_string() && status["succeeded"] == job["spec"]["completions"];
        let is_released = truth.owned(&Kind::POD, job).all(|pod| pod["metadata"]["finalizers"].is_null());
        demand!(is_done && is_released, "job/{} is not complete: {status}", name(job))
    })
}

fn the_nodes_run_what_the_api_says(truth: &Truth) -> Result<(), String> {
    let pods = truth.all(&Kind::POD).filter(|pod| !has_ended(pod));
    let said: BTreeSet<_> = pods.map(|pod| (text(&pod["spec"]["nodeName"]), uid(pod).to_owned())).collect();
    let real: BTreeSet<_> = truth.running().collect();
    demand!(said == real, "the API and the nodes differ on {:?}", Vec::from_iter(said.symmetric_difference(&real)))
}

fn the_service_leads_to_the_ready_pods(truth: &Truth) -> Result<(), String> {
    let pods = truth.all(&Kind::POD).filter(|pod| app(pod) == "web" && is_ready(pod));
    let mut wanted: Vec<_> = pods.map(|pod| text(&pod["status"]["podIP"])).collect();
    let slices = truth.all(&Kind::ENDPOINT_SLICE).filter(|slice| !owner_uid(slice).is_empty());
    let endpoints = slices.flat_map(|slice| slice["endpoints"].as_array()).flatten();
    let address = |it: &Value| {
        if it["conditions"]["ready"] == true { text(&it["addresses"][0]).to_owned() } else { "unready".into() }
    };
    let mut listed: Vec<_> = endpoints.map(address).collect();
    wanted.sort();
    listed.sort();
    let are_distinct = wanted.windows(2).all(|pair| pair[0] != pair[1]);
    demand!(listed == wanted && are_distinct, "the Service lists {listed:?}, and its pods have {wanted:?}")
}

fn app(pod: &Value) -> &str {
    text(&pod["metadata"]["labels"]["app"])
}

fn image(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]["image"]
}
