//! Says in each FlowSchema whether the priority level that it names exists.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use skiff_control::{BoxError, Cache, Loop, Plan, Queue, Runtime};
use skiff_model::{Condition, Conditions, Key, Kind, Meta, Timestamp, object};

const API: &str = "flowcontrol.apiserver.k8s.io/v1";

pub fn start(runtime: &Runtime) {
    let (schemas, levels) = (runtime.cache::<FlowSchema>(), runtime.cache());
    let (queue, all) = (Queue::following(&schemas), schemas.clone());
    queue.follow(&levels, move |level: &Level| {
        Vec::from_iter(all.all().iter().filter(|it| it.level() == level.metadata.name).map(|it| it.metadata.key()))
    });
    runtime.start(queue, Dangling { schemas, levels });
}

struct Dangling {
    schemas: Cache<FlowSchema>,
    levels: Cache<Level>,
}

impl Loop for Dangling {
    const NAME: &str = "flowschema";
    type Key = Key;
    type Observed = (Arc<FlowSchema>, Option<Arc<Level>>);

    async fn observe(&self, key: &Key) -> Result<Option<Self::Observed>, BoxError> {
        Ok(self.schemas.get(key).map(|schema| (schema.clone(), self.levels.get(&Key::cluster_wide(schema.level())))))
    }

    fn compare((schema, level): &Self::Observed, now: Timestamp) -> Plan {
        let (reason, fate) = if level.is_some() { ("Found", "exists") } else { ("NotFound", "does not exist") };
        let message = format!("its priority level {:?} {fate}", schema.level());
        let (mut plan, mut status) = (Plan::new(), schema.status.clone());
        status.conditions.set(Condition::new("Dangling", level.is_none(), reason, message), now);
        plan.set_status(schema, &schema.status, status);
        plan
    }
}

#[derive(Deserialize)]
struct FlowSchema {
    metadata: Meta,
    spec: Spec,
    status: Status,
}
object!(FlowSchema, Kind::cluster_wide(API, "FlowSchema", "flowschemas"));

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    priority_level_configuration: Value,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Conditions,
}

impl FlowSchema {
    fn level(&self) -> &str {
        self.spec.priority_level_configuration["name"].as_str().unwrap_or_default()
    }
}

#[derive(Deserialize)]
struct Level {
    metadata: Meta,
}
object!(Level, Kind::cluster_wide(API, "PriorityLevelConfiguration", "prioritylevelconfigurations"));
