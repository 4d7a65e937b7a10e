//! Custom kinds: from a stored CustomResourceDefinition to the same entries that built-in kinds have.
//!
//! Only names are read when a definition is taken in. Its schemas are read, and its rules compiled, at first use.

pub mod constraints;
mod conversion;
pub mod json_path;
pub mod names;
pub mod rules;

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use constraints::Constraints;
use names::Names;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use skiff_schema::Struct;
use skiff_store::{Object, Revision};

use crate::kinds::{Check, Column, Kind, Rules, ScalePaths, Selectable, Subresource, items, text};
use crate::validation;

pub const DEFINITIONS: &str = "customresourcedefinitions.apiextensions.k8s.io";

/// A CustomResourceDefinition, without its schemas.
pub struct Definition {
    /// As in `widgets.example.com`. The store's collection has the same name.
    pub name: String,
    pub group: String,
    pub revision: Revision,
    pub names: Names,
    pub status: Value,
    pub finalizers: Vec<String>,
    pub is_terminating: bool,
    /// One for each version that is served. None, until the definition is established.
    pub kinds: Vec<Arc<Kind>>,
    pub storage: Arc<Storage>,
    /// Whether it is to stay, and has all the names that it asks for.
    pub is_settled: bool,
    spec: Bytes,
}

/// What the versions of a custom kind share.
pub struct Storage {
    pub namespaced: bool,
    /// Objects that were written before this may lack defaults, or have fields that are no more.
    pub since: Revision,
    api_version: String,
    /// By apiVersion, for those that are not served too.
    schemas: Vec<(String, Arc<Struct>)>,
    /// Null if versions differ only in name.
    webhook: Value,
}

/// What a custom kind has beside the entry of any kind.
pub struct Custom {
    pub storage: Arc<Storage>,
    pub names: Names,
    /// The warning for each request, if this version is deprecated.
    pub deprecation: Option<String>,
    constraints: OnceLock<Constraints>,
}

#[derive(Deserialize)]
struct Outline<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    spec: &'a RawValue,
    status: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    deletion_timestamp: Option<String>,
    #[serde(default)]
    finalizers: Vec<String>,
}

#[derive(Deserialize)]
struct Spec<'a> {
    group: String,
    scope: String,
    names: Names,
    conversion: Value,
    #[serde(borrow)]
    versions: Vec<Version<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Version<'a> {
    name: String,
    served: bool,
    storage: bool,
    deprecated: bool,
    deprecation_warning: Option<String>,
    #[serde(borrow)]
    schema: Option<Validation<'a>>,
    subresources: Value,
    additional_printer_columns: Value,
    selectable_fields: Value,
}

#[derive(Deserialize)]
struct Validation<'a> {
    #[serde(borrow, rename = "openAPIV3Schema")]
    json: &'a RawValue,
}

impl Definition {
    /// Keeps the kinds of `before` if nothing about them has changed, so that their watches go on.
    pub fn read(stored: &Object, before: Option<&Definition>) -> Option<Definition> {
        let json = Bytes::from(stored.json());
        let Outline { metadata, spec: raw, status } = serde_json::from_slice(&json).ok()?;
        let spec: Spec = serde_json::from_str(raw.get()).ok()?;
        let mut definition = Definition {
            name: stored.key.name().into(),
            group: spec.group.clone(),
            revision: stored.revision,
            names: spec.names.clone(),
            is_settled: false,
            status,
            finalizers: metadata.finalizers,
            is_terminating: metadata.deletion_timestamp.is_some(),
            kinds: Vec::new(),
            storage: Arc::new(spec.storage(stored, &json)?),
            spec: json.slice_ref(raw.get().as_bytes()),
        };
        match before.filter(|before| before.spec == definition.spec && before.served_as() == definition.served_as()) {
            Some(same) => (definition.kinds, definition.storage) = (same.kinds.clone(), same.storage.clone()),
            None if let Some(names) = definition.served_as() => {
                let served =
                    spec.versions.iter().zip(&definition.storage.schemas).filter(|(version, _)| version.served);
                let kind =
                    |(version, (_, schema)): (_, &(_, Arc<_>))| spec.kind(version, schema, &names, &definition.storage);
                definition.kinds = served.map(kind).map(Arc::new).collect();
            }
            None => {}
        }
        let has_names = definition.served_as().is_some_and(|names| names == spec.names);
        definition.is_settled =
            has_names && names::holds(&definition.status, "NamesAccepted") && !definition.is_terminating;
        Some(definition)
    }

    /// `None` until it is established.
    pub fn served_as(&self) -> Option<Names> {
        // Anyone who may write the status could name another kind's objects there.
        names::holds(&self.status, "Established")
            .then(|| Names { plural: self.names.plural.clone(), ..Names::accepted_in(&self.status) })
    }
}

