//! What a pass notes as it goes. Caches report what they hand out, so a loop needs no code to be traced.

use std::cell::RefCell;
use std::sync::Arc;

use skiff_model::{Clock, Key, Kind, Meta};

use super::{Call, Cause, Mention, Pass, Record, Sighting};
use crate::panel::Dial;

tokio::task_local! {
    static NOTES: Notes;
}

pub(crate) struct Notes {
    pub pass: RefCell<Pass>,
    pub dial: Arc<Dial>,
    pub clock: Clock,
}

impl Notes {
    pub fn taken_during<F: Future>(self, pass: F) -> impl Future<Output = F::Output> {
        NOTES.scope(self, pass)
    }
}

/// Changes the record of the pass that is under way, if one is.
pub(crate) fn note<T>(change: impl FnOnce(&mut Pass) -> T) -> Option<T> {
    NOTES.try_with(|notes| change(&mut notes.pass.borrow_mut())).ok()
}

/// Says that the pass looked an object up, and what it found. The first one is what the pass is about.
pub fn note_subject(kind: &Kind, key: &Key, found: Option<&Meta>) {
    note(|pass| match &pass.subject {
        Some(subject) if found.is_none() || (subject.kind == kind.name && subject.name == key.name) => {}
        Some(_) => raise_count(pass, kind, 1),
        None => {
            pass.subject = Some(Mention::new(kind, key));
            pass.owner = found.and_then(Meta::controller).map(|owner| Mention {
                kind: owner.kind.clone().into(),
                namespace: key.namespace.clone(),
                name: owner.name.as_str().into(),
            });
        }
    });
}

/// Says that the pass looked at a list of objects. Of several lists of one kind, the longest counts.
pub fn note_count(kind: &Kind, count: usize) {
    note(|pass| raise_count(pass, kind, count));
}

fn raise_count(Pass { observed, .. }: &mut Pass, kind: &Kind, count: usize) {
    match observed.iter_mut().find(|seen| seen.kind == kind.name) {
        Some(seen) => seen.count = seen.count.max(count),
        None => {
            observed.reserve_exact(1);
            observed.push(Sighting { kind: kind.name.clone(), count });
        }
    }
}

/// Work that a local action leaves running. It becomes a [`Call`] when it ends.
pub struct Errand(Option<(Call, Arc<Dial>, Clock)>);

impl Errand {
    /// `step` is the action as it prints.
    pub fn begin(step: String, name: &'static str) -> Self {
        let begin = |Notes { pass, dial, clock }: &Notes| {
            let Pass { id: pass, r#loop, subject, .. } = &*pass.borrow();
            let (id, r#loop, subject, started) = (dial.serial(), r#loop.clone(), subject.clone(), clock.now());
            let call = Call { id, r#loop, pass: *pass, subject, step, name: name.into(), started, ..Call::default() };
            (call, dial.clone(), *clock)
        };
        Self(NOTES.try_with(begin).ok())
    }

    /// Gives the cause for the pass that is to follow.
    pub fn end(self, error: Option<String>) -> Cause {
        let call = self.0.map(|(call, dial, clock)| {
            let id = call.id;
            dial.record(Record::Call(Call { ended: clock.now(), error, ..call }.into()));
            id
        });
        Cause { call, ..Cause::other("a piece of work ended") }
    }
}
