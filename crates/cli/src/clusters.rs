//! The subcommands that make, show and remove clusters.

use std::ffi::OsString;
use std::io::{Write, stdout};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::{Result, anyhow, ensure};
use clap::{Subcommand, ValueEnum};
use skiff_apiserver::AuditPolicy;
use skiff_control::api::Api;
use skiff_lab::doctor::{self, Finding};
use skiff_lab::{Name, UpOptions, components};

use crate::objects;
use crate::terminal::{self, Steps, done, tell};

#[derive(Subcommand)]
pub enum Command {
    /// Create or resume a cluster, and wait until its nodes are Ready
    Up(Box<UpOptions>),
    /// Stop a cluster, and keep its data
    Down,
    /// Stop a cluster, and remove everything of it
    Destroy,
    /// Show a cluster and its processes
    Status {
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
    },
    /// List the clusters on this machine
    List {
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
    },
    /// Print the kubeconfig of a cluster's administrator
    Kubeconfig,
    /// Kill a component, and wait until it has been started again
    Restart {
        /// As `skiff status` names it, such as apiserver or agent
        component: String,
        /// For agent, containerd and init [default: every node]
        #[arg(long)]
        node: Option<String>,
    },
    /// Check that this machine can run a cluster, and say how to mend what it lacks
    Doctor,
}

#[derive(Clone, ValueEnum)]
pub enum Format {
    Json,
}

impl Command {
    pub fn run(self, name: &Name) -> Result<()> {
        match self {
            Self::Up(options) => {
                let (options, steps) = (checked(*options)?, Steps::begin());
                skiff_lab::up(name, &options, &mut |step| steps.done(step), furnisher(&options, &steps))?;
            }
            Self::Down => {
                skiff_lab::down(name)?;
                done(format!("Stopped the cluster {name}; `{}` resumes it", name.command("up")));
            }
            Self::Destroy => match skiff_lab::destroy(name)? {
                true => done(format!("Destroyed the cluster {name}")),
                false => tell(format!("There is no cluster named {name}")),
            },
            Self::Status { output: None } => write!(stdout(), "{}", status(name)?)?,
            Self::Status { output: Some(Format::Json) } => print_json(&status(name)?)?,
            Self::List { output: None } => {
                let row =
                    |it: skiff_lab::Status| [it.name.clone(), it.state.to_string(), it.node_counts(), it.server()];
                let rows = skiff_lab::list()?.into_iter().map(row);
                write!(stdout(), "{}", terminal::columns(["NAME", "STATE", "NODES", "SERVER"], rows))?;
            }
            Self::List { output: Some(Format::Json) } => print_json(&skiff_lab::list()?)?,
            Self::Kubeconfig => write!(stdout(), "{}", skiff_lab::admin_kubeconfig(name)?)?,
            Self::Restart { component, node } => {
                components::restart(name, &component, node.as_deref(), &mut |it| done(it))?
            }
            Self::Doctor => examine(name)?,
        }
        Ok(())
    }
}

#[derive(clap::Args)]
#[command(mut_arg("bound_to", |option| option.hide(true)))]
pub struct Run {
    #[command(flatten)]
    options: Box<UpOptions>,
    /// It finds the cluster through KUBECONFIG, and skiff's own commands do through SKIFF_NAME
    #[arg(last = true, required = true, value_name = "COMMAND")]
    words: Vec<OsString>,
}

impl Run {
    pub fn run(self, name: Option<Name>) -> Result<ExitStatus> {
        let name =
            name.map_or_else(|| format!("run-{}", std::process::id()).parse().map_err(anyhow::Error::msg), Ok)?;
        ensure!(self.options.bound_to.is_none(), "the cluster of `run` ends with its command, so leave out --bound-to");
        let (options, steps) =
            (checked(UpOptions { bound_to: Some(std::process::id()), ..*self.options })?, Steps::begin());
        skiff_lab::up(&name, &options, &mut |step| steps.done(step), furnisher(&options, &steps))?;
        steps.end();
        let status = skiff_lab::run_beside(&name, &self.words).unwrap_or_else(|error| {
            terminal::error(&error);
            // What a shell gives for a command that it cannot run.
            ExitStatus::from_raw(127 << 8)
        });
        skiff_lab::destroy(&name).map(|_| status)
    }
}

fn status(name: &Name) -> Result<skiff_lab::Status> {
    let mut status = skiff_lab::status(name)?;
    status.held_loops = crate::insight::loops::holds(name, &status);
    Ok(status)
}

fn checked(options: UpOptions) -> Result<UpOptions> {
    if let Some(policy) = options.audit_policy.as_ref().filter(|policy| !policy.is_empty()) {
        AuditPolicy::parse(policy.as_bytes()).map_err(|why| anyhow!("cannot use the audit policy: {why}"))?;
    }
    options.with_file()
}

fn furnisher(options: &UpOptions, steps: &Steps) -> impl AsyncFnOnce(&Api) -> Result<()> {
    async |api| objects::apply_files(api, &options.manifests, |line| steps.done(line)).await
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    Ok(writeln!(stdout(), "{}", serde_json::to_string_pretty(value)?)?)
}

fn examine(name: &Name) -> Result<()> {
    let findings = doctor::examine(name)?;
    for finding in &findings {
        let line = match finding {
            Finding::Good(claim) => terminal::good(claim),
            Finding::Note(note) => terminal::notable(note),
            Finding::Bad(error) => terminal::bad(format_args!("{error:#}")),
        };
        writeln!(anstream::stdout(), "{line}")?;
    }
    ensure!(!findings.iter().any(|it| matches!(it, Finding::Bad(_))), "`{}` would fail", name.command("up"));
    Ok(())
}
