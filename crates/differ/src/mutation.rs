//! One random change to an object, anywhere that its schema allows.

use fastrand::Rng;
use serde_json::{Value, json};
use skiff_schema::Shape;

pub struct Mutation {
    /// A JSON pointer.
    pub pointer: String,
    /// Each field on the way there, as in `PodSpec.containers`.
    pub fields: Vec<String>,
    /// `None` removes what is there.
    pub value: Option<Value>,
}

/// The server's own, or the subject of other tests.
const LEFT_ALONE: [&str; 11] = [
    "apiVersion",
    "kind",
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "namespace",
    "resourceVersion",
    "selfLink",
    "uid",
];
const TEXTS: [&str; 14] =
    ["", "a", "web", "Web", "a.b", "a.example/b", "-bad_", "a b", "*", "/", "/a/../b", "1", "10.1.2.3", "25%"];

/// Changes `object`, within its `status` or else outside it.
pub fn mutate(object: &mut Value, kind: &str, shape: Option<&Shape>, in_status: bool, random: &mut Rng) -> Mutation {
    let mut walk =
        Walk { random, in_status, mutation: Mutation { pointer: String::new(), fields: Vec::new(), value: None } };
    walk.enter(object, shape, &[], kind);
    walk.mutation
}

struct Walk<'a> {
    random: &'a mut Rng,
    in_status: bool,
    mutation: Mutation,
}

impl Walk<'_> {
    /// Goes one level down into an object or a list, mostly along what is set.
    fn enter(&mut self, value: &mut Value, shape: Option<&Shape>, choices: &[String], owner: &str) {
        if let Value::Array(items) = value {
            let shape = if let Some(Shape::List(item)) = shape { Some(&**item) } else { None };
            let index = if self.random.u8(..8) == 0 { items.len() } else { self.random.usize(..items.len().max(1)) };
            self.mutation.pointer += &format!("/{index}");
            let copy = items.first().filter(|_| index == items.len()).cloned();
            let item = if index < items.len() { Some(items.remove(index)) } else { None };
            let item = match copy {
                Some(copy) => Some(self.mutation.value.insert(copy).clone()),
                None => self.change(item, shape, choices, owner),
            };
            return items.splice(index..index, item).for_each(drop);
        }
        let Value::Object(fields) = value else { return };
        let name = self.pick_name(fields.keys().cloned().collect(), shape);
        self.mutation.pointer += &format!("/{}", name.replace('/', "~1"));
        let (shape, choices) = match shape {
            Some(Shape::Struct(schema)) if let Some(field) = schema.field(&name) => {
                self.mutation.fields.push(format!("{}.{name}", schema.short_name()));
                (Some(&field.shape), &field.facts.choices[..])
            }
            Some(Shape::Map(entry)) => (Some(&**entry), choices),
            _ => {
                self.mutation.fields.push(format!("{owner}.{name}"));
                (None, &[][..])
            }
        };
        let changed = self.change(fields.remove(&name), shape, choices, owner);
        fields.extend(changed.map(|value| (name, value)));
    }

    fn pick_name(&mut self, present: Vec<String>, shape: Option<&Shape>) -> String {
        let is_root = self.mutation.pointer.is_empty();
        if is_root && self.in_status {
            return "status".into();
        }
        let possible: Vec<String> = match shape {
            Some(Shape::Struct(schema)) => schema.fields.iter().map(|field| field.name.clone()).collect(),
            _ => ["cpu", "a", "a.example/b", "-bad_"].map(String::from).into(),
        };
        let is_envelope = is_root || self.mutation.pointer.ends_with("/metadata");
        let is_open = |name: &&String| !(is_envelope && (LEFT_ALONE.contains(&name.as_str()) || *name == "status"));
        let names = if self.random.u8(..3) > 0 { &present } else { &possible };
        let mut pick = |names: &[String]| self.random.choice(Vec::from_iter(names.iter().filter(is_open))).cloned();
        // Metadata is the same in every kind, and would otherwise get half of all cases.
        let name = std::iter::repeat_with(|| pick(names))
            .take(3)
            .reduce(|first, next| first.filter(|it| it != "metadata").or(next));
        name.flatten().or_else(|| pick(&possible)).unwrap_or_else(|| "a".into())
    }

    /// What takes the place of `value`.
    fn change(
        &mut self,
        value: Option<Value>,
        shape: Option<&Shape>,
        choices: &[String],
        owner: &str,
    ) -> Option<Value> {
        if value.is_some() && self.random.u8(..12) == 0 {
            return None;
        }
        let mut value = match (shape, value) {
            (Some(Shape::Struct(_) | Shape::Map(_)), None) => json!({}),
            (Some(Shape::List(_)), None) => json!([]),
            (_, value) => value.unwrap_or_default(),
        };
        let is_container = (value.is_object() || value.is_array()) && self.mutation.fields.len() < 12;
        if is_container && self.random.u8(..16) > 0 {
            self.enter(&mut value, shape, choices, owner);
            return Some(value);
        }
        self.mutation.value = Some(self.leaf(&value, shape, choices));
        self.mutation.value.clone()
    }

    fn leaf(&mut self, old: &Value, shape: Option<&Shape>, choices: &[String]) -> Value {
        let numbers = || json!([-1, 0, 1, 2, 7, 101, 8080, 70_000]);
        let pool = match (shape, old) {
            _ if self.random.u8(..60) == 0 => json!([true, 1.5, "a", [1], {"a": 1}]),
            (_, Value::Object(_)) => json!([{}]),
            (_, Value::Array(_)) => json!([[]]),
            _ if !choices.is_empty() && self.random.u8(..5) > 0 => json!(choices),
            (Some(Shape::Bool), _) | (None, Value::Bool(_)) => json!([true, false]),
            (Some(Shape::Int32 | Shape::Int64), _) | (None, Value::Number(_)) => numbers(),
            (Some(Shape::IntOrString), _) => json!([-1, 0, 1, 70_000, "0%", "25%", "200%", "web", "-bad_"]),
            (Some(Shape::Quantity), _) => json!(["0", "-1", "0.5", "1500m", "1Gi", "1e3", 2, "lots"]),
            (Some(Shape::Time | Shape::MicroTime), _) => {
                json!(["2020-01-02T03:04:05.000000Z", "2020-01-02T03:04:05.000000+01:00", "noon"])
            }
            (Some(Shape::Bytes), _) => json!(["", "YQ==", "not base64"]),
            (Some(Shape::Raw), _) => json!([{}, {"a": [1]}]),
            _ if self.random.u8(..15) == 0 => json!(["a".repeat(64), "a".repeat(254)]),
            _ => json!(TEXTS),
        };
        pool[self.random.usize(..pool.as_array().map_or(1, Vec::len))].clone()
    }
}
