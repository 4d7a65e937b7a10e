//! NodeMetrics and PodMetrics: what nodes and pods use, measured when it is asked for.

use std::sync::Arc;

use serde_json::Value;
use skiff_model::Quantity;
use skiff_schema::{Field, Shape, Struct, builtin};

use super::json::{items, text};
use super::{Column, Kind, Measure, Rules};

pub fn kinds() -> [Kind; 2] {
    let usage = || Shape::Map(Shape::Quantity.into());
    let container = schema("ContainerMetrics", [("name", Shape::String), ("usage", usage())]);
    let of_node = Measure { node: "/metadata/name", field: "usage", find: |report, _| report.get("node") };
    let of_pod = Measure {
        node: "/spec/nodeName",
        field: "containers",
        find: |report, pod| report["pods"].get(text(&pod["metadata"]["uid"])),
    };
    [
        Kind { namespaced: false, ..kind("NodeMetrics", "nodes", of_node, usage()) },
        kind("PodMetrics", "pods", of_pod, Shape::List(Shape::Struct(container).into())),
    ]
}

fn kind(name: &str, plural: &str, measure: Measure, shape: Shape) -> Kind {
    let fields = [
        ("apiVersion", Shape::String),
        ("kind", Shape::String),
        ("metadata", Shape::Struct(builtin("io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta"))),
        ("timestamp", Shape::Time),
        ("window", Shape::String),
        (measure.field, shape),
    ];
    Kind {
        verbs: &["get", "list"],
        columns: vec![
            Column::name(),
            Column::computed("CPU", |object, _| total(object, "cpu")),
            Column::computed("Memory", |object, _| total(object, "memory")),
            Column::field("Window", "/window", ""),
        ],
        rules: Rules { measure: Some(measure), ..Rules::PLAIN },
        // So selectors choose among the nodes and pods themselves.
        collection: plural.into(),
        ..Kind::new("metrics.k8s.io", "v1beta1", name, plural, schema(name, fields))
    }
}

fn schema(name: &str, fields: impl IntoIterator<Item = (&'static str, Shape)>) -> Arc<Struct> {
    let field = |(name, shape): (&str, _)| Field { name: name.into(), shape, facts: Default::default() };
    let name = format!("io.k8s.metrics.pkg.apis.metrics.v1beta1.{name}");
    Arc::new(Struct::new(&name, false, fields.into_iter().map(field).collect()))
}

fn total(object: &Value, resource: &str) -> Value {
    let parts = items(&object["containers"]).iter().chain([object]);
    let amounts = parts.filter_map(|part| text(&part["usage"][resource]).parse::<Quantity>().ok());
    amounts.reduce(|sum, amount| sum + amount).unwrap_or_default().to_string().into()
}
