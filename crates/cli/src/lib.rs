//! The skiff command: clusters on this machine, and the components that they are made of.

mod clusters;
mod components;
mod objects;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use skiff_lab::Name;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A small, fast cluster that speaks the Kubernetes API
#[derive(Parser)]
#[command(name = "skiff", bin_name = "skiff", version)]
struct Arguments {
    /// The cluster to work on
    #[arg(long = "name", id = "cluster", value_name = "NAME", global = true, default_value = Name::DEFAULT)]
    cluster: Name,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Cluster(clusters::Command),
    #[command(flatten)]
    Object(objects::Command),
    #[command(flatten)]
    Component(components::Command),
}

pub fn main() -> ExitCode {
    let Arguments { cluster, command } = Arguments::parse();
    let outcome = match command {
        Command::Cluster(command) => command.run(&cluster),
        Command::Object(command) => command.run(&cluster),
        Command::Component(command) => command.run(),
    };
    match outcome {
        // As in `skiff status | head -1`: the reader has all that it wants.
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) => {}
        Err(error) => {
            tell(format_args!("error: {error:#}"));
            return ExitCode::FAILURE;
        }
        Ok(()) => {}
    }
    ExitCode::SUCCESS
}

/// Progress goes to stderr, and work goes on even if nobody reads it.
fn tell(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}
