//! Admission: the rules that a cluster's users add to those of each kind.
//!
//! ```text
//! defaults → mutating webhooks → (validate) → limit ranges → pod security → policies → validating webhooks → quota
//! ```
//!
//! All are read from the store as each request comes, so a rule is in force by the time its create returns.

mod attempt;
pub mod condition;
pub mod limit_range;
mod matching;
pub mod pod_security;
pub mod policy;
pub mod quota;
pub mod webhook;

use skiff_store::{Decoded, Mirror, Store};

pub use self::attempt::{Attempt, Operation};
use crate::kinds::Kind;

pub const GROUP: &str = "admissionregistration.k8s.io";

pub struct Admission {
    mutating: Mirror<Decoded<webhook::Configuration>>,
    validating: Mirror<Decoded<webhook::Configuration>>,
    policies: Mirror<Decoded<policy::Policy>>,
    bindings: Mirror<Decoded<policy::Binding>>,
    limit_ranges: Mirror<Decoded<limit_range::LimitRange>>,
    pub(crate) quotas: quota::Quotas,
}

/// What admission has to say beside its verdict: to the client, and to the audit log.
#[derive(Default)]
pub struct Remarks {
    pub warnings: Vec<String>,
    pub annotations: Vec<(String, String)>,
}

impl Default for Admission {
    fn default() -> Self {
        Self {
            mutating: Mirror::new("mutatingwebhookconfigurations.admissionregistration.k8s.io"),
            validating: Mirror::new("validatingwebhookconfigurations.admissionregistration.k8s.io"),
            policies: Mirror::new("validatingadmissionpolicies.admissionregistration.k8s.io"),
            bindings: Mirror::new("validatingadmissionpolicybindings.admissionregistration.k8s.io"),
            limit_ranges: Mirror::new("limitranges"),
            quotas: Default::default(),
        }
    }
}

/// These two spare a request all further work, unless some rule names its kind.
impl Admission {
    pub(crate) fn may_mutate(&self, store: &Store, kind: &Kind) -> bool {
        self.mutating.read(store).all().any(|configuration| configuration.may_concern(kind))
    }

    pub(crate) fn may_refuse(&self, store: &Store, kind: &Kind) -> bool {
        self.validating.read(store).all().any(|configuration| configuration.may_concern(kind))
            || self.policies.read(store).all().any(|policy| policy.may_concern(kind))
    }
}
