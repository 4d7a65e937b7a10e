//! Reads and holds the control loops of a running cluster, and says why an object is as it is.
//!
//! The command line and the page are both built on this, and it uses nothing but the API server.

pub mod family;
pub mod feed;
pub mod loops;
pub mod otlp;
pub mod plot;
pub mod story;
pub mod tree;
pub mod why;

use std::time::Duration;

use skiff_control::api::{Api, ApiError, JSON};

/// A node that is cut off answers nothing, and must not hold up what is asked of all.
const PATIENCE: Duration = Duration::from_secs(2);

/// All that run loops, such as `scheduler` and `agent.node-1`.
pub async fn components(api: &Api) -> Result<Vec<String>, ApiError> {
    api.get("/skiff/components", JSON).await
}

/// One component's answer.
async fn ask<T: serde::de::DeserializeOwned>(api: &Api, request: http::request::Builder) -> Result<T, ApiError> {
    let answer = tokio::time::timeout(PATIENCE, api.send(request, Default::default())).await;
    Ok(serde_json::from_slice(answer.map_err(|_| ApiError::NoAnswer("it took too long".into()))??.body())?)
}

/// Text from the cluster, with nothing left in it that a terminal would obey.
pub fn plain(text: &str) -> String {
    let turns_text_round = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let shown =
        |c: char| if c.is_control() || turns_text_round(c) { c.escape_default().collect() } else { c.to_string() };
    text.chars().map(shown).collect()
}

/// As in `1 pod` and `2 pods`.
pub fn count(number: usize, noun: &str) -> String {
    match noun.strip_suffix('y') {
        _ if number == 1 || noun.ends_with("ts") => format!("{number} {noun}"),
        Some(stem) if !stem.ends_with('a') => format!("{number} {stem}ies"),
        _ if noun.ends_with('s') => format!("{number} {noun}es"),
        _ => format!("{number} {noun}s"),
    }
}

/// What to tell someone whose `word` names none of the `known`.
pub fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    match &*skiff_model::nearest_few(word, known, 3) {
        [] => "there is none at all".into(),
        [only] => format!("the nearest is {only}"),
        few => format!("the nearest are {}", few.join(", ")),
    }
}
