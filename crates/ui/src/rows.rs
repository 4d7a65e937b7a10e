//! The kinds that the page shows, and the few facts of each object that it needs.

use serde::Deserialize;
use serde_json::{Value, json};
use skiff_control::Runtime;
use skiff_model::{Conditions, Kind, Meta, Object, Timestamp, View};

macro_rules! shown {
    ($($number:literal $kind:ident)*) => {
        pub const KINDS: &[Kind] = &[$(Kind::$kind),*];

        /// Calls `tell` with the UID of each object that changes, and its row, which is null if it is gone.
        pub fn follow(runtime: &Runtime, tell: impl Fn(&str, Value) + Clone + Send + 'static) {
            $(follow_kind::<$number>(runtime, tell.clone());)*
        }

        $(impl Object for Row<$number> {
            const KIND: Kind = Kind::$kind;
        })*
    };
}

shown!(0 NODE 1 POD 2 DEPLOYMENT 3 REPLICA_SET 4 STATEFUL_SET 5 DAEMON_SET 6 JOB 7 CRON_JOB 8 SERVICE 9 CLAIM 10 AUTOSCALER);

fn follow_kind<const N: usize>(runtime: &Runtime, tell: impl Fn(&str, Value) + Send + 'static)
where
    Row<N>: Object,
{
    runtime.cache::<Row<N>>().on_change(move |change| {
        change.old.iter().for_each(|old| tell(&old.0.metadata.uid, Value::Null));
        change.new.iter().for_each(|new| tell(&new.0.metadata.uid, new.0.row(&KINDS[N])));
    });
}

/// A cache is found by the type of its view, so each kind needs a type of its own.
#[derive(Deserialize)]
struct Row<const N: usize>(Facts);

impl<const N: usize> View for Row<N> {
    fn meta(&self) -> &Meta {
        &self.0.metadata
    }
}

/// Has the fields of all those kinds together.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Facts {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
    replicas: Option<usize>,
    completions: Option<usize>,
    unschedulable: bool,
    init_containers: Vec<Container>,
    containers: Vec<Container>,
    #[serde(alias = "schedule")]
    r#type: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    reason: Option<String>,
    conditions: Conditions,
    #[serde(alias = "numberReady", alias = "succeeded")]
    ready_replicas: usize,
    #[serde(alias = "desiredNumberScheduled")]
    desired_replicas: Option<usize>,
    init_container_statuses: Vec<Container>,
    container_statuses: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    name: String,
    state: std::collections::BTreeMap<String, Reason>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reason {
    reason: String,
}

impl Facts {
    fn row(&self, kind: &Kind) -> Value {
        let (Self { metadata, spec, .. }, (state, tone)) = (self, self.state(kind));
        json!({
            "uid": metadata.uid,
            "kind": kind.name,
            "namespace": metadata.namespace,
            "name": metadata.name,
            "version": metadata.resource_version.0,
            "owner": metadata.controller().map_or("", |owner| &owner.uid),
            "node": spec.node_name.as_deref().unwrap_or_default(),
            "replicas": spec.replicas,
            "containers": Vec::from_iter(spec.containers.iter().chain(&spec.init_containers).map(|it| &it.name)),
            "state": state,
            "tone": tone,
        })
    }

    /// In a word or two, and whether that is `good`, `busy`, `bad` or `over`.
    fn state(&self, kind: &Kind) -> (String, &'static str) {
        let Self { metadata, spec, status } = self;
        let is_ready = status.conditions.is_true("Ready");
        let states =
            status.init_container_statuses.iter().chain(&status.container_statuses).flat_map(|it| it.state.values());
        let is_usual = |reason: &str| matches!(reason, "" | "Completed" | "ContainerCreating" | "PodInitializing");
        let trouble = status.reason.as_deref().or(states.map(|it| &*it.reason).find(|reason| !is_usual(reason)));
        let wanted = spec.replicas.or(spec.completions).or(status.desired_replicas);
        let (word, tone) = match (&*kind.name, wanted) {
            _ if metadata.is_deleting() => ("Terminating", "over"),
            ("Node", _) if !is_ready => ("NotReady", "bad"),
            ("Node", _) if spec.unschedulable => ("Cordoned", "busy"),
            ("Pod", _) if status.phase == "Succeeded" => ("Completed", "over"),
            ("Node" | "Pod", _) if is_ready => ("Ready", "good"),
            ("Pod", _) if let Some(trouble) = trouble => (trouble, "bad"),
            ("Pod", _) if status.phase == "Running" => ("NotReady", "busy"),
            ("Job", _) if status.conditions.is_true("Failed") => ("Failed", "bad"),
            ("HorizontalPodAutoscaler", Some(wanted)) => return (format!("wants {wanted}"), "good"),
            (_, Some(wanted)) => {
                let ready = status.ready_replicas;
                return (format!("{ready}/{wanted}"), if ready == wanted { "good" } else { "busy" });
            }
            _ if status.phase.is_empty() => (&*spec.r#type, "good"),
            _ => (&*status.phase, if status.phase == "Bound" { "good" } else { "busy" }),
        };
        (word.into(), tone)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event {
    metadata: Meta,
    involved_object: Involved,
    r#type: String,
    reason: String,
    message: String,
    count: Option<u32>,
    last_timestamp: Option<Timestamp>,
}
skiff_model::object!(Event, Kind::EVENT);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Involved {
    kind: String,
    name: String,
    uid: String,
}

impl Event {
    pub fn row(&self) -> Value {
        let Self { metadata, involved_object: about, .. } = self;
        json!({
            "uid": metadata.uid,
            "version": metadata.resource_version.0,
            "time": self.last_timestamp.unwrap_or(metadata.creation_timestamp),
            "namespace": metadata.namespace,
            "about": format!("{}/{}", about.kind.to_lowercase(), about.name),
            "subject": about.uid,
            "isWarning": self.r#type == "Warning",
            "reason": self.reason,
            "message": self.message,
            "count": self.count.unwrap_or(1),
        })
    }
}
