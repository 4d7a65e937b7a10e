//! Create, update, patch and apply: one loop that reads, edits, checks and swaps, until no other writer comes between.

use futures::future::OptionFuture;
use http::StatusCode;
use serde_json::Value;
use skiff_store::{Key, Revision};

use super::admit::name_or_prefix;
use super::edit::Edit;
use super::options::WriteOptions;
use super::review::Change;
use super::{Answer, Call, delete};
use crate::kinds::{Subresource, remove, spell, text};
use crate::request::body::LARGEST;
use crate::status::{Result, Status};
use crate::validation::Check;

/// Only the server sets these. On an update they stay as they were, whatever the client sent.
const SYSTEM_METADATA: [&str; 5] =
    ["creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "generation", "selfLink"];
const NAME_ATTEMPTS: usize = 8;

/// A stored object, parsed. Its content has no resourceVersion.
pub struct Current {
    pub revision: Revision,
    pub object: Value,
}

impl Current {
    /// Parsed objects are large, and hundreds of writes may wait for the disk at once.
    fn into_revision(self) -> Revision {
        self.revision
    }
}

impl Call<'_> {
    /// `decode` gives the edit, and the keys that stood twice in it. It is called again for each further attempt.
    pub(super) async fn write(
        &mut self,
        decode: impl Fn(&Self) -> Result<(Edit, Vec<String>)>,
    ) -> Result<(StatusCode, Answer)> {
        loop {
            self.warnings.clear();
            let (edit, duplicates) = decode(self)?;
            let options = self.write_options(&edit)?;
            if let Edit::Create(_) = edit {
                let new = self.edited(edit, &duplicates, None, &options)?;
                return Ok((StatusCode::CREATED, self.create(new, &options).await?));
            }
            let (is_apply, is_put) = (matches!(edit, Edit::Apply(_)), matches!(edit, Edit::Replace(_)));
            let may_create = is_apply || (is_put && self.target.kind.rules.put_creates);
            match self.stored() {
                Ok(stored) => {
                    let old = self.load(&stored).await?;
                    let mut new = self.edited(edit, &duplicates, Some(&old), &options)?;
                    self.own_across_versions(&old, &mut new, options.force || !is_apply).await?;
                    let old = Current { revision: stored.revision, object: old };
                    if let Some(answer) = self.update(old, new, is_put, &options).await? {
                        return Ok((StatusCode::OK, answer));
                    }
                }
                Err(_) if may_create && self.target.subresource.is_none() => {
                    self.authorize_create()?;
                    let mut new = self.edited(edit, &duplicates, None, &options)?;
                    take_metadata(&mut new, "resourceVersion");
                    if let Some(uid) = take_metadata(&mut new, "uid") {
                        return Err(self.conflict(format!("uid mismatch: no object with the UID {uid} exists")));
                    }
                    match self.create(new, &options).await {
                        Err(status) if status.is("AlreadyExists") => {}
                        outcome => return Ok((StatusCode::CREATED, outcome?)),
                    }
                }
                Err(not_found) => return Err(not_found),
            }
        }
    }

    async fn create(&mut self, mut new: Value, options: &WriteOptions) -> Result<Answer> {
        let kind = self.target.kind.clone();
        if take_metadata(&mut new, "resourceVersion").is_some_and(|version| version != "0") {
            return Err(Status::bad_request("metadata.resourceVersion should not be set on objects to be created"));
        }
        self.admit_into_namespace(name_or_prefix(&new))?;
        self.admit_new(&mut new)?;
        self.mutate(Change::CREATE, &mut new).await?;
        SYSTEM_METADATA.iter().chain(&["resourceVersion"]).for_each(|name| drop(take_metadata(&mut new, name)));
        let metadata = &mut new["metadata"];
        metadata["uid"] = self.server.random.uid().into();
        metadata["creationTimestamp"] = spell(self.now).into();
        if kind.has_generation() {
            metadata["generation"] = 1.into();
        }
        if let (None, Some(prefix)) = (metadata.get("name"), metadata["generateName"].as_str()) {
            metadata["name"] = self.free_name(prefix).into();
        }
        (kind.rules.prepare)(&mut new, None);
        let name = text(&new["metadata"]["name"]).to_owned();
        self.validate(&new, None)?;
        self.review(Change::CREATE, &new).await?;
        let taken = || Status::already_exists(&kind, &name);
        let key = self.target.key(&name);
        if self.server.store.get(&key).is_some() {
            return Err(taken());
        }
        self.swap(None, new, options.dry_run).await?.ok_or_else(taken)
    }

    fn free_name(&self, prefix: &str) -> String {
        let mut names = std::iter::repeat_with(|| self.server.random.generate_name(prefix)).take(NAME_ATTEMPTS);
        let free = names.find(|name| self.server.store.get(&self.target.key(name)).is_none());
        free.unwrap_or_else(|| self.server.random.generate_name(prefix))
    }

    /// `None` if another writer came between.
    async fn update(
        &mut self,
        mut old: Current,
        mut new: Value,
        is_put: bool,
        options: &WriteOptions,
    ) -> Result<Option<Answer>> {
        let kind = self.target.kind.clone();
        self.mutate(Change::update(&old.object, old.revision), &mut new).await?;
        let current = take_metadata(&mut old.object, "resourceVersion");
        match take_metadata(&mut new, "resourceVersion").filter(|version| version != "0") {
            None if is_put && kind.rules.put_needs_version => {
                self.checked(&new, |new| {
                    new.at("metadata").at("resourceVersion").invalid("must be specified for an update")
                })?;
            }
            Some(expected) if Some(&expected) != current.as_ref() => {
                return Err(self.conflict(
                    "the object has been modified; please apply your changes to the latest version and try again",
                ));
            }
            _ => {}
        }
        let uid = &old.object["metadata"]["uid"];
        match new["metadata"].get("uid") {
            None => new["metadata"]["uid"] = uid.clone(),
            Some(expected) if is_put => self.require("UID", expected, uid)?,
            Some(_) => {}
        }
        if old.object["metadata"].get("deletionTimestamp").is_none() {
            self.checked(&new, |new| new.at("metadata").at("deletionTimestamp").unchanged(Some(&Value::Null)))?;
        }
        for name in SYSTEM_METADATA {
            match old.object["metadata"].get(name) {
                Some(value) => new["metadata"][name] = value.clone(),
                None => drop(take_metadata(&mut new, name)),
            }
        }
        if let Some(part) = self.target.subresource.filter(|part| part.is_status()) {
            (kind.rules.prepare_status)(&mut new, &old.object, part, self.now);
        } else if self.target.subresource != Some(Subresource::Finalize) {
            (kind.rules.prepare)(&mut new, Some(&old.object));
            if kind.is_next_generation(&new, &old.object) {
                next_generation(&mut new);
            }
        }
        self.validate(&new, Some(&old.object))?;
        self.review(Change::update(&old.object, old.revision), &new).await?;
        self.swap(Some(old), new, options.dry_run).await
    }

    fn validate(&mut self, new: &Value, old: Option<&Value>) -> Result<()> {
        let kind = &self.target.kind;
        kind.validate(new, old, self.target.subresource)?;
        self.permit(Some(new), old)?;
        if self.target.subresource.is_none() && old.is_none_or(|old| old["spec"] != new["spec"]) {
            self.warnings.extend((kind.rules.warnings)(new));
        }
        Ok(())
    }

    fn checked(&self, object: &Value, rules: impl FnOnce(&Check)) -> Result<()> {
        self.target.kind.check(object, rules)
    }

    /// Stores `new` over `old`, or removes the object if nothing holds its deletion any more.
    /// `None` if another writer came between.
    pub(super) async fn swap(&mut self, old: Option<Current>, mut new: Value, dry_run: bool) -> Result<Option<Answer>> {
        let key = self.target.key(text(&new["metadata"]["name"]));
        let mut claims = old.as_ref().map(|old| self.claims_of(&old.object)).unwrap_or_default();
        let outcome = match (self.allocate(&mut new, &mut claims, dry_run).await, old) {
            (Err(refusal), _) => Err(refusal),
            (Ok(()), Some(old)) => self.replace(key.clone(), old, new, dry_run).await,
            (Ok(()), None) => self.commit(key.clone(), None, new, dry_run).await,
        };
        self.release(&key, claims).await;
        outcome
    }

    async fn replace(&mut self, key: Key, old: Current, mut new: Value, dry_run: bool) -> Result<Option<Answer>> {
        skiff_schema::ownership::ignore_times_alone(&old.object, &mut new);
        let revision = match delete::is_due(&self.target.kind, &new) {
            false if new != old.object || self.is_in_old_version(&key) => {
                return self.commit(key, Some(old), new, dry_run).await;
            }
            true if !dry_run => match self.settle(self.server.store.remove(key, old.into_revision()).await)? {
                Some(removed) => removed.revision,
                None => return Ok(None),
            },
            _ => old.revision,
        };
        new["metadata"]["resourceVersion"] = revision.to_string().into();
        Ok(Some(Answer::Unstored(new)))
    }

    async fn commit(
        &mut self,
        key: Key,
        old: Option<Current>,
        mut new: Value,
        dry_run: bool,
    ) -> Result<Option<Answer>> {
        let (server, kind) = (self.server, self.target.kind.clone());
        let (quotas, forbidden) = (&server.admission.quotas, |why| Status::forbidden(&kind, key.name(), why));
        let demand = match self.target.subresource {
            None | Some(Subresource::Resize) if self.user.is_some() => quotas
                .demand(&server.store, &key, (&new, old.as_ref().map(|old| &old.object)), self.now)
                .map_err(forbidden)?,
            _ => None,
        };
        let expected = old.map(Current::into_revision);
        let reserve = async || OptionFuture::from(demand.as_ref().map(|it| quotas.reserve(&server.store, it))).await;
        if dry_run {
            reserve().await.transpose().map_err(forbidden)?;
            expected.inspect(|revision| new["metadata"]["resourceVersion"] = revision.to_string().into());
            return Ok(Some(Answer::Unstored(new)));
        }
        let closes_namespace = kind.collection == "namespaces" && new["metadata"].get("deletionTimestamp").is_some();
        let json = self.stored_form(new).await?;
        if json.size() > LARGEST {
            return Err(Status::too_large(format!(
                "the object would take {} bytes, and the limit is {LARGEST}",
                json.size()
            )));
        }

        // Others wait for what is held from here on, so no webhook may be called any more.
        let room = reserve().await.transpose().map_err(forbidden)?;
        let gate = &server.namespace_gate;
        let _shut = if closes_namespace { Some(gate.write().await) } else { None };
        let _open =
            if expected.is_none() { Some((gate.read().await, self.admit_into_namespace(key.name())?)) } else { None };
        let outcome = match room {
            None => server.store.put(key, expected, json).await,
            // The write lands even if its client leaves, and until then the room must stay taken.
            Some(room) => {
                let store = server.store.clone();
                let put = tokio::spawn(async move { (store.put(key, expected, json).await, room).0 });
                put.await.map_err(Status::internal)?
            }
        };
        Ok(self.settle(outcome)?.map(Answer::Stored))
    }

    fn settle(&mut self, outcome: std::result::Result<Stored, skiff_store::Error>) -> Result<Option<Stored>> {
        match outcome {
            Err(skiff_store::Error::Conflict) => Ok(None),
            outcome => Ok(Some(outcome.inspect(|object| self.written = self.written.max(Some(object.revision)))?)),
        }
    }

    /// Reads the target for a change that the server makes itself.
    pub(super) async fn current(&self) -> Result<Current> {
        let stored = self.stored()?;
        let mut object = self.load(&stored).await?;
        take_metadata(&mut object, "resourceVersion");
        Ok(Current { revision: stored.revision, object })
    }

    /// Checks a precondition, if there is one.
    pub(super) fn require(&self, what: &str, expected: &Value, found: &Value) -> Result<()> {
        if expected.is_null() || expected == found {
            return Ok(());
        }
        let (expected, found) = (text(expected), text(found));
        Err(self.conflict(format!(
            "the {what} in the precondition ({expected}) does not match the {what} in record ({found})"
        )))
    }

    pub(super) fn conflict(&self, why: impl std::fmt::Display) -> Status {
        Status::conflict(&self.target.kind, self.target.name(), why)
    }
}

type Stored = std::sync::Arc<skiff_store::Object>;

pub fn next_generation(object: &mut Value) {
    if let Some(generation) = object["metadata"].get_mut("generation") {
        *generation = (generation.as_i64().unwrap_or_default() + 1).into();
    }
}

pub fn take_metadata(object: &mut Value, name: &str) -> Option<Value> {
    remove(object.get_mut("metadata")?, name)
}
