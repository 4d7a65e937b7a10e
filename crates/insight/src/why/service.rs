//! A Service: whether it leads anywhere.

use anyhow::Result;
use serde_json::Value;
use skiff_model::{Kind, nearest};

use super::inquiry::{CONTROLLERS, Inquiry, Thing, items, text};
use super::{Finding, pod};
use crate::count;

impl Inquiry<'_> {
    pub(super) async fn service(&self, service: &Thing) -> Result<Finding> {
        if let Some(name) = service["/spec/externalName"].as_str() {
            return Ok(Finding::fine(format!("{service} is only another name for {name}")));
        }
        let own = format!("kubernetes.io/service-name={}", service.name());
        let slices = self.list(&Kind::ENDPOINT_SLICE, service.namespace(), &own).await?;
        let endpoints = slices.iter().flat_map(|slice| slice.items("/endpoints"));
        let ready = endpoints.filter(|endpoint| endpoint["conditions"]["ready"] != false).count();
        let labels = service["/spec/selector"].as_object().into_iter().flatten();
        let selector: Vec<_> = labels.map(|(key, value)| (key.as_str(), text(value))).collect();
        let written = Vec::from_iter(selector.iter().map(|(key, value)| format!("{key}={value}"))).join(",");
        let mut pods =
            if selector.is_empty() { Vec::new() } else { self.list(&Kind::POD, service.namespace(), &written).await? };
        pods.retain(|pod| !pod.has_ended());

        let (hold, nameless) = (self.hold(CONTROLLERS, "endpoints").await, missing_ports(service, &pods));
        if ready > 0 && nameless.is_empty() {
            return Ok(Finding::fine(format!("{service} leads to {}", count(ready, "ready endpoint"))).because(hold));
        }
        let none = |why: &str| Finding::fault(format!("{service} has no endpoints: {why}"));
        let finding = if selector.is_empty() {
            none("it has no selector").help("give it one, or write its EndpointSlices yourself")
        } else if pods.is_empty() {
            none(&format!("no pod matches its selector {written}"))
                .because(self.near_miss(service, &selector, &written).await?)
        } else if !nameless.is_empty() {
            Finding::fault(format!("{service} has a port without endpoints")).because(nameless)
        } else if pods.iter().any(|pod| pod.is("Ready") && !pod.is_deleting()) {
            none("its ready pods have not been listed yet")
        } else {
            none(&format!("it selects {}, and none is ready", count(pods.len(), "pod")))
                .because(self.examples(pods.iter().collect(), pod::sort).await?)
        };
        Ok(finding.because(hold))
    }

    /// The pod that the selector was most likely meant for.
    async fn near_miss(&self, service: &Thing, selector: &[(&str, &str)], written: &str) -> Result<Option<Finding>> {
        if let Some(stranger) = self.list(&Kind::POD, "", written).await?.iter().find(|pod| !pod.has_ended()) {
            let why = format!("{stranger} matches, but is in the namespace {}", stranger.namespace());
            return Ok(Some(Finding::fault(why).help("a Service selects only pods of its own namespace")));
        }
        let pods = self.metadata(&Kind::POD, service.namespace()).await?;
        let own_labels = |pod: &Thing| {
            let label = |(key, _): &(&str, &str)| Some(format!("{key}={}", pod["/metadata/labels"][key].as_str()?));
            Vec::from_iter(selector.iter().filter_map(label)).join(",")
        };
        let candidates: Vec<_> =
            pods.iter().map(|pod| (own_labels(pod), pod)).filter(|(it, _)| !it.is_empty()).collect();
        let best = nearest(written, candidates.iter().map(|(labels, _)| labels.as_str()));
        let found = candidates.iter().find(|(labels, _)| Some(labels.as_str()) == best);
        Ok(found.map(|(labels, pod)| Finding::fault(format!("the nearest is {pod}, with {labels}"))))
    }
}

fn missing_ports(service: &Thing, pods: &[Thing]) -> Vec<Finding> {
    let containers =
        || pods.iter().flat_map(|pod| pod.items("/spec/containers").iter().chain(pod.items("/spec/initContainers")));
    let is_named = |name: &&Value| containers().flat_map(|it| items(&it["ports"])).any(|port| port["name"] == **name);
    let targets = service.items("/spec/ports").iter().map(|port| &port["targetPort"]);
    let missing = targets.filter(|target| target.is_string() && !pods.is_empty() && !is_named(target));
    missing
        .map(|name| Finding::fault(format!("its targetPort is {name}, and no pod has a port of that name")))
        .collect()
}
