//! Tables, which the server lays out so that `kubectl get` need know nothing about a kind.

use serde_json::{Value, json};
use skiff_model::Timestamp;

use crate::kinds::{Kind, time};
use crate::status::{Result, Status};

#[derive(Clone)]
pub struct Column {
    name: String,
    json_type: &'static str,
    format: &'static str,
    /// Shown only by `-o wide`.
    wide: bool,
    cell: Cell,
}

#[derive(Clone)]
enum Cell {
    /// The value at a JSON pointer, or else the other.
    Field(String, Value),
    Computed(fn(&Value, Timestamp) -> Value),
}

impl Column {
    pub fn name() -> Column {
        Column { format: "name", ..Column::field("Name", "/metadata/name", "") }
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
        Column { json_type: "integer", ..Column::field(name, pointer, 0) }
    }

    pub fn computed(name: &str, cell: fn(&Value, Timestamp) -> Value) -> Column {
        Column::new(name, Cell::Computed(cell))
    }

    pub fn wide(self) -> Column {
        Column { wide: true, ..self }
    }

    fn new(name: &str, cell: Cell) -> Column {
        Column { name: name.into(), json_type: "string", format: "", wide: false, cell }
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
    let define = |Column { name, json_type, format, wide, .. }: &Column| json!({"name": name, "type": json_type, "format": format, "description": "", "priority": u8::from(*wide)});
    let columns: Value = kind.columns.iter().map(define).collect();
    json!({"apiVersion": "meta.k8s.io/v1", "kind": "Table", "metadata": metadata, "columnDefinitions": columns})
}

pub(super) fn row(kind: &Kind, object: Value, carried: RowObject, now: Timestamp) -> Value {
    let cell = |column: &Column| match &column.cell {
        Cell::Field(pointer, unset) => object.pointer(pointer).filter(|value| *value != "").unwrap_or(unset).clone(),
        Cell::Computed(cell) => cell(&object, now),
    };
    let cells = kind.columns.iter().map(cell).collect();
    let object = match carried {
        RowObject::None => Value::Null,
        RowObject::Metadata => super::metadata_only(object),
        RowObject::Whole => object,
    };
    Value::from_iter([("cells", cells), ("object", object)])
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
