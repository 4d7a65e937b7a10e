//! Keeps the cluster's certificate in every namespace, as the ConfigMap that pods mount beside their token.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use skiff_control::{BoxError, Cache, Loop, Plan, Queue, Runtime};
use skiff_model::{Key, Kind, Meta, Timestamp, object};

use crate::namespace::Namespace;

const NAME: &str = "kube-root-ca.crt";

pub fn start(runtime: &Runtime, certificate: &str) {
    let (namespaces, maps) = (runtime.cache(), runtime.cache_where::<ConfigMap>(&format!("metadata.name={NAME}")));
    let queue = Queue::following(&namespaces);
    queue.follow(&maps, |map| [Key::cluster_wide(&map.metadata.namespace)]);
    runtime.start(queue, RootCa { namespaces, maps, certificate: certificate.into() });
}

struct RootCa {
    namespaces: Cache<Namespace>,
    maps: Cache<ConfigMap>,
    certificate: Arc<str>,
}

struct Observed {
    namespace: Key,
    map: Option<Arc<ConfigMap>>,
    certificate: Arc<str>,
}

impl Loop for RootCa {
    const NAME: &str = "root-ca";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let is_active = self.namespaces.get(key).is_some_and(|namespace| !namespace.metadata.is_deleting());
        let map = self.maps.get(&Key::new(&key.name, NAME));
        Ok(is_active.then(|| Observed { namespace: key.clone(), map, certificate: self.certificate.clone() }))
    }

    fn compare(Observed { namespace, map, certificate }: &Observed, _: Timestamp) -> Plan {
        let is_right = map.as_ref().is_some_and(|map| map.data["ca.crt"] == **certificate);
        let mut plan = Plan::measuring("certificates", 1, usize::from(is_right));
        let data = json!({"ca.crt": certificate});
        if let Some(map) = map.as_ref().filter(|_| !is_right) {
            plan.patch(map, json!({"data": data}), "it holds another certificate");
        } else if map.is_none() {
            let map = json!({"metadata": {"namespace": namespace.name, "name": NAME}, "data": data});
            plan.create(Kind::CONFIG_MAP, map, "the namespace has none");
        }
        plan
    }
}

#[derive(Deserialize)]
struct ConfigMap {
    metadata: Meta,
    #[serde(default)]
    data: Value,
}
object!(ConfigMap, Kind::CONFIG_MAP);
