//! The steps *decode*, *default* and *own*: from what a request says, to the object that it asks for.

use serde_json::{Value, json};
use skiff_schema::ownership::{Conflict, Refusal, Write};
use skiff_schema::{Extent, canonicalize, strategic, text};

use super::options::{UnknownFields, WriteOptions};
use super::{Call, json_patch};
use crate::kinds::{Kind, fill, spell, text as text_of};
use crate::request::body;
use crate::status::{Result, Status};
use crate::validation::Problem;

const JSON_PATCH: &str = "application/json-patch+json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";
const APPLY: &str = "application/apply-patch+yaml";

/// A custom kind's schema has no merge keys for a strategic patch.
pub fn patch_types(kind: &Kind) -> &'static [&'static str] {
    if kind.custom.is_some() {
        &[JSON_PATCH, MERGE_PATCH, APPLY]
    } else {
        &[JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, APPLY]
    }
}

pub enum Edit {
    Create(Value),
    Replace(Value),
    JsonPatch(Value),
    MergePatch(Value),
    StrategicPatch(Value),
    Apply(Value),
}

impl Call<'_> {
    /// Also returns the paths of keys that the body gives twice.
    pub(super) fn decode_edit(&self, verb: &str, bytes: &[u8]) -> Result<(Edit, Vec<String>)> {
        let media_type = body::media_type(&self.headers);
        let whole = || body::decode(bytes, media_type, &self.target.body_kind().schema);
        let json = || text::from_json(bytes).map_err(Status::bad_request);
        let (edit, document): (fn(Value) -> Edit, _) = match (verb, media_type) {
            ("create", _) => (Edit::Create, whole()?),
            ("update", _) => (Edit::Replace, whole()?),
            (_, JSON_PATCH) => (Edit::JsonPatch, json()?),
            (_, MERGE_PATCH) => (Edit::MergePatch, json()?),
            (_, STRATEGIC_PATCH) if self.target.body_kind().custom.is_none() => (Edit::StrategicPatch, json()?),
            (_, APPLY) => (Edit::Apply, text::from_yaml(bytes).map_err(Status::bad_request)?),
            _ => return Err(Status::unsupported_media_type(patch_types(self.target.body_kind()))),
        };
        Ok((edit(document.value), document.duplicates))
    }

    /// A valid body that is not itself stored, such as a Binding; and whether this is a dry run.
    pub(super) fn decode_unstored(&mut self, bytes: &[u8]) -> Result<(Value, bool)> {
        let options = self.write_options(&Edit::Create(Value::Null))?;
        let mut document = body::decode(bytes, body::media_type(&self.headers), &self.target.body_kind().schema)?;
        let object = &mut document.value;
        // Older clients still send Evictions in this version, which has the same fields.
        if object["apiVersion"] == "policy/v1beta1" {
            object["apiVersion"] = "policy/v1".into();
        }
        self.conform(object, Extent::Whole, &document.duplicates, options.unknown_fields)?;
        self.target.name.iter().for_each(|name| fill(&mut object["metadata"], "name", name.as_str()));
        self.locate(object)?;
        let kind = self.target.body_kind();
        (kind.rules.defaults)(object);
        kind.check(object, |object| (kind.rules.validate)(object, None))?;
        Ok((document.value, options.dry_run))
    }

    /// The whole object as `edit` would have it, with defaults and `managedFields`.
    pub(super) fn edited(
        &mut self,
        edit: Edit,
        duplicates: &[String],
        old: Option<&Value>,
        options: &WriteOptions,
    ) -> Result<Value> {
        let target = self.target.clone();
        let (kind, time) = (&target.kind, spell(self.now));
        let write = Write {
            schema: &kind.schema,
            manager: &options.manager,
            api_version: &kind.api_version,
            subresource: target.subresource.map_or("", |part| part.name()),
            time: &time,
            out_of_reach: target.out_of_reach(),
        };
        let base = old.unwrap_or(&kind.blank);
        let is_patch = !matches!(edit, Edit::Create(_) | Edit::Replace(_) | Edit::Apply(_));
        let mut asked = match edit {
            Edit::Create(object) | Edit::Replace(object) => object,
            Edit::JsonPatch(patch) => json_patch::apply(target.show(base.clone()), patch)?,
            Edit::MergePatch(patch) => {
                let mut object = target.show(base.clone());
                ::json_patch::merge(&mut object, &patch);
                object
            }
            Edit::StrategicPatch(patch) => {
                let mut object = target.show(base.clone());
                strategic::merge(&mut object, &patch, &target.body_kind().schema).map_err(Status::bad_request)?;
                object
            }
            Edit::Apply(config) => return self.applied(config, duplicates, old, &write, options),
        };
        let conformed = self.conform(&mut asked, Extent::Whole, duplicates, options.unknown_fields);
        // The request was well formed, and it is the result of the patch that is not.
        conformed.map_err(|status| if is_patch { invalid_patch(&status) } else { status })?;
        self.locate(&mut asked)?;
        (target.body_kind().rules.defaults)(&mut asked);
        let mut new = target.absorb(asked, old)?;
        write.record_update(base, &mut new);
        Ok(new)
    }

    fn applied(
        &mut self,
        mut config: Value,
        duplicates: &[String],
        old: Option<&Value>,
        write: &Write,
        options: &WriteOptions,
    ) -> Result<Value> {
        if config.get("apiVersion").is_none() || config.get("kind").is_none() {
            return Err(Status::bad_request("an applied configuration must have apiVersion and kind"));
        }
        self.conform(&mut config, Extent::Partial, duplicates, UnknownFields::Refuse)?;
        if config["metadata"].get("managedFields").is_some() {
            return Err(Status::bad_request("metadata.managedFields must be nil"));
        }
        fill(&mut config["metadata"], "name", self.target.name());
        self.locate(&mut config)?;

        let kind = &self.target.kind;
        let config = self.target.as_parent(config);
        let mut new = write.apply(old.unwrap_or(&kind.blank), &config, options.force).map_err(refusal)?;
        canonicalize(&mut new, &kind.schema, Extent::Whole).map_err(Status::bad_request)?;
        (kind.rules.defaults)(&mut new);
        Ok(self.target.confine(new, old))
    }

    /// Brings `object` to its canonical form, and deals with the fields that don't belong as the client asked.
    fn conform(
        &mut self,
        object: &mut Value,
        extent: Extent,
        duplicates: &[String],
        policy: UnknownFields,
    ) -> Result<()> {
        let Kind { name, api_version, version, schema, custom, .. } = self.target.body_kind();
        let refuse = |why: String| {
            Status::bad_request(format!("{name} in version {version:?} cannot be handled as a {name}: {why}"))
        };
        for (key, expected) in [("apiVersion", api_version), ("kind", name)] {
            if let Some(found) = object[key].as_str().filter(|found| !found.is_empty() && found != expected) {
                return Err(Status::bad_request(format!(
                    "the {key} in the body is {found:?}, but this path takes {expected:?}"
                )));
            }
            if custom.is_some() && object[key] != *expected {
                return Err(Status::bad_request(format!(
                    "the {key} is missing in the body; this path takes {expected:?}"
                )));
            }
        }
        let unknown = canonicalize(object, schema, extent).map_err(|mismatch| refuse(mismatch.to_string()))?;
        object["apiVersion"] = api_version.as_str().into();
        object["kind"] = name.as_str().into();

        let unknown = unknown.iter().map(|path| format!("unknown field {path:?}"));
        let remarks: Vec<_> =
            unknown.chain(duplicates.iter().map(|path| format!("duplicate field {path:?}"))).collect();
        match policy {
            UnknownFields::Refuse if !remarks.is_empty() => {
                return Err(refuse(format!("strict decoding error: {}", remarks.join(", "))));
            }
            UnknownFields::Warn => self.warnings.extend(remarks),
            _ => {}
        }
        Ok(())
    }

    /// Makes sure that the object is the one that the path names.
    pub(super) fn locate(&self, object: &mut Value) -> Result<()> {
        let Some(metadata) = object["metadata"].as_object_mut() else { return Ok(()) };
        let (name, in_path) = (metadata.get("name").map_or("", text_of), self.target.name());
        if self.target.name.is_some() && name != in_path {
            return Err(Status::bad_request(format!(
                "the name of the object ({name}) does not match the name on the URL ({in_path})"
            )));
        }
        let claimed = metadata.remove("namespace");
        if let Some(namespace) = &self.target.namespace {
            if claimed.is_some_and(|claimed| claimed != *namespace && claimed != "") {
                return Err(Status::bad_request(
                    "the namespace of the provided object does not match the namespace sent on the request",
                ));
            }
            metadata.insert("namespace".into(), namespace.as_str().into());
        }
        Ok(())
    }
}

