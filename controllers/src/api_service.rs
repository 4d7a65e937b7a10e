//! Says in each APIService whether its server answers.

use std::sync::Arc;
use std::time::Duration;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use skiff_control::api::{Api, JSON};
use skiff_control::{BoxError, Cache, Loop, Plan, Queue, Runtime};
use skiff_model::endpoints::{EndpointSlice, SERVICE_LABEL};
use skiff_model::{Condition, Conditions, Key, Kind, Meta, Timestamp, after, object};

const PATIENCE: Duration = Duration::from_secs(5);

pub fn start(runtime: &Runtime) {
    let services = runtime.cache::<ApiService>();
    let (queue, all) = (Queue::following(&services), services.clone());
    queue.follow(&runtime.cache(), move |slice: &EndpointSlice| {
        let is_behind =
            |it: &&Arc<ApiService>| it.spec.service.as_ref().is_some_and(|service| service.has(&slice.metadata));
        Vec::from_iter(all.all().iter().filter(is_behind).map(|it| it.metadata.key()))
    });
    runtime.start(queue, Availability { services, api: runtime.api().clone() });
}

struct Availability {
    services: Cache<ApiService>,
    api: Api,
}

struct Observed {
    service: Arc<ApiService>,
    /// Why its server gave no list of its resources, if it gave none.
    failure: Option<String>,
}

impl Loop for Availability {
    const NAME: &str = "apiservice";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let Some(service) = self.services.get(key) else { return Ok(None) };
        let path = format!("/apis/{}/{}", service.spec.group, service.spec.version);
        let failure = match tokio::time::timeout(PATIENCE, self.api.get::<IgnoredAny>(&path, JSON)).await {
            Ok(answer) => answer.err().map(|error| error.to_string()),
            Err(_) => Some("its server does not answer".to_owned()),
        };
        Ok(Some(Observed { service, failure }))
    }

    fn compare(Observed { service, failure }: &Observed, now: Timestamp) -> Plan {
        let (mut plan, mut status) = (Plan::new(), service.status.clone());
        let (reason, message) = match failure {
            _ if service.spec.service.is_none() => ("Local", "Local APIServices are always available"),
            Some(why) => ("FailedDiscoveryCheck", why.as_str()),
            None => ("Passed", "all checks passed"),
        };
        let is_available = reason != "FailedDiscoveryCheck";
        status.conditions.set(Condition::new("Available", is_available, reason, message), now);
        plan.set_status(service, &service.status, status);
        // A server that starts or stops answering need not change any object.
        if service.spec.service.is_some() {
            plan.look_again_at(after(now, if is_available { 30 } else { 2 }));
        }
        plan
    }
}

#[derive(Deserialize)]
pub struct ApiService {
    metadata: Meta,
    spec: Spec,
    status: Status,
}
object!(ApiService, Kind::cluster_wide("apiregistration.k8s.io/v1", "APIService", "apiservices"));

impl ApiService {
    pub fn is_local(&self) -> bool {
        self.spec.service.is_none()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    group: String,
    version: String,
    service: Option<ServiceName>,
}

#[derive(Deserialize)]
struct ServiceName {
    namespace: String,
    name: String,
}

impl ServiceName {
    fn has(&self, slice: &Meta) -> bool {
        slice.namespace == self.namespace && slice.label(SERVICE_LABEL) == Some(&self.name)
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Conditions,
}
