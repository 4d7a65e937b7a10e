//! Which records concern one object: those about it, and about all that it owns or has made.

use std::collections::HashSet;

use skiff_control::trace::{Effect, Mention, Pass, Record};

use crate::feed::Entry;

pub struct Family(HashSet<Mention>);

impl Family {
    pub fn of(object: Mention) -> Self {
        Self([object].into())
    }

    /// Drops the entries that do not concern it. It remembers the members that it meets, for later entries.
    pub fn sift(&mut self, entries: &mut Vec<Entry>) {
        let mut known = 0;
        // Components report at their own pace, so a grandchild may come before its parent.
        while std::mem::replace(&mut known, self.0.len()) < self.0.len() {
            for entry in &*entries {
                if let Record::Pass(pass) = &entry.record {
                    self.grow(pass);
                }
            }
        }
        entries.retain(|entry| match &entry.record {
            Record::Pass(pass) => {
                self.has(&pass.subject)
                    || pass.steps.iter().any(|step| self.has(&step.object))
                    || (self.has(&pass.cause.object) && !pass.steps.is_empty())
            }
            Record::Call(call) => self.has(&call.subject),
            Record::Hold { .. } | Record::Gap { .. } => true,
        });
    }

    fn grow(&mut self, pass: &Pass) {
        if self.has(&pass.owner) {
            self.0.extend(pass.subject.clone());
        }
        if self.has(&pass.subject) {
            let made = pass.steps.iter().filter(|step| step.effect == Effect::Create && step.span.is_some());
            self.0.extend(made.filter_map(|step| step.object.clone()));
        }
    }

    /// An owner is recorded with the namespace of its dependent, even if it has none.
    fn has(&self, object: &Option<Mention>) -> bool {
        object
            .as_ref()
            .is_some_and(|it| self.0.contains(it) || self.0.contains(&Mention { namespace: "".into(), ..it.clone() }))
    }
}
