//! `skiff loop`.

use std::collections::BTreeMap;
use std::io::{Write, stdout};
use std::time::Duration;

use anyhow::{Result, ensure};
use skiff_control::api::Api;
use skiff_control::trace::{Outcome, Record};
use skiff_control::{Hold, Mode};
use skiff_insight::count;
use skiff_insight::feed::{Entry, Feed, Past};
use skiff_insight::loops::{Loops, Order, Summary};
use skiff_lab::{Name, Status};

use super::trace::draw;
use super::{duration, warn_of_silence};
use crate::clusters::{Format, print_json};
use crate::objects::with_api;
use crate::terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the loops, and the plans that paused ones would carry out
    List {
        #[arg(value_name = "LOOP")]
        names: Vec<String>,
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
    },
    /// Have loops go on observing and comparing, but not act
    Pause {
        #[arg(value_name = "LOOP", required = true)]
        names: Vec<String>,
    },
    /// Let a paused loop carry out one plan: the one that has waited longest
    Step {
        /// [default: any that is paused]
        #[arg(value_name = "LOOP")]
        name: Option<String>,
        /// Only a plan about an object whose name starts like this
        #[arg(long, value_name = "NAME")]
        on: Option<String>,
        /// How long to wait if it has no plan yet
        #[arg(long, value_name = "TIME", value_parser = duration, default_value = "2s")]
        wait: Duration,
    },
    /// Have a loop act on what it saw some time ago
    Delay {
        #[arg(value_name = "LOOP")]
        name: String,
        /// Such as 5s. 0 ends the delay
        #[arg(value_name = "TIME", value_parser = duration)]
        delay: Duration,
    },
    /// End pauses and delays
    Resume {
        /// [default: all that are held]
        #[arg(value_name = "LOOP")]
        names: Vec<String>,
    },
}

impl Command {
    pub async fn run(self, api: &Api) -> Result<()> {
        let loops = Loops::read(api).await?;
        warn_of_silence(&loops.silent);
        let (names, order, state) = match self {
            Self::List { names, output } => return list(loops, &names, output),
            Self::Step { name, on, wait } => {
                return step(api, loops, name, on.as_deref().unwrap_or_default(), wait).await;
            }
            Self::Pause { names } => (names, Order::Pause, "is paused".into()),
            Self::Delay { name, delay } => {
                (vec![name], Order::Delay(delay), format!("acts on what it saw {delay:?} ago"))
            }
            Self::Resume { names } if names.is_empty() => {
                (loops.held().map(|(name, _)| name.clone()).collect(), Order::Resume, "is running".into())
            }
            Self::Resume { names } => (names, Order::Resume, "is running".into()),
        };
        names.iter().try_for_each(|name| loops.get(name).map(drop))?;
        for name in &names {
            loops.order(api, name, order).await?;
            terminal::done(format_args!("The {name} loop {state}"));
        }
        if names.is_empty() {
            terminal::tell("No loop is held.");
        }
        Ok(())
    }
}

fn list(mut all: Loops, names: &[String], output: Option<Format>) -> Result<()> {
    names.iter().try_for_each(|name| all.get(name).map(drop))?;
    all.loops.retain(|name, _| names.is_empty() || names.contains(name));
    if output.is_some() {
        return print_json(&all);
    }
    let row = |(name, it): (&String, &Summary)| {
        let mut homes: Vec<_> = it.components.iter().map(|it| it.split('.').next().unwrap_or_default()).collect();
        homes.dedup();
        [
            name.clone(),
            it.hold.to_string(),
            homes.join(", "),
            it.passes.to_string(),
            it.failures.to_string(),
            it.waiting.to_string(),
        ]
    };
    let headings = ["LOOP", "STATE", "RUNS IN", "PASSES", "FAILED", "WAITING"];
    write!(stdout(), "{}", terminal::columns(headings, all.loops.iter().map(row)))?;
    for (name, summary) in all.loops.into_iter().filter(|(_, summary)| summary.waiting > 0) {
        writeln!(stdout(), "\nThe {name} loop holds {}:", count(summary.waiting, "plan"))?;
        summary.plans.into_iter().try_for_each(|plan| draw(vec![plan], true))?;
    }
    Ok(())
}

async fn step(api: &Api, mut loops: Loops, name: Option<String>, on: &str, wait: Duration) -> Result<()> {
    let paused = loops.held().filter(|(_, it)| it.hold.mode == Mode::Paused).map(|(name, _)| name.clone());
    let names: Vec<_> = name.map_or_else(|| paused.collect(), |name| vec![name]);
    ensure!(!names.is_empty(), "no loop is paused\n  help: pause one first, as in `skiff loop pause replicaset`");
    let is_new_plan = |entry: &Entry| matches!(&entry.record, Record::Pass(pass) if pass.outcome == Outcome::Held);
    let (deadline, mut feed) = (tokio::time::Instant::now() + wait.min(Hold::LONGEST_DELAY), None);
    loop {
        if let Some(taken) = loops.step(api, &names, on).await? {
            return Ok(draw(vec![taken], true)?);
        }
        let feed = feed.get_or_insert_with(|| Feed::after(api, &Past::default()));
        let next_plan = async { while !feed.next().await.iter().any(is_new_plan) {} };
        if tokio::time::timeout_at(deadline, next_plan).await.is_err() {
            let about = if on.is_empty() { String::new() } else { format!(" about {on:?}") };
            terminal::tell(format_args!("No plan{about} waits in {}.", names.join(" or ")));
            return Ok(());
        }
        loops = Loops::read(api).await?;
    }
}

/// For `status`, which must work whatever is broken. Nodes that are known to be out of reach are not asked.
pub fn holds(cluster: &Name, status: &Status) -> BTreeMap<String, String> {
    let troubled: Vec<_> = status.troubles().map(|(node, _)| node.to_owned()).collect();
    let in_time =
        async |api: &Api| Ok(tokio::time::timeout(Duration::from_secs(3), Loops::without(api, &troubled)).await??);
    let loops = status.is_serving().then(|| with_api(cluster, in_time).ok()).flatten().unwrap_or_default();
    loops.held().map(|(name, summary)| (name.clone(), summary.hold.to_string())).collect()
}
