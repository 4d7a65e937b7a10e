//! Lays out a `Table` from the server as text.

use serde::Deserialize;
use serde_json::Value;

use crate::terminal::lay_out;

pub const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Table {
    column_definitions: Vec<Column>,
    rows: Vec<Row>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Column {
    name: String,
    format: String,
    /// Above zero for the columns of `-o wide`.
    priority: i32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Row {
    cells: Vec<Value>,
    object: Value,
}

pub struct Style {
    pub wide: bool,
    pub with_namespace: bool,
    pub name_prefix: String,
}

impl Table {
    /// Adds the rows of another table of the same kind.
    pub fn extend(&mut self, other: Table) {
        if self.column_definitions.is_empty() {
            self.column_definitions = other.column_definitions;
        }
        self.rows.extend(other.rows);
    }

    /// None if there are no rows.
    pub fn render(&self, style: &Style) -> Option<String> {
        self.rows.first()?;
        let shown = || self.column_definitions.iter().enumerate().filter(|(_, it)| style.wide || it.priority == 0);
        let headings = style.with_namespace.then_some("Namespace").into_iter().chain(shown().map(|(_, it)| &*it.name));
        let cells = |row: &Row| {
            let namespace = style.with_namespace.then(|| text(&row.object["metadata"]["namespace"]));
            let cell = |(index, column): (usize, &Column)| {
                let prefix = if column.format == "name" { &style.name_prefix } else { "" };
                format!("{prefix}{}", text(row.cells.get(index).unwrap_or_default()))
            };
            namespace.into_iter().chain(shown().map(cell)).collect()
        };
        let headings = headings.map(str::to_uppercase).collect();
        Some(lay_out(&Vec::from_iter([headings].into_iter().chain(self.rows.iter().map(cells)))))
    }
}

/// Cells hold users' text, whose control characters must not reach the terminal.
fn text(cell: &Value) -> String {
    match cell {
        Value::Null => "<none>".to_owned(),
        Value::String(text) => text.replace(char::is_control, " "),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn columns_line_up_and_wide_ones_show_only_when_asked_for() {
        let table: Table = serde_json::from_value(json!({
            "columnDefinitions": [
                {"name": "Name", "format": "name"}, {"name": "Ready"}, {"name": "Node", "priority": 1},
            ],
            "rows": [{"cells": ["web", 1, null], "object": {"metadata": {"namespace": "a"}}}],
        }))
        .unwrap();
        let plain = Style { wide: false, with_namespace: false, name_prefix: String::new() };
        assert_eq!(table.render(&plain).unwrap(), "NAME   READY\nweb    1\n");
        let full = Style { wide: true, with_namespace: true, name_prefix: "pod/".into() };
        assert_eq!(
            table.render(&full).unwrap(),
            "NAMESPACE   NAME      READY   NODE\na           pod/web   1       <none>\n"
        );
    }
}
