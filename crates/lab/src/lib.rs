//! Clusters on one machine: their folders, namespaces, processes and images. `docs/lab.md` draws the picture.

mod cgroups;
mod cluster;
mod home;
mod images;
mod kubeconfig;
mod machine;
mod mirror;
mod namespaces;
pub mod node_init;
mod processes;
mod settings;
mod status;
mod stop;
pub mod supervisor;
mod up;
mod user;

pub use cluster::Name;
pub use images::load_images;
pub use kubeconfig::admin_kubeconfig;
pub use settings::{Runtime, UpOptions};
pub use status::{Status, status};
pub use stop::{destroy, down};
pub use up::up;

/// A failure that the user can put right.
#[derive(Debug, thiserror::Error)]
#[error("{what}\n  help: {help}")]
pub struct Problem {
    what: String,
    help: String,
}

fn problem(what: impl Into<String>, help: impl Into<String>) -> anyhow::Error {
    Problem { what: what.into(), help: help.into() }.into()
}

/// Runs a future on this thread alone, which is all that waiting on processes and sockets needs.
fn block_on<T>(future: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(future)
}

fn sha256(bytes: &[u8]) -> String {
    <sha2::Sha256 as sha2::Digest>::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
