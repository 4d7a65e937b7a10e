//! Bootstrap tokens, with which a machine asks for its first certificate. Each is `ID.SECRET`, and is good while
//! the Secret `bootstrap-token-ID` in `kube-system` says so.

use base64::prelude::{BASE64_STANDARD, Engine};
use skiff_model::Timestamp;
use subtle::ConstantTimeEq;

use super::User;
use crate::ApiServer;
use crate::kinds::text;

const GROUP: &str = "system:bootstrappers";

pub fn verify(server: &ApiServer, token: &str) -> Option<User> {
    let (id, secret) = token.split_once('.').filter(|(id, secret)| (id.len(), secret.len()) == (6, 16))?;
    let kept = server.look_up("secrets", "kube-system", &format!("bootstrap-token-{id}"))?;
    let value = |key| String::from_utf8(BASE64_STANDARD.decode(text(&kept["data"][key])).ok()?).ok();
    let is_ahead = |end: String| end.is_empty() || end.parse().is_ok_and(|end: Timestamp| server.clock.now() < end);
    let is_good = kept["type"] == "bootstrap.kubernetes.io/token"
        && kept["metadata"]["deletionTimestamp"].is_null()
        && value("token-id")? == id
        && bool::from(value("token-secret")?.as_bytes().ct_eq(secret.as_bytes()))
        && value("usage-bootstrap-authentication")? == "true"
        && is_ahead(value("expiration")?);

    // Whoever can write the Secret must not gain any group by it.
    let extra = value("auth-extra-groups")?;
    let extra = extra.split(',').filter(|group| group.starts_with(&format!("{GROUP}:")));
    let groups = [GROUP].into_iter().chain(extra).chain([User::AUTHENTICATED]).map(str::to_owned).collect();
    is_good.then(|| User { name: format!("system:bootstrap:{id}"), groups, ..User::default() })
}
