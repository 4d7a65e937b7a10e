//! `/metrics`: what the server counts, under the names that Kubernetes gives the same.

use std::sync::LazyLock;
use std::time::Duration;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use prometheus::core::Collector;
use prometheus::{HistogramVec, IntCounterVec, IntGaugeVec, Opts, TextEncoder};
use prometheus::{register_histogram_vec, register_int_counter_vec};

use crate::ApiServer;
use crate::access::Action;
use crate::status::{Result, Status};

const FIXED: &str = "the name and labels are fixed, and valid";
const LABELS: [&str; 7] = ["verb", "group", "version", "resource", "subresource", "scope", "code"];

static REQUESTS: LazyLock<IntCounterVec> =
    LazyLock::new(|| register_int_counter_vec!("apiserver_request_total", "Requests answered.", &LABELS).expect(FIXED));

static DURATIONS: LazyLock<HistogramVec> = LazyLock::new(|| {
    let (name, help) = ("apiserver_request_duration_seconds", "The time from a request to the start of its answer.");
    let buckets = vec![0.001, 0.005, 0.025, 0.05, 0.1, 0.2, 0.4, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0];
    register_histogram_vec!(name, help, &LABELS[..6], buckets).expect(FIXED)
});

/// Only what is served gets a label, or any client could make series without end.
pub fn count(server: &ApiServer, action: &Action, code: StatusCode, took: Duration) {
    let kinds = server.kinds.snapshot();
    let kind = kinds.find(action.group, action.version, action.resource);
    let [group, version, resource] = kind.map_or([""; 3], |_| [action.group, action.version, action.resource]);
    let part = kind.and_then(|kind| kind.subresources.iter().find(|part| part.name() == action.subresource));
    let verb = match action.verb {
        "get" => "GET",
        "list" => "LIST",
        "watch" => "WATCH",
        "create" | "post" => "POST",
        "update" | "put" => "PUT",
        "patch" => "PATCH",
        "delete" | "deletecollection" => "DELETE",
        _ => "other",
    };
    let scope = match (kind, action.name, action.namespace) {
        (None, ..) => "",
        (_, "", "") if verb != "POST" => "cluster",
        (_, "", _) if verb != "POST" => "namespace",
        _ => "resource",
    };
    let labels = [verb, group, version, resource, part.map_or("", |part| part.name()), scope, code.as_str()];
    REQUESTS.with_label_values(&labels).inc();
    DURATIONS.with_label_values(&labels[..6]).observe(took.as_secs_f64());
}

pub async fn own(State(server): State<ApiServer>) -> Result<Response> {
    let objects = IntGaugeVec::new(Opts::new("apiserver_storage_objects", "Objects in the store."), &["resource"]);
    let objects = objects.expect(FIXED);
    for kind in server.kinds.snapshot().all().filter(|kind| kind.verbs.contains(&"watch")) {
        objects.with_label_values(&[&kind.collection]).set(server.store.count(&kind.collection) as i64);
    }
    let text = TextEncoder.encode_to_string(&[prometheus::gather(), objects.collect()].concat());
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text.map_err(Status::internal)?).into_response())
}
