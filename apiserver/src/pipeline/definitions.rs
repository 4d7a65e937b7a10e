//! What follows a write to a CustomResourceDefinition: its names are claimed, and on deletion its objects go first.
//!
//! Kubernetes leaves this to controllers. Here it is done before the write is answered.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use skiff_schema::Struct;
use skiff_store::{Key, Selection};

use super::Call;
use super::edit::Edit;
use crate::ApiServer;
use crate::custom::names::set_condition;
use crate::custom::{DEFINITIONS, Definition};
use crate::kinds::{CLEANUP, Kind, Subresource, fill};
use crate::request::{Query, Target};
use crate::status::{Result, Status};

/// Past this a write is answered, and the rest goes on behind it.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY_PERIOD: Duration = Duration::from_secs(5);
/// Deletes that wait together share a sync.
const AT_ONCE: usize = 128;

/// Does what a write to `kind` calls for, which is nothing for most.
pub(super) async fn follow_up(server: &ApiServer, kind: &Kind) {
    let is_last_object = || {
        server.store.count(&kind.collection) == 0
            && server.kinds.snapshot().definition(&kind.collection).is_some_and(|it| it.is_terminating)
    };
    if kind.collection == DEFINITIONS || (kind.custom.is_some() && is_last_object()) {
        _ = tokio::time::timeout(PATIENCE, resume(server)).await;
    }
}

/// Settles every definition, in a task of its own, which outlives a client that hangs up.
pub(crate) fn resume(server: &ApiServer) -> tokio::task::JoinHandle<()> {
    let server = server.clone();
    tokio::spawn(async move {
        while let Err(status) = settle_all(&server).await {
            tracing::warn!("cannot settle a definition, and will try again: {status}");
            tokio::time::sleep(RETRY_PERIOD).await;
        }
    })
}

/// One that fails does not hold up the others.
async fn settle_all(server: &ApiServer) -> Result<()> {
    let (mut outcome, mut has_changed) = (Ok(()), true);
    // One may free a name that another waits for.
    while std::mem::take(&mut has_changed) {
        let unsettled: Vec<_> = server.kinds.snapshot().definitions().filter(|it| !it.is_settled).cloned().collect();
        for definition in unsettled {
            match settle(server, &definition).await {
                Ok(changed) => has_changed |= changed,
                Err(status) if status.is("Conflict") || status.is("NotFound") => has_changed = true,
                Err(status) => outcome = Err(status),
            }
        }
    }
    outcome
}

/// Takes one step, and says whether there was one to take.
async fn settle(server: &ApiServer, definition: &Definition) -> Result<bool> {
    let (kinds, mut status, now) = (server.kinds.snapshot(), definition.status.clone(), server.clock.now());
    if definition.is_terminating && definition.finalizers.iter().any(|held| held == CLEANUP) {
        if kinds.is_builtin(&definition.name) || delete_objects(server, definition).await? == 0 {
            let others: Vec<_> = definition.finalizers.iter().filter(|held| *held != CLEANUP).collect();
            return patch(server, definition, None, json!({"metadata": {"finalizers": others}})).await;
        }
        let message = "CustomResource deletion is in progress";
        set_condition(&mut status, "Terminating", true, "InstanceDeletionInProgress", message, Some(now));
    }
    definition.names.claim(&definition.group, &kinds, &mut status, now);
    if status == definition.status {
        return Ok(false);
    }
    // A merge patch removes only what it names.
    ["shortNames", "categories"].into_iter().for_each(|list| fill(&mut status["acceptedNames"], list, Value::Null));
    patch(server, definition, Some(Subresource::Status), json!({"status": status})).await
}

/// Returns how many are left, held by their finalizers.
async fn delete_objects(server: &ApiServer, definition: &Definition) -> Result<usize> {
    // This kind converts nothing, so a webhook that is gone cannot stand in the way.
    let schema = Arc::new(Struct::metadata_only());
    let kind = Kind::new(&definition.group, "", &definition.names.kind, &definition.names.plural, schema);
    let kind = Arc::new(Kind { namespaced: definition.storage.namespaced, ..kind });
    // Creates that were let in before the deletion began must have ended.
    drop(server.namespace_gate.write().await);
    let page =
        server.store.list(&Selection { collection: kind.collection.clone(), ..Selection::default() }, None, None)?;
    // Another task may have finished the job, and these may be the objects of a new definition of the same name.
    if server.kinds.snapshot().definition(&definition.name).is_none_or(|now| now.revision != definition.revision) {
        return Err(Status::conflict(&kind, &definition.name, "its definition has changed"));
    }
    let delete = |key: Key| {
        let namespace = Some(key.namespace().to_owned()).filter(|name| !name.is_empty());
        let target = Target { kind: kind.clone(), namespace, name: Some(key.name().into()), subresource: None };
        async move { Call::new(server, target).delete(&[]).await.err().filter(|status| !status.is("NotFound")) }
    };
    let keys: Vec<_> = page.objects.iter().map(|object| object.key.clone()).collect();
    let failures: Vec<_> = stream::iter(keys).map(delete).buffered(AT_ONCE).collect().await;
    failures.into_iter().flatten().next().map_or_else(|| Ok(server.store.count(&kind.collection)), Err)
}

async fn patch(
    server: &ApiServer,
    of: &Definition,
    subresource: Option<Subresource>,
    mut patch: Value,
) -> Result<bool> {
    let kinds = server.kinds.snapshot();
    let kind =
        kinds.find("apiextensions.k8s.io", "v1", "customresourcedefinitions").ok_or_else(Status::no_such_path)?;
    let target = Target { kind: kind.clone(), namespace: None, name: Some(of.name.clone()), subresource };
    patch["metadata"]["resourceVersion"] = of.revision.to_string().into();
    let mut call = Call { query: Query::parse(Some("fieldManager=skiff-apiserver"))?, ..Call::new(server, target) };
    call.write(|_| Ok((Edit::MergePatch(patch.clone()), Vec::new()))).await?;
    Ok(call.written.is_some())
}

impl Call<'_> {
    /// Refuses a new custom object if its definition is going or gone.
    pub(super) fn admit_under_definition(&self, name: &str) -> Result<()> {
        let kind = &self.target.kind;
        let is_ending = || self.server.kinds.snapshot().definition(&kind.collection).is_none_or(|it| it.is_terminating);
        if kind.custom.is_some() && is_ending() {
            return Err(Status::forbidden(
                kind,
                name,
                "create not allowed while custom resource definition is terminating",
            ));
        }
        Ok(())
    }
}
