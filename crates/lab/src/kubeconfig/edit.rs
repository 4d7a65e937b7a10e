//! Adds and removes one context in the text of a kubeconfig, leaving every other line as its owner wrote it.

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

const LISTS: [&str; 3] = ["clusters", "contexts", "users"];
const CURRENT: &str = "current-context";
const EMPTY: &str = "apiVersion: v1\nkind: Config\n";

type Config = Map<String, Value>;

/// Puts in the cluster, user and context of `ours`, in place of any of the same name, and makes the context current.
pub fn add(text: &str, ours: &Config) -> Result<String> {
    let text = if parse(text)?.is_empty() { &format!("{}{EMPTY}", comments(text)) } else { text };
    let mut wanted = parse(text)?;
    for list in LISTS {
        let mut entry = ours[list][0].clone();
        let mut entries = entries(&wanted, list);
        match entries.iter_mut().find(|theirs| theirs["name"] == entry["name"]) {
            // What the user added to the context, such as a namespace, is theirs to keep.
            Some(theirs) if list == "contexts" && theirs["context"]["cluster"] == entry["name"] => {}
            Some(theirs) => std::mem::swap(theirs, &mut entry),
            None => entries.push(entry),
        }
        wanted.insert(list.into(), entries.into());
    }
    wanted.insert(CURRENT.into(), ours[CURRENT].clone());
    rewritten(text, &wanted)
}

/// Takes out what `add` put in, unless the name has since gone to another cluster.
pub fn remove(text: &str, ours: &Config) -> Result<String> {
    let mut wanted = parse(text)?;
    let name = &ours[CURRENT];
    let authority = |entry: &Value| entry["cluster"]["certificate-authority-data"].clone();
    let is_ours = |entry: &Value| entry["name"] == *name && authority(entry) == authority(&ours["clusters"][0]);
    if !entries(&wanted, "clusters").iter().any(is_ours) {
        return Ok(text.into());
    }
    for list in LISTS {
        let others = entries(&wanted, list).into_iter().filter(|entry| entry["name"] != *name);
        wanted.insert(list.into(), others.collect());
    }
    if wanted.get(CURRENT) == Some(name) {
        wanted.insert(CURRENT.into(), "".into());
    }
    rewritten(text, &wanted)
}

pub fn parse(text: &str) -> Result<Config> {
    let documents: Vec<Option<Config>> = serde_saphyr::from_str_multiple(text.trim_start_matches('\u{feff}'))?;
    let mut documents = documents.into_iter().flatten();
    let config = documents.next().unwrap_or_default();
    ensure!(documents.next().is_none(), "it holds more than one YAML document");
    for list in LISTS {
        ensure!(config.get(list).is_none_or(|it| it.is_array() || it.is_null()), "its `{list}` is not a list");
    }
    Ok(config)
}

pub fn to_yaml(value: &impl serde::Serialize) -> Result<String> {
    Ok(serde_saphyr::to_string(value)?)
}

fn comments(text: &str) -> String {
    text.lines().filter(|line| is_comment(line)).flat_map(|line| [line, "\n"]).collect()
}

fn entries(config: &Config, list: &str) -> Vec<Value> {
    config.get(list).and_then(Value::as_array).cloned().unwrap_or_default()
}

/// The text of `wanted`, made of the old lines wherever they still say the same.
fn rewritten(text: &str, wanted: &Config) -> Result<String> {
    let old = parse(text)?;
    let body = text.trim_start_matches('\u{feff}');
    let mut lines: Vec<String> = body.lines().map(str::to_owned).collect();
    for (key, value) in wanted.iter().filter(|&(key, value)| old.get(key) != Some(value)) {
        let span = span_of(&lines, key);
        let replacement = section(key, value, &lines[span.clone()])?;
        lines.splice(span, replacement);
    }
    let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let spliced = format!("{}{}{ending}", &text[..text.len() - body.len()], lines.join(ending));
    // A file that is not laid out in lines, such as one in JSON, keeps its data and is written afresh.
    if parse(&spliced).is_ok_and(|read_back| read_back == *wanted) { Ok(spliced) } else { to_yaml(wanted) }
}

/// The lines of a top-level key and its value, or the place for them after the last line that says anything.
fn span_of(lines: &[String], key: &str) -> std::ops::Range<usize> {
    let says_something = |line: &String| !is_comment(line) && !["", "---", "..."].contains(&line.trim());
    let end_of = |lines: &[String]| lines.iter().rposition(says_something).map_or(0, |last| last + 1);
    let Some(start) = lines.iter().position(|line| line.strip_prefix(key).is_some_and(|it| it.starts_with(':'))) else {
        return end_of(lines)..end_of(lines);
    };
    let next_key = lines[start + 1..].iter().position(|line| line.starts_with(char::is_alphabetic));
    start..end_of(&lines[..next_key.map_or(lines.len(), |offset| start + 1 + offset)])
}

/// The new lines of a top-level key. Of a list, the entries that stay and all comments between them are kept.
fn section(key: &str, value: &Value, old: &[String]) -> Result<Vec<String>> {
    let indent = old.iter().skip(1).find_map(|line| line.find('-').filter(|&at| line[..at].trim().is_empty()));
    let (Some(indent), Some(wanted @ [_, ..])) = (indent, value.as_array().map(Vec::as_slice)) else {
        let kept = old.iter().filter(|line| is_comment(line)).cloned();
        return Ok(to_yaml(&json!({ key: value }))?.lines().map(str::to_owned).chain(kept).collect());
    };
    let margin = " ".repeat(indent);
    let laid_out =
        |entry| anyhow::Ok(to_yaml(&[entry])?.lines().map(|line| format!("{margin}{line}")).collect::<Vec<_>>());

    let mut lines = vec![old[0].clone()];
    let mut unwritten: Vec<_> = wanted.iter().collect();
    for chunk in old[1..].chunk_by(|_, next| !next.starts_with(&format!("{margin}-"))) {
        let entry = serde_saphyr::from_str::<[Value; 1]>(&chunk.join("\n")).ok().map(|[entry]| entry);
        let place = entry.as_ref().and_then(|entry| unwritten.iter().position(|it| it["name"] == entry["name"]));
        match place.map(|place| unwritten.remove(place)) {
            Some(successor) if Some(successor) == entry.as_ref() => lines.extend_from_slice(chunk),
            successor => {
                lines.extend(successor.map(laid_out).transpose()?.into_iter().flatten());
                lines.extend(chunk.iter().filter(|line| is_comment(line)).cloned());
            }
        }
    }
    for entry in unwritten {
        lines.extend(laid_out(entry)?);
    }
    Ok(lines)
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with('#')
}
