//! `skiff delete`: deletes objects with all that they own, and waits until they are gone.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use http::Method;
use serde::Deserialize;
use serde_json::json;
use skiff_control::api::{Api, JSON, next_chunk, query};
use skiff_model::{Key, Kind, Meta, Metadata};

use super::kinds::{Kinds, Target, label};
use super::{Failures, Namespace, manifests, report};
use crate::terminal::tell;

#[derive(clap::Args)]
pub struct Options {
    /// KIND NAME..., or KIND/NAME..., or KIND with -l or --all
    #[arg(value_name = "WHAT", required_unless_present = "files")]
    words: Vec<String>,
    /// Delete the objects in this file, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE", conflicts_with_all = ["words", "selector", "all"])]
    files: Vec<PathBuf>,
    /// Delete the objects with these labels, such as app=web
    #[arg(short = 'l', long, conflicts_with = "all")]
    selector: Option<String>,
    /// Delete every object of the kind in the namespace
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    namespace: Namespace,
}

pub async fn run(api: &Api, options: Options) -> Result<()> {
    let (mut deleted, mut failures) = (Vec::new(), Failures::default());
    for (kind, key) in chosen(api, &options).await? {
        let answer = api.write(Method::DELETE, &kind.path(&key), &json!({"propagationPolicy": "Background"})).await;
        if failures.note(answer.map_err(Into::into)).is_some() {
            report(format_args!("{} {:?} deleted", label(&kind), key.name));
            deleted.push((kind, key));
        }
    }
    for (kind, key) in deleted {
        failures.note(wait_until_gone(api, &kind, &key).await);
    }
    failures.finish()
}

async fn chosen(api: &Api, options: &Options) -> Result<Vec<(Kind, Key)>> {
    let kinds = Kinds::discover(api).await?;
    if !options.files.is_empty() {
        // Last first, or a namespace would take its objects along before their turn.
        let manifests = manifests::read(&options.files, kinds, &options.namespace)?.into_iter().rev();
        return Ok(manifests.map(|manifest| (manifest.kind, manifest.key)).collect());
    }
    let (namespace, selector) =
        (options.namespace.or_default(), options.selector.as_deref().unwrap_or_default().trim());
    let mut chosen = Vec::new();
    for Target { kind, name } in kinds.targets(&options.words)? {
        let wants_many = options.all || !selector.is_empty();
        ensure!(name.is_some() != wants_many, "say which {} to delete: by name, or else with -l or --all", kind.plural);
        let keys = match name {
            Some(name) => vec![Key::new(namespace, &name)],
            None => {
                let path = format!("{}?{}", kind.collection_path(namespace), query(&[("labelSelector", selector)]));
                api.get::<List>(&path, JSON).await?.items.iter().map(|item| item.metadata.key()).collect()
            }
        };
        chosen.extend(keys.into_iter().map(|key| (kind.clone(), key)));
    }
    if chosen.is_empty() {
        tell("No resources found.");
    }
    Ok(chosen)
}

/// A grace period or a finalizer may keep a deleted object for a while.
async fn wait_until_gone(api: &Api, kind: &Kind, key: &Key) -> Result<()> {
    let name = query(&[("fieldSelector", &format!("metadata.name={}", key.name))]);
    let path = format!("{}?{name}", kind.collection_path(&key.namespace));
    loop {
        // One that is not being deleted is a successor with the same name.
        let List { metadata, items } = api.get(&path, JSON).await?;
        if !items.iter().any(|item| item.metadata.is_deleting()) {
            return Ok(());
        }
        let watch = http::Request::get(format!("{path}&watch=true&resourceVersion={}", metadata.resource_version));
        next_chunk(api.open(watch, Default::default()).await?.body_mut()).await?;
    }
}

#[derive(Deserialize)]
struct List {
    metadata: Meta,
    items: Vec<Metadata>,
}
