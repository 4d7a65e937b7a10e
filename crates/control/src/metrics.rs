//! What every component counts about its loops and its requests, under the names that Kubernetes gives the same.

use std::sync::LazyLock;
use std::time::Duration;

use prometheus::{
    HistogramVec, IntCounterVec, IntGaugeVec, TextEncoder, register_histogram_vec, register_int_counter_vec,
    register_int_gauge_vec,
};

const FIXED: &str = "the name and labels are fixed, and valid";

pub(crate) static DEPTH: LazyLock<IntGaugeVec> =
    LazyLock::new(|| register_int_gauge_vec!("workqueue_depth", "Keys that wait for a pass.", &["name"]).expect(FIXED));

static PASSES: LazyLock<HistogramVec> = LazyLock::new(|| {
    let buckets = vec![1e-5, 1e-4, 1e-3, 0.01, 0.1, 1.0, 10.0];
    register_histogram_vec!("workqueue_work_duration_seconds", "How long passes take.", &["name"], buckets)
        .expect(FIXED)
});

static RETRIES: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("workqueue_retries_total", "Passes that failed, and so come again.", &["name"]));

pub(crate) static REQUESTS: LazyLock<IntCounterVec> =
    LazyLock::new(|| counter("rest_client_requests_total", "Requests sent to the API server.", &["code", "method"]));

fn counter(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    register_int_counter_vec!(name, help, labels).expect(FIXED)
}

pub(crate) fn count_pass(name: &str, took: Duration, has_failed: bool) {
    PASSES.with_label_values(&[name]).observe(took.as_secs_f64());
    RETRIES.with_label_values(&[name]).inc_by(has_failed.into());
}

/// All of this process's metrics, as Prometheus reads them.
pub fn text() -> String {
    TextEncoder.encode_to_string(&prometheus::gather()).expect(FIXED)
}
