//! `skiff apply`: sends each object to the server to be merged, which is called server-side apply.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use http::StatusCode;
use http::header::{CONTENT_TYPE, WARNING};
use serde::Deserialize;
use serde_json::Value;
use skiff_control::api::{Api, Receipt};
use skiff_control::wait;
use skiff_model::{Conditions, Key, Kind};

use super::kinds::{DEFINITION, Kinds, label};
use super::manifests::{self, Manifest};
use super::{Failures, Namespace, report};
use crate::terminal::warn;

#[derive(clap::Args)]
pub struct Options {
    /// A file of YAML or JSON, a folder of such files, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Also take over the fields that another tool has set, such as replicas after `kubectl scale`
    #[arg(long)]
    force_conflicts: bool,
    #[command(flatten)]
    namespace: Namespace,
}

pub async fn run(api: &Api, options: Options) -> Result<()> {
    apply_all(api, &options, |line| report(format_args!("{line}"))).await
}

/// The manifests of a cluster file. The file has the last word, as it is how a lesson is set up again.
pub async fn apply_files(api: &Api, files: &[PathBuf], applied: impl Fn(&str)) -> Result<()> {
    apply_all(api, &Options { files: files.into(), force_conflicts: true, namespace: Namespace::default() }, applied)
        .await
}

async fn apply_all(api: &Api, options: &Options, applied: impl Fn(&str)) -> Result<()> {
    let mut failures = Failures::default();
    for manifest in manifests::read(&options.files, Kinds::discover(api).await?, &options.namespace)? {
        let name = format!("{}/{}", label(&manifest.kind), manifest.key.name);
        let outcome =
            apply(api, manifest, options.force_conflicts).await.with_context(|| format!("cannot apply {name}"));
        if let Some(outcome) = failures.note(outcome) {
            applied(&format!("{name} {outcome}"));
        }
    }
    failures.finish()
}

async fn apply(api: &Api, Manifest { kind, key, object }: Manifest, force: bool) -> Result<&'static str> {
    let uri = format!("{}?fieldManager=skiff&fieldValidation=Strict&force={force}", kind.path(&key));
    let request = http::Request::patch(uri).header(CONTENT_TYPE, "application/apply-patch+yaml");
    let answer = api.send(request, object.to_string().into()).await.map_err(|error| {
        match error.is(StatusCode::CONFLICT) && !force {
            true => anyhow!("{error}\n  help: leave those fields out, or take them over with --force-conflicts"),
            false => error.into(),
        }
    })?;
    for header in answer.headers().get_all(WARNING) {
        // It reads: 299 - "the text"
        let header = String::from_utf8_lossy(header.as_bytes());
        let quoted = header.splitn(3, ' ').last().unwrap_or_default();
        warn(serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned()));
    }
    if kind.name == DEFINITION {
        wait_until_served(api, &kind, &key).await?;
    }
    Ok(match Receipt::from_headers(answer.headers()) {
        _ if answer.status() == StatusCode::CREATED => "created",
        Some(Receipt { changed: false, .. }) => "unchanged",
        _ => "configured",
    })
}

/// So that the objects which follow a definition can be of its kind.
async fn wait_until_served(api: &Api, kind: &Kind, key: &Key) -> Result<()> {
    let outcome = |definition: Value| {
        let conditions = Conditions::deserialize(&definition["status"]["conditions"]).ok()?;
        let refusal = conditions.get("NamesAccepted").filter(|_| !conditions.is_true("NamesAccepted"));
        refusal.map(|it| Err(anyhow!("{}", it.message))).or_else(|| conditions.is_true("Established").then_some(Ok(())))
    };
    wait::until(api, &kind.collection_path(""), Some(&key.name), outcome).await?
}
