//! The built-in Ingress controller: which Ingresses are ours, and what their status says.

mod certificates;
mod proxy;
mod routes;
#[cfg(test)]
mod tests;
mod view;

use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::sign::CertifiedKey;
use serde_json::json;
use skiff_control::{BoxError, Cache, Cause, Event, Loop, Plan, Queue, Runtime};
use skiff_model::service::Balanced;
use skiff_model::{Key, Kind, Timestamp};

use self::certificates::TlsSecret;
use self::routes::Routes;
use self::view::{Ingress, IngressClass};

const CLASS: &str = "skiff";
const CONTROLLER: &str = "skiff.dev/ingress";

pub async fn start(runtime: &Runtime, address: Ipv4Addr, pki: &Path) -> anyhow::Result<()> {
    let secrets = runtime.cache_where("type=kubernetes.io/tls");
    let ours = Ours { ingresses: runtime.cache(), classes: runtime.cache(), secrets, routes: Arc::default() };
    let (queue, routes) = (Queue::following(&ours.ingresses), ours.routes.clone());
    ours.ingresses.on_change(move |_| *routes.lock() = None);
    let ingresses = ours.ingresses.clone();
    queue.follow(&ours.secrets, move |secret| {
        ingresses.in_namespace(&secret.metadata.namespace).into_iter().map(|ingress| ingress.metadata.key())
    });
    let all = ours.clone();
    queue.follow(&ours.classes, move |_| {
        *all.routes.lock() = None;
        all.ingresses.all().into_iter().map(|ingress| ingress.metadata.key()).chain([Key::cluster_wide(CLASS)])
    });
    queue.mark(Key::cluster_wide(CLASS), || Cause::other("the class must exist"));
    proxy::start(runtime, ours.clone(), address, pki).await?;
    runtime.start(queue, Statuses { ours, address });
    Ok(())
}

#[derive(Clone)]
struct Ours {
    ingresses: Cache<Ingress>,
    classes: Cache<IngressClass>,
    secrets: Cache<TlsSecret>,
    /// Made again by the first request after a change.
    routes: Arc<Mutex<Option<Arc<Routes>>>>,
}

impl Ours {
    fn certificate(&self, secret: &Key) -> Option<Arc<CertifiedKey>> {
        self.secrets.get(secret)?.data.clone()
    }

    fn routes(&self) -> Arc<Routes> {
        let make = || {
            let classes = self.classes.all();
            Routes::new(self.ingresses.all().into_iter().filter(|ingress| is_ours(ingress, &classes)).collect()).into()
        };
        self.routes.lock().get_or_insert_with(make).clone()
    }
}

/// One that names no class is ours, unless a user's own controller has made its class the default.
fn is_ours(ingress: &Ingress, classes: &[Arc<IngressClass>]) -> bool {
    match ingress.class() {
        Some(name) => classes.iter().any(|class| class.metadata.name == name && class.spec.controller == CONTROLLER),
        None => classes.iter().filter(|class| class.is_default()).all(|class| class.spec.controller == CONTROLLER),
    }
}

struct Statuses {
    ours: Ours,
    address: Ipv4Addr,
}

enum Observed {
    ClassIsMissing,
    Ingress { ingress: Arc<Ingress>, is_ours: bool, address: Ipv4Addr, bad_secrets: Vec<String> },
}

impl Loop for Statuses {
    const NAME: &str = "ingress";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let Ours { ingresses, classes, .. } = &self.ours;
        if key.namespace.is_empty() {
            return Ok(classes.get(key).is_none().then_some(Observed::ClassIsMissing));
        }
        let observe = |ingress: Arc<Ingress>| Observed::Ingress {
            is_ours: is_ours(&ingress, &classes.all()),
            bad_secrets: ingress
                .secrets()
                .filter(|secret| self.ours.certificate(secret).is_none())
                .map(|secret| secret.name.to_string())
                .collect(),
            ingress,
            address: self.address,
        };
        Ok(ingresses.get(key).map(observe))
    }

    fn compare(observed: &Observed, _: Timestamp) -> Plan {
        let mut plan = Plan::new();
        match observed {
            Observed::ClassIsMissing => {
                let class = json!({"metadata": {"name": CLASS}, "spec": {"controller": CONTROLLER}});
                plan.create(Kind::INGRESS_CLASS, class, "Ingresses may name it");
            }
            Observed::Ingress { ingress, is_ours: true, address, bad_secrets } => {
                // Another controller may also take Ingresses with no class, and the two would overwrite each other for ever.
                if ingress.class().is_some() || ingress.status == Balanced::default() {
                    plan.set_status(ingress, &ingress.status, Balanced::at(*address));
                }
                for name in bad_secrets {
                    let why = format!(
                        "there is no Secret {name:?} of the type kubernetes.io/tls with a certificate and its key"
                    );
                    plan.record(Event::warning(ingress, "BadCertificate", why));
                }
                if ingress.backends().any(|backend| backend.service.is_none()) {
                    plan.record(Event::warning(
                        ingress,
                        "Unsupported",
                        "skiff routes only to Services, not to a resource",
                    ));
                }
            }
            Observed::Ingress { ingress, address, .. } if ingress.status == Balanced::at(*address) => {
                plan.set_status(ingress, &ingress.status, Balanced::default());
            }
            Observed::Ingress { .. } => {}
        }
        plan
    }
}
