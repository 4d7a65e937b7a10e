//! The latest records of one loop. Each loop has its own, so that a busy one does not push out a quiet one's.

use std::collections::VecDeque;

use skiff_model::after;

use super::Record;

/// A pass counts as one line, and so does each of its steps.
const LINES_KEPT: usize = 2048;
/// Past this many lines, what is this old goes too. Heartbeats would otherwise fill an idle node's memory in time.
const LINES_ALWAYS_KEPT: usize = 256;
const SECONDS_KEPT: i64 = 15 * 60;
pub const STEPS_KEPT: usize = 512;

#[derive(Default)]
pub struct Journal {
    /// With their serials, which rise.
    records: VecDeque<(u64, Record)>,
    lines: usize,
    last_dropped: u64,
}

impl Journal {
    pub fn push(&mut self, serial: u64, record: Record) {
        self.lines += lines(&record);
        let is_due = |oldest: &Record, lines| {
            lines > LINES_KEPT || (lines > LINES_ALWAYS_KEPT && after(oldest.time(), SECONDS_KEPT) < record.time())
        };
        while let Some((dropped, oldest)) = self.records.pop_front_if(|(_, oldest)| is_due(oldest, self.lines)) {
            (self.lines, self.last_dropped) = (self.lines - lines(&oldest), dropped);
        }
        self.records.push_back((serial, record));
    }

    pub fn after(&self, serial: u64) -> impl Iterator<Item = &(u64, Record)> {
        self.records.range(self.records.partition_point(|(held, _)| *held <= serial)..)
    }

    pub fn has_dropped_any_after(&self, serial: u64) -> bool {
        self.last_dropped > serial
    }
}

fn lines(record: &Record) -> usize {
    if let Record::Pass(pass) = record { 1 + pass.steps.len() } else { 1 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::{Deed, Pass};

    #[test]
    fn a_loop_that_ticks_on_keeps_only_a_little() {
        let mut journal = Journal::default();
        let tick = |number| Pass { started: after(Default::default(), 10 * number as i64), ..Pass::default() };
        (1..=3000).for_each(|serial| journal.push(serial, Record::Pass(tick(serial).into())));
        assert_eq!(journal.after(0).count(), 256);
    }

    #[test]
    fn long_plans_take_the_room_of_many_short_ones() {
        let mut journal = Journal::default();
        let pass = |steps| Record::Pass(Pass { steps: vec![Deed::default(); steps], ..Pass::default() }.into());
        (1..=3000).for_each(|serial| journal.push(serial, pass(0)));
        assert_eq!((journal.after(0).count(), journal.after(2990).count()), (2048, 10));
        (3001..=3010).for_each(|serial| journal.push(serial, pass(511)));
        assert_eq!(journal.after(0).count(), 4);
        assert!(journal.has_dropped_any_after(3005) && !journal.has_dropped_any_after(3006));
    }
}
