//! Gives each LoadBalancer Service its outside address.
//!
//! That address stands in its block where the Service's own stands in the block of Services. So it is unique without
//! being allocated, and the same after any crash.

use std::net::Ipv4Addr;
use std::sync::Arc;

use ipnet::Ipv4Net;
use skiff_control::{BoxError, Cache, Loop, Plan, Queue, Runtime};
use skiff_model::service::{Balanced, Service, ServiceType};
use skiff_model::{Key, Timestamp};

pub fn start(runtime: &Runtime, block: Ipv4Net) {
    let services = runtime.cache();
    runtime.start(Queue::following(&services), LoadBalancers { services, block });
}

struct LoadBalancers {
    services: Cache<Service>,
    block: Ipv4Net,
}

impl Loop for LoadBalancers {
    const NAME: &str = "load-balancer";
    type Key = Key;
    type Observed = (Arc<Service>, Ipv4Net);

    async fn observe(&self, key: &Key) -> Result<Option<Self::Observed>, BoxError> {
        // A Service with a class belongs to the controller of that class.
        let is_ours =
            |it: &Arc<Service>| it.spec.r#type == ServiceType::LoadBalancer && it.spec.load_balancer_class.is_none();
        Ok(self.services.get(key).filter(is_ours).map(|service| (service, self.block)))
    }

    fn compare((service, block): &Self::Observed, _: Timestamp) -> Plan {
        let mut plan = Plan::measuring("addresses", 1, service.status.addresses().count());
        // Whatever someone else has written there stays, so that two controllers never fight.
        if let Some(inside) = service.address().filter(|_| service.status.load_balancer.ingress.is_empty()) {
            let outside: Ipv4Addr = block.network() | (inside & block.hostmask());
            plan.set_status(service, &service.status, Balanced::at(outside));
        }
        plan
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{Draft, NOON};

    #[test]
    fn the_outside_address_mirrors_the_inside_one() {
        let service = Draft::named("web").with(json!({"spec": {"clusterIP": "10.1.229.7"}})).build();
        let plan = LoadBalancers::compare(&(service, "10.1.208.0/20".parse().unwrap()), NOON);
        assert_eq!(plan.status_of("web")["loadBalancer"]["ingress"][0]["ip"], "10.1.213.7");
    }
}
