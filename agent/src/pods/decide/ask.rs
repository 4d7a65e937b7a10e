//! Adds work to a plan, unless its slot is busy or it failed a moment ago.

use skiff_model::{Refer, after};

use super::Planner;
use crate::pods::efforts::Slot;
use crate::pods::work::{Subject, Task, Work};

impl Planner<'_> {
    pub(super) fn ask(&mut self, slot: Slot, work: Work, reason: &'static str) {
        self.ask_and_tell(slot, work, reason, None);
    }

    /// `event`, a reason and a message, is recorded as the work begins.
    pub(super) fn ask_and_tell(
        &mut self,
        slot: Slot,
        work: Work,
        reason: &'static str,
        event: Option<(&'static str, String)>,
    ) {
        let effort = self.observed.efforts.of(&slot);
        let is_busy = effort.underway.as_ref().is_some_and(|underway| !work.supersedes(&underway.work));
        let retry_at = effort.setback_in(&work).map(|setback| match work {
            Work::Pull { .. } => after(setback.at, back_off_seconds(setback.count)),
            _ => after(setback.at, back_off_seconds(setback.count) / 10),
        });
        if is_busy || retry_at.is_some_and(|time| !self.plan.is_due(time, self.now)) {
            return;
        }
        let subject = self.observed.pod.as_ref().map(|pod| Subject {
            pod: pod.reference(),
            field_path: slot.container().and_then(|name| pod.spec.container(name)).map(|it| it.field_path()),
        });
        let event = subject.as_ref().zip(event).map(|(subject, (reason, message))| subject.normal(reason, message));
        self.plan.local(Task { id: self.observed.id.clone(), subject, slot, work }, reason).on_success = event;
    }
}

/// Nothing at first, then 10 seconds, doubling up to five minutes.
pub(super) fn back_off_seconds(failures: u32) -> i64 {
    if failures == 0 { 0 } else { (5 << failures.min(6)).min(300) }
}
