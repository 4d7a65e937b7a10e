//! The differential test: sends the same requests to skiff and to any other cluster, and reports where they disagree.
//!
//! A valid sample of each kind is stored in both. Each case then changes one field of a sample, at random and often
//! for the worse, and sends that as a dry run: as a create, a replace, a patch of each sort, or an apply.

mod case;
mod cluster;
mod compare;
mod discovery;
mod mutation;
mod report;
mod sample;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use futures::{StreamExt, join, stream, try_join};
use serde_json::json;

use crate::case::Case;
use crate::cluster::{Answer, Cluster};
use crate::report::Report;
use crate::sample::Sample;

const AT_ONCE: usize = 8;

/// Compares the API of skiff with that of another cluster. Both should have no nodes, and nothing that you value.
#[derive(Parser)]
struct Options {
    /// The kubeconfig of a skiff cluster
    skiff: PathBuf,
    /// The kubeconfig of the other
    other: PathBuf,
    #[arg(long, default_value_t = 10_000)]
    cases: u64,
    /// The same seed gives the same cases
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Only these kinds, as in Pod,Service. The custom kind, Pool, needs CustomResourceDefinition too
    #[arg(long, value_delimiter = ',')]
    kinds: Vec<String>,
    /// Also show the differences that the manual explains
    #[arg(long)]
    all: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let (ours, theirs) = try_join!(Cluster::connect(&options.skiff), Cluster::connect(&options.other))?;
    let (mut report, mut samples) = (Report::default(), Vec::new());
    discovery::compare(&ours, &theirs, &mut report).await?;
    for object in sample::all("setting")? {
        let needed = Sample::locate(object, &theirs).await?;
        try_join!(ours.store(&needed), theirs.store(&needed))?;
    }
    let is_wanted =
        |object: &serde_json::Value| options.kinds.is_empty() || options.kinds.iter().any(|it| object["kind"] == *it);
    for object in sample::all("samples")?.into_iter().filter(is_wanted) {
        let sample = Sample::locate(object, &theirs).await?;
        match theirs.store(&sample).await.and(ours.store(&sample).await) {
            Ok(()) => samples.push(sample),
            Err(error) => report.add_failure(sample.kind(), &error),
        }
    }

    anyhow::ensure!(!samples.is_empty(), "no sample of those kinds could be stored:\n{}", report.text(true));

    let unchanged = samples.iter().flat_map(Case::unchanged);
    let changed = (0..options.cases).map(|number| Case::random(&samples, (options.seed << 32) + number));
    let ask = async |case: Case<'_>| {
        let (ours, theirs) = join!(case.send(&ours), case.send(&theirs));
        // A server that breaks off its answer gets a code that no server gives.
        let [ours, theirs] = [ours, theirs]
            .map(|it| it.unwrap_or_else(|why| Answer { code: 599, body: json!({"message": format!("{why:#}")}) }));
        (case.describe(), compare::differences(&case, ours, theirs))
    };
    let mut outcomes = stream::iter(unchanged.chain(changed)).map(ask).buffered(AT_ONCE);
    while let Some((description, differences)) = outcomes.next().await {
        report.add(description, differences);
    }
    print!("{}", report.text(options.all));
    Ok(if report.is_explained() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
