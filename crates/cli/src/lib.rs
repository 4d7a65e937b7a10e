//! The skiff command: clusters on this machine, and the components that they are made of.

mod clusters;
mod components;
mod images;
mod insight;
mod machines;
mod manual;
mod nodes;
mod objects;
mod snapshots;
mod terminal;

use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Result, anyhow};
use clap::{Parser, Subcommand};
use rustix::io::Errno;
use skiff_lab::Name;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A small, fast cluster that speaks the Kubernetes API
#[derive(Parser)]
#[command(name = "skiff", bin_name = "skiff", version)]
struct Arguments {
    /// The cluster to work on [default: $SKIFF_NAME, or default]
    #[arg(long = "name", id = "cluster", value_name = "NAME", global = true, display_order = 900)]
    cluster: Option<Name>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Cluster(clusters::Command),
    /// Run a command beside a fresh cluster, named run-PID, and destroy the cluster after it
    Run(clusters::Run),
    /// Add nodes, break them on purpose, and look inside
    #[command(subcommand)]
    Node(nodes::Command),
    /// Work with the images on a cluster's nodes
    #[command(subcommand)]
    Image(images::Command),
    /// Save a cluster's objects and volumes, and go back to them
    #[command(subcommand)]
    Snapshot(snapshots::Command),
    #[command(flatten)]
    Object(objects::Command),
    #[command(flatten)]
    Insight(insight::Command),
    #[command(flatten)]
    Machine(machines::Command),
    #[command(flatten)]
    Manual(manual::Command),
    #[command(flatten)]
    Component(components::Command),
}

pub fn main() -> ExitCode {
    // The tree of all commands would stay in the memory of each of a cluster's processes.
    let is_component =
        std::env::args_os().nth(1).is_some_and(|word| components::Command::has_subcommand(&word.to_string_lossy()));
    let arguments = match is_component {
        true => Arguments { cluster: None, command: Command::Component(components::Command::parse()) },
        false => Arguments::parse(),
    };
    match run(arguments) {
        Ok(code) => code,
        // As in `skiff status | head -1`: the reader has all that it wants.
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            terminal::error(&error);
            remedy(&error).inspect(|remedy| terminal::tell(format_args!("  help: {remedy}")));
            ExitCode::FAILURE
        }
    }
}

fn run(Arguments { cluster: chosen, command }: Arguments) -> Result<ExitCode> {
    let usual = || {
        let name = std::env::var("SKIFF_NAME").ok().filter(|name| !name.is_empty());
        name.as_deref().unwrap_or(Name::DEFAULT).parse().map_err(|why| anyhow!("cannot use SKIFF_NAME: {why}"))
    };
    let cluster = || chosen.clone().map_or_else(usual, Ok);
    match command {
        Command::Run(command) => return command.run(chosen).map(passed_on),
        Command::Node(command) => return command.run(&cluster()?).map(passed_on),
        Command::Cluster(command) => command.run(&cluster()?),
        Command::Image(command) => command.run(&cluster()?),
        Command::Snapshot(command) => command.run(&cluster()?),
        Command::Object(command) => command.run(&cluster()?),
        Command::Insight(command) => command.run(&cluster()?),
        Command::Machine(command) => command.run(&cluster()?),
        Command::Manual(command) => command.run(),
        Command::Component(command) => command.run(),
    }
    .map(|()| ExitCode::SUCCESS)
}

/// As a shell would report it.
fn passed_on(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

/// For what can run out at any step, also in another process, of which we have only the words.
fn remedy(error: &anyhow::Error) -> Option<&'static str> {
    let said = format!("{error:#}").to_lowercase();
    let ran_out =
        |errno: Errno| errno.to_string().to_lowercase().split(" (").next().is_some_and(|words| said.contains(words));
    [
        (
            Errno::NOSPC,
            "make room on the disk (`skiff list` shows clusters, and `skiff image prune` empties the cache)",
        ),
        (Errno::NFILE, "raise the limit with `sudo sysctl fs.file-max=NUMBER`"),
        (Errno::MFILE, "raise the limit that `ulimit -Hn` shows; `skiff doctor` checks the others"),
    ]
    .into_iter()
    .find_map(|(errno, remedy)| ran_out(errno).then_some(remedy))
}
