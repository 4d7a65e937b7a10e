//! What the page asks about the object that is selected. Every answer is JSON or plain text.

use anyhow::Context;
use axum::body::Body;
use axum::extract::Query;
use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::json;
use skiff_control::api::query;
use skiff_control::trace::{Mention, Record};
use skiff_insight::family::Family;
use skiff_insight::story::stories;
use skiff_insight::{tree, why};
use skiff_model::{Key, Kind};

use crate::{Refusal, State, rows};

const RECORDS_DRAWN: usize = 400;
const LOG_LINES: &str = "500";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Subject {
    kind: String,
    namespace: String,
    name: String,
    container: String,
}

impl Subject {
    /// Only of the kinds that the page shows, which Secrets are not.
    pub fn object(&self) -> anyhow::Result<(&'static Kind, Key)> {
        anyhow::ensure!(!matches!(&*self.name, "" | "." | ".."), "{:?} is not a name", self.name);
        let kind =
            rows::KINDS.iter().find(|kind| kind.name == self.kind).context("the page does not show that kind")?;
        Ok((kind, Key::new(&self.namespace, &self.name)))
    }
}

pub async fn why(shared: State, Query(subject): Query<Subject>) -> Result<String, Refusal> {
    let (kind, key) = subject.object()?;
    Ok(json!(why::why(&shared.api, kind, &key).await?).to_string())
}

pub async fn yaml(shared: State, Query(subject): Query<Subject>) -> Result<String, Refusal> {
    let (kind, key) = subject.object()?;
    let mut object = why::find(&shared.api, kind, &key).await?;
    object["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
    Ok(skiff_schema::text::to_yaml(&object))
}

pub async fn logs(shared: State, Query(subject): Query<Subject>) -> Result<impl IntoResponse, Refusal> {
    let options = query(&[("container", &subject.container), ("follow", "true"), ("tailLines", LOG_LINES)]);
    let request = http::Request::get(format!("{}/log?{options}", Kind::POD.path(&subject.object()?.1)));
    let log = shared.api.open(request, Default::default()).await?.into_body();
    Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8")], Body::new(log)))
}

/// The tree that `skiff trace` draws. Without a subject it is of all that acts, but for the nodes' heartbeats.
pub async fn trace(shared: State, Query(subject): Query<Subject>) -> String {
    let mut entries = shared.history.entries();
    match subject.object() {
        Ok((kind, key)) => Family::of(Mention::new(kind, &key)).sift(&mut entries),
        Err(_) => entries.retain(|entry| entry.loop_name() != "heartbeat"),
    }
    entries
        .retain(|entry| !matches!(&entry.record, Record::Pass(pass) if pass.step_count == 0 && pass.error.is_none()));
    let latest = entries.split_off(entries.len().saturating_sub(RECORDS_DRAWN));
    stories(latest).iter().map(|story| tree::draw(story, false)).collect()
}
