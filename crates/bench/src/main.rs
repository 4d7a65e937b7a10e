//! Runs the same work against skiff and against any other cluster, in turns, and prints the two side by side.

mod client;
mod cluster;
mod extensions;
mod limits;
mod network;
mod page;
mod plot;
mod pod_start;
mod pods;
mod process;
mod reaction;
mod reads;
mod report;
mod round;
mod rows;
mod rude;
mod scale;
mod scheduling;
mod transfers;
mod wide;
mod writes;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;

use crate::cluster::Cluster;
use crate::report::{Results, Samples};

/// Measures skiff beside another Kubernetes cluster. It needs root, as real nodes do.
#[derive(Parser)]
struct Options {
    /// The skiff program [default: the one beside this program]
    #[arg(long, value_name = "FILE")]
    skiff: Option<PathBuf>,
    /// How often everything is measured
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// A Markdown page whose table and plots are to be brought up to date, such as docs/performance.md
    #[arg(long, value_name = "FILE")]
    page: Option<PathBuf>,
    #[command(flatten)]
    work: round::Work,
    #[command(flatten, next_help_heading = "The other cluster")]
    other: cluster::Other,
}

fn main() -> Result<()> {
    let options = Options::parse();
    cluster::finish_cleanly_on_interrupt()?;
    let program = options.skiff.map_or_else(|| std::env::current_exe().map(|own| own.with_file_name("skiff")), Ok)?;
    let home = tempfile::Builder::new().prefix("skiff-bench-").tempdir_in(&options.work.folder)?;
    let mut contestants = vec![(Cluster::skiff(&program, home.path()), Samples::default())];
    contestants.extend(Cluster::other(options.other).map(|cluster| (cluster, Samples::default())));

    let mut results = Results::default();
    for number in 1..=options.rounds {
        for (cluster, samples) in &mut contestants {
            eprintln!("round {number} of {}: {}", options.rounds, cluster.name);
            round::run(cluster, &options.work, samples).with_context(|| format!("cannot measure {}", cluster.name))?;
        }
        // After each round, so that a failure in a later one loses little.
        results = Results::new(&contestants[0].1, contestants.get(1).map(|(_, samples)| samples));
        options.page.iter().try_for_each(|page| page::update(page, &results)).context("cannot update the page")?;
    }
    print!("{}", results.table());
    Ok(())
}
