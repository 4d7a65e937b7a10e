//! One seed's run: a storm, the time to recover, and a calm in which nothing may stir.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::Builder;
use std::time::Duration;

use parking_lot::Mutex;
use skiff_model::Kind;
use tokio::time::{Instant, sleep};

use crate::storm::Storm;
use crate::{Bug, Rule, Truth, World};

const NODES: usize = 3;
/// Back-offs last up to six minutes, and one may follow another.
const RECOVERY: Duration = Duration::from_secs(30 * 60);
/// For events that are still on their way when the goals are first met.
const SETTLING: Duration = Duration::from_secs(35);
const LINES_SHOWN: usize = 20;

/// Must hold in the end. The error says what is missing.
pub type Goal = fn(&Truth) -> Result<(), String>;

/// What users do in a trial, and what they may expect.
pub trait Scenario: Sync {
    /// Those that the rules and goals look at.
    const KINDS: &[Kind];
    const RULES: &[Rule];
    const GOALS: &[Goal];

    fn set_up(&self, world: &mut World) -> impl Future<Output = ()>;

    /// Makes one change, at random.
    fn meddle(&self, world: &World) -> impl Future<Output = ()>;
}

#[derive(Clone, Copy)]
pub struct Conditions {
    /// For how long users make changes.
    pub length: Duration,
    /// For how long nothing may change in the end.
    pub calm: Duration,
    pub has_faults: bool,
    pub bug: Option<Bug>,
}

impl Default for Conditions {
    fn default() -> Self {
        // The calm outlasts any loop's back-off, and the time that it takes to notice a lost node.
        Self { length: Duration::from_mins(2), calm: Duration::from_mins(2), has_faults: true, bug: None }
    }
}

#[derive(Debug, PartialEq)]
pub struct Report {
    pub history: Vec<String>,
    /// On the virtual clock.
    pub took: Duration,
}

#[derive(Debug, PartialEq)]
pub struct Failure {
    pub seed: u64,
    pub problem: String,
    pub history: Vec<String>,
}

pub fn trial<S: Scenario>(scenario: &S, conditions: Conditions, seed: u64) -> Result<Report, Failure> {
    let story = async |world: &mut World| {
        let start = Instant::now();
        let outcome = endure(scenario, conditions, world).await;
        let history = std::mem::take(&mut world.truth().history);
        match outcome {
            Ok(()) => Ok(Report { history, took: start.elapsed() }),
            Err(problem) => Err(Failure { seed, problem, history }),
        }
    };
    // A panic names its thread, and so the seed, even where it ends the whole process.
    let (thread, run) =
        (Builder::new().name(format!("seed {seed}")), || World::simulate_with(conditions.bug, seed, NODES, story));
    let outcome = std::thread::scope(|scope| thread.stack_size(8 << 20).spawn_scoped(scope, run).ok()?.join().ok());
    outcome.unwrap_or_else(|| Err(Failure { seed, problem: "a component panicked".into(), history: Vec::new() }))
}

async fn endure<S: Scenario>(scenario: &S, conditions: Conditions, world: &mut World) -> Result<(), String> {
    world.enforce(S::KINDS, S::RULES);
    let kept_rules = |world: &World| world.truth().breach.clone().map_or(Ok(()), Err);
    let met_goals = |world: &World| S::GOALS.iter().try_for_each(|goal| goal(&world.truth()));
    scenario.set_up(world).await;

    let (start, mut storm) =
        (Instant::now(), if conditions.has_faults { Storm::gather(world) } else { Storm::default() });
    while start.elapsed() < conditions.length {
        // Some changes come on the heels of others, and some find the cluster at rest.
        sleep(Duration::from_millis(world.below([50, 3000, 20_000][world.below(3)]) as u64)).await;
        storm.mend(world);
        if conditions.has_faults && world.below(2) == 0 {
            storm.strike(world)
        } else {
            scenario.meddle(world).await
        }
        kept_rules(world)?;
    }
    storm.end(world);

    // A node that has just come back may still report a loss, so only a state that lasts counts as reached.
    let (start, mut changes) = (Instant::now(), usize::MAX);
    while met_goals(world).is_err() || changes != world.truth().changes {
        if start.elapsed() > RECOVERY {
            let problem = met_goals(world).err().unwrap_or_else(|| "objects keep changing".into());
            return Err(format!("after half an hour of peace, {problem}"));
        }
        changes = world.truth().changes;
        sleep(SETTLING).await;
        kept_rules(world)?;
    }
    world.truth().log("the cluster has reached its spec".into());
    sleep(conditions.calm).await;
    kept_rules(world)?;
    if changes == world.truth().changes { met_goals(world) } else { Err("it did not stay at its spec".into()) }
}

/// Runs the seeds on all cores, and stops at the first that fails. Gives the cluster time that was simulated.
pub fn batch(scenario: &impl Scenario, conditions: Conditions, seeds: Range<u64>) -> Result<Duration, Failure> {
    let (next, outcome) = (AtomicU64::new(seeds.start), Mutex::new(Ok::<_, Failure>(Duration::ZERO)));
    let work = || {
        while outcome.lock().is_ok()
            && let Some(seed) = Some(next.fetch_add(1, Relaxed)).filter(|seed| seeds.contains(seed))
        {
            match (trial(scenario, conditions, seed), &mut *outcome.lock()) {
                (Ok(report), Ok(total)) => *total += report.took,
                (Err(failure), outcome) if outcome.as_ref().err().is_none_or(|it| it.seed > seed) => {
                    *outcome = Err(failure);
                }
                _ => {}
            }
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(work))));
    outcome.into_inner()
}

/// With the end of the history; in the alternate form, with all of it.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let skipped = if f.alternate() { 0 } else { self.history.len().saturating_sub(LINES_SHOWN) };
        self.history[skipped..].iter().try_for_each(|line| writeln!(f, "{line}"))?;
        write!(f, "seed {} fails: {}", self.seed, self.problem)
    }
}
