//! Who a request is from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skiff_pki::Identity;

/// In JSON, the API's `UserInfo`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct User {
    #[serde(rename = "username", alias = "user")]
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    pub groups: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub extra: BTreeMap<String, Vec<String>>,
}

impl User {
    pub const AUTHENTICATED: &str = "system:authenticated";
    const ACCOUNT_PREFIX: &str = "system:serviceaccount:";

    pub fn account_name(namespace: &str, name: &str) -> String {
        format!("{}{namespace}:{name}", Self::ACCOUNT_PREFIX)
    }

    pub fn account_groups(namespace: &str) -> Vec<String> {
        vec!["system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}"), Self::AUTHENTICATED.into()]
    }

    /// The namespace and name of its ServiceAccount, if it is one.
    pub fn account(&self) -> Option<(&str, &str)> {
        self.name.strip_prefix(Self::ACCOUNT_PREFIX)?.split_once(':')
    }

    /// The node whose agent it is, if it is one.
    pub fn node(&self) -> Option<&str> {
        self.name.strip_prefix("system:node:").filter(|_| self.is_in("system:nodes"))
    }

    /// Whether it may do anything, whatever the roles say.
    pub fn is_master(&self) -> bool {
        self.is_in("system:masters")
    }

    pub fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }
}

impl From<Identity> for User {
    fn from(Identity { name, mut groups }: Identity) -> Self {
        groups.push(Self::AUTHENTICATED.into());
        Self { name, groups, ..Self::default() }
    }
}
