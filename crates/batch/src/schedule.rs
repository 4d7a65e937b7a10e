//! When a CronJob runs. Every cron has a dialect: this file reads that of Kubernetes, and croner does the calendar.

use std::collections::BTreeSet;
use std::str::FromStr;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;

use crate::Zone;

const NICKNAMES: [(&str, &str); 7] = [
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
    ("@monthly", "0 0 1 * *"),
    ("@weekly", "0 0 * * 0"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@hourly", "0 * * * *"),
];

const FIELDS: [Field; 5] = [
    Field { name: "minute", least: 0, most: 59, words: "" },
    Field { name: "hour", least: 0, most: 23, words: "" },
    Field { name: "day of the month", least: 1, most: 31, words: "" },
    Field { name: "month", least: 1, most: 12, words: "jan feb mar apr may jun jul aug sep oct nov dec" },
    Field { name: "day of the week", least: 0, most: 6, words: "sun mon tue wed thu fri sat" },
];

const SECONDS_IN: [(&str, f64); 7] =
    [("h", 3600.0), ("m", 60.0), ("s", 1.0), ("ms", 1e-3), ("us", 1e-6), ("µs", 1e-6), ("ns", 1e-9)];
/// A Job is named after its minute.
const SHORTEST_INTERVAL: i64 = 60;

#[derive(Clone, Debug)]
pub enum Schedule {
    Calendar(Box<Cron>),
    /// So many seconds after the last run.
    Every(i64),
    /// A field lists nothing.
    Never,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ScheduleError {
    #[error("cannot use TZ or CRON_TZ in schedule, use timeZone field instead")]
    HasZone,
    #[error("unrecognized descriptor: {0}")]
    Nickname(String),
    #[error("{0:?} is not a duration such as 1h30m")]
    Interval(String),
    #[error("expected exactly 5 fields, found {0}")]
    FieldCount(usize),
    #[error(
        "{item:?} is no {field}: give a number from {least} to {most}, a rising range or `*`, with a step above 0 if any"
    )]
    Item { item: String, field: &'static str, least: usize, most: usize },
    #[error("{0}")]
    Calendar(String),
}

impl Schedule {
    /// The first run after `time`.
    pub fn next(&self, time: Timestamp, zone: &Zone) -> Option<Timestamp> {
        let time = Timestamp::from_second(time.as_second()).ok()?;
        match self {
            Self::Calendar(cron) => Some(cron.find_next_occurrence(&zone.clock_at(time), false).ok()?.0.timestamp()),
            Self::Every(seconds) => Timestamp::from_second(time.as_second().checked_add(*seconds)?).ok(),
            Self::Never => None,
        }
    }

    /// The last run after `since` that is due at `now`. It takes no longer however many came before it.
    pub fn last_due(&self, since: Timestamp, now: Timestamp, zone: &Zone) -> Option<Timestamp> {
        let first = self.next(since, zone).filter(|first| *first <= now)?;
        let now = Timestamp::from_second(now.as_second()).ok()?;
        match self {
            Self::Calendar(cron) => Some(cron.find_previous_occurrence(&zone.clock_at(now), true).ok()?.0.timestamp()),
            Self::Every(seconds) => {
                Timestamp::from_second(now.as_second() - (now.as_second() - first.as_second()) % seconds).ok()
            }
            Self::Never => None,
        }
    }
}

impl FromStr for Schedule {
    type Err = ScheduleError;

    fn from_str(text: &str) -> Result<Self, ScheduleError> {
        if text.contains("TZ") {
            return Err(ScheduleError::HasZone);
        }
        if let Some(interval) = text.strip_prefix("@every ") {
            let seconds = seconds_in(interval).ok_or_else(|| ScheduleError::Interval(interval.to_owned()))?;
            return Ok(Self::Every((seconds as i64).max(SHORTEST_INTERVAL)));
        }
        let text = match NICKNAMES.iter().find(|(nickname, _)| *nickname == text) {
            Some((_, meaning)) => meaning,
            None if text.starts_with('@') => return Err(ScheduleError::Nickname(text.to_owned())),
            None => text,
        };
        let written: Vec<_> = text.split_whitespace().collect();
        if written.len() != FIELDS.len() {
            return Err(ScheduleError::FieldCount(written.len()));
        }
        let fields = FIELDS.iter().zip(written).map(|(field, text)| field.plainly(text));
        let fields: Vec<_> = fields.collect::<Result<_, _>>()?;
        if fields.iter().any(String::is_empty) {
            return Ok(Self::Never);
        }
        // What runs in every hour follows real time when the clocks change. Anything else runs once for each time
        // that it names: just after the change if that time is skipped, and on its first round if it is repeated.
        let is_hourly = fields[1] == "*" || fields[1].split(',').count() == 24;
        let rule = if is_hourly { FixedTimeRule::SingleValue } else { FixedTimeRule::All };
        let cron = CronParser::builder().fixed_time_rule(rule).build().parse(&fields.join(" "));
        Ok(Self::Calendar(Box::new(cron.map_err(|error| ScheduleError::Calendar(error.to_string()))?)))
    }
}

/// Reads a duration as Go writes it.
fn seconds_in(text: &str) -> Option<f64> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if unsigned == "0" {
        return Some(0.0);
    }
    let (mut rest, mut seconds) = (unsigned, 0.0);
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        seconds += number.parse::<f64>().ok()? * SECONDS_IN.iter().find(|(known, _)| *known == unit)?.1;
        rest = after;
        if rest.is_empty() {
            return Some(if text.starts_with('-') { -seconds } else { seconds });
        }
    }
}

struct Field {
    name: &'static str,
    least: usize,
    most: usize,
    /// For the numbers from `least` up.
    words: &'static str,
}

impl Field {
    /// The field as `*` or a list of numbers. The two differ for days: of two lists a day need be in only one.
    fn plainly(&self, text: &str) -> Result<String, ScheduleError> {
        let Self { name: field, least, most, .. } = *self;
        let (mut numbers, mut is_open) = (BTreeSet::new(), false);
        for item in text.split(',').filter(|item| !item.is_empty()) {
            let listed =
                self.expand(item).ok_or_else(|| ScheduleError::Item { item: item.into(), field, least, most })?;
            is_open |= item.starts_with(['*', '?']) && listed.len() > most - least;
            numbers.extend(listed);
        }
        Ok(if is_open { "*".into() } else { numbers.iter().map(usize::to_string).collect::<Vec<_>>().join(",") })
    }

    fn expand(&self, item: &str) -> Option<Vec<usize>> {
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(step.parse().ok().filter(|step| *step > 0)?)),
            None => (item, None),
        };
        let (first, last) = match range.split('-').collect::<Vec<_>>()[..] {
            ["*" | "?", ..] => (self.least, self.most),
            [first] if step.is_some() => (self.number(first)?, self.most),
            [only] => (self.number(only)?, self.number(only)?),
            [first, last] => (self.number(first)?, self.number(last)?),
            _ => return None,
        };
        (first <= last).then(|| (first..=last).step_by(step.unwrap_or(1)).collect())
    }

    fn number(&self, text: &str) -> Option<usize> {
        let named = self.words.split_whitespace().position(|word| word.eq_ignore_ascii_case(text));
        named.map(|nth| self.least + nth).or(text.parse().ok()).filter(|it| (self.least..=self.most).contains(it))
    }
}

#[cfg(test)]
mod tests;
