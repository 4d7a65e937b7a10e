//! All that the pipeline can be told about a kind.

use std::ops::Deref;
use std::sync::Arc;

use serde_json::{Value, json};
use skiff_model::{Timestamp, names};
use skiff_schema::{Extent, Struct, builtin, canonicalize};
use skiff_store::Object;

use super::{Check, Column, ScalePaths, Subresource, text};
use crate::access::User;
use crate::custom::Custom;
use crate::pipeline::allocate::Slot;
use crate::status::{Result, Status};
use crate::{ApiServer, validation};

pub struct Kind {
    /// Empty for the core group.
    pub group: String,
    pub version: String,
    pub api_version: String,
    /// As in `Deployment`.
    pub name: String,
    pub plural: String,
    pub short_names: Vec<String>,
    pub categories: Vec<String>,
    pub namespaced: bool,
    pub verbs: &'static [&'static str],
    pub subresources: Vec<Subresource>,
    pub scale: ScalePaths,
    pub schema: Arc<Struct>,
    /// An object of this kind with nothing set.
    pub blank: Value,
    pub columns: Vec<Column>,
    /// Bulky fields, at any depth, that a table need not read.
    pub in_no_column: &'static [&'static str],
    pub selectable: Vec<Selectable>,
    pub rules: Rules,
    /// The store's name for these objects.
    pub collection: String,
    /// Set if this kind is another view of objects that are stored as a different one.
    pub alias: Option<Alias>,
    /// Set if a CustomResourceDefinition gives this kind.
    pub(crate) custom: Option<Custom>,
}

pub struct Rules {
    /// What is wrong with a name, if anything.
    pub name: fn(&str) -> Vec<String>,
    /// Fills in the defaults that depend on other fields. They count as set by the client.
    pub defaults: fn(&mut Value),
    /// Makes the server's own changes, given the old object if this is an update.
    pub prepare: fn(&mut Value, Option<&Value>),
    /// Completes a new object from other objects, or says why it is refused.
    pub admit: fn(&Context, &mut Value) -> Verdict,
    pub validate: fn(&Check, Option<&Value>),
    /// Says why a valid object is refused all the same, given the old one if this is an update.
    pub permit: fn(&Context, &Value, Option<&Value>) -> Verdict,
    /// These two take the place of `prepare` and `validate` for a write to the status.
    pub prepare_status: fn(&mut Value, &Value, Subresource, Timestamp),
    pub validate_status: fn(&Check, &Value),
    /// The fields whose values come from a pool.
    pub slots: fn(&Value) -> Vec<Slot>,
    /// Set if objects are not stored, but answered at once.
    pub answer: Option<Answerer>,
    /// Set if objects are not stored, but measured by agents.
    pub measure: Option<Measure>,
    /// What the client should know about a valid object: above all, the fields that nothing acts on.
    pub warnings: fn(&Value) -> Vec<String>,
    /// JSON pointers to the parts whose change starts a new `metadata.generation`. None, and there is no generation.
    pub generation_counts: &'static [&'static str],
    /// Undoes what a write to `status` may not change besides the spec, given the old object.
    pub confine_status: fn(&mut Value, &Value),
    pub created_with_status: bool,
    pub put_creates: bool,
    pub put_needs_version: bool,
    pub deletion: Deletion,
}

/// What a rule may know beside the object: the server's other objects, and who asks.
pub struct Context<'a> {
    pub(crate) server: &'a ApiServer,
    /// `None` for the server itself.
    pub(crate) user: Option<&'a User>,
    pub(crate) subresource: Option<Subresource>,
}

impl Deref for Context<'_> {
    type Target = ApiServer;

    fn deref(&self) -> &ApiServer {
        self.server
    }
}

/// The error is the reason for a 403.
pub type Verdict = std::result::Result<(), String>;

/// Fills in the status of a question.
pub type Answerer = fn(&Context, &mut Value) -> Result<()>;

/// How a node or a pod, with the report of its agent, becomes an object of metrics.
#[derive(Clone, Copy)]
pub struct Measure {
    /// A JSON pointer to the name of its node.
    pub node: &'static str,
    /// The field that gets what `find` finds for it in the report.
    pub field: &'static str,
    pub find: for<'report> fn(&'report Value, &Value) -> Option<&'report Value>,
}

