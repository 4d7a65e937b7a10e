//! Whether skiff lists each resource and subresource that the other cluster does, and says the same of it.

use anyhow::Result;
use serde_json::{Value, json};

use crate::case::Description;
use crate::cluster::Cluster;
use crate::compare::Difference;
use crate::report::Report;
use crate::sample::text;

const FACTS: [&str; 8] =
    ["categories", "group", "kind", "namespaced", "shortNames", "singularName", "verbs", "version"];

pub async fn compare(ours: &Cluster, theirs: &Cluster, report: &mut Report) -> Result<()> {
    let groups = theirs.get_eventually("/apis").await?;
    // The samples' own groups come and go with their samples.
    let groups = items(&groups["groups"]).filter(|group| !text(&group["name"]).ends_with(".example"));
    let versions = groups.flat_map(|group| items(&group["versions"]));
    let paths = versions.map(|version| format!("/apis/{}", text(&version["groupVersion"])));
    for path in paths.chain(["/api/v1".into()]) {
        let served = ours.get_eventually(&path).await.unwrap_or_default();
        for wanted in items(&theirs.get_eventually(&path).await?["resources"]) {
            let found = items(&served["resources"]).find(|it| it["name"] == wanted["name"]);
            let (found, name) = (found.map(facts), text(&wanted["name"]));
            let difference = (found != Some(facts(wanted))).then(|| Difference {
                sort: "discovery".into(),
                places: Vec::new(),
                detail: format!("skiff: {}\n    other: {}", json!(found), facts(wanted)),
            });
            report.add(Description { fields: vec![name.into()], text: format!("{name} in {path}") }, difference);
        }
    }
    Ok(())
}

fn facts(resource: &Value) -> Value {
    let stated = FACTS.into_iter().filter_map(|name| Some((name, resource.get(name)?.clone())));
    let mut facts: Value = stated.filter(|(_, fact)| *fact != json!([])).collect();
    facts["verbs"].as_array_mut().into_iter().for_each(|verbs| verbs.sort_by_key(Value::to_string));
    facts
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
