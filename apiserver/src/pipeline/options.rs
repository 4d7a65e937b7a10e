//! The options of a write or a list, from its query. They are validated as if they were an object, as clients expect.

use http::header::USER_AGENT;
use serde_json::{Value, json};

use super::Call;
use super::edit::Edit;
use crate::status::{Result, Status};
use crate::validation::Check;

const LONGEST_MANAGER: usize = 128;

pub struct WriteOptions {
    pub dry_run: bool,
    pub manager: String,
    pub unknown_fields: UnknownFields,
    pub force: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum UnknownFields {
    Ignore,
    Warn,
    Refuse,
}

impl Call<'_> {
    pub(super) fn write_options(&self, edit: &Edit) -> Result<WriteOptions> {
        let (manager, force) = (self.query.text("fieldManager"), self.query.flag("force"));
        let field_validation = self.query.text("fieldValidation");
        let options = json!({"dryRun": self.dry_run(), "fieldManager": manager, "fieldValidation": field_validation});
        let name = match edit {
            Edit::Create(_) => "CreateOptions",
            Edit::Replace(_) => "UpdateOptions",
            _ => "PatchOptions",
        };
        validate_options(name, &options, |options| {
            options.at("fieldValidation").one_of(&["", "Ignore", "Strict", "Warn"]);
            options.at("fieldManager").at_most_bytes(LONGEST_MANAGER);
            match edit {
                Edit::Apply(_) if manager.is_none() => {
                    options.at("fieldManager").missing("is required for apply patch")
                }
                Edit::Apply(_) => {}
                _ if force.is_some() => options.at("force").forbidden("may not be specified for non-apply patch"),
                _ => {}
            }
        })?;
        let agent = self.headers.get(USER_AGENT).and_then(|agent| agent.to_str().ok()).unwrap_or("unknown");
        let manager = manager.unwrap_or_else(|| agent.split('/').next().unwrap_or_default());
        Ok(WriteOptions {
            dry_run: options["dryRun"] != json!([]),
            manager: manager.chars().filter(|c| !c.is_control()).take(LONGEST_MANAGER).collect(),
            unknown_fields: match field_validation {
                Some("Ignore") => UnknownFields::Ignore,
                Some("Strict") => UnknownFields::Refuse,
                _ => UnknownFields::Warn,
            },
            force: force == Some(true),
        })
    }

    pub(super) fn dry_run(&self) -> Value {
        self.query.all("dryRun").collect()
    }
}

/// Checks `dryRun`, which all options may have, and then `rules`.
pub fn validate_options(name: &str, options: &Value, rules: impl FnOnce(&Check)) -> Result<()> {
    let checked = Check::run(options, |options| {
        options.at("dryRun").items().for_each(|stage| stage.one_of(&["All"]));
        rules(options);
    });
    checked.map_err(|problems| Status::invalid("meta.k8s.io", name, "", &problems))
}
