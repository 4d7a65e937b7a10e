//! An object as JSON, with the places of the parts that the store needs. So nothing has to be parsed to find them.

use std::ops::Range;

use serde_json::{Map, Value};

/// It has no resourceVersion.
pub struct Encoded {
    pub(crate) json: Vec<u8>,
    pub(crate) layout: Layout,
}

/// Where the value of a field starts and ends. One that is absent takes no room.
pub(crate) type Place = [u32; 2];

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Layout {
    pub metadata: Place,
    pub name: Place,
    pub labels: Place,
    /// `metadata.managedFields`, which is often half of the object.
    pub managers: Place,
    /// `spec.nodeName`
    pub node: Place,
}

impl Encoded {
    /// `object` must have a `metadata.name` and no `metadata.resourceVersion`.
    pub fn of(object: &Value) -> Encoded {
        let mut encoded = Encoded { json: Vec::with_capacity(4096), layout: Layout::default() };
        object.as_object().inspect(|fields| encoded.write("", fields));
        encoded
    }

    pub fn size(&self) -> usize {
        self.json.len()
    }

    fn write(&mut self, parent: &str, fields: &Map<String, Value>) {
        self.json.push(b'{');
        for (index, (name, value)) in fields.iter().enumerate() {
            self.json.extend((index > 0).then_some(b','));
            serde_json::to_writer(&mut self.json, name).expect("a name is JSON");
            self.json.push(b':');
            let start = self.json.len();
            match (parent, name.as_str(), value) {
                ("", "metadata" | "spec", Value::Object(inner)) => self.write(name, inner),
                _ => serde_json::to_writer(&mut self.json, value).expect("a value is JSON"),
            }
            let place = [start, self.json.len()].map(|at| at as u32);
            match (parent, name.as_str()) {
                ("", "metadata") => self.layout.metadata = place,
                ("metadata", "name") => self.layout.name = place,
                ("metadata", "labels") => self.layout.labels = place,
                ("metadata", "managedFields") => self.layout.managers = place,
                ("spec", "nodeName") => self.layout.node = place,
                _ => {}
            }
        }
        self.json.push(b'}');
    }
}

pub(crate) fn range([start, end]: Place) -> Range<usize> {
    start as usize..end as usize
}

impl From<Layout> for [Place; 5] {
    fn from(Layout { metadata, name, labels, managers, node }: Layout) -> Self {
        [metadata, name, labels, managers, node]
    }
}

impl From<[Place; 5]> for Layout {
    fn from([metadata, name, labels, managers, node]: [Place; 5]) -> Self {
        Layout { metadata, name, labels, managers, node }
    }
}