fn invalid_patch(cause: &Status) -> Status {
    let problem =
        Problem { reason: "FieldValueInvalid", field: "patch".into(), message: format!("Invalid value: {cause}") };
    Status::invalid("", "", "", &[problem])
}

fn refusal(refusal: Refusal) -> Status {
    match refusal {
        Refusal::Conflicts(all) => conflicts(&all),
        Refusal::Ambiguous(why) => Status::bad_request(format!("cannot apply this configuration: {why}")),
    }
}

pub(super) fn conflicts(all: &[Conflict]) -> Status {
    let of_one_owner = |some: &[Conflict]| match all {
        [Conflict { owner, path }] => format!("conflict with {owner}: {path}"),
        _ => some.iter().fold(format!("conflicts with {}:", some[0].owner), |text, it| text + "\n- " + &it.path),
    };
    let each: Vec<_> = all.chunk_by(|a, b| a.owner == b.owner).map(of_one_owner).collect();
    let count = if all.len() == 1 { "1 conflict".into() } else { format!("{} conflicts", all.len()) };
    let cause = |Conflict { owner, path }: &Conflict| json!({"reason": "FieldManagerConflict", "message": format!("conflict with {owner}"), "field": path});
    let status = Status::new(409, "Conflict", format!("Apply failed with {count}: {}", each.join("\n")));
    status.detail("causes", all.iter().map(cause).collect::<Value>())
}
