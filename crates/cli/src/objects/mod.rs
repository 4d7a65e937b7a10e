//! Just enough of kubectl that a first run needs none: `apply`, `get`, `logs` and `delete`.

mod apply;
mod delete;
mod get;
mod kinds;
mod logs;
mod manifests;
mod table;

use std::io::Write;

use anyhow::{Result, anyhow};
use kube::config::Kubeconfig;
use skiff_control::api::{Api, ApiError};
use skiff_lab::Name;
use skiff_model::{Key, Kind};

pub use self::apply::apply_files;
use self::kinds::{Kinds, Target};
use crate::terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create or update the objects in a file
    Apply(apply::Options),
    /// List objects, or show some
    Get(get::Options),
    /// Print what a container has written, or one of the cluster's own components
    Logs(logs::Options),
    /// Delete objects, and wait until they are gone
    Delete(delete::Options),
}

impl Command {
    pub fn run(self, cluster: &Name) -> Result<()> {
        if let Self::Logs(logs::Options { component: Some(component), node, follow, .. }) = &self {
            return skiff_lab::components::logs(cluster, component, node.as_deref(), *follow, &mut std::io::stdout());
        }
        with_api(cluster, async |api| match self {
            Self::Apply(options) => apply::run(api, options).await,
            Self::Get(options) => get::run(api, options).await,
            Self::Logs(options) => logs::run(api, options).await,
            Self::Delete(options) => delete::run(api, options).await,
        })
    }
}

/// Does `work` as the cluster's administrator.
pub fn with_api<T>(cluster: &Name, work: impl AsyncFnOnce(&Api) -> Result<T>) -> Result<T> {
    let kubeconfig = Kubeconfig::from_yaml(&skiff_lab::admin_kubeconfig(cluster)?)?;
    let work = async { work(&Api::new(skiff_control::connect_with(kubeconfig).await?, "skiff")).await };
    let outcome = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work);
    outcome.map_err(|error| match error.downcast_ref() {
        Some(ApiError::NoAnswer(_)) => anyhow!("{error:#}\n  help: start the cluster with `{}`", cluster.command("up")),
        _ => error,
    })
}

/// Prints a line about a change. That nobody reads it is no reason to leave the other changes unmade.
fn report(line: std::fmt::Arguments) {
    drop(writeln!(std::io::stdout(), "{line}"));
}

#[derive(clap::Args, Default)]
pub struct Namespace {
    /// The namespace [default: default]
    #[arg(short, long)]
    namespace: Option<String>,
}

impl Namespace {
    fn or_default(&self) -> &str {
        self.namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or("default")
    }

    /// The one object that `KIND/NAME` or `KIND NAME` means here.
    pub async fn object(&self, api: &Api, words: &[String]) -> Result<(Kind, Key)> {
        let usage =
            || anyhow!("{:?} is not one object\n  help: write it as KIND/NAME, such as pod/web", words.join(" "));
        if matches!(words, [word] if !word.contains('/')) {
            return Err(usage());
        }
        let [Target { kind, name: Some(name) }] = &*Kinds::discover(api).await?.targets(words)? else {
            return Err(usage());
        };
        Ok((kind.clone(), Key::new(if kind.namespaced { self.or_default() } else { "" }, name)))
    }
}

/// Lets a command go on to its other objects after one has failed, and fail at the end.
#[derive(Default)]
struct Failures(Option<anyhow::Error>);

impl Failures {
    fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        // The last error is the command's own, which `main` prints.
        let earlier = match outcome {
            Ok(value) => return Some(value),
            Err(error) => self.0.replace(error),
        };
        if let Some(error) = earlier {
            terminal::error(&error);
        }
        None
    }

    fn finish(self) -> Result<()> {
        self.0.map_or(Ok(()), Err)
    }
}
