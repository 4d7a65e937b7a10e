//! The facts that Kubernetes publishes in OpenAPI: types, list topologies, merge keys and enums.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::{Map, Value, from_value, json};
use skiff_schema::Shape;
use skiff_schema::table::{Facts, FieldRow, Presence, Table, TypeRow};

use crate::Root;

/// The rows of the named types, and of all that they contain.
pub async fn read(client: &kube::Client, roots: &[Root], others: &[&str]) -> Result<Table> {
    let mut schemas = Map::new();
    let prefixes: BTreeSet<_> = roots
        .iter()
        .map(Root::prefix)
        .chain(["admissionregistration", "apiextensions"].map(|group| format!("apis/{group}.k8s.io/v1")))
        .collect();
    for prefix in prefixes {
        let request = http::Request::get(format!("/openapi/v3/{prefix}")).body(Vec::new())?;
        let mut document: Value = client.request(request).await?;
        schemas.append(document["components"]["schemas"].as_object_mut().context("OpenAPI has no schemas")?);
    }
    let mut table = Table::new();
    let mut wanted: Vec<_> =
        roots.iter().map(|root| root.schema).chain(others.iter().copied()).map(String::from).collect();
    while let Some(name) = wanted.pop() {
        if !table.contains_key(&name) && Shape::scalar(&name).is_none() {
            let schema = schemas.get(&name).with_context(|| format!("OpenAPI has no {name}"))?;
            let row = either_row(&name).map_or_else(|| type_row(schema), Ok)?;
            wanted.extend(row.fields.values().map(|field| innermost(&field.shape).to_owned()));
            table.insert(name, row);
        }
    }
    Ok(table)
}

/// `T`, of `[]T` or `{}T`.
pub fn innermost(shape: &str) -> &str {
    shape.trim_start_matches(['[', ']', '{', '}'])
}

/// OpenAPI says nothing of the types that are a schema or else something other. Their names do.
fn either_row(name: &str) -> Option<TypeRow> {
    let (schema, other) = name.rsplit_once("Or")?;
    let other = match other {
        "Array" => ("jSONSchemas", format!("[]{schema}")),
        "Bool" => ("allows", "boolean".into()),
        "StringArray" => ("property", "[]string".into()),
        _ => return None,
    };
    let row = |(name, shape): (&str, String)| (name.into(), FieldRow { shape, ..FieldRow::default() });
    Some(TypeRow { either: true, fields: [("schema", schema.into()), other].map(row).into(), ..TypeRow::default() })
}

fn type_row(schema: &Value) -> Result<TypeRow> {
    let mut row = TypeRow { atomic: schema["x-kubernetes-map-type"] == "atomic", ..TypeRow::default() };
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let strings = |key: &str| from_value::<Option<_>>(field[key].clone()).map(Option::unwrap_or_default);
        let topology =
            field.get(if field["type"] == "array" { "x-kubernetes-list-type" } else { "x-kubernetes-map-type" });
        let default = field.get("default");
        // A zero default marks a Go field that is neither a pointer nor left out when empty.
        let always = default.is_some_and(|default| [json!(""), json!(0), json!(false), json!({})].contains(default));
        let facts = Facts {
            tags: Vec::new(),
            required: schema["required"].as_array().is_some_and(|required| required.contains(&json!(name))),
            presence: if always { Presence::Always } else { Presence::KeepZero },
            default: default.filter(|_| !always).cloned(),
            choices: strings("enum")?,
            topology: topology.cloned().map(from_value).transpose()?,
            keys: strings("x-kubernetes-list-map-keys")?,
            patch_strategy: field["x-kubernetes-patch-strategy"].as_str().unwrap_or_default().into(),
            merge_key: field["x-kubernetes-patch-merge-key"].as_str().map(String::from),
        };
        row.fields.insert(name.clone(), FieldRow { shape: shape(field)?, facts });
    }
    Ok(row)
}

fn shape(schema: &Value) -> Result<String> {
    if let Some(reference) = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str()) {
        return Ok(reference.trim_start_matches("#/components/schemas/").into());
    }
    Ok(match schema["type"].as_str().with_context(|| format!("{schema} has no type"))? {
        "array" => format!("[]{}", shape(&schema["items"])?),
        "object" => format!("{{}}{}", shape(&schema["additionalProperties"])?),
        scalar => schema["format"].as_str().unwrap_or(scalar).into(),
    })
}
