//! Conditions: the named facts in a status, each with a reason and the time since which it has held.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Shared, whole_second};

/// Has the fields of every kind's conditions, so that writing a list back loses nothing of another writer's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: Truth,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_probe_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_heartbeat_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Truth {
    True,
    False,
    #[default]
    #[serde(other)]
    Unknown,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

impl Condition {
    pub fn new(r#type: &str, status: impl Into<Truth>, reason: &str, message: impl Into<String>) -> Self {
        let (r#type, reason) = (r#type.to_owned(), reason.to_owned());
        Self { r#type, status: status.into(), reason, message: message.into(), ..Self::default() }
    }

    /// With the `lastUpdateTime` that a Deployment's conditions carry.
    pub fn updated(self, now: Timestamp) -> Self {
        Self { last_update_time: Some(whole_second(now)), ..self }
    }

    /// With the `lastProbeTime` that a Job's conditions carry.
    pub fn probed(self, now: Timestamp) -> Self {
        Self { last_probe_time: Some(whole_second(now)), ..self }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions(Shared<Vec<Condition>>);

impl Conditions {
    pub fn get(&self, r#type: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == r#type)
    }

    pub fn is_true(&self, r#type: &str) -> bool {
        self.get(r#type).is_some_and(|condition| condition.status == Truth::True)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Records `new` unless it says what is already there, so that a status that is still true stays the same.
    pub fn set(&mut self, new: Condition, now: Timestamp) {
        let is_same =
            |old: &Condition| (old.status, &old.reason, &old.message) == (new.status, &new.reason, &new.message);
        if !self.get(&new.r#type).is_some_and(is_same) {
            self.renew(new, now);
        }
    }

    /// Records `new` with its times. Only a change of status is a transition.
    pub fn renew(&mut self, mut new: Condition, now: Timestamp) {
        new.last_transition_time = Some(whole_second(now));
        match self.0.iter_mut().find(|old| old.r#type == new.r#type) {
            Some(old) if old.status == new.status => {
                *old = Condition { last_transition_time: old.last_transition_time, ..new }
            }
            Some(old) => *old = new,
            None => self.0.push(new),
        }
    }

    pub fn remove(&mut self, r#type: &str) {
        self.0.retain(|condition| condition.r#type != r#type);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::after;

    #[test]
    fn only_a_change_of_status_is_a_transition() {
        let (first, later) = (Timestamp::UNIX_EPOCH, after(Timestamp::UNIX_EPOCH, 60));
        let mut conditions = Conditions::default();
        conditions.set(Condition::new("Ready", false, "Pulling", ""), first);
        conditions.set(Condition::new("Ready", false, "Starting", ""), later);
        assert_eq!(conditions.get("Ready").unwrap().last_transition_time, Some(first));
        conditions.set(Condition::new("Ready", true, "", ""), later);
        assert_eq!(conditions.get("Ready").unwrap().last_transition_time, Some(later));
    }
}
