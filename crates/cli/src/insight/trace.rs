//! `skiff trace`.

use std::io::{Write, stdout};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use skiff_control::api::Api;
use skiff_control::trace::{Mention, Record};
use skiff_insight::family::Family;
use skiff_insight::feed::{self, Entry, Feed};
use skiff_insight::loops::Loops;
use skiff_insight::otlp::Collector;
use skiff_insight::story::stories;
use skiff_insight::{count, plot, tree, why};
use skiff_model::Timestamp;
use tokio::time::{Instant, timeout_at};

use super::{duration, warn_of_silence};
use crate::objects::Namespace;
use crate::terminal;

/// A tree is drawn when it has stopped growing, which must outlast the start of a sandbox; or when it is overdue.
const LULL: Duration = Duration::from_millis(700);
const LONGEST_WAIT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Options {
    /// Only what concerns this object and all that it owns, starting with its past
    #[arg(value_name = "KIND/NAME", num_args = 0..=2)]
    object: Vec<String>,
    /// Only these loops
    #[arg(long = "loop", value_name = "LOOPS", value_delimiter = ',')]
    loops: Vec<String>,
    /// Print what is on record, and end
    #[arg(long)]
    once: bool,
    /// Start this long ago, as in 30s
    #[arg(long, value_name = "TIME", value_parser = duration)]
    since: Option<Duration>,
    /// Draw the passes that found nothing to do, too
    #[arg(long)]
    all: bool,
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// Send spans to an OpenTelemetry collector instead, such as http://localhost:4318
    #[arg(long, value_name = "URL", conflicts_with = "output")]
    otlp: Option<String>,
    #[command(flatten)]
    namespace: Namespace,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A line for each record
    Json,
    /// Desired against actual over time, for one object. It ends at once
    Plot,
}

pub async fn run(api: &Api, options: Options) -> Result<()> {
    let (now, is_plot) = (Timestamp::now(), options.output == Some(Format::Plot));
    let collector = options.otlp.as_deref().map(Collector::at).transpose()?;
    if !options.loops.is_empty() {
        let known = Loops::read(api).await?;
        options.loops.iter().try_for_each(|name| known.get(name).map(drop))?;
    }
    let object =
        if options.object.is_empty() { None } else { Some(options.namespace.object(api, &options.object).await?) };
    let subject = object.as_ref().map(|(kind, key)| Mention::new(kind, key));
    let mut family = subject.clone().map(Family::of);
    let mut sift = |entries: &mut Vec<Entry>| {
        family.iter_mut().for_each(|family| family.sift(entries));
        entries.retain(|entry| options.loops.is_empty() || options.loops.iter().any(|name| name == entry.loop_name()));
    };

    let mut past = feed::past(api).await?;
    warn_of_silence(&past.silent);
    let mut entries = std::mem::take(&mut past.entries);
    sift(&mut entries);
    let is_known = entries.iter().any(|entry| matches!(entry.record, Record::Pass(_)));
    if let Some((kind, key)) = object.as_ref().filter(|_| !is_known) {
        match why::find(api, kind, key).await {
            Err(unknown) if options.once || is_plot => return Err(unknown),
            Err(unknown) => terminal::warn(format_args!("{unknown}\n  waiting for it all the same")),
            Ok(_) => terminal::tell("No pass over it is on record."),
        }
    }
    let start = options.since.map(|since| now.checked_sub(since).unwrap_or(Timestamp::MIN));
    if is_plot {
        let subject =
            subject.context("a plot is of one object\n  help: name it, as in `skiff trace deployment/web -o plot`")?;
        let plots = plot::draw(&entries, &subject, start, now);
        ensure!(!plots.is_empty(), "no loop has measured {subject} lately");
        return Ok(write!(stdout(), "{}", plots.join("\n"))?);
    }
    let start = start.or((object.is_none() && !options.once).then_some(now));
    entries.retain(|entry| start.is_none_or(|start| entry.time() >= start));
    // An old hold says nothing about this object.
    entries.retain(|entry| object.is_none() || !matches!(entry.record, Record::Hold { .. }));

    let mut feed = (!options.once).then(|| Feed::after(api, &past));
    loop {
        show(std::mem::take(&mut entries), &options, collector.as_ref()).await?;
        let Some(feed) = &mut feed else { return Ok(()) };
        entries = gather(feed, &mut sift, options.output.is_none()).await;
    }
}

async fn gather(feed: &mut Feed, sift: &mut impl FnMut(&mut Vec<Entry>), waits_for_lull: bool) -> Vec<Entry> {
    let mut entries = Vec::new();
    while entries.is_empty() {
        entries = feed.next().await;
        sift(&mut entries);
    }
    let (overdue, mut last) = (Instant::now() + LONGEST_WAIT, Instant::now());
    while waits_for_lull
        && Instant::now() < overdue
        && let Ok(mut more) = timeout_at(overdue.min(last + LULL), feed.next()).await
    {
        sift(&mut more);
        last = if more.is_empty() { last } else { Instant::now() };
        entries.extend(more);
    }
    entries
}

async fn show(entries: Vec<Entry>, options: &Options, collector: Option<&Collector>) -> Result<()> {
    match (collector, options.output) {
        (Some(collector), _) => match collector.send(&stories(entries)).await {
            Ok(0) => {}
            Ok(spans) => terminal::done(format_args!("Sent {}", count(spans, "span"))),
            Err(error) if options.once => return Err(error),
            Err(error) => terminal::warn(format_args!("{error:#}")),
        },
        (None, Some(_)) => entries.iter().try_for_each(|entry| writeln!(stdout(), "{}", serde_json::json!(entry)))?,
        (None, None) => draw(entries, options.all)?,
    }
    Ok(())
}

pub fn draw(entries: Vec<Entry>, shows_idle: bool) -> std::io::Result<()> {
    stories(entries).iter().try_for_each(|story| write!(anstream::stdout(), "{}", tree::draw(story, shows_idle)))
}
