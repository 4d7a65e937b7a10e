//! The runtime of every control loop: caches, queue, plans and their execution.
//!
//! A loop says what to look at and what to decide. The runtime does the rest:
//!
//! ```text
//! watch ─▶ cache ─▶ queue ─▶ observe ─▶ compare ─▶ act ─▶ API server
//!   ▲                                                         │
//!   └─────────────────────────────────────────────────────────┘
//! ```
//!
//! This whole controller lets no node go without a `team` label:
//!
//! ```
//! use std::sync::Arc;
//!
//! use serde_json::json;
//! use skiff_control::{BoxError, Cache, Loop, Plan, Queue, Runtime};
//! use skiff_model::{Key, Node, Timestamp};
//!
//! pub fn start(runtime: &Runtime) {
//!     let nodes = runtime.cache();
//!     runtime.start(Queue::following(&nodes), Teams { nodes });
//! }
//!
//! struct Teams {
//!     nodes: Cache<Node>,
//! }
//!
//! impl Loop for Teams {
//!     const NAME: &str = "team";
//!     type Key = Key;
//!     type Observed = Arc<Node>;
//!
//!     async fn observe(&self, key: &Key) -> Result<Option<Arc<Node>>, BoxError> {
//!         Ok(self.nodes.get(key))
//!     }
//!
//!     fn compare(node: &Arc<Node>, _now: Timestamp) -> Plan {
//!         let mut plan = Plan::new();
//!         if node.metadata.label("team").is_none() {
//!             plan.patch(node, json!({"metadata": {"labels": {"team": "none"}}}), "it has no team");
//!         }
//!         plan
//!     }
//! }
//! ```

mod act;
mod action;
pub mod api;
mod cache;
pub mod certificates;
pub mod component;
mod connection;
pub mod discovery;
mod events;
mod hold;
mod lookout;
mod metrics;
pub mod panel;
mod pass;
mod plan;
mod queue;
mod runtime;
mod store;
pub mod trace;
pub mod wait;
mod watch;

pub use act::Failure;
pub use action::{Action, Check, Step};
pub use cache::{Cache, Finder};
pub use connection::{ConnectError, connect, connect_with};
pub use events::{Event, Reporter};
pub use hold::{Hold, Mode};
pub use kube::Client;
pub use lookout::Lookout;
pub use pass::{LocalAction, Loop};
pub use plan::{Measure, Plan};
pub use queue::Queue;
pub use runtime::Runtime;
pub use store::{Change, Store};
pub use tower::BoxError;
pub use trace::Cause;
