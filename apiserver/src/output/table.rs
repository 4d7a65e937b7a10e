//! Tables, which the server lays out so that `kubectl get` need know nothing about a kind.

use serde_json::{Value, json};
use skiff_model::Timestamp;
use skiff_store::Object;

use crate::custom::json_path::JsonPath;
use crate::kinds::{Kind, count, text, time};
use crate::status::{Result, Status};

#[derive(Clone)]
pub struct Column {
    name: String,
    json_type: String,
    format: String,
    description: String,
    /// Above 0, it is shown only by `-o wide`.
    priority: i64,
    cell: Cell,
}

#[derive(Clone)]
enum Cell {
    /// The value at a JSON pointer, or else the other.
    Field(String, Value),
    Computed(fn(&Value, Timestamp) -> Value),
    /// A custom kind's. It stays empty if its path cannot be read.
    Found(Option<JsonPath>),
}

impl Column {
    pub fn name() -> Column {
        Column { format: "name".into(), ..Column::field("Name", "/metadata/name", "") }
    }

    /// For a name that is shown with a remark.
    pub fn name_with(cell: fn(&Value, Timestamp) -> Value) -> Column {
        Column { cell: Cell::Computed(cell), ..Column::name() }
    }

    pub fn age() -> Column {
        Column::computed("Age", |object, now| age(&object["metadata"]["creationTimestamp"], now).into())
    }

    pub fn field(name: &str, pointer: &str, unset: impl Into<Value>) -> Column {
        Column::new(name, Cell::Field(pointer.into(), unset.into()))
    }

    pub fn integer(name: &str, pointer: &str) -> Column {
        Column::field(name, pointer, 0).of_type("integer")
    }

    pub fn computed(name: &str, cell: fn(&Value, Timestamp) -> Value) -> Column {
        Column::new(name, Cell::Computed(cell))
    }

    /// From one of a definition's `additionalPrinterColumns`.
    pub(crate) fn printing(column: &Value) -> Column {
        let path = text(&column["jsonPath"]);
        let usual = || format!("Custom resource definition column (in JSONPath format): {path}");
        Column {
            format: text(&column["format"]).into(),
            description: column["description"].as_str().map_or_else(usual, String::from),
            priority: count(&column["priority"]),
            ..Column::new(text(&column["name"]), Cell::Found(JsonPath::parse(path))).of_type(text(&column["type"]))
        }
    }

    pub fn of_type(self, json_type: &str) -> Column {
        Column { json_type: json_type.into(), ..self }
    }

    pub fn wide(self) -> Column {
        Column { priority: 1, ..self }
    }

    fn new(name: &str, cell: Cell) -> Column {
        Column {
            name: name.into(),
            json_type: "string".into(),
            format: String::new(),
            description: String::new(),
            priority: 0,
            cell,
        }
    }
}

/// How much of its object a row carries.
#[derive(Clone, Copy, Debug)]
pub(super) enum RowObject {
    None,
    Metadata,
    Whole,
}

impl RowObject {
    pub fn parse(include_object: Option<&str>) -> Result<RowObject> {
        match include_object {
            Some("None") => Ok(RowObject::None),
            Some("Metadata") | None => Ok(RowObject::Metadata),
            Some("Object") => Ok(RowObject::Whole),
            Some(other) => {
                Err(Status::bad_request(format!("includeObject must be None, Metadata or Object, not {other:?}")))
            }
        }
    }
}

/// A table without its rows.
pub(super) fn head(kind: &Kind, metadata: Value) -> Value {
    let define = |Column { name, json_type, format, description, priority, .. }: &Column| json!({"name": name, "type": json_type, "format": format, "description": description, "priority": priority});
    let columns: Value = kind.columns.iter().map(define).collect();
    json!({"apiVersion": "meta.k8s.io/v1", "kind": "Table", "metadata": metadata, "columnDefinitions": columns})
}

