//! What the store really holds, and held. No cache stands in between, so rules are judged by the facts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::FutureExt;
use serde_json::Value;
use skiff_cri::{Runtime, Simulated};
use skiff_model::{Clock, Key, Kind, Timestamp};
use skiff_store::{EventKind, Notice, Selection, Start, Store, Watch};

use crate::Role;

/// So many changes in so many seconds mean that two loops are undoing each other's work.
const RESTLESS: (usize, i64) = (2000, 20);

/// Must hold after every single write. The error says what is wrong.
pub type Rule = fn(&Truth, &Change) -> Result<(), String>;

pub struct Change<'a> {
    pub kind: &'a Kind,
    /// As it is now, or as it was last if it is gone.
    pub object: &'a Value,
    /// `None` if it is new.
    pub before: Option<&'a Value>,
    pub is_gone: bool,
}

pub struct Truth {
    clock: Clock,
    start: Timestamp,
    watches: Vec<(Kind, Watch)>,
    rules: &'static [Rule],
    present: BTreeMap<(Kind, Key), Arc<Value>>,
    /// By UID, oldest first.
    versions: BTreeMap<String, Vec<Arc<Value>>>,
    /// By the owner's UID, those of all that it has had.
    dependents: BTreeMap<String, BTreeSet<String>>,
    /// By UID, who asked for it first.
    deleters: BTreeMap<String, String>,
    pub(crate) runtimes: BTreeMap<String, Arc<Simulated>>,
    /// Every fault and every change.
    pub(crate) history: Vec<String>,
    /// The first rule that was broken. The history ends there.
    pub(crate) breach: Option<String>,
    pub(crate) changes: usize,
    /// When `changes` last came to a round number.
    last_count: Timestamp,
}

impl Truth {
    pub(crate) fn new(clock: Clock) -> Self {
        let (watches, rules, present, versions, dependents, deleters, runtimes, history, breach, changes) =
            Default::default();
        Self {
            clock,
            start: clock.now(),
            last_count: clock.now(),
            watches,
            rules,
            present,
            versions,
            dependents,
            deleters,
            runtimes,
            history,
            breach,
            changes,
        }
    }

    pub(crate) fn follow(&mut self, store: &Store, kinds: &[Kind], rules: &'static [Rule]) {
        let watch = |kind: &Kind| {
            let collection = format!("{}.{}", kind.plural, kind.group()).trim_end_matches('.').into();
            let all = Selection { collection, namespace: None, labels: Default::default(), fields: Vec::new() };
            (kind.clone(), store.watch(all, Start::WithState).expect("a watch from the present needs no history"))
        };
        (self.watches, self.rules) = (kinds.iter().map(watch).collect(), rules);
    }

    /// Takes in what `writer` has just done, and checks every rule. False if it changed nothing that is followed.
    pub(crate) fn catch_up(&mut self, writer: &str) -> bool {
        let mut news = Vec::new();
        for (kind, watch) in &mut self.watches {
            while let Some(notice) = watch.try_next() {
                if let Notice::Event(event) = notice {
                    news.push((kind.clone(), event));
                }
            }
        }
        news.sort_by_key(|(_, event)| event.object.revision);
        for (kind, event) in &news {
            let object = serde_json::from_slice(&event.object.lean_json()).expect("the store holds JSON");
            self.apply(writer, kind.clone(), Arc::new(object), event.kind == EventKind::Deleted);
        }
        !news.is_empty()
    }

    fn apply(&mut self, writer: &str, kind: Kind, object: Arc<Value>, is_gone: bool) {
        let place = (kind.clone(), Key::new(text(&object["metadata"]["namespace"]), name(&object)));
        let before = if is_gone { self.present.remove(&place) } else { self.present.insert(place, object.clone()) };
        self.versions.entry(uid(&object).into()).or_default().push(object.clone());
        self.dependents.entry(owner_uid(&object).into()).or_default().insert(uid(&object).into());
        if is_gone || is_deleting(&object) {
            self.deleters.entry(uid(&object).into()).or_insert_with(|| writer.into());
        }
        self.changes += 1;
        if self.changes.is_multiple_of(RESTLESS.0) {
            let took = std::mem::replace(&mut self.last_count, self.clock.now()).duration_until(self.clock.now());
            let problem = format!("the loops never rest: they made {} changes in {took:#}", RESTLESS.0);
            self.breach = self.breach.take().or((took.as_secs() < RESTLESS.1).then_some(problem));
        }
        let change = Change { kind: &kind, object: &object, before: before.as_deref(), is_gone };
        self.log(format!("{writer} {} {}/{}", change.verb(), kind.name.to_lowercase(), name(&object)));
        let breach = self.rules.iter().find_map(|rule| rule(self, &change).err());
        self.breach = self.breach.take().or(breach);
    }

