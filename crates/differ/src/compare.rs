//! How two answers differ: in their code, the fields that they blame, the object, or its row in a table.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use skiff_model::Timestamp;

use crate::case::{Case, Way};
use crate::cluster::Answer;
use crate::sample::text;

pub struct Difference {
    /// As in `code 400/500`, `other field`, `object` or `table`. skiff's code comes first.
    pub sort: String,
    /// Where the objects differ, or which fields only one side blames.
    pub places: Vec<String>,
    pub detail: String,
}

pub fn differences(case: &Case, mut ours: Answer, mut theirs: Answer) -> Option<Difference> {
    let messages = format!("skiff: {}\n    other: {}", complaint(&ours.body), complaint(&theirs.body));
    let places: Vec<_> =
        blamed(&ours.body).symmetric_difference(&blamed(&theirs.body)).map(|field| format!("/{field}")).collect();
    if ours.code != theirs.code {
        return Some(Difference { sort: format!("code {}/{}", ours.code, theirs.code), places, detail: messages });
    }
    if ours.code >= 300 {
        return (!places.is_empty()).then(|| Difference {
            sort: sort_of_blame(&ours.body, &theirs.body).into(),
            places,
            detail: messages,
        });
    }
    [&mut ours.body, &mut theirs.body].into_iter().for_each(|body| keep_comparable(body, case));
    let patch = json_patch::diff(&theirs.body, &ours.body);
    let show = |pointer: &str| {
        let [ours, theirs] =
            [&ours.body, &theirs.body].map(|body| body.pointer(pointer).map_or("nothing".into(), Value::to_string));
        format!("{pointer}: skiff has {ours:.200}, the other {theirs:.200}")
    };
    let places: Vec<_> = patch.iter().map(|change| change.path().to_string()).collect();
    let detail = Vec::from_iter(places.iter().take(6).map(|place| show(place))).join("\n    ");
    let is_left_empty = |place: &String| {
        ours.body.pointer(place) == Some(&json!({})) && theirs.body.pointer(place).is_none() && !place.contains("/f:")
    };
    let sort = match case.way {
        Way::Table => "table",
        Way::Apply if places.iter().all(is_left_empty) => "left empty",
        _ => "object",
    };
    (!places.is_empty()).then(|| Difference { sort: sort.into(), places, detail })
}

fn complaint(status: &Value) -> String {
    let causes = status["details"]["causes"].as_array().into_iter().flatten();
    let causes: Vec<_> =
        causes.map(|cause| format!("{}: {:.110}", text(&cause["field"]), text(&cause["message"]))).collect();
    if causes.is_empty() { format!("{:.250}", text(&status["message"])) } else { causes.join("; ") }.replace('\n', " ")
}

/// `more fields` if both blame one field, and one side others too; `near field` if one blames what holds the field
/// that the other blames, or leaves out an index; and otherwise `other field`.
fn sort_of_blame(ours: &Value, theirs: &Value) -> &'static str {
    let (ours, theirs) = (blamed(ours), blamed(theirs));
    let steps = |field: &str| Vec::from_iter(field.split('.').map(|step| step.split('[').next().map(str::to_owned)));
    let is_near = |one: &str, other: &str| steps(one).iter().zip(&steps(other)).all(|(one, other)| one == other);
    match ours.iter().any(|one| theirs.iter().any(|other| is_near(one, other))) {
        _ if !ours.is_disjoint(&theirs) => "more fields",
        true => "near field",
        false => "other field",
    }
}

fn blamed(status: &Value) -> BTreeSet<&str> {
    status["details"]["causes"].as_array().into_iter().flatten().map(|cause| text(&cause["field"])).collect()
}

/// Leaves out what is random, and what controllers write in their own time.
fn keep_comparable(body: &mut Value, case: &Case) {
    if case.way == Way::Table {
        let columns = body["columnDefinitions"].as_array().into_iter().flatten();
        let cells = columns.zip(body["rows"][0]["cells"].as_array().into_iter().flatten());
        let is_random = |column: &Value| ["Age", "Cluster-IP", "Created At"].contains(&text(&column["name"]));
        let cell = |(column, cell): (&Value, &Value)| {
            let cell = if column["name"] == "Port(s)" { json!(text(cell).matches('/').count()) } else { cell.clone() };
            json!([column["name"], column["priority"], if is_random(column) { Value::Null } else { cell }])
        };
        let uid = body["rows"][0]["object"]["metadata"]["uid"].clone();
        *body = cells.map(cell).collect();
        return mask(body, text(&uid), &case.object.to_string());
    }
    let uid = body["metadata"]["uid"].clone();
    if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|name, _| {
            name != "resourceVersion" && (name != "name" || !text(&case.object["metadata"]["name"]).is_empty())
        });
        if let Value::Object(notes) = metadata.entry("annotations").or_insert(json!({})) {
            notes.retain(|key, _| {
                !["autoscaling.alpha.kubernetes.io/conditions", "deployment.kubernetes.io/revision"].contains(&&**key)
            });
        }
        if let Some(Value::Array(managers)) = metadata.get_mut("managedFields") {
            managers.retain(|entry| text(&entry["manager"]).starts_with("differ"));
            managers.iter_mut().for_each(|entry| entry["time"] = Value::Null);
            managers.sort_by_key(|entry| json!([entry["manager"], entry["operation"]]).to_string());
        }
    }
    match case.way {
        Way::Create => {}
        Way::Status => *body = json!({"status": body["status"]}),
        _ => body["status"] = Value::Null,
    }
    mask(body, text(&uid), &case.object.to_string());
}

/// Blanks out the UID, the time, allocated addresses and ports, and made-up names, unless they were `sent`.
fn mask(value: &mut Value, uid: &str, sent: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| mask(item, uid, sent)),
        Value::Object(fields) => {
            for (name, field) in fields {
                let is_allocated =
                    ["clusterIP", "clusterIPs", "nodePort", "healthCheckNodePort"].contains(&name.as_str());
                if is_allocated && !sent.contains(field.to_string().trim_matches(['[', ']'])) {
                    *field = "allocated".into();
                }
                mask(field, uid, sent);
            }
        }
        Value::String(text) if text.starts_with("kube-api-access-") => *text = "token".into(),
        Value::String(text)
            if text.parse::<Timestamp>().is_ok_and(|it| it.duration_until(Timestamp::now()).as_hours() < 24 * 365) =>
        {
            *text = "lately".into();
        }
        Value::String(text) if !uid.is_empty() => *text = text.replace(uid, "uid"),
        _ => {}
    }
}
