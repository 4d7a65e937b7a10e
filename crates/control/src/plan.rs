//! What one pass decided, as a value: it can be tested, shown or held back before anything is done.

use std::convert::Infallible;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use skiff_model::{Kind, Refer, Timestamp};

use crate::trace::Text;
use crate::{Action, Check, Event, Step};

/// Steps are taken in order, though neighbouring writes of one sort go out together. After a failure only statuses
/// are still written. `Local` is the type of the loop's own actions; most loops have none.
#[derive(Debug)]
pub struct Plan<Local = Infallible> {
    pub measure: Option<Measure>,
    pub steps: Vec<Step<Local>>,
    /// Recorded if every step succeeds.
    pub events: Vec<Event>,
    pub look_again: Option<Timestamp>,
}

/// The set point and the reading of a loop. Their difference is the error that it works against.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measure {
    pub what: Text,
    pub desired: usize,
    pub actual: usize,
}

impl<Local> Default for Plan<Local> {
    fn default() -> Self {
        Self { measure: None, steps: Vec::new(), events: Vec::new(), look_again: None }
    }
}

impl<Local> Plan<Local> {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn measuring(what: &'static str, desired: usize, actual: usize) -> Self {
        Self { measure: Some(Measure { what: what.into(), desired, actual }), ..Self::default() }
    }

    pub fn confirm(&mut self, check: Check, reason: &'static str) {
        self.push(Action::Confirm(check), reason);
    }

    /// Creates `object` in the namespace that its metadata names. It needs no `apiVersion` or `kind`.
    pub fn create(&mut self, kind: Kind, object: impl Into<Arc<Value>>, reason: &'static str) -> &mut Step<Local> {
        let object = object.into();
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default().to_owned();
        self.push(Action::Create { kind, namespace, object }, reason)
    }

    pub fn patch(&mut self, object: &impl Refer, patch: Value, reason: &'static str) -> &mut Step<Local> {
        self.push(Action::Patch { target: object.reference(), subresource: None, patch }, reason)
    }

    /// Writes the fields in which `new` differs from `old`, if any. Fields that the view lacks are left alone.
    pub fn set_status<S: Serialize + PartialEq>(
        &mut self,
        object: &impl Refer,
        old: &S,
        new: S,
    ) -> Option<&mut Step<Local>> {
        (*old != new).then(|| {
            let patch = json!({"status": merge_patch(&json!(old), json!(new))});
            let action = Action::Patch { target: object.reference(), subresource: Some("status"), patch };
            self.push(action, "it no longer tells the truth")
        })
    }

    pub fn delete(&mut self, object: &impl Refer, reason: &'static str) -> &mut Step<Local> {
        self.delete_with(object, json!({}), reason)
    }

    /// Deletes with no grace period.
    pub fn delete_now(&mut self, object: &impl Refer, reason: &'static str) -> &mut Step<Local> {
        self.delete_with(object, json!({"gracePeriodSeconds": 0}), reason)
    }

    pub fn delete_with(&mut self, object: &impl Refer, options: Value, reason: &'static str) -> &mut Step<Local> {
        self.push(Action::Delete { target: object.reference(), options }, reason)
    }

    pub fn local(&mut self, action: Local, reason: &'static str) -> &mut Step<Local> {
        self.push(Action::Local(action), reason)
    }

    pub fn push(&mut self, action: Action<Local>, reason: &'static str) -> &mut Step<Local> {
        self.steps.push_mut(Step { action, reason, on_success: None, on_failure: None })
    }

    pub fn record(&mut self, event: Event) {
        self.events.push(event);
    }

    /// Asks for another pass at `time`, even if nothing changes. The earliest request wins.
    pub fn look_again_at(&mut self, time: Timestamp) {
        self.look_again = Some(self.look_again.map_or(time, |earlier| earlier.min(time)));
    }

    /// Whether `time` has come. If it has not, there will be another pass when it does.
    pub fn is_due(&mut self, time: Timestamp, now: Timestamp) -> bool {
        if time > now {
            self.look_again_at(time);
        }
        time <= now
    }
}

/// Questions about a plan.
impl<Local> Plan<Local> {
    pub fn actions(&self) -> impl Iterator<Item = &Action<Local>> {
        self.steps.iter().map(|step| &step.action)
    }

    pub fn creations(&self) -> Vec<&Value> {
        self.pick(|action| if let Action::Create { object, .. } = action { Some(&**object) } else { None })
    }

    /// The names of the objects that it deletes.
    pub fn deletions(&self) -> Vec<&str> {
        self.pick(|action| if let Action::Delete { target, .. } = action { Some(&*target.key.name) } else { None })
    }

    /// The name of each object that it patches, with the patch. Statuses are not among them.
    pub fn patches(&self) -> Vec<(&str, &Value)> {
        self.pick(|action| match action {
            Action::Patch { target, patch, .. } if !action.is_status() => Some((&*target.key.name, patch)),
            _ => None,
        })
    }

    /// What it changes in the status of the object called `name`; null if nothing.
    pub fn status_of(&self, name: &str) -> &Value {
        let statuses = self.pick(|action| match action {
            Action::Patch { target, patch, .. } if *target.key.name == *name => patch.get("status"),
            _ => None,
        });
        statuses.first().unwrap_or(&&Value::Null)
    }

    fn pick<'a, T>(&'a self, pick: impl Fn(&'a Action<Local>) -> Option<T>) -> Vec<T> {
        self.actions().filter_map(pick).collect()
    }
}

/// The JSON merge patch (RFC 7386) that turns `old` into `new`.
fn merge_patch(old: &Value, new: Value) -> Value {
    let (old, new) = match (old, new) {
        (Value::Object(old), Value::Object(new)) => (old, new),
        (_, new) => return new,
    };
    let mut patch: Map<_, _> =
        old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null)).collect();
    for (key, value) in new {
        let before = old.get(&key).unwrap_or(&Value::Null);
        if *before != value {
            patch.insert(key, merge_patch(before, value));
        }
    }
    Value::Object(patch)
}

#[cfg(test)]
mod tests {
    use skiff_model::{Key, Reference};

    use super::*;

    #[test]
    fn a_status_is_written_only_where_it_changed() {
        let pod = Reference::named(Kind::POD, Key::new("a", "web"));
        let old = json!({"same": 1, "gone": 2, "deep": {"same": [3], "other": 4}});
        let mut plan: Plan = Plan::new();
        plan.set_status(&pod, &old, old.clone());
        assert!(plan.steps.is_empty());
        plan.set_status(&pod, &old, json!({"same": 1, "deep": {"same": [3], "other": 5}}));
        assert_eq!(*plan.status_of("web"), json!({"gone": null, "deep": {"other": 5}}));
    }
}
