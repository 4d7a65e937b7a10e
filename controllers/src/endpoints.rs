//! Keeps the list of the addresses behind each Service.
//!
//! With a selector, the pods are the truth, and both EndpointSlices and the older Endpoints object follow them.
//! Without one, the user's Endpoints object is the truth, and slices mirror it.

mod classic;
mod slices;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use skiff_control::{BoxError, Cache, Loop, Plan, Queue, Runtime};
use skiff_model::endpoints::{Endpoint, EndpointConditions, EndpointPort, EndpointSlice, SKIP_MIRROR_LABEL, TargetRef};
use skiff_model::service::{Service, ServicePort};
use skiff_model::{Key, Labels, Object, Pod, Timestamp, View};

use self::classic::Endpoints;
use self::slices::{FROM_PODS, MIRRORED, Wanted};

const HEADLESS_LABEL: &str = "service.kubernetes.io/headless";

pub fn start(runtime: &Runtime) {
    let (services, pods) = (runtime.cache::<Service>(), runtime.cache::<Pod>());
    let (slices, classics) = (runtime.cache::<EndpointSlice>(), runtime.cache::<Endpoints>());
    let queue = Queue::following(&services);
    let selecting = services.clone();
    queue
        .follow(&pods, move |pod| selecting.selecting(&pod.metadata).into_iter().map(|service| service.metadata.key()));
    queue.follow(&slices, EndpointSlice::service);
    queue.follow(&classics, |classic| [classic.metadata.key()]);
    runtime.start(queue, ServiceEndpoints { services, pods, slices, classics });
}

struct ServiceEndpoints {
    services: Cache<Service>,
    pods: Cache<Pod>,
    slices: Cache<EndpointSlice>,
    classics: Cache<Endpoints>,
}

#[derive(Default)]
struct Observed {
    service: Option<Arc<Service>>,
    pods: Vec<Arc<Pod>>,
    slices: Vec<Arc<EndpointSlice>>,
    classic: Option<Arc<Endpoints>>,
}

/// Endpoints by the ports that they serve. These differ where pods give one name to different numbers.
type Groups = BTreeMap<Vec<EndpointPort>, Vec<Endpoint>>;

impl Loop for ServiceEndpoints {
    const NAME: &str = "endpoints";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let service = self.services.get(key);
        let selector = service.as_ref().and_then(|service| service.selector());
        let pods = selector.map(|selector| self.pods.matching(&key.namespace, selector)).unwrap_or_default();
        let slices = self.slices.matching(&key.namespace, &EndpointSlice::of(&key.name));
        Ok(Some(Observed { service, pods, slices, classic: self.classics.get(key) }))
    }

    fn compare(Observed { service, pods, slices, classic }: &Observed, _: Timestamp) -> Plan {
        let selecting = service.as_ref().filter(|service| service.selector().is_some());
        let from_pods = selecting.map(|service| Wanted {
            of: &service.metadata,
            owner: service.as_controller(),
            labels: labels(service),
            groups: groups(service, pods),
        });
        let is_mirrored = |classic: &&Arc<Endpoints>| {
            service.is_some() && selecting.is_none() && classic.metadata.label(SKIP_MIRROR_LABEL) != Some("true")
        };
        let mirrored = classic.as_ref().filter(is_mirrored).map(|classic| Wanted {
            of: &classic.metadata,
            owner: classic.as_controller(),
            labels: Labels::clone(&classic.metadata.labels),
            groups: classic.groups(),
        });

        let desired = from_pods.iter().chain(&mirrored).flat_map(|wanted| wanted.groups.values()).map(Vec::len).sum();
        let mut plan = Plan::measuring("endpoints", desired, slices.iter().map(|slice| slice.endpoints.len()).sum());
        slices::arrange(&mut plan, slices, FROM_PODS, from_pods.as_ref());
        slices::arrange(&mut plan, slices, MIRRORED, mirrored.as_ref());
        match (&from_pods, classic) {
            (Some(wanted), _) => classic::keep(&mut plan, classic.as_ref(), wanted),
            (None, Some(classic)) if service.is_none() => classic::remove(&mut plan, classic),
            (None, _) => {}
        }
        plan
    }
}

fn labels(service: &Service) -> Labels {
    let mut labels = Labels::clone(&service.metadata.labels);
    labels.extend(service.is_headless().then(|| (HEADLESS_LABEL.into(), String::new())));
    labels
}

fn groups(service: &Service, pods: &[Arc<Pod>]) -> Groups {
    let mut groups = Groups::new();
    for pod in pods.iter().filter(|pod| pod.status.pod_ip.is_some_and(|ip| ip.is_ipv4()) && !pod.is_finished()) {
        let served = |ServicePort { name, protocol, app_protocol, target_port, .. }: &ServicePort| {
            let port = Some(pod.port(target_port, *protocol)?);
            Some(EndpointPort { name: name.clone(), protocol: *protocol, port, app_protocol: app_protocol.clone() })
        };
        groups.entry(service.spec.ports.iter().filter_map(served).collect()).or_default().push(endpoint(service, pod));
    }
    groups
}

fn endpoint(service: &Service, pod: &Pod) -> Endpoint {
    let (serving, terminating, meta) = (pod.is_ready(), pod.metadata.is_deleting(), &pod.metadata);
    let ready = service.spec.publish_not_ready_addresses || (serving && !terminating);
    Endpoint {
        addresses: pod.status.pod_ip.iter().map(ToString::to_string).collect(),
        conditions: EndpointConditions { ready: Some(ready), serving: Some(serving), terminating: Some(terminating) },
        hostname: pod.spec.hostname.clone().filter(|_| pod.spec.subdomain.as_ref() == Some(&service.metadata.name)),
        node_name: pod.spec.node_name.clone(),
        target_ref: Some(TargetRef {
            kind: "Pod".into(),
            namespace: meta.namespace.clone(),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
        }),
    }
}

/// The merge patch that turns the labels `old` into `new`.
fn label_patch(old: &Labels, new: &Labels) -> serde_json::Value {
    old.keys().chain(new.keys()).map(|key| (key, new.get(key).cloned())).collect()
}