pub(super) fn row(kind: &Kind, object: Value, carried: RowObject, now: Timestamp) -> Value {
    let cells = cells(kind, &object, now);
    let object = match carried {
        RowObject::None => Value::Null,
        RowObject::Metadata => super::metadata_only(object),
        RowObject::Whole => object,
    };
    Value::from_iter([("cells", cells), ("object", object)])
}

/// The same in JSON, for which only what the cells show is parsed.
pub(super) fn write_row(kind: &Kind, object: &Object, carried: RowObject, now: Timestamp, out: &mut Vec<u8>) {
    out.extend(br#"{"cells":"#);
    serde_json::to_writer(&mut *out, &cells(kind, &kind.load_for_columns(object), now)).expect("a value is JSON");
    out.extend(br#","object":"#);
    match carried {
        RowObject::None => out.extend(b"null"),
        RowObject::Metadata => out.extend(super::metadata_json(object)),
        RowObject::Whole => kind.write_json(object, out),
    }
    out.push(b'}');
}

fn cells(kind: &Kind, object: &Value, now: Timestamp) -> Value {
    let cell = |column: &Column| match &column.cell {
        Cell::Field(pointer, unset) => object.pointer(pointer).filter(|value| *value != "").unwrap_or(unset).clone(),
        Cell::Computed(cell) => cell(object, now),
        Cell::Found(path) => typed(path.as_ref().and_then(|path| path.first(object)), &column.json_type, now),
    };
    kind.columns.iter().map(cell).collect()
}

/// Null if what was found is not of the column's type.
fn typed(found: Option<&Value>, json_type: &str, now: Timestamp) -> Value {
    match (json_type, found.unwrap_or(&Value::Null)) {
        (_, Value::Null) => Value::Null,
        ("string", it @ Value::String(_)) | ("number", it @ Value::Number(_)) | ("boolean", it @ Value::Bool(_)) => {
            it.clone()
        }
        ("string", other) => other.to_string().into(),
        ("integer", Value::Number(number)) => number.as_i64().or(number.as_f64().map(|float| float as i64)).into(),
        ("date", then @ Value::String(_)) => age(then, now).into(),
        _ => Value::Null,
    }
}

/// How long ago `then`, a time in JSON, was.
pub fn age(then: &Value, now: Timestamp) -> String {
    time(then).map_or_else(|| "<unknown>".into(), |then| duration(now.as_second() - then.as_second()))
}

/// Two or three significant figures.
pub fn duration(seconds: i64) -> String {
    const SECOND: (i64, char) = (1, 's');
    const MINUTE: (i64, char) = (60, 'm');
    const HOUR: (i64, char) = (3600, 'h');
    const DAY: (i64, char) = (24 * HOUR.0, 'd');
    const YEAR: (i64, char) = (365 * DAY.0, 'y');
    let (major, minor) = match seconds {
        ..-1 => return "<invalid>".into(),
        -1 => return "0s".into(),
        _ if seconds < 2 * MINUTE.0 => (SECOND, SECOND),
        _ if seconds < 10 * MINUTE.0 => (MINUTE, SECOND),
        _ if seconds < 3 * HOUR.0 => (MINUTE, MINUTE),
        _ if seconds < 8 * HOUR.0 => (HOUR, MINUTE),
        _ if seconds < 2 * DAY.0 => (HOUR, HOUR),
        _ if seconds < 8 * DAY.0 => (DAY, HOUR),
        _ if seconds < 2 * YEAR.0 => (DAY, DAY),
        _ if seconds < 8 * YEAR.0 => (YEAR, DAY),
        _ => (YEAR, YEAR),
    };
    match seconds % major.0 / minor.0 {
        0 => format!("{}{}", seconds / major.0, major.1),
        rest => format!("{}{}{rest}{}", seconds / major.0, major.1, minor.1),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_duration_loses_detail_as_it_grows() {
        let shown = [119, 120, 599, 659, 3 * 3600 + 60, 47 * 3600, 49 * 3600, 800 * 86_400].map(super::duration);
        assert_eq!(shown, ["119s", "2m", "9m59s", "10m", "3h1m", "47h", "2d1h", "2y70d"]);
    }
}
