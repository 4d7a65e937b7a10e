//! Gathers the records of all components into one stream.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use http::Request;
use http::header::ACCEPT;
use serde::Serialize;
use skiff_control::api::{Api, ApiError, METADATA_ONLY};
use skiff_control::panel::Batch;
use skiff_control::trace::Record;
use skiff_model::{Kind, Timestamp};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::sleep;

const RETRY: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub component: Arc<str>,
    #[serde(flatten)]
    pub record: Record,
}

impl Entry {
    pub fn time(&self) -> Timestamp {
        self.record.time()
    }

    pub fn loop_name(&self) -> &str {
        match &self.record {
            Record::Pass(pass) => &pass.r#loop,
            Record::Call(call) => &call.r#loop,
            Record::Hold { r#loop, .. } | Record::Gap { r#loop } => r#loop,
        }
    }
}

/// What the components have kept, oldest first.
#[derive(Default)]
pub struct Past {
    pub entries: Vec<Entry>,
    /// Those that did not answer.
    pub silent: Vec<String>,
    /// How far each of the others has been read.
    serials: Vec<(String, u64)>,
}

pub async fn past(api: &Api) -> Result<Past, ApiError> {
    let (names, mut past) = (crate::components(api).await?, Past::default());
    let answers = names.iter().map(|name| crate::ask::<Batch>(api, Request::get(format!("/skiff/trace/{name}"))));
    for (name, answer) in names.iter().zip(join_all(answers).await) {
        match answer {
            Ok(batch) => {
                past.serials.push((name.clone(), batch.serial));
                past.entries.extend(entries(name, batch));
            }
            Err(error) if error.is(http::StatusCode::FORBIDDEN) => return Err(error),
            Err(_) => past.silent.push(name.clone()),
        }
    }
    past.entries.sort_by_key(Entry::time);
    Ok(past)
}

/// Outlasts restarts of any component, and takes in nodes that come later. Dropping it hangs up.
pub struct Feed {
    news: mpsc::Receiver<Vec<Entry>>,
    _readers: JoinSet<()>,
}

impl Feed {
    /// Goes on where `past` ends. With the default, it starts with all that is kept.
    pub fn after(api: &Api, past: &Past) -> Self {
        let ((sender, news), mut readers) = (mpsc::channel(64), JoinSet::new());
        readers.spawn(follow_all(api.clone(), past.serials.clone(), sender));
        Self { news, _readers: readers }
    }

    pub async fn next(&mut self) -> Vec<Entry> {
        // The task that holds a sender never ends.
        self.news.recv().await.unwrap_or_default()
    }
}

async fn follow_all(api: Api, serials: Vec<(String, u64)>, news: mpsc::Sender<Vec<Entry>>) {
    let (mut followed, mut readers) = (BTreeSet::new(), JoinSet::new());
    let mut add = |(name, serial): (String, u64)| {
        if followed.insert(name.clone()) {
            readers.spawn(follow(api.clone(), name, serial, news.clone()));
        }
    };
    serials.into_iter().for_each(&mut add);
    loop {
        let _: Result<(), ApiError> = async {
            let nodes = format!("{}?watch=true", Kind::NODE.collection_path(""));
            // A node's agent can be reached once the node has an address, which may be some changes after its creation.
            let mut changes = api.lines(Request::get(nodes).header(ACCEPT, METADATA_ONLY)).await?;
            loop {
                crate::components(&api).await?.into_iter().for_each(|name| add((name, 0)));
                sleep(RETRY).await;
                if changes.next().await?.is_none() {
                    return Ok(());
                }
            }
        }
        .await;
        sleep(RETRY).await;
    }
}

async fn follow(api: Api, name: String, mut serial: u64, news: mpsc::Sender<Vec<Entry>>) {
    loop {
        let _: Result<(), ApiError> = async {
            let mut lines = api.lines(Request::get(format!("/skiff/trace/{name}?follow=true&after={serial}"))).await?;
            while let Some(arrived) = lines.next().await? {
                for line in arrived.lines() {
                    let batch: Batch = serde_json::from_str(line)?;
                    serial = batch.serial;
                    _ = news.send(entries(&name, batch).collect()).await;
                }
            }
            Ok(())
        }
        .await;
        sleep(RETRY).await;
    }
}

fn entries(component: &str, batch: Batch) -> impl Iterator<Item = Entry> + use<> {
    let component = Arc::<str>::from(component);
    batch.records.into_iter().map(move |record| Entry { component: component.clone(), record })
}
