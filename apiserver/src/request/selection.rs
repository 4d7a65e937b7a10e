//! Label and field selectors, turned into the store's selection.

use skiff_store::{FieldTest, Selection};

use super::{Query, Target};
use crate::kinds::Kind;
use crate::status::{Result, Status};

pub fn selection(target: &Target, query: &Query) -> Result<Selection> {
    let labels = query.text("labelSelector").unwrap_or_default().parse().map_err(Status::bad_request)?;
    let fields = query.text("fieldSelector").unwrap_or_default();
    let mut fields: Vec<_> = clauses(fields).map(|clause| field_test(clause, &target.kind)).collect::<Result<_>>()?;
    let only = |name| FieldTest { pointer: "/metadata/name".into(), unset: "", value: name, equal: true };
    fields.extend(target.name.clone().map(only));
    Ok(Selection { collection: target.kind.collection.clone(), namespace: target.namespace.clone(), labels, fields })
}

/// The name to which the field selector confines a list or a watch, if it does.
pub fn selected_name(query: &Query) -> Option<String> {
    let mut values = clauses(query.text("fieldSelector")?).filter_map(|clause| clause.strip_prefix("metadata.name="));
    values.next().map(|value| unescape(value.strip_prefix('=').unwrap_or(value)))
}

/// Splits at the commas that no backslash protects.
fn clauses(selector: &str) -> impl Iterator<Item = &str> {
    let mut escaped = false;
    let is_separator = move |c| {
        let separates = c == ',' && !escaped;
        escaped = c == '\\' && !escaped;
        separates
    };
    selector.split(is_separator).filter(|clause| !clause.is_empty())
}

fn field_test(clause: &str, kind: &Kind) -> Result<FieldTest> {
    let (field, value) = clause
        .split_once('=')
        .ok_or_else(|| Status::bad_request(format!("invalid selector: can't understand '{clause}'")))?;
    let (field, value, equal) = match field.strip_suffix('!') {
        Some(field) => (field, value, false),
        None => (field, value.strip_prefix('=').unwrap_or(value), true),
    };
    let Some(known) = kind.selectable.iter().find(|known| known.name == field.trim()) else {
        let all: Vec<_> = kind.selectable.iter().map(|known| format!("{:?}", known.name)).collect();
        return Err(Status::bad_request(format!("{field:?} is not a known field selector: only {}", all.join(", "))));
    };
    Ok(FieldTest { pointer: known.pointer.clone(), unset: known.unset, value: unescape(value), equal })
}

fn unescape(value: &str) -> String {
    let mut rest = value.chars();
    std::iter::from_fn(|| rest.next().and_then(|c| if c == '\\' { rest.next() } else { Some(c) })).collect()
}
