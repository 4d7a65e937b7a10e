//! Waiting for objects to reach a state, for commands, which have no loop and no cache.

use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::api::{Api, ApiError, query};

const PAUSE_AFTER_BREAK: Duration = Duration::from_millis(100);

/// Shows `look` the objects at `collection`, as they are and as they change, until it gives something.
/// With a `name`, that object alone. It outlasts restarts of the server, and so may show a state twice.
pub async fn until<T: DeserializeOwned, Found>(
    api: &Api,
    collection: &str,
    name: Option<&str>,
    mut look: impl FnMut(T) -> Option<Found>,
) -> Result<Found, ApiError> {
    let selector = name.map(|name| format!("metadata.name={name}")).unwrap_or_default();
    let path = format!("{collection}?{}", query(&[("watch", "true"), ("fieldSelector", &selector)]));
    loop {
        match watch(api, &path, &mut look).await {
            Ok(Some(found)) => return Ok(found),
            Ok(None) | Err(ApiError::NoAnswer(_)) => tokio::time::sleep(PAUSE_AFTER_BREAK).await,
            Err(error) => return Err(error),
        }
    }
}

async fn watch<T: DeserializeOwned, Found>(
    api: &Api,
    path: &str,
    look: &mut impl FnMut(T) -> Option<Found>,
) -> Result<Option<Found>, ApiError> {
    #[derive(Deserialize)]
    struct Event<'a> {
        r#type: &'a str,
        #[serde(borrow)]
        object: &'a serde_json::value::RawValue,
    }
    let mut lines = api.lines(http::Request::get(path)).await?;
    while let Some(arrived) = lines.next().await? {
        for line in arrived.lines() {
            if let Event { r#type: "ADDED" | "MODIFIED", object } = serde_json::from_str(line)?
                && let Some(found) = look(serde_json::from_str(object.get())?)
            {
                return Ok(Some(found));
            }
        }
    }
    Ok(None)
}
