//! The results as a Markdown table: medians with their range, the factor between them, and skiff's targets.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::rows::{Row, Target};

/// "About ten times", for ten times the size.
const MOST_GROWTH: f64 = 12.0;

/// Each row's values, in rising order.
#[derive(Default)]
pub struct Samples(BTreeMap<Row, Vec<f64>>);

impl Samples {
    pub fn add(&mut self, row: Row, values: impl IntoIterator<Item = f64>) {
        let all = self.0.entry(row).or_default();
        all.extend(values.into_iter().map(|value| (value * 100.0).round() / 100.0));
        all.sort_by(f64::total_cmp);
    }

    fn spread(&self, row: Row) -> Option<Spread> {
        let values = self.0.get(&row)?;
        let median = f64::midpoint(*values.get(values.len() / 2)?, values[(values.len() - 1) / 2]);
        Some(Spread { least: values[0], median, most: *values.last()? })
    }
}

#[derive(Default)]
pub struct Results(pub BTreeMap<Row, Outcome>);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Outcome {
    skiff: Spread,
    other: Option<Spread>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Spread {
    least: f64,
    median: f64,
    most: f64,
}

impl Outcome {
    /// How many times better skiff is: at worst, by the medians, and at best.
    pub fn factors(&self, row: Row) -> Option<[f64; 3]> {
        let (over, under) = if row.is_rate() { (self.skiff, self.other?) } else { (self.other?, self.skiff) };
        Some([over.least / under.most, over.median / under.median, over.most / under.least])
    }
}

impl Results {
    pub fn new(skiff: &Samples, other: Option<&Samples>) -> Results {
        let outcome = |row| Some(Outcome { skiff: skiff.spread(row)?, other: other.and_then(|it| it.spread(row)) });
        Results(skiff.0.keys().filter_map(|&row| Some((row, outcome(row)?))).collect())
    }

    pub fn table(&self) -> String {
        let mut table =
            "| median (range) | skiff | Kubernetes | better by | target |\n|---|---|---|---|---|\n".to_owned();
        let mut section = "";
        for (&row, outcome) in self.0.iter().filter(|(row, _)| row.is_shown()) {
            if section != row.section() {
                section = row.section();
                table += &format!("| **{section}** | | | | |\n");
            }
            let (title, target) = row.describe();
            let [other, factor, verdict] = [
                outcome.other.map(|other| other.to_string()),
                self.factor(row).map(|factor| figure(factor) + "x"),
                self.verdict(row, target),
            ]
            .map(Option::unwrap_or_default);
            table += &format!("| {title} | {} | {other} | {factor} | {verdict} |\n", outcome.skiff);
        }
        table
    }

    fn factor(&self, row: Row) -> Option<f64> {
        Some(self.0.get(&row)?.factors(row)?[1])
    }

    fn verdict(&self, row: Row, target: Target) -> Option<String> {
        let median = |row| Some(self.0.get(&row)?.skiff.median);
        let times = |other| Some(median(row)? / median(other)?);
        let word = |is_met| if is_met { "met" } else { "**missed**" };
        Some(match target {
            Target::None => return None,
            Target::BetterOrByCpu(least, cpu) if self.factor(row)? < least && self.factor(cpu) >= Some(least) => {
                format!("{least}x: met in CPU time only")
            }
            Target::Better(least) | Target::BetterOrByCpu(least, _) => {
                format!("{least}x: {}", word(self.factor(row)? >= least))
            }
            Target::BetterOrNear(least, bound, most) => {
                format!(
                    "{least}x, or {most}x the next row: {}",
                    word(times(bound)? <= most || self.factor(row)? >= least)
                )
            }
            Target::Near(other, most) => format!("{most}x the last row: {}", word(times(other)? <= most)),
            Target::Under(limit) => format!("under {}: {}", figure(limit), word(median(row)? < limit)),
            Target::InProportion(tenth) => {
                let (growth, is_slower) = (times(tenth)?, self.factor(row).is_some_and(|factor| factor < 1.0));
                format!("{}x a tenth's time: {}", figure(growth), word(growth <= MOST_GROWTH && !is_slower))
            }
        })
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [least, median, most] = [self.least, self.median, self.most].map(figure);
        if least == most { f.write_str(&median) } else { write!(f, "{median} ({least} to {most})") }
    }
}

fn figure(number: f64) -> String {
    let digits = usize::from(number < 20.0 && number.fract() != 0.0);
    match number.round() as u64 {
        whole @ 1000.. => format!("{},{:03}", figure((whole / 1000) as f64), whole % 1000),
        _ => format!("{number:.digits$}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cells(row: Row, ours: &[f64], theirs: f64) -> Vec<String> {
        let (mut skiff, mut other) = (Samples::default(), Samples::default());
        skiff.add(row, ours.iter().copied());
        other.add(row, [theirs]);
        let table = Results::new(&skiff, Some(&other)).table();
        table.lines().nth(3).unwrap().split('|').skip(2).take(4).map(|cell| cell.trim().to_owned()).collect()
    }

    #[test]
    fn less_time_is_better_and_so_is_a_higher_rate() {
        assert_eq!(
            cells(Row::NodesUp, &[900.0, 100.0, 200.0], 1030.0),
            ["200 (100 to 900)", "1,030", "5.2x", "4x: met"]
        );
        assert_eq!(cells(Row::Scheduled, &[1000.0, 3000.0], 1000.0)[2..], ["2x", "10x: **missed**"]);
    }
}
