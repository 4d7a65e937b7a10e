//! Keeps a ServiceAccount called `default` in every namespace.

use serde::Deserialize;
use serde_json::json;
use skiff_control::{BoxError, Cache, Loop, Plan, Queue, Runtime};
use skiff_model::{Key, Kind, Meta, Timestamp, object};

use crate::namespace::Namespace;

pub fn start(runtime: &Runtime) {
    let (namespaces, accounts) = (runtime.cache(), runtime.cache::<ServiceAccount>());
    let queue = Queue::following(&namespaces);
    queue.follow(&accounts, |account| [Key::cluster_wide(&account.metadata.namespace)]);
    runtime.start(queue, DefaultAccounts { namespaces, accounts });
}

struct DefaultAccounts {
    namespaces: Cache<Namespace>,
    accounts: Cache<ServiceAccount>,
}

struct Observed {
    namespace: Key,
    has_account: bool,
}

impl Loop for DefaultAccounts {
    const NAME: &str = "serviceaccount";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let is_active = self.namespaces.get(key).is_some_and(|namespace| !namespace.metadata.is_deleting());
        let has_account = self.accounts.get(&Key::new(&key.name, "default")).is_some();
        Ok(is_active.then(|| Observed { namespace: key.clone(), has_account }))
    }

    fn compare(Observed { namespace, has_account }: &Observed, _: Timestamp) -> Plan {
        let mut plan = Plan::measuring("default accounts", 1, usize::from(*has_account));
        if !has_account {
            let account = json!({"metadata": {"namespace": namespace.name, "name": "default"}});
            plan.create(Kind::SERVICE_ACCOUNT, account, "the namespace has none");
        }
        plan
    }
}

#[derive(Deserialize)]
pub struct ServiceAccount {
    pub metadata: Meta,
}
object!(ServiceAccount, Kind::SERVICE_ACCOUNT);
