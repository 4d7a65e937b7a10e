//! The table in `docs/pods.md` accounts for every field of a PodSpec, and agrees with what users are told.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use skiff_model::support::unsupported_pod_fields;
use skiff_schema::{Shape, Struct, builtin};

const PAGE: &str = include_str!("../../docs/pods.md");

/// By object: the fields that work, and those that are reported.
type Table = BTreeMap<&'static str, [Vec<&'static str>; 2]>;

#[test]
fn every_field_either_works_or_is_reported() {
    let names = |cell: &'static str| Vec::from_iter(cell.split('`').skip(1).step_by(2));
    let rows = PAGE.split_once("## Fields").unwrap().1.lines().filter(|line| line.starts_with("| `"));
    let rows = rows.map(|row| Vec::from_iter(row.split('|')));
    let mut table: Table = rows.map(|cells| (names(cells[1])[0], [names(cells[2]), names(cells[3])])).collect();
    let [works, reported] = table["Container"].clone();
    table.insert("EphemeralContainer", [[works, vec!["targetContainerName"]].concat(), reported]);
    check(&builtin("io.k8s.api.core.v1.PodSpec"), &|spec| spec, &table);
}

/// `within` makes a whole spec around a value of `object`.
fn check(object: &Struct, within: &dyn Fn(Value) -> Value, table: &Table) {
    for field in &object.fields {
        let (name, label) = (field.name.as_str(), format!("{}.{}", object.short_name(), field.name));
        let [works, is_reported] =
            table.get(object.short_name()).map_or([true, false], |row| row.each_ref().map(|it| it.contains(&name)));
        assert!(works != is_reported, "{label} must be in exactly one column");

        let (shape, is_list) =
            if let Shape::List(item) = &field.shape { (&**item, true) } else { (&field.shape, false) };
        let around = |value: Value| within(json!({name: if is_list { json!([value]) } else { value }}));
        let sample = match shape {
            Shape::Struct(inner) if works => {
                check(inner, &around, table);
                continue;
            }
            Shape::Struct(inner) => json!({&inner.fields[0].name: "other", "type": "other"}),
            Shape::Map(_) => json!({"other": "other"}),
            _ if label == "EmptyDirVolumeSource.medium" => json!("Memory"),
            _ => json!("other"),
        };
        assert_eq!(unsupported_pod_fields(&around(sample)).is_empty(), works, "{label} is in the wrong column");
    }
}
