//! What the whole-cluster tests stand on: a host of their own, on which they type what a user would.
//!
//! ```no_run
//! let host = skiff_tests::Host::with_nodes(1);
//! host.run("kubectl run web --image skiff.local/hello:1");
//! host.until("kubectl logs web", "Hello from web");
//! ```

mod host;
pub mod images;
mod servers;

pub use host::{Background, Host};
