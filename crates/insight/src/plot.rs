//! Draws desired against actual over time, in text.

use std::collections::BTreeMap;
use std::fmt::Write;

use skiff_control::Measure;
use skiff_control::trace::{Effect, Mention, Pass, Record};
use skiff_model::Timestamp;

use crate::feed::Entry;
use crate::plain;

const WIDTH: usize = 72;
const MOST_ROWS: usize = 12;

/// One plot for each loop that has measured `subject`, from `start` or its first pass until `now`.
pub fn draw(entries: &[Entry], subject: &Mention, start: Option<Timestamp>, now: Timestamp) -> Vec<String> {
    let mut series = BTreeMap::<_, Vec<_>>::new();
    for entry in entries {
        if let Record::Pass(pass) = &entry.record
            && let Some(measure) = pass.measure.as_ref().filter(|_| pass.subject.as_ref() == Some(subject))
        {
            series.entry(&pass.r#loop).or_default().push((&**pass, measure));
        }
    }
    series.values().map(|samples| plot(samples, start.unwrap_or(samples[0].0.ended), now)).collect()
}

fn plot(samples: &[(&Pass, &Measure)], start: Timestamp, now: Timestamp) -> String {
    let seconds = start.duration_until(now).as_secs_f64().max(0.001);
    // Negative before the start.
    let column_of =
        |pass: &Pass| (start.duration_until(pass.ended).as_secs_f64() / seconds * (WIDTH - 1) as f64).floor();
    let reading = |column: usize| {
        let until_then = samples.partition_point(|(pass, _)| column_of(pass) <= column as f64);
        samples[..until_then].last().map(|(_, measure)| *measure)
    };
    let columns: Vec<_> = (0..WIDTH).map(reading).collect();
    let top = columns.iter().flatten().map(|it| it.desired.max(it.actual)).max().unwrap_or(0).max(1);
    let per_row = top.div_ceil(MOST_ROWS);

    let (first, measure) = samples[0];
    let mut out = plain(&format!("{}: {} of {}", first.r#loop, measure.what, first.about()));
    out += "   ━ desired  ░ actual  ▲ acted\n";
    for row in (1..=top.div_ceil(per_row)).rev() {
        let cell = |reading: &Option<&Measure>| match reading {
            Some(it) if it.desired.div_ceil(per_row) == row => '━',
            Some(it) if it.actual.div_ceil(per_row) >= row => '░',
            _ => ' ',
        };
        _ = writeln!(out, "{:>5} ┤{}", row * per_row, String::from_iter(columns.iter().map(cell)).trim_end());
    }
    let mut axis = ['─'; WIDTH];
    let is_action = |effect| matches!(effect, Effect::Create | Effect::Change | Effect::Delete);
    for (pass, _) in
        samples.iter().filter(|(pass, _)| pass.steps.iter().any(|it| is_action(it.effect) && it.span.is_some()))
    {
        axis.iter_mut().enumerate().filter(|(at, _)| *at as f64 == column_of(pass)).for_each(|(_, it)| *it = '▲');
    }
    _ = writeln!(out, "    0 └{}", String::from_iter(axis));
    out + &format!("       {:<1$}now\n", format!("{seconds:.0}s ago"), WIDTH - 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_is_what_is_desired_and_the_area_what_is() {
        let at = |second| Pass { ended: Timestamp::constant(second, 0), ..Pass::default() };
        let measure = |desired, actual| Measure { what: "pods".into(), desired, actual };
        let (passes, measures) = ([at(0), at(36)], [measure(2, 1), measure(2, 3)]);
        let plot = plot(&Vec::from_iter(passes.iter().zip(&measures)), passes[0].ended, Timestamp::constant(71, 0));
        let rows: Vec<_> = plot.lines().skip(1).take(3).collect();
        let (space, area, line) = (" ".repeat(36), "░".repeat(36), "━".repeat(72));
        assert_eq!(rows, [format!("    3 ┤{space}{area}"), format!("    2 ┤{line}"), format!("    1 ┤{area}{area}")]);
    }
}
