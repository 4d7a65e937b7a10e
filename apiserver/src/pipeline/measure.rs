//! Get and list for metrics: the nodes or pods are selected as usual, and their agents are asked about them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use futures::{StreamExt, stream};
use http::StatusCode;
use serde_json::{Value, json};
use skiff_schema::{Extent, canonicalize};

use super::{Answer, Call};
use crate::dial::Destination;
use crate::kinds::{Measure, spell, text};
use crate::request::{body, selection};
use crate::status::{Result, Status};

/// A node that takes longer is left out.
const PATIENCE: Duration = Duration::from_secs(10);
const NODES_AT_ONCE: usize = 256;

impl Call<'_> {
    pub(super) async fn measure(&self, measure: Measure) -> Result<Response> {
        let kind = &self.target.kind;
        let selected = self.server.store.list(&selection(&self.target, &self.query)?, None, None)?.objects;
        let subjects: Vec<_> = selected.iter().map(|object| kind.load(object)).collect();
        let node_of = |subject: &Value| text(&subject.pointer(measure.node).cloned().unwrap_or_default()).to_owned();
        let reports = self.reports(subjects.iter().map(node_of).collect()).await;

        let mut measured = subjects.iter().filter_map(|subject| {
            let (report, of) = (reports.get(&node_of(subject))?, &subject["metadata"]);
            let mut object = json!({
                "apiVersion": kind.api_version,
                "kind": kind.name,
                "metadata": {"name": of["name"], "namespace": of["namespace"], "labels": of["labels"],
                    "creationTimestamp": spell(self.now)},
                "timestamp": report["timestamp"],
                "window": report["window"],
            });
            object[measure.field] = (measure.find)(report, subject)?.clone();
            canonicalize(&mut object, &kind.schema, Extent::Whole).ok().map(|_| object)
        });
        let Some(name) = &self.target.name else {
            return Ok(self.format.unstored_list(kind, json!({}), measured, self.now));
        };
        let object = measured.next().ok_or_else(|| Status::not_found(kind, name))?;
        self.answer(StatusCode::OK, Answer::Unstored(object)).await
    }

    async fn reports(&self, nodes: BTreeSet<String>) -> BTreeMap<String, Value> {
        let ask = |node: String| async move {
            let report = tokio::time::timeout(PATIENCE, self.report(&node)).await.ok()?;
            Some((node, report.ok()?))
        };
        stream::iter(nodes).map(ask).buffer_unordered(NODES_AT_ONCE).filter_map(std::future::ready).collect().await
    }

    async fn report(&self, node: &str) -> Result<Value> {
        let request = Request::get("/usage").body(Body::empty()).map_err(Status::internal)?;
        let response = self.server.forward(Destination::agent_of(&self.server.node(node)?)?, request).await?;
        serde_json::from_slice(&body::read(response.into_body()).await?).map_err(Status::internal)
    }
}