impl Spec<'_> {
    fn storage(&self, stored: &Object, json: &Bytes) -> Option<Storage> {
        let api_version = |version: &Version| format!("{}/{}", self.group, version.name);
        let package: Vec<_> = self.group.rsplit('.').collect();
        let schema = |version: &Version| {
            let name = format!("{}.{}.{}", package.join("."), version.name, self.names.kind);
            let json = json.slice_ref(version.schema.as_ref()?.json.get().as_bytes());
            Some((api_version(version), Arc::new(Struct::custom(&name, json))))
        };
        Some(Storage {
            namespaced: self.scope == "Namespaced",
            since: stored.revision,
            api_version: api_version(self.versions.iter().find(|version| version.storage)?),
            schemas: self.versions.iter().map(schema).collect::<Option<_>>()?,
            webhook: self.conversion["webhook"].clone(),
        })
    }

    fn kind(&self, version: &Version, schema: &Arc<Struct>, names: &Names, storage: &Arc<Storage>) -> Kind {
        let parts = [Subresource::Status, Subresource::Scale];
        let pointer = |path: &Value| text(path).replace('/', "~1").replace('.', "/");
        let scale = &version.subresources["scale"];
        let selectable = items(&version.selectable_fields).iter().map(|field| {
            Selectable::at(text(&field["jsonPath"]).trim_start_matches('.'), &pointer(&field["jsonPath"]))
        });
        let columns = match items(&version.additional_printer_columns) {
            [] => vec![Column::age().of_type("date")],
            own => own.iter().map(Column::printing).collect(),
        };
        let custom = Custom {
            storage: storage.clone(),
            names: names.clone(),
            deprecation: version.deprecated.then(|| self.deprecation(version)),
            constraints: OnceLock::new(),
        };
        Kind {
            short_names: names.short_names.clone(),
            categories: names.categories.clone(),
            namespaced: storage.namespaced,
            subresources: parts.into_iter().filter(|part| version.subresources.get(part.name()).is_some()).collect(),
            scale: ScalePaths {
                wanted: pointer(&scale["specReplicasPath"]).into(),
                present: pointer(&scale["statusReplicasPath"]).into(),
                selector: scale.get("labelSelectorPath").map(pointer),
            },
            columns: [Column::name()].into_iter().chain(columns).collect(),
            selectable: Selectable::metadata_and(selectable),
            rules: Rules { put_needs_version: true, warnings: unqualified_finalizers, ..Rules::PLAIN },
            custom: Some(custom),
            ..Kind::new(&self.group, &version.name, &names.kind, &names.plural, schema.clone())
        }
    }

    fn deprecation(&self, version: &Version) -> String {
        let (group, kind) = (&self.group, &self.names.kind);
        let others = self.versions.iter().filter(|other| other.served && !other.deprecated).map(|other| &other.name);
        let newer =
            others.min_by_key(|other| names::rank(other)).filter(|it| names::rank(it) < names::rank(&version.name));
        let advice = newer.map(|newer| format!("; use {group}/{newer} {kind}")).unwrap_or_default();
        let usual = || format!("{group}/{} {kind} is deprecated{advice}", version.name);
        version.deprecation_warning.clone().unwrap_or_else(usual)
    }
}

impl Custom {
    /// The step *validate* for a custom object.
    pub fn validate(&self, kind: &Kind, new: &Check, old: Option<&Value>) {
        let constraints = self.constraints.get_or_init(|| {
            let schema = kind.schema.json_schema.as_ref().and_then(|schema| serde_json::from_slice(&schema.json).ok());
            Constraints::of_kind(schema.unwrap_or_default())
        });
        constraints.validate(new, old);
        if kind.subresources.contains(&Subresource::Scale) {
            [&kind.scale.wanted, &kind.scale.present].into_iter().for_each(|pointer| replicas(new, pointer));
        }
        rules::validate(constraints, new, old);
    }
}

fn replicas(object: &Check, pointer: &str) {
    let Some(value) = object.value.pointer(pointer) else { return };
    if value.as_u64().is_none_or(|count| count > i32::MAX as u64) {
        object.at(&pointer.replace('/', ".")).showing(value).invalid("should be a non-negative integer");
    }
}

fn unqualified_finalizers(object: &Value) -> Vec<String> {
    let advice = "prefer a domain-qualified finalizer name to avoid accidental conflicts with other finalizer writers";
    let finalizers = items(&object["metadata"]["finalizers"]).iter();
    let unqualified = finalizers.filter(|name| !validation::is_qualified_finalizer(text(name)));
    unqualified.map(|name| format!("metadata.finalizers: {name}: {advice}")).collect()
}