pub struct Deletion {
    /// In seconds, given what the client asked for.
    pub grace_period: fn(&Value, Option<i64>) -> i64,
    pub on_mark: fn(&mut Value),
    /// Whether the mark starts a new `metadata.generation`.
    pub starts_generation: bool,
    /// JSON pointers to lists of finalizers.
    pub held_by: &'static [&'static str],
    /// Names that cannot be deleted.
    pub never: &'static [&'static str],
    pub has_dependents: bool,
    pub orphans_by_default: bool,
    /// Whether a removal is answered with the object, and not with a `Status`.
    pub shows_object: bool,
}

/// A field that field selectors may name.
pub struct Selectable {
    pub name: String,
    /// Into the object as it is stored.
    pub pointer: String,
    pub unset: &'static str,
}

pub struct Alias {
    pub stored_api_version: &'static str,
    pub stored_schema: Arc<Struct>,
    /// Each may leave behind fields that the other form lacks, but must give no field a wrong type.
    pub to_stored: fn(Value) -> Value,
    pub from_stored: fn(Value) -> Value,
}

impl Rules {
    pub const PLAIN: Rules = Rules {
        name: names::dns_subdomain,
        defaults: |_| {},
        prepare: |_, _| {},
        admit: |_, _| Ok(()),
        validate: |_, _| {},
        permit: |_, _, _| Ok(()),
        prepare_status: |_, _, _, _| {},
        validate_status: |_, _| {},
        slots: |_| Vec::new(),
        answer: None,
        measure: None,
        warnings: |_| Vec::new(),
        generation_counts: &[],
        confine_status: |_, _| {},
        created_with_status: false,
        put_creates: false,
        put_needs_version: false,
        deletion: Deletion::AT_ONCE,
    };
}

impl Deletion {
    pub const AT_ONCE: Deletion = Deletion {
        grace_period: |_, _| 0,
        on_mark: |_| {},
        starts_generation: true,
        held_by: &["/metadata/finalizers"],
        never: &[],
        has_dependents: true,
        orphans_by_default: false,
        shows_object: false,
    };
}

impl Kind {
    /// A namespaced kind with every verb, no subresource and no rule of its own.
    pub fn new(group: &str, version: &str, name: &str, plural: &str, schema: Arc<Struct>) -> Kind {
        let api_version = if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") };
        let mut blank = schema.blank();
        (blank["apiVersion"], blank["kind"]) = (api_version.as_str().into(), name.into());
        Kind {
            group: group.into(),
            version: version.into(),
            api_version,
            name: name.into(),
            plural: plural.into(),
            short_names: Vec::new(),
            categories: Vec::new(),
            namespaced: true,
            verbs: &["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"],
            subresources: Vec::new(),
            scale: ScalePaths::USUAL,
            schema,
            blank,
            columns: vec![Column::name(), Column::age()],
            in_no_column: &[],
            selectable: Selectable::metadata_and([]),
            rules: Rules::PLAIN,
            collection: qualify(plural, group),
            alias: None,
            custom: None,
        }
    }

    /// [`Kind::new`], with the schema from the table.
    pub(super) fn builtin(group: &str, name: &str, plural: &str) -> Kind {
        let package = group.split('.').next().filter(|package| !package.is_empty()).unwrap_or("core");
        Kind::new(group, "v1", name, plural, builtin(&format!("io.k8s.api.{package}.v1.{name}")))
    }

    pub fn singular(&self) -> String {
        self.custom.as_ref().map_or_else(|| self.name.to_lowercase(), |custom| custom.names.singular.clone())
    }

    pub fn list_name(&self) -> String {
        self.custom.as_ref().map_or_else(|| format!("{}List", self.name), |custom| custom.names.list_kind.clone())
    }

    /// As in `deployments.apps`.
    pub fn resource(&self) -> String {
        qualify(&self.plural, &self.group)
    }

    /// As in `apis/apps/v1`.
    pub fn prefix(&self) -> String {
        format!("{}/{}", if self.group.is_empty() { "api" } else { "apis" }, self.api_version)
    }

    /// Whether its schema has field numbers.
    pub(crate) fn has_protobuf(&self) -> bool {
        self.custom.is_none() && self.schema.fields.iter().any(|field| !field.facts.tags.is_empty())
    }

