//! The results as a Markdown table: medians with their range, the factor between them, and skiff's targets.

use std::collections::BTreeMap;

use crate::rows::{Row, Target};

/// Each row's values, in rising order.
#[derive(Default)]
pub struct Samples(BTreeMap<Row, Vec<f64>>);

impl Samples {
    pub fn add(&mut self, row: Row, values: impl IntoIterator<Item = f64>) {
        let all = self.0.entry(row).or_default();
        all.extend(values);
        all.sort_by(f64::total_cmp);
    }

    fn median(&self, row: Row) -> Option<f64> {
        let values = self.0.get(&row)?;
        Some(f64::midpoint(*values.get(values.len() / 2)?, values[(values.len() - 1) / 2]))
    }

    fn summary(&self, row: Row) -> Option<String> {
        let (median, values) = (self.median(row)?, self.0.get(&row)?);
        let digits = usize::from(median < 100.0);
        Some(format!("{median:.digits$} ({:.digits$} to {:.digits$})", values.first()?, values.last()?))
    }
}

pub fn table(skiff: &Samples, other: Option<&Samples>) -> String {
    let mut lines = vec![["median (range)", "skiff", "other", "better by", "target"].map(str::to_owned)];
    for (row, median) in skiff.0.keys().filter_map(|&row| Some((row, skiff.median(row)?))) {
        let (title, target) = row.describe();
        let theirs = other.and_then(|other| other.median(row));
        let factor = theirs.map(|theirs| if title.contains(" a second") { median / theirs } else { theirs / median });
        let cells = [
            Some(title),
            skiff.summary(row),
            other.and_then(|it| it.summary(row)),
            factor.map(|it| format!("{it:.1}x")),
            verdict(target, median, factor, skiff),
        ];
        lines.push(cells.map(Option::unwrap_or_default));
    }
    let widths: [usize; 5] =
        std::array::from_fn(|column| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0));
    lines.insert(1, widths.map(|width| "-".repeat(width)));
    let render = |line: &[String; 5]| {
        line.iter().zip(widths).map(|(cell, width)| format!("| {cell:width$} ")).collect::<String>() + "|\n"
    };
    lines.iter().map(render).collect()
}

fn verdict(target: Target, median: f64, factor: Option<f64>, skiff: &Samples) -> Option<String> {
    let near = |row, most: f64| {
        let times = median / skiff.median(row)?;
        Some((format!("{most}x its bound (is {times:.2}x)"), times <= most))
    };
    let (text, is_met) = match target {
        Target::None => return None,
        Target::Better(least) => (format!("{least}x"), factor? >= least),
        Target::Under(limit) => (format!("under {limit}"), median < limit),
        Target::Near(row, most) => near(row, most)?,
        Target::BetterOrNear(least, row, most) => {
            let (text, is_near) = near(row, most)?;
            (format!("{least}x, or {text}"), is_near || factor? >= least)
        }
    };
    Some(format!("{text}: {}", if is_met { "met" } else { "missed" }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cells(row: Row, ours: &[f64], theirs: f64) -> Vec<String> {
        let (mut skiff, mut other) = (Samples::default(), Samples::default());
        skiff.add(row, ours.iter().copied());
        other.add(row, [theirs]);
        let table = table(&skiff, Some(&other));
        table.lines().nth(2).unwrap().split('|').skip(2).take(4).map(|cell| cell.trim().to_owned()).collect()
    }

    #[test]
    fn less_time_is_better_and_so_is_a_higher_rate() {
        assert_eq!(
            cells(Row::NodesUp, &[900.0, 100.0, 200.0], 1000.0),
            ["200 (100 to 900)", "1000 (1000 to 1000)", "5.0x", "4x: met"]
        );
        assert_eq!(cells(Row::FanOut, &[1000.0, 3000.0], 1000.0)[2..], ["2.0x", "10x: missed"]);
    }
}
