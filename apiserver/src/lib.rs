//! Serves the Kubernetes API.
//!
//! Start reading at `pipeline`, which every request for an object goes through, and at `kinds`, which says all that
//! is particular to each kind.

mod access;
mod admission;
mod aggregation;
mod catalogue;
pub mod cel;
mod components;
mod custom;
mod dial;
mod event_expiry;
pub mod kinds;
mod metrics;
mod output;
mod pipeline;
mod process;
mod request;
mod server;
mod status;
mod validation;

pub use access::audit::Policy as AuditPolicy;
pub use process::{Options, main};
pub use server::ApiServer;
pub use skiff_store::Store;
pub use status::Status;
