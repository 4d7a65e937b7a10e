//! Between the versions of a custom kind: by changing `apiVersion`, or by asking the kind's webhook.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use skiff_schema::{Extent, Struct, canonicalize};
use skiff_store::Object;

use super::Storage;
use crate::ApiServer;
use crate::kinds::{items, remove, restore, text};
use crate::status::{Result, Status};
use crate::validation::{self, Check};

const PATIENCE: Duration = Duration::from_secs(30);
/// A list goes to the webhook in batches of about this size, so that each answer stays within the limit of a body.
const BATCH_BYTES: usize = 1 << 20;

impl Storage {
    /// Stored objects as `api_version` shows them, with the defaults and fields of today's schema.
    pub async fn show(&self, server: &ApiServer, objects: &mut [Arc<Object>], api_version: &str) -> Result<()> {
        let mut batches: Vec<Vec<_>> = Vec::new();
        let mut bytes = 0;
        for object in objects.iter_mut().filter(|object| !self.is_current(object, api_version)) {
            batches.resize_with(bytes / BATCH_BYTES + 1, Vec::new);
            let batch = &mut batches[bytes / BATCH_BYTES];
            bytes += object.size();
            batch.push(object);
        }
        for batch in batches {
            let mut values = batch.iter().map(|object| self.read(object)).collect::<Result<Vec<_>>>()?;
            self.convert(server, &mut values, api_version).await?;
            for (object, mut value) in batch.into_iter().zip(values) {
                remove(&mut value["metadata"], "resourceVersion");
                *object = object.shown_as(&value)?.into();
            }
        }
        Ok(())
    }

    /// An object in the version in which it is to be stored.
    pub async fn to_stored(&self, server: &ApiServer, mut object: Value) -> Result<Value> {
        self.convert(server, std::slice::from_mut(&mut object), &self.api_version).await?;
        self.conform(&mut object, Extent::Whole)?;
        Ok(object)
    }

    /// Whether writing it back unchanged would move it to another version.
    pub fn is_in_old_version(&self, object: &Object) -> bool {
        #[derive(serde::Deserialize)]
        struct Outline<'a> {
            #[serde(rename = "apiVersion")]
            api_version: &'a str,
        }
        serde_json::from_slice(&object.json()).is_ok_and(|it: Outline| it.api_version != self.api_version)
    }

    pub fn has_webhook(&self) -> bool {
        !self.webhook.is_null()
    }

    /// Most objects are, and are sent as the bytes that they are stored as.
    fn is_current(&self, object: &Object, api_version: &str) -> bool {
        let json = object.json();
        let rest = json.strip_prefix(br#"{"apiVersion":""#).and_then(|it| it.strip_prefix(api_version.as_bytes()));
        object.revision > self.since && rest.is_some_and(|rest| rest.starts_with(b"\""))
    }

    fn read(&self, object: &Object) -> Result<Value> {
        let mut value: Value = object.decode().map_err(Status::internal)?;
        // An object that no longer fits must still be shown, or nobody could mend or delete it.
        _ = self.conform(&mut value, Extent::Whole);
        Ok(value)
    }

    fn conform(&self, object: &mut Value, extent: Extent) -> Result<()> {
        let schema = self.schema(text(&object["apiVersion"]));
        schema.map_or(Ok(()), |schema| canonicalize(object, schema, extent).map(drop).map_err(Status::bad_request))
    }

    pub fn schema(&self, api_version: &str) -> Option<&Struct> {
        self.schemas.iter().find(|(known, _)| known == api_version).map(|(_, schema)| &**schema)
    }

    pub async fn convert(&self, server: &ApiServer, objects: &mut [Value], api_version: &str) -> Result<()> {
        let mut foreign: Vec<_> = objects.iter_mut().filter(|object| object["apiVersion"] != api_version).collect();
        if let Some(first) = foreign.first().filter(|_| self.has_webhook()) {
            let subject = format!("{}, Kind={}", text(&first["apiVersion"]), text(&first["kind"]));
            let failed =
                |why| Status::new(500, "InternalError", format!("conversion webhook for {subject} failed: {why}"));
            self.ask_webhook(server, &mut foreign, api_version).await.map_err(failed)?;
        }
        foreign.into_iter().try_for_each(|object| {
            object["apiVersion"] = api_version.into();
            self.conform(object, Extent::Partial)
        })
    }

    async fn ask_webhook(&self, server: &ApiServer, objects: &mut [&mut Value], api_version: &str) -> Outcome {
        let mut versions = items(&self.webhook["conversionReviewVersions"]).iter().map(text);
        let version = versions.find(|version| ["v1", "v1beta1"].contains(version)).unwrap_or("v1");
        let uid = server.random.uid();
        let review = json!({"apiVersion": format!("apiextensions.k8s.io/{version}"), "kind": "ConversionReview",
            "request": {"uid": uid, "desiredAPIVersion": api_version, "objects": objects}});
        let answer = server.call_webhook(&self.webhook["clientConfig"], &review, PATIENCE).await?;
        let (response, converted) = (&answer["response"], items(&answer["response"]["convertedObjects"]));
        if version == "v1" {
            expect("response.uid", &uid.into(), &response["uid"])?;
        }
        if response["result"]["status"] != "Success" {
            return Err(response["result"]["message"].as_str().unwrap_or("its result is not Success").into());
        }
        expect("the number of objects", &objects.len().into(), &converted.len().into())?;
        objects.iter_mut().zip(converted).try_for_each(|(object, converted)| accept(object, converted, api_version))
    }
}

type Outcome = std::result::Result<(), String>;

/// Of the metadata, a webhook may change only labels and annotations.
fn accept(object: &mut Value, converted: &Value, api_version: &str) -> Outcome {
    expect("apiVersion", &api_version.into(), &converted["apiVersion"])?;
    expect("kind", &object["kind"], &converted["kind"])?;
    let mut metadata = object["metadata"].take();
    ["name", "namespace", "uid"]
        .into_iter()
        .try_for_each(|name| expect(name, &metadata[name], &converted["metadata"][name]))?;
    ["labels", "annotations"].into_iter().for_each(|name| restore(&mut metadata, &converted["metadata"], name));
    let checked = Check::run(&metadata, |metadata| {
        validation::labels(&metadata.at("labels"));
        validation::annotations(&metadata.at("annotations"));
    });
    checked.map_err(|problems| format!("metadata.{}: {}", problems[0].field, problems[0].message))?;
    *object = converted.clone();
    object["metadata"] = metadata;
    Ok(())
}

fn expect(what: &str, wanted: &Value, found: &Value) -> Outcome {
    if wanted == found { Ok(()) } else { Err(format!("expected {what} to be {wanted}, got {found}")) }
}
