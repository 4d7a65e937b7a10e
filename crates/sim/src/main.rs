//! `skiff-sim`: runs skiff's own loops through many seeds, or replays one.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use skiff_sim::workloads::Workloads;
use skiff_sim::{Bug, Conditions, batch, trial};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs whole clusters on a virtual clock, under seeded faults
#[derive(Parser)]
struct Options {
    /// How many seeds to run
    #[arg(long, default_value_t = 100)]
    seeds: u64,
    /// The first of them
    #[arg(long, value_name = "SEED", default_value_t = 0)]
    from: u64,
    /// Run this seed alone, and print every fault and change
    #[arg(long, value_name = "SEED", conflicts_with_all = ["seeds", "from"])]
    replay: Option<u64>,
    /// For how many minutes of cluster time the faults go on
    #[arg(long, default_value_t = 2)]
    minutes: u16,
    /// For how many minutes the cluster must then stay at its spec
    #[arg(long, default_value_t = 2)]
    calm_minutes: u16,
    /// Take a safeguard out, to see the simulator catch it
    #[arg(long)]
    bug: Option<Bug>,
}

fn main() -> ExitCode {
    let Options { seeds, from, replay, minutes, calm_minutes, bug } = Options::parse();
    let [length, calm] = [minutes, calm_minutes].map(|it| Duration::from_mins(it.into()));
    let conditions = Conditions { length, calm, has_faults: true, bug };
    let start = Instant::now();
    let outcome = match replay {
        Some(seed) => trial(&Workloads, conditions, seed).map(|report| {
            println!("{}", report.history.join("\n"));
            report.took
        }),
        None => batch(&Workloads, conditions, from..from.saturating_add(seeds)),
    };
    match &outcome {
        Ok(simulated) => {
            let what = replay.map_or_else(|| format!("{seeds} seeds pass"), |seed| format!("seed {seed} passes"));
            println!(
                "{what}: {:.2} hours of cluster time in {:.1?}",
                simulated.as_secs_f64() / 3600.0,
                start.elapsed()
            );
        }
        Err(failure) if replay.is_some() => println!("{failure:#}"),
        Err(failure) => {
            println!("{failure}\n  help: see all of it with --replay {}, in place of --seeds", failure.seed)
        }
    }
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
