//! Differences, gathered by their sort and the field that was changed, and checked against those in the manual.

use std::collections::BTreeMap;

use wildmatch::WildMatch;

use crate::case::Description;
use crate::compare::Difference;

const MANUAL: &str = include_str!("../../../docs/differences.md");

#[derive(Default)]
pub struct Report {
    cases: usize,
    /// By the row of the manual that explains them, if any, and a title: how many there are, and the first.
    groups: BTreeMap<Option<&'static str>, BTreeMap<String, (usize, String)>>,
}

impl Report {
    pub fn add(&mut self, case: Description, difference: Option<Difference>) {
        self.cases += 1;
        let Some(Difference { sort, places, detail }) = difference else { return };
        let title = format!("{} {sort}", case.fields.last().map_or("", String::as_str));
        let groups = self.groups.entry(explanation(&sort, &case.fields, &places)).or_default();
        groups.entry(title).or_insert_with(|| (0, format!("{}\n    {detail}", case.text))).0 += 1;
    }

    pub fn add_failure(&mut self, kind: &str, error: &anyhow::Error) {
        self.groups.entry(None).or_default().insert(format!("{kind} cannot be stored"), (1, format!("{error:#}")));
    }

    pub fn is_explained(&self) -> bool {
        self.count(None) == 0
    }

    pub fn text(&self, with_explained: bool) -> String {
        let list = |row| -> String {
            let groups = self.groups.get(&row).into_iter().flatten().filter(|_| with_explained || row.is_none());
            groups.map(|(title, (count, first))| format!("{title} ({count})\n    {first}\n")).collect()
        };
        let reason = |row: &'static str| row.split('|').nth(3).unwrap_or_default();
        let by_row: String = rows()
            .map(|row| format!("{:>6}{:.100}\n{}", self.count(Some(row)), reason(row), list(Some(row))))
            .collect();
        let (cases, new) = (self.cases, self.count(None));
        let explained: usize = rows().map(|row| self.count(Some(row))).sum();
        format!(
            "{by_row}{new:>6} Not explained\n{}{cases} cases: {explained} differ as the manual says, and {new} in other ways\n",
            list(None)
        )
    }

    fn count(&self, row: Option<&'static str>) -> usize {
        self.groups.get(&row).into_iter().flatten().map(|(_, (count, _))| count).sum()
    }
}

/// A row of the manual's table has sorts of difference and patterns. It explains a difference if a pattern names a
/// field on the way to the change. Otherwise each place that differs must have a pattern, in some row.
fn explanation(sort: &str, fields: &[String], places: &[String]) -> Option<&'static str> {
    let has = |row: &str, column, name: &str| {
        let mut patterns = row.split('|').nth(column).unwrap_or_default().split('`').skip(1).step_by(2);
        patterns.any(|pattern| WildMatch::new(pattern).matches(name))
    };
    let rows: Vec<_> = rows().filter(|row| has(row, 1, sort)).collect();
    let by_field = rows.iter().find(|row| fields.iter().any(|field| has(row, 2, field)));
    let roots = || fields.iter().filter(|field| !field.contains('.'));
    let by_place = |place| rows.iter().find(|row| roots().any(|root| has(row, 2, &format!("{root}{place}"))));
    by_field.or_else(|| places.iter().map(by_place).reduce(Option::and)?).copied()
}

fn rows() -> impl Iterator<Item = &'static str> {
    MANUAL.lines().filter(|row| row.starts_with("| `"))
}
