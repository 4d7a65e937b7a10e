//! One case: a sample, a change to it, and the way in which that is sent.

use anyhow::Result;
use fastrand::Rng;
use http::Method;
use serde_json::{Map, Value, json};

use crate::cluster::{APPLY, Answer, Cluster, JSON, OWNER, Request};
use crate::mutation::{Mutation, mutate};
use crate::sample::{Sample, text};

const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";

pub struct Case<'a> {
    pub sample: &'a Sample,
    pub way: Way,
    /// The sample as it is wanted now.
    pub object: Value,
    mutation: Option<Mutation>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Create,
    /// A create that is answered with a row of the kind's table.
    Table,
    Replace,
    JsonPatch,
    MergePatch,
    StrategicPatch,
    /// By the manager that stored the sample.
    Apply,
    RivalApply,
    ForcedApply,
    Status,
}
use Way::*;

const WAYS: [Way; 10] =
    [Create, Table, Replace, JsonPatch, MergePatch, StrategicPatch, Apply, RivalApply, ForcedApply, Status];

/// What a case is, for the report.
pub struct Description {
    /// The kind, and then each field on the way to the change.
    pub fields: Vec<String>,
    pub text: String,
}

impl<'a> Case<'a> {
    pub fn unchanged(sample: &'a Sample) -> impl Iterator<Item = Self> {
        ways(sample).map(move |way| Self { sample, way, object: starting_point(sample, way), mutation: None })
    }

    /// Half of all cases are creates.
    pub fn random(samples: &'a [Sample], seed: u64) -> Self {
        let mut random = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let sample = &samples[random.usize(..samples.len())];
        let way = random.choice(Vec::from_iter(ways(sample))).filter(|_| random.bool()).unwrap_or(Create);
        let mut object = starting_point(sample, way);
        let mutation = mutate(&mut object, sample.kind(), sample.shape.as_ref(), way == Status, &mut random);
        Self { sample, way, object, mutation: Some(mutation) }
    }

    pub async fn send(&self, cluster: &Cluster) -> Result<Answer> {
        let Self { sample, way, object, .. } = self;
        let changes = || merge_patch(&sample.object, object);
        let (method, content_type, body) = match way {
            Create | Table => (Method::POST, JSON, object.clone()),
            Replace | Status => {
                let mut stored = cluster.get_eventually(&sample.own_path()).await?;
                match way {
                    Status => stored["status"] = object["status"].clone(),
                    _ => json_patch::merge(&mut stored, &changes()),
                }
                (Method::PUT, JSON, stored)
            }
            JsonPatch => {
                (Method::PATCH, "application/json-patch+json", json!(json_patch::diff(&sample.object, object)))
            }
            MergePatch => (Method::PATCH, "application/merge-patch+json", changes()),
            StrategicPatch => (Method::PATCH, "application/strategic-merge-patch+json", changes()),
            Apply | RivalApply | ForcedApply => (Method::PATCH, APPLY, object.clone()),
        };
        let path = match way {
            Create | Table => format!("{}?", sample.path),
            Status => format!("{}/status?", sample.own_path()),
            Apply => format!("{}?fieldManager={OWNER}&", sample.own_path()),
            RivalApply | ForcedApply => {
                format!("{}?fieldManager=differ&force={}&", sample.own_path(), *way == ForcedApply)
            }
            _ => format!("{}?", sample.own_path()),
        };
        let accept = if *way == Table { TABLE } else { JSON };
        let is_conditional = method == Method::PUT;
        let answer = cluster.send(Request { method, path: path + "dryRun=All", content_type, accept, body }).await?;
        // A controller came between the read and the write.
        let was_overtaken = is_conditional && text(&answer.body["message"]).contains("the object has been modified");
        if was_overtaken { Box::pin(self.send(cluster)).await } else { Ok(answer) }
    }

    pub fn describe(&self) -> Description {
        let (mut fields, mut text) =
            (vec![self.sample.kind().to_owned()], format!("{:?} {}", self.way, self.sample.kind()));
        if let Some(Mutation { pointer, fields: passed, value }) = &self.mutation {
            let parent = pointer.rsplit_once('/').map_or("", |(parent, _)| parent);
            let is_empty = |place| self.object.pointer(place).is_some_and(|it| *it == json!([]) || *it == json!({}));
            fields.extend((is_empty(pointer) || is_empty(parent)).then(|| "(emptied)".to_owned()));
            fields.extend((*value == Some(json!(""))).then(|| "(blank)".to_owned()));
            fields.extend(passed.iter().cloned());
            text += &value
                .as_ref()
                .map_or(format!(" without {pointer}"), |value| format!(" with {pointer} = {:.70}", value.to_string()));
        }
        Description { fields, text }
    }
}

fn ways(sample: &Sample) -> impl Iterator<Item = Way> {
    WAYS.into_iter().filter(|way| *way == Create || sample.is_stored && (*way != Status || sample.has_status))
}

/// A new object needs a name that the stored sample does not have.
fn starting_point(sample: &Sample, way: Way) -> Value {
    let mut object = sample.object.clone();
    if matches!(way, Create | Table) && sample.is_stored {
        let renames = [("sample", "second"), ("192.0.2.1", "192.0.2.2")];
        let renamed = renames.iter().fold(object.to_string(), |text, (old, new)| text.replace(old, new));
        object = serde_json::from_str(&renamed).unwrap_or_default();
    }
    object
}

/// The merge patch from `old` to `new`.
fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return new.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    let changed = changed.map(|(key, value)| (key.clone(), merge_patch(old.get(key).unwrap_or(&Value::Null), value)));
    Value::Object(Map::from_iter(removed.chain(changed)))
}
