//! Differences, gathered by their sort and the field that was changed, and checked against those in the manual.

use std::collections::BTreeMap;

use wildmatch::WildMatch;

use crate::case::Description;
use crate::compare::Difference;

const MANUAL: &str = include_str!("../../../docs/differences.md");

#[derive(Default)]
pub struct Report {
    cases: usize,
    /// By whether the manual explains them, and a title: how many there are, and the first.
    groups: BTreeMap<(bool, String), (usize, String)>,
}

impl Report {
    pub fn add(&mut self, case: Description, difference: Option<Difference>) {
        self.cases += 1;
        let Some(Difference { sort, places, detail }) = difference else { return };
        let title = format!("{} {sort}", case.fields.last().map_or("", String::as_str));
        let key = (is_explained(&sort, &case.fields, &places), title);
        self.groups.entry(key).or_insert_with(|| (0, format!("{}\n    {detail}", case.text))).0 += 1;
    }

    pub fn add_failure(&mut self, kind: &str, error: &anyhow::Error) {
        self.groups.insert((false, format!("{kind} cannot be stored")), (1, format!("{error:#}")));
    }

    pub fn is_explained(&self) -> bool {
        self.count(false) == 0
    }

    pub fn text(&self, with_explained: bool) -> String {
        let shown = self.groups.iter().filter(|((is_explained, _), _)| with_explained || !is_explained);
        let groups: String =
            shown.map(|((_, title), (count, first))| format!("{title} ({count})\n    {first}\n")).collect();
        let (cases, explained, new) = (self.cases, self.count(true), self.count(false));
        format!("{groups}{cases} cases: {explained} differ as the manual says, and {new} in other ways\n")
    }

    fn count(&self, explained: bool) -> usize {
        self.groups
            .iter()
            .filter(|((is_explained, _), _)| *is_explained == explained)
            .map(|(_, (count, _))| count)
            .sum()
    }
}

/// A row of the manual's table has sorts of difference and patterns. It explains a difference if a pattern names a
/// field on the way to the change. Otherwise each place that differs must have a pattern.
fn is_explained(sort: &str, fields: &[String], places: &[String]) -> bool {
    let cell = |row: &'static str, index| {
        row.split('|').nth(index).unwrap_or_default().split('`').skip(1).step_by(2).map(WildMatch::new)
    };
    let rows = MANUAL.lines().filter(|row| row.starts_with("| `") && cell(row, 1).any(|pattern| pattern.matches(sort)));
    let patterns: Vec<_> = rows.flat_map(|row| cell(row, 2)).collect();
    let is_named = |name: &String| patterns.iter().any(|pattern| pattern.matches(name));
    fields.iter().any(is_named)
        || !places.is_empty() && places.iter().all(|place| is_named(&format!("{}{place}", fields[0])))
}
