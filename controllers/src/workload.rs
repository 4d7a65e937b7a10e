//! What the controllers that run pods from a template have in common.

mod allowance;
mod claim;
mod history;
mod pods;
mod template;

pub use allowance::{Allowance, RollingUpdate};
pub use claim::{Claim, wake_owners};
pub use history::{ControllerRevision, History, REVISION_LABEL, Versioned};
pub use pods::{BURST, PodPlan, least_valuable};
pub use template::{Template, hashed_name};

/// Zero counts are left out of a status, as Kubernetes leaves them out.
pub fn is_zero(count: &usize) -> bool {
    *count == 0
}
