//! Puts a lasting token in each Secret that asks for one, and deletes the Secret when its ServiceAccount has gone.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::{Value, json};
use skiff_control::api::{Api, JSON};
use skiff_control::{BoxError, Cache, Loop, Plan, Queue, Runtime};
use skiff_model::{Key, Kind, Meta, Timestamp, object};

use crate::service_account::ServiceAccount;

const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";
/// The longest that a token can last, which is over a century. It ends sooner with its Secret.
const LIFE_IN_SECONDS: u64 = 1 << 32;

pub fn start(runtime: &Runtime, certificate: &str) {
    let secrets = runtime.cache_where::<Secret>("type=kubernetes.io/service-account-token");
    let (accounts, queue, all) = (runtime.cache(), Queue::following(&secrets), secrets.clone());
    queue.follow(&accounts, move |account: &ServiceAccount| {
        let neighbours = all.in_namespace(&account.metadata.namespace).into_iter();
        Vec::from_iter(neighbours.filter(|it| it.account() == account.metadata.key()).map(|it| it.metadata.key()))
    });
    let (api, certificate) = (runtime.api().clone(), certificate.into());
    runtime.start(queue, TokenSecrets { secrets, accounts, api, certificate });
}

struct TokenSecrets {
    secrets: Cache<Secret>,
    accounts: Cache<ServiceAccount>,
    api: Api,
    certificate: Arc<str>,
}

struct Observed {
    secret: Arc<Secret>,
    account: Option<Arc<ServiceAccount>>,
    /// A new one, if the Secret has none and its account is there.
    token: Option<String>,
    certificate: Arc<str>,
}

impl Loop for TokenSecrets {
    const NAME: &str = "token-secret";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let Some(secret) = self.secrets.get(key).filter(|it| !it.metadata.is_deleting()) else { return Ok(None) };
        let account = self.accounts.get(&secret.account());
        let token = if account.is_some() && !secret.has_token() { Some(self.token_for(&secret).await?) } else { None };
        Ok(Some(Observed { secret, account, token, certificate: self.certificate.clone() }))
    }

    fn compare(Observed { secret, account, token, certificate }: &Observed, _: Timestamp) -> Plan {
        let mut plan = Plan::measuring("tokens", 1, usize::from(secret.has_token()));
        let uid = account.as_ref().map(|account| &*account.metadata.uid);
        if let Some(token) = token {
            let [token, certificate, namespace] =
                [&**token, certificate, &secret.metadata.namespace].map(|text| BASE64_STANDARD.encode(text));
            let data = json!({"token": token, "ca.crt": certificate, "namespace": namespace});
            plan.patch(
                secret,
                json!({"metadata": {"annotations": {ACCOUNT_UID: uid}}, "data": data}),
                "it has no token",
            );
        } else if secret.has_token() && secret.metadata.annotation(ACCOUNT_UID).is_some_and(|own| Some(own) != uid) {
            plan.delete(secret, "its account has gone");
        }
        plan
    }
}

impl TokenSecrets {
    /// Asking changes nothing: the API server keeps no record of the tokens that it signs.
    async fn token_for(&self, secret: &Secret) -> Result<String, BoxError> {
        let bound =
            json!({"apiVersion": "v1", "kind": "Secret", "name": secret.metadata.name, "uid": secret.metadata.uid});
        let question = json!({"spec": {"expirationSeconds": LIFE_IN_SECONDS, "boundObjectRef": bound}});
        let path = format!("{}/token", Kind::SERVICE_ACCOUNT.path(&secret.account()));
        let request = http::Request::post(path).header(CONTENT_TYPE, JSON);
        let answer: Value = serde_json::from_slice(self.api.send(request, question.to_string().into()).await?.body())?;
        Ok(answer["status"]["token"].as_str().ok_or("the answer has no token")?.into())
    }
}

#[derive(Deserialize)]
struct Secret {
    metadata: Meta,
    #[serde(default)]
    data: Value,
}
object!(Secret, Kind::SECRET);

impl Secret {
    fn account(&self) -> Key {
        Key::new(&self.metadata.namespace, self.metadata.annotation(ACCOUNT_NAME).unwrap_or_default())
    }

    fn has_token(&self) -> bool {
        self.data["token"].as_str().is_some_and(|token| !token.is_empty())
    }
}