    pub(crate) fn identity(&self) -> Value {
        json!({"group": self.group, "version": self.version, "kind": self.name})
    }

    pub(crate) fn check(&self, object: &Value, rules: impl FnOnce(&Check)) -> Result<()> {
        let name = text(&object["metadata"]["name"]);
        Check::run(object, rules).map_err(|problems| Status::invalid(&self.group, &self.name, name, &problems))
    }

    /// The step *validate*, for a whole object as a write through `part` would leave it.
    pub(crate) fn validate(&self, new: &Value, old: Option<&Value>, part: Option<Subresource>) -> Result<()> {
        self.check(new, |new| {
            validation::metadata(&new.at("metadata"), old.map(|old| &old["metadata"]), self.rules.name);
            if let Some(custom) = &self.custom {
                return custom.validate(self, new, old);
            }
            validation::standard_finalizers(&new.at("metadata").at("finalizers"));
            if let Some(old) = old.filter(|_| part.is_some_and(Subresource::is_status)) {
                validation::status::any(&new.at("status"));
                return (self.rules.validate_status)(new, old);
            }
            validation::choices(new, &self.schema);
            part.and_then(Subresource::part).map_or(self.rules.validate, |part| part.validate)(new, old);
        })
    }

    pub(crate) fn has_generation(&self) -> bool {
        self.custom.is_some() || !self.rules.generation_counts.is_empty()
    }

    pub(crate) fn is_next_generation(&self, new: &Value, old: &Value) -> bool {
        if self.custom.is_some() {
            return !content(new).eq(content(old));
        }
        self.rules.generation_counts.iter().any(|part| new.pointer(part) != old.pointer(part))
    }

    /// A stored object as this kind shows it.
    pub(crate) fn load(&self, stored: &Object) -> Value {
        self.show(stored.decode().expect("only canonical JSON is stored"))
    }

    pub(crate) fn show(&self, object: Value) -> Value {
        match &self.alias {
            Some(alias) => conform((alias.from_stored)(object), &self.api_version, &self.schema),
            None => object,
        }
    }

    /// [`Kind::load`] as bytes, which mostly need no parsing.
    pub(crate) fn write_json(&self, stored: &Object, out: &mut Vec<u8>) {
        if self.alias.is_some() {
            out.extend(self.load(stored).to_string().into_bytes())
        } else {
            stored.write_json(out)
        }
    }

    pub(crate) fn json(&self, stored: &Object) -> Vec<u8> {
        let mut json = Vec::with_capacity(stored.size());
        self.write_json(stored, &mut json);
        json
    }

    /// As much of [`Kind::load`] as its columns read.
    pub(crate) fn load_for_columns(&self, stored: &Object) -> Value {
        if self.alias.is_some() || self.custom.is_some() {
            return self.load(stored);
        }
        skiff_schema::text::from_json_without(&stored.lean_json(), self.in_no_column)
            .expect("only JSON is stored")
            .value
    }

    pub(crate) fn to_stored(&self, object: Value) -> Value {
        match &self.alias {
            Some(alias) => conform((alias.to_stored)(object), alias.stored_api_version, &alias.stored_schema),
            None => object,
        }
    }
}

impl Selectable {
    pub fn new(name: &str) -> Selectable {
        Selectable::at(name, &format!("/{}", name.replace('.', "/")))
    }

    pub fn at(name: &str, pointer: &str) -> Selectable {
        Selectable { name: name.into(), pointer: pointer.into(), unset: "" }
    }

    pub fn or(self, unset: &'static str) -> Selectable {
        Selectable { unset, ..self }
    }

    /// The two fields that every kind has, and `others`.
    pub fn metadata_and(others: impl IntoIterator<Item = Selectable>) -> Vec<Selectable> {
        ["metadata.name", "metadata.namespace"].map(Selectable::new).into_iter().chain(others).collect()
    }
}

fn content(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten().filter(|(name, _)| *name != "metadata")
}

fn qualify(plural: &str, group: &str) -> String {
    if group.is_empty() { plural.into() } else { format!("{plural}.{group}") }
}

fn conform(mut object: Value, api_version: &str, schema: &Struct) -> Value {
    object["apiVersion"] = api_version.into();
    canonicalize(&mut object, schema, Extent::Whole).expect("a conversion gives each field its type");
    object
}
