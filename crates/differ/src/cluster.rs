//! One of the two clusters.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use serde_json::Value;

use crate::sample::Sample;

pub const JSON: &str = "application/json";
pub const APPLY: &str = "application/apply-patch+yaml";
/// The manager that owns the fields of a stored sample.
pub const OWNER: &str = "differ-owner";

pub struct Cluster(kube::Client);

pub struct Request {
    pub method: Method,
    pub path: String,
    pub content_type: &'static str,
    pub accept: &'static str,
    pub body: Value,
}

pub struct Answer {
    pub code: u16,
    pub body: Value,
}

impl Cluster {
    pub async fn connect(kubeconfig: &Path) -> Result<Self> {
        Ok(Self(skiff_control::connect(kubeconfig).await?))
    }

    pub async fn send(&self, Request { method, path, content_type, accept, body }: Request) -> Result<Answer> {
        let head = http::Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type);
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        let (head, body) = self
            .0
            .send(head.header(ACCEPT, accept).header(USER_AGENT, "differ").body(body.into())?)
            .await?
            .into_parts();
        Ok(Answer { code: head.status.as_u16(), body: serde_json::from_slice(&body.collect_bytes().await?)? })
    }

    /// For what Kubernetes makes a moment after it is asked to.
    pub async fn get_eventually(&self, path: &str) -> Result<Value> {
        for _ in 0..100 {
            let request =
                Request { method: Method::GET, path: path.into(), content_type: JSON, accept: JSON, body: Value::Null };
            if let Ok(Answer { code: 200, body }) = self.send(request).await {
                return Ok(body);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        bail!("cannot get {path}")
    }

    pub async fn store(&self, sample: &Sample) -> Result<()> {
        if !sample.is_stored {
            return Ok(());
        }
        let path = format!("{}?fieldManager={OWNER}&force=true", sample.own_path());
        let request =
            Request { method: Method::PATCH, path, content_type: APPLY, accept: JSON, body: sample.object.clone() };
        let Answer { code, body } = self.send(request).await?;
        ensure!(code < 300, "{code}: {}", body["message"]);
        Ok(())
    }
}
