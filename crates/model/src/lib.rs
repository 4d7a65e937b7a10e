//! What objects mean: quantities, selectors, conditions and pod predicates.

pub mod budget;
mod clock;
mod company;
mod condition;
pub mod endpoints;
mod field_path;
mod host_port;
mod kind;
mod meta;
pub mod names;
mod nearest;
mod node;
mod placement;
mod pod;
mod quantity;
pub mod quota;
mod random;
mod resources;
mod selector;
pub mod service;
mod shared;
pub mod storage;
pub mod support;
pub mod verdict;
mod view;

pub use clock::{Clock, after, whole_second};
pub use company::{Company, PodTerm, Spread};
pub use condition::{Condition, Conditions, Truth};
pub use field_path::FieldPath;
pub use host_port::HostPort;
pub use jiff::Timestamp;
pub use kind::Kind;
pub use meta::{Key, Meta, OwnerReference, Revision};
pub use nearest::{nearest, nearest_few};
pub use node::{Node, NodeSpec, NodeStatus};
pub use placement::{Effect, NodeSelector, Placement, Taint, Toleration};
pub use pod::*;
pub use quantity::{Quantity, QuantityError};
pub use random::Random;
pub use resources::Resources;
pub use selector::{LabelSelector, Labels, Operator, Requirement, SelectorError};
pub use shared::Shared;
pub use view::{Metadata, Object, Refer, Reference, View};

/// The Kubernetes version whose API skiff speaks, as the API server and the agents report it.
pub const KUBERNETES_VERSION: &str = concat!("v1.34.0+skiff.", env!("CARGO_PKG_VERSION"));

/// Tells an agent that the API server has checked the right to its loops. The proxy to nodes never passes it on.
pub const LOOPS_HEADER: &str = "skiff-loops";
