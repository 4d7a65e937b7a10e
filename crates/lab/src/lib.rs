//! Clusters on one machine: their folders, namespaces, processes and images. `docs/lab.md` draws the picture.

mod cgroups;
mod checks;
mod cluster;
mod cluster_file;
pub mod components;
pub mod credentials;
pub mod doctor;
mod home;
mod image_cache;
mod images;
mod join;
pub mod joins;
mod kubeconfig;
mod machine;
mod mirror;
mod namespaces;
mod node;
pub mod node_init;
mod node_options;
pub mod nodes;
mod options;
mod orders;
mod processes;
mod running;
mod settings;
mod signals;
pub mod snapshots;
mod status;
mod stop;
pub mod supervisor;
mod throwaway;
pub mod tokens;
mod up;
mod user;

pub use cluster::Name;
pub use image_cache::prune_images;
pub use images::load_images;
pub use join::JoinOptions;
pub use kubeconfig::admin_kubeconfig;
pub use node::Cut;
pub use node_options::NodeOptions;
pub use options::UpOptions;
pub use status::{Status, follow_status, list, status};
pub use stop::{destroy, down};
pub use throwaway::run_beside;
pub use up::{join, up};

/// Is told of each step of a long command as it finishes.
pub type Progress<'a> = &'a mut dyn FnMut(&str);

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

/// For a word that names nothing.
fn unknown<'a>(what: &str, word: &str, known: impl IntoIterator<Item = &'a str>) -> anyhow::Error {
    let help =
        skiff_model::nearest(word, known).map_or("there is none at all".into(), |it| format!("the nearest is {it}"));
    problem(format!("there is no {what} named {word:?}"), help)
}

/// Runs a future on this thread alone, which is all that waiting on processes and sockets needs.
fn block_on<T>(future: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(future)
}

fn sha256(bytes: &[u8]) -> String {
    <sha2::Sha256 as sha2::Digest>::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
