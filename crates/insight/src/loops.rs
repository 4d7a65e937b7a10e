//! The loops of a whole cluster. One that runs on every node is one loop here, and is held on all of them at once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use futures::future::join_all;
use http::{Request, StatusCode};
use serde::Serialize;
use skiff_control::api::{Api, ApiError, query};
use skiff_control::panel::LoopState;
use skiff_control::trace::{Pass, Record};
use skiff_control::{Hold, Mode};
use skiff_model::Timestamp;

use crate::feed::Entry;
use crate::{ask, suggest};

#[derive(Default, Serialize)]
pub struct Loops {
    pub loops: BTreeMap<String, Summary>,
    /// The components that did not answer.
    pub silent: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Summary {
    pub components: Vec<String>,
    /// The tightest, if they differ: a component that has restarted has none.
    pub hold: Hold,
    pub passes: u64,
    pub failures: u64,
    pub waiting: usize,
    /// The first few that wait, next in line first.
    pub plans: Vec<Entry>,
    /// For each of those, since when its key has.
    #[serde(skip)]
    since: Vec<Timestamp>,
}

#[derive(Clone, Copy)]
pub enum Order {
    Pause,
    Delay(Duration),
    /// Ends a delay too.
    Resume,
}

impl Loops {
    pub async fn read(api: &Api) -> Result<Self, ApiError> {
        Self::without(api, &[]).await
    }

    /// Leaves out the agents of `nodes`, which are known to be out of reach.
    pub async fn without(api: &Api, nodes: &[String]) -> Result<Self, ApiError> {
        let mut components = crate::components(api).await?;
        components.retain(|name| name.strip_prefix("agent.").is_none_or(|node| nodes.iter().all(|it| it != node)));
        Self::of(api, components).await
    }

    pub async fn of(api: &Api, components: Vec<String>) -> Result<Self, ApiError> {
        let answers = components.iter().map(|name| ask(api, Request::get(format!("/skiff/loops/{name}"))));
        let (answers, mut all) = (join_all(answers).await, Self::default());
        for (component, answer) in components.into_iter().zip(answers) {
            match answer {
                Ok::<Vec<_>, _>(states) => states.into_iter().for_each(|state| all.add(&component, state)),
                Err(error) if error.is(StatusCode::FORBIDDEN) => return Err(error),
                Err(_) => all.silent.push(component),
            }
        }
        Ok(all)
    }

    fn add(&mut self, component: &str, state: LoopState) {
        let summary = self.loops.entry(crate::plain(&state.name)).or_default();
        summary.components.push(component.into());
        if !summary.hold.is_held() {
            summary.hold = state.hold;
        }
        summary.passes += state.passes;
        summary.failures += state.failures;
        summary.waiting += state.waiting;
        for (since, pass) in state.plans {
            let place = summary.since.partition_point(|other| *other <= since);
            summary.since.insert(place, since);
            summary.plans.insert(place, Entry { component: component.into(), record: Record::Pass(pass) });
        }
    }

    pub fn get(&self, name: &str) -> Result<&Summary> {
        let known = self.loops.keys().map(String::as_str);
        self.loops.get(name).ok_or_else(|| {
            anyhow!("there is no loop named {name:?}\n  help: {}; `skiff loop list` has all", suggest(name, known))
        })
    }

    pub fn held(&self) -> impl Iterator<Item = (&String, &Summary)> {
        self.loops.iter().filter(|(_, summary)| summary.hold.is_held())
    }

    pub async fn order(&self, api: &Api, name: &str, order: Order) -> Result<()> {
        let order = match order {
            Order::Pause => "pause".into(),
            Order::Delay(delay) if delay > Hold::LONGEST_DELAY => bail!("a delay is an hour at most"),
            Order::Delay(delay) => format!("delay?millis={}", delay.as_millis()),
            Order::Resume => "resume".into(),
        };
        let path = |component| format!("/skiff/loops/{component}/{name}/{order}");
        let orders = self.get(name)?.components.iter().map(|it| ask::<()>(api, Request::post(path(it))));
        Ok(join_all(orders).await.into_iter().collect::<Result<(), _>>()?)
    }

    /// Lets through the plan of these loops that has waited longest, of those about a name that starts with `on`.
    /// Gives the pass that took it, or `None` if no such plan waits.
    pub async fn step(&self, api: &Api, names: &[String], on: &str) -> Result<Option<Entry>> {
        let mut lines = Vec::new();
        for name in names {
            let summary = self.get(name)?;
            if summary.hold.mode != Mode::Paused {
                bail!("the loop {name} is not paused\n  help: pause it first, with `skiff loop pause {name}`");
            }
            for (since, Entry { component, record }) in summary.since.iter().zip(&summary.plans) {
                // One that does not match may stand before one that does and is not shown.
                lines.push((!matches!(record, Record::Pass(pass) if pass.is_about(on)), since, component, name));
            }
        }
        lines.sort();
        let mut asked = BTreeSet::new();
        for (.., component, name) in lines.into_iter().filter(|(.., component, name)| asked.insert((*component, *name)))
        {
            let path = format!("/skiff/loops/{component}/{name}/step?{}", query(&[("on", on)]));
            let answer = api.send(Request::post(path), Default::default()).await?;
            if let Some(pass) = serde_json::from_slice::<Option<Arc<Pass>>>(answer.body())? {
                return Ok(Some(Entry { component: component.clone(), record: Record::Pass(pass) }));
            }
        }
        Ok(None)
    }
}
