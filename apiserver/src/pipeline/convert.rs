//! The step *convert*: between the version in which an object is stored, and the one that the client speaks.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;
use skiff_schema::ownership::Write;
use skiff_store::{Encoded, Key, Object, Selection};

use super::Call;
use super::edit::conflicts;
use crate::ApiServer;
use crate::kinds::{Kind, items, text};
use crate::status::Result;

impl Call<'_> {
    pub(super) async fn load(&self, stored: &Arc<Object>) -> Result<Value> {
        let mut objects = [stored.clone()];
        convert(self.server, &self.target.kind, &mut objects).await?;
        Ok(self.target.kind.load(&objects[0]))
    }

    /// Readies objects for the answer. Their metadata needs no webhook, so it can be had while one is down.
    pub(super) async fn convert_for_answer(&self, objects: &mut [Arc<Object>]) -> Result<()> {
        if self.format.is_metadata_only() { Ok(()) } else { convert(self.server, &self.target.kind, objects).await }
    }

    pub(super) async fn stored_form(&self, object: Value) -> Result<Encoded> {
        let kind = &self.target.kind;
        Ok(Encoded::of(&match &kind.custom {
            Some(custom) => custom.storage.to_stored(self.server, object).await?,
            None => kind.to_stored(object),
        }))
    }

    /// Managers own fields by the names of the version that they wrote in, where a change may look different.
    /// Unless `may_take`, it is a conflict to change a field of theirs.
    pub(super) async fn own_across_versions(&self, old: &Value, new: &mut Value, may_take: bool) -> Result<()> {
        let kind = &self.target.kind;
        let entries = items(&new["metadata"]["managedFields"]);
        let others =
            entries.iter().map(|entry| text(&entry["apiVersion"])).filter(|version| *version != kind.api_version);
        let others: BTreeSet<String> = others.map(String::from).collect();
        for api_version in others {
            let (kinds, mut both) = (self.server.kinds.snapshot(), [old.clone(), new.clone()]);
            let schema = match &kind.custom {
                Some(custom) => {
                    let Some(schema) = custom.storage.schema(&api_version).filter(|_| custom.storage.has_webhook())
                    else {
                        continue;
                    };
                    Box::pin(custom.storage.convert(self.server, &mut both, &api_version)).await?;
                    schema
                }
                None => {
                    let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
                    let Some(other) =
                        kinds.find(group, version, &kind.plural).filter(|it| it.collection == kind.collection)
                    else {
                        continue;
                    };
                    both = both.map(|object| other.show(kind.to_stored(object)));
                    &other.schema
                }
            };
            let out_of_reach = self.target.out_of_reach();
            let write =
                Write { schema, api_version: &api_version, manager: "", subresource: "", time: "", out_of_reach };
            let taken = write.disown_in_version(&both[0], &both[1], new);
            if !may_take && !taken.is_empty() {
                return Err(conflicts(&taken));
            }
        }
        Ok(())
    }

    /// Whether a write that changes nothing must be stored all the same: that is how objects leave an old version.
    pub(super) fn is_in_old_version(&self, key: &Key) -> bool {
        let custom = self.target.kind.custom.as_ref();
        custom.is_some_and(|it| self.server.store.get(key).is_some_and(|stored| it.storage.is_in_old_version(&stored)))
    }
}

/// Makes custom objects as `kind` shows them. Built-in ones need no waiting, and are converted as they are encoded.
pub(crate) async fn convert(server: &ApiServer, kind: &Kind, objects: &mut [Arc<Object>]) -> Result<()> {
    match &kind.custom {
        Some(custom) => Box::pin(custom.storage.show(server, objects, &kind.api_version)).await,
        None => Ok(()),
    }
}

/// Takes out of a selection the tests of a custom kind's own fields, which hold only for converted objects.
pub(super) fn late_tests(kind: &Kind, selection: &mut Selection) -> Option<Selection> {
    kind.custom.as_ref()?;
    let fields: Vec<_> = selection.fields.extract_if(.., |test| !test.pointer.starts_with("/metadata/")).collect();
    (!fields.is_empty()).then(|| Selection { fields, ..Selection::default() })
}
