//! The `paths` of OpenAPI: a kind's operations. kubectl reads here which patch types and options the server takes.

use serde_json::{Value, json};
use skiff_schema::openapi::{Definitions, Version};
use skiff_schema::{Struct, builtin};

use crate::kinds::Kind;
use crate::output::{JSON, YAML};
use crate::pipeline::patch_types;
use crate::request::body::MEDIA_TYPES;

type Parameters = &'static [(&'static str, &'static str)];

const WRITE: Parameters = &[("dryRun", "string"), ("fieldManager", "string"), ("fieldValidation", "string")];
const PATCH: Parameters = &[WRITE[0], WRITE[1], WRITE[2], ("force", "boolean")];
const DELETE: Parameters = &[WRITE[0], ("gracePeriodSeconds", "integer"), ("propagationPolicy", "string")];
const LIST: Parameters = &[
    ("allowWatchBookmarks", "boolean"),
    ("continue", "string"),
    ("fieldSelector", "string"),
    ("labelSelector", "string"),
    ("limit", "integer"),
    ("resourceVersion", "string"),
    ("resourceVersionMatch", "string"),
    ("sendInitialEvents", "boolean"),
    ("timeoutSeconds", "integer"),
    ("watch", "boolean"),
];

pub fn of(kind: &Kind, version: Version, definitions: &mut Definitions) -> Vec<(String, Value)> {
    let everywhere = format!("/{}/{}", kind.prefix(), kind.plural);
    let scope = if kind.namespaced { "/namespaces/{namespace}" } else { "" };
    let collection = format!("/{}{scope}/{}", kind.prefix(), kind.plural);
    let is_on_collection = |verb: &&str| ["list", "create", "deletecollection"].contains(verb);
    let (on_collection, on_one): (Vec<_>, Vec<_>) = kind.verbs.iter().copied().partition(is_on_collection);

    let mut paths = vec![(everywhere, kind, vec!["list"]), (collection.clone(), kind, on_collection)];
    paths.push((format!("{collection}/{{name}}"), kind, on_one));
    for part in &kind.subresources {
        paths.push((
            format!("{collection}/{{name}}/{}", part.name()),
            part.own_kind().unwrap_or(kind),
            part.verbs().into(),
        ));
    }
    let item = |(path, kind, verbs): (String, _, Vec<_>)| {
        let mut item: Value =
            verbs.into_iter().filter_map(|verb| operation(verb, kind, version, definitions)).collect();
        let in_path = ["name", "namespace"].into_iter().filter(|name| path.contains(&format!("{{{name}}}")));
        item["parameters"] = in_path.map(|name| parameter("path", name, "string", version)).collect();
        (path, item)
    };
    paths.into_iter().map(item).collect()
}

/// Returns the HTTP method too. A watch is no operation of its own.
fn operation(
    verb: &str,
    kind: &Kind,
    version: Version,
    definitions: &mut Definitions,
) -> Option<(&'static str, Value)> {
    let object = definitions.kind(&kind.schema, &kind.group, &kind.version, &kind.name);
    // The first two are those of every kind.
    if let (Some(_), [_, _, own @ ..]) = (&kind.custom, &kind.selectable[..])
        && !own.is_empty()
    {
        let fields = own.iter().map(|field| json!({"fieldPath": field.name})).collect();
        definitions.by_name[&kind.schema.name]["x-kubernetes-selectable-fields"] = fields;
    }
    let options = definitions.of_struct(&builtin("io.k8s.apimachinery.pkg.apis.meta.v1.DeleteOptions"));
    let status = definitions.kind(&builtin("io.k8s.apimachinery.pkg.apis.meta.v1.Status"), "", "v1", "Status");
    let mut list = || definitions.kind(&Struct::list_of(&kind.schema), &kind.group, &kind.version, &kind.list_name());
    let (method, action, query, body, answer) = match verb {
        "get" => ("get", "get", &[][..], None, object),
        "list" => ("get", "list", LIST, None, list()),
        "create" => ("post", "post", WRITE, Some(object.clone()), object),
        "update" => ("put", "put", WRITE, Some(object.clone()), object),
        "patch" => ("patch", "patch", PATCH, Some(json!({"type": "object"})), object),
        "delete" => ("delete", "delete", DELETE, Some(options), status),
        "deletecollection" => ("delete", "deletecollection", DELETE, Some(options), list()),
        _ => return None,
    };
    let media_types = if kind.has_protobuf() { &MEDIA_TYPES[..] } else { &[JSON, YAML] };
    let consumes = if verb == "patch" { patch_types(kind) } else { media_types };
    let content =
        |types: &[&str], schema: &Value| types.iter().map(|name| (*name, json!({"schema": schema}))).collect::<Value>();
    let mut parameters: Vec<_> =
        query.iter().map(|(name, json_type)| parameter("query", name, json_type, version)).collect();
    let mut operation = match version {
        Version::V2 => {
            parameters.extend(body.map(|schema| json!({"in": "body", "name": "body", "schema": schema})));
            json!({"consumes": consumes, "produces": media_types, "responses": {"200": {"description": "OK", "schema": answer}}})
        }
        Version::V3 => {
            let responses =
                ("responses", json!({"200": {"description": "OK", "content": content(media_types, &answer)}}));
            body.map(|schema| ("requestBody", json!({"content": content(consumes, &schema)})))
                .into_iter()
                .chain([responses])
                .collect()
        }
    };
    operation["parameters"] = parameters.into();
    operation["x-kubernetes-action"] = action.into();
    operation["x-kubernetes-group-version-kind"] = kind.identity();
    Some((method, operation))
}

fn parameter(place: &str, name: &str, json_type: &str, version: Version) -> Value {
    match version {
        Version::V2 => json!({"in": place, "name": name, "required": place == "path", "type": json_type}),
        Version::V3 => json!({"in": place, "name": name, "required": place == "path", "schema": {"type": json_type}}),
    }
}
