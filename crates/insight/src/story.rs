//! Joins records by cause and effect. A step makes a revision, and the passes which that revision woke hang under it.
//!
//! Feedback would make this endlessly deep: a pod's status wakes the ReplicaSet that made the pod. So a pass whose
//! loop and key are already among its ancestors stands beside that ancestor instead.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::SignedDuration;
use skiff_control::Cause;
use skiff_control::trace::{Call, Pass, Record};
use skiff_model::Timestamp;

use crate::feed::Entry;

/// A pass that no write woke belongs with the last one over its key, if that was no longer ago than this.
const MOMENT: SignedDuration = SignedDuration::from_millis(500);

/// All that followed from one cause outside the loops, such as a `kubectl apply`.
pub enum Story {
    Passes(Vec<Branch>),
    /// A record that belongs to no pass at hand.
    Aside(Entry),
}

pub struct Branch {
    pub component: Arc<str>,
    pub pass: Arc<Pass>,
    /// One for each of the pass's steps.
    pub sequels: Vec<Sequel>,
}

#[derive(Default)]
pub struct Sequel {
    pub call: Option<Arc<Call>>,
    pub woken: Vec<Branch>,
}

/// Where a pass hangs. The numbers are places among the entries.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Story(usize),
    Step { pass: usize, step: usize },
}

/// Oldest first.
pub fn stories(mut entries: Vec<Entry>) -> Vec<Story> {
    entries.sort_by_key(Entry::time);
    let mut forest = Forest::default();
    for (number, entry) in entries.iter().enumerate() {
        forest.add(number, entry);
    }
    let story = |number: usize| match &entries[number].record {
        Record::Pass(_) => Story::Passes(forest.branches(Place::Story(number), &entries)),
        _ => Story::Aside(entries[number].clone()),
    };
    forest.firsts.iter().copied().map(story).collect()
}

#[derive(Default)]
struct Forest<'a> {
    firsts: Vec<usize>,
    passes: HashMap<usize, (Place, Thread<'a>)>,
    children: HashMap<Place, Vec<usize>>,
    calls: HashMap<Place, Arc<Call>>,
    by_revision: HashMap<u64, Place>,
    /// By component and ID, of passes and calls alike.
    by_id: HashMap<(&'a str, u64), (usize, &'a Pass)>,
    latest: HashMap<Thread<'a>, (Place, Timestamp)>,
}

/// The passes of one loop over one key.
type Thread<'a> = (&'a str, &'a str, &'a str);

impl<'a> Forest<'a> {
    fn add(&mut self, number: usize, Entry { component, record }: &'a Entry) {
        match record {
            Record::Pass(pass) => self.add_pass(number, component, pass),
            Record::Call(call) if let Some(&(parent, pass)) = self.by_id.get(&(&**component, call.pass)) => {
                let is_free = |step: &usize| !self.calls.contains_key(&Place::Step { pass: parent, step: *step });
                let step = (0..pass.steps.len()).filter(is_free).find(|step| pass.steps[*step].what == call.step);
                self.calls.extend(step.map(|step| (Place::Step { pass: parent, step }, call.clone())));
                self.by_id.insert((component, call.id), (parent, pass));
            }
            _ => self.firsts.push(number),
        }
    }

    fn add_pass(&mut self, number: usize, component: &'a str, pass: &'a Pass) {
        let thread = (component, &*pass.r#loop, &*pass.key);
        let place = match &pass.cause {
            Cause { revision: Some(revision), .. } => self.by_revision.get(revision).map(|it| self.hoist(*it, thread)),
            cause => self.latest.get(&thread).and_then(|(place, ended)| {
                let goes_on =
                    cause.call.is_some() || *cause == Cause::RETRY || ended.duration_until(pass.started) < MOMENT;
                goes_on.then_some(*place)
            }),
        };
        let place = place.unwrap_or_else(|| {
            self.firsts.push(number);
            Place::Story(number)
        });
        self.children.entry(place).or_default().push(number);
        self.passes.insert(number, (place, thread));
        self.latest.insert(thread, (place, pass.ended));
        self.by_id.insert((component, pass.id), (number, pass));
        for (step, deed) in pass.steps.iter().enumerate() {
            self.by_revision.extend(deed.revision.map(|revision| (revision, Place::Step { pass: number, step })));
        }
    }

    fn hoist(&self, place: Place, thread: Thread) -> Place {
        let parent = |place: &Place| if let Place::Step { pass, .. } = place { self.passes.get(pass) } else { None };
        let mut ancestors = std::iter::successors(parent(&place), |(place, _)| parent(place));
        ancestors.find(|(_, other)| *other == thread).map_or(place, |(beside, _)| *beside)
    }

    fn branches(&self, place: Place, entries: &[Entry]) -> Vec<Branch> {
        let branch = |&number: &usize| {
            let Entry { component, record: Record::Pass(pass) } = &entries[number] else { return None };
            let sequels = (0..pass.steps.len())
                .map(|step| Place::Step { pass: number, step })
                .map(|place| Sequel { call: self.calls.get(&place).cloned(), woken: self.branches(place, entries) });
            Some(Branch { component: component.clone(), pass: pass.clone(), sequels: sequels.collect() })
        };
        self.children.get(&place).into_iter().flatten().filter_map(branch).collect()
    }
}

#[cfg(test)]
mod tests {
    use skiff_control::trace::Deed;

    use super::*;

    fn pass(name: &'static str, woken_by: u64, makes: u64) -> Entry {
        let pass = Pass {
            r#loop: name.into(),
            cause: Cause { revision: Some(woken_by), ..Cause::default() },
            steps: vec![Deed { revision: Some(makes), ..Deed::default() }],
            started: Timestamp::constant(makes as i64, 0),
            ..Pass::default()
        };
        Entry { component: "test".into(), record: Record::Pass(pass.into()) }
    }

    fn outline(branches: &[Branch]) -> String {
        branches.iter().map(|it| format!("{}({})", it.pass.r#loop, outline(&it.sequels[0].woken))).collect()
    }

    #[test]
    fn effects_hang_under_their_causes_and_feedback_beside_its_first_round() {
        let entries =
            vec![pass("c", 3, 4), pass("a", 1, 2), pass("b", 2, 3), pass("b", 4, 5), pass("a", 5, 6), pass("a", 7, 8)];
        let told = |story| if let Story::Passes(branches) = story { outline(&branches) } else { String::new() };
        assert_eq!(Vec::from_iter(stories(entries).into_iter().map(told)), ["a(b(c())b())a()", "a()"]);
    }
}
