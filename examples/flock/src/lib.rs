//! The course's last lab. Edit `yours.rs`, and have it graded with `cargo run -p flock -- grade`.

mod exam;
mod flock;
mod solution;
mod yours;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use skiff_control::{Runtime, component};
use skiff_model::{Clock, Random};

#[derive(Parser)]
#[command(name = "flock")]
struct Options {
    /// Take the controller in solution.rs, and not the one in yours.rs
    #[arg(long, global = true)]
    solution: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Test the controller in simulated clusters
    Grade {
        /// How many clusters, for each mark
        #[arg(long, default_value_t = 10)]
        seeds: u64,
    },
    /// Run it against a real cluster
    Run { kubeconfig: PathBuf },
}

pub fn main() -> Result<()> {
    let Options { solution, command } = Options::parse();
    let controller = if solution { solution::start } else { yours::start };
    match command {
        Command::Grade { seeds } => ensure!(exam::grade(controller, seeds), "some marks are missing"),
        Command::Run { kubeconfig } => component::run::<anyhow::Error>(async {
            let client = skiff_control::connect(&kubeconfig).await?;
            let runtime = Runtime::new("flock", client, Clock::System, Random::from_os());
            controller(&runtime);
            match runtime.run().await {}
        })?,
    }
    Ok(())
}
