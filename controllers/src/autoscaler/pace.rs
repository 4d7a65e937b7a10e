//! How far an autoscaler may go towards a recommendation now. This is what keeps it from oscillating.

use skiff_model::{Timestamp, after, whole_second};

use super::view::{Choice, Policy, Rules, Spec, Unit};

const SCALE_DOWN_WINDOW_SECONDS: i64 = 300;
/// The API allows no longer window or period.
const LONGEST_MEMORY_SECONDS: i64 = 3600;

/// What one autoscaler has recommended and done lately, oldest first.
#[derive(Clone, Default)]
pub struct Memory {
    recommendations: Vec<(Timestamp, usize)>,
    changes: Vec<(Timestamp, i64)>,
}

#[derive(Debug)]
pub enum Note {
    Recommended { replicas: usize, current: usize },
    Rescaled { by: i64 },
}

impl Memory {
    pub fn add(&mut self, note: Note, now: Timestamp) {
        match note {
            Note::Recommended { replicas, current } => {
                self.recommendations = self.recommendations(current, now).chain([(now, replicas)]).collect();
            }
            Note::Rescaled { by } => self.changes.push((now, by)),
        }
        self.recommendations.retain(|(time, _)| is_within(*time, LONGEST_MEMORY_SECONDS, now));
        self.changes.retain(|(time, _)| is_within(*time, LONGEST_MEMORY_SECONDS, now));
    }

    pub fn last_change(&self) -> Option<Timestamp> {
        self.changes.last().map(|(time, _)| whole_second(*time))
    }

    /// A controller that has just started does not know why the replicas are as they are, and assumes a good reason.
    fn recommendations(&self, current: usize, now: Timestamp) -> impl Iterator<Item = (Timestamp, usize)> {
        self.recommendations.iter().copied().chain(self.recommendations.is_empty().then_some((now, current)))
    }
}

fn is_within(time: Timestamp, seconds: i64, now: Timestamp) -> bool {
    after(time, seconds) > now
}

/// The reason and message of a condition.
type Why = (&'static str, &'static str);

const STEADY: Why = ("ReadyForNewScale", "recommended size matches current size");
const HELD_DOWN: Why = (
    "ScaleUpStabilized",
    "recent recommendations were lower than current one, applying the lowest recent recommendation",
);
const HELD_UP: Why = (
    "ScaleDownStabilized",
    "recent recommendations were higher than current one, applying the highest recent recommendation",
);
const IN_RANGE: Why = ("DesiredWithinRange", "the desired count is within the acceptable range");
const TOO_MANY: Why = ("TooManyReplicas", "the desired replica count is more than the maximum replica count");
const TOO_FEW: Why = ("TooFewReplicas", "the desired replica count is less than the minimum replica count");
const RISING_FAST: Why = ("ScaleUpLimit", "the desired replica count is increasing faster than the maximum scale rate");
const FALLING_FAST: Why =
    ("ScaleDownLimit", "the desired replica count is decreasing faster than the maximum scale rate");

pub struct Pace {
    pub replicas: usize,
    pub stability: Why,
    pub is_limited: bool,
    pub limit: Why,
}

pub fn towards(recommended: usize, current: usize, spec: &Spec, memory: &Memory, now: Timestamp) -> Pace {
    let (up, down) = (&spec.behavior.scale_up, &spec.behavior.scale_down);
    // It goes only as far as every recommendation in the window agrees.
    let recent = |seconds| {
        let all = memory.recommendations(current, now);
        all.filter(move |(time, _)| is_within(*time, seconds, now)).map(|(_, replicas)| replicas)
    };
    let least = recent(up.stabilization_window_seconds.unwrap_or(0)).fold(recommended, usize::min);
    let most =
        recent(down.stabilization_window_seconds.unwrap_or(SCALE_DOWN_WINDOW_SECONDS)).fold(recommended, usize::max);
    let stable = current.clamp(least, most);

    let ceiling = current + allowed_change(up, 1, current, memory, now);
    let floor = current.saturating_sub(allowed_change(down, -1, current, memory, now));
    let (replicas, limit) = match stable {
        _ if stable > ceiling && ceiling < spec.max_replicas => (ceiling, RISING_FAST),
        _ if stable > spec.max_replicas => (spec.max_replicas, TOO_MANY),
        _ if stable < floor && floor > spec.min_replicas => (floor, FALLING_FAST),
        _ if stable < spec.min_replicas => (spec.min_replicas, TOO_FEW),
        _ => (stable, IN_RANGE),
    };
    let stability = match stable.cmp(&recommended) {
        std::cmp::Ordering::Less => HELD_DOWN,
        std::cmp::Ordering::Equal => STEADY,
        std::cmp::Ordering::Greater => HELD_UP,
    };
    Pace { replicas, stability, is_limited: limit != IN_RANGE, limit }
}

/// By how many replicas the policies let it move now, upwards if `direction` is 1 and downwards if it is -1.
fn allowed_change(rules: &Rules, direction: i64, current: usize, memory: &Memory, now: Timestamp) -> usize {
    let allowances = rules.policies.iter().map(|Policy { r#type, value, period_seconds }| {
        let changes = memory.changes.iter().filter(|(time, _)| is_within(*time, *period_seconds, now));
        let changed: i64 = changes.map(|(_, by)| by).sum();
        let in_all = match r#type {
            Unit::Pods => i64::from(*value),
            Unit::Percent => (current as i64 - changed).saturating_mul((*value).into()).saturating_add(99) / 100,
        };
        (in_all - direction * changed).max(0) as usize
    });
    match rules.select_policy {
        Choice::Max => allowances.max().unwrap_or(0),
        Choice::Min => allowances.min().unwrap_or(0),
        Choice::Disabled => 0,
    }
}
