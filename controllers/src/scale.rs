//! Reads the `scale` subresource of an object of any kind.

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::Deserialize;
use skiff_control::api::{Api, JSON};
use skiff_control::discovery::discover;
use skiff_model::{Key, Kind, Meta};

pub struct ScaleReader {
    api: Api,
    /// Read again whenever a kind is asked for that it lacks.
    scalable: Mutex<Vec<Kind>>,
}

impl ScaleReader {
    pub fn new(api: Api) -> Self {
        Self { api, scalable: Mutex::default() }
    }

    pub async fn read(&self, api_version: &str, kind: &str, key: &Key) -> Result<(Kind, Scale)> {
        let find = || self.scalable.lock().iter().find(|known| known.is(api_version, kind)).cloned();
        if find().is_none() {
            let served = discover(&self.api).await?.into_iter();
            let scalable = served.filter(|it| it.kind.namespaced && it.subresources.iter().any(|part| part == "scale"));
            *self.scalable.lock() = scalable.map(|it| it.kind).collect();
        }
        let kind = find()
            .with_context(|| format!("no kind {kind:?} with a scale subresource is served in {api_version:?}"))?;
        let scale = self.api.get(&(kind.path(key) + "/scale"), JSON).await?;
        Ok((kind, scale))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Scale {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub replicas: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub selector: String,
}