    pub fn log(&mut self, line: String) {
        if self.breach.is_none() {
            self.history.push(format!("{:9.3}s  {line}", self.start.duration_until(self.clock.now()).as_secs_f64()));
        }
    }

    pub fn all(&self, kind: &Kind) -> impl Iterator<Item = &Value> + use<'_> {
        let (from_first, kind) = (self.present.range((kind.clone(), Key::default())..), kind.clone());
        from_first.take_while(move |((of, _), _)| *of == kind).map(|(_, object)| &**object)
    }

    /// The object of `kind` that owns `dependent`, if there is one and it still exists.
    pub fn owner(&self, kind: &Kind, dependent: &Value) -> Option<&Value> {
        let wanted = owner_uid(dependent);
        self.all(kind).find(|owner| uid(owner) == wanted)
    }

    pub fn owned<'a>(&'a self, kind: &Kind, owner: &'a Value) -> impl Iterator<Item = &'a Value> + use<'a> {
        let wanted = uid(owner);
        self.all(kind).filter(move |object| owner_uid(object) == wanted)
    }

    /// Those of its pods that have neither ended nor been deleted.
    pub fn live_pods<'a>(&'a self, owner: &'a Value) -> impl Iterator<Item = &'a Value> {
        self.owned(&Kind::POD, owner).filter(|pod| !has_ended(pod) && !is_deleting(pod))
    }

    /// Every state that `object` has been in, oldest first.
    pub fn versions(&self, object: &Value) -> impl Iterator<Item = &Value> {
        self.versions.get(uid(object)).into_iter().flatten().map(|version| &**version)
    }

    /// The last state of each object that `owner` has ever had.
    pub fn ever_owned(&self, owner: &Value) -> impl Iterator<Item = &Value> {
        let dependents = self.dependents.get(uid(owner)).into_iter().flatten();
        dependents.filter_map(|uid| Some(&**self.versions.get(uid)?.last()?))
    }

    pub fn was_deleted_by(&self, role: Role, object: &Value) -> bool {
        self.deleters.get(uid(object)).is_some_and(|deleter| *deleter == role.to_string())
    }

    /// The node and the UID of each pod that really has a running container.
    pub fn running(&self) -> impl Iterator<Item = (&str, String)> {
        self.runtimes.iter().flat_map(|(node, runtime)| {
            let containers = runtime.stats().now_or_never().and_then(Result::ok).unwrap_or_default();
            containers.into_iter().filter(|it| it.is_running).map(move |container| (&**node, container.pod.uid))
        })
    }
}

impl Change<'_> {
    pub fn creates(&self, kind: &Kind) -> bool {
        self.kind == kind && self.before.is_none()
    }

    fn verb(&self) -> String {
        let differs = |pointer| self.before.and_then(|it| it.pointer(pointer)) != self.object.pointer(pointer);
        let mut numbers = self.object["spec"].as_object().into_iter().flatten().filter(|(_, it)| it.is_number());
        match self.before {
            None => "creates".into(),
            _ if self.is_gone => "removes".into(),
            _ if differs("/metadata/deletionTimestamp") => "deletes".into(),
            Some(before) if let Some((field, now)) = numbers.find(|(field, now)| before["spec"][field] != **now) => {
                format!("sets {field} to {now} on")
            }
            _ if differs("/spec/nodeName") => format!("gives {} to", text(&self.object["spec"]["nodeName"])),
            _ if differs("/status/phase") => format!("reports {} for", text(&self.object["status"]["phase"])),
            _ if differs("/status") => "sets the status of".into(),
            _ => "changes".into(),
        }
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Zero if it is left out.
pub fn number(value: &Value) -> usize {
    value.as_u64().unwrap_or_default() as usize
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

pub fn owner_uid(object: &Value) -> &str {
    text(&object["metadata"]["ownerReferences"][0]["uid"])
}

pub fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub fn has_ended(pod: &Value) -> bool {
    matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
}

pub fn is_ready(object: &Value) -> bool {
    holds(object, "Ready")
}

pub fn holds(object: &Value, name: &str) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == name && condition["status"] == "True")
}
