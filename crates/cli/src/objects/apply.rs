//! `skiff apply`: sends each object to the server to be merged, which is called server-side apply.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use http::StatusCode;
use http::header::{CONTENT_TYPE, WARNING};
use skiff_control::api::{Api, Receipt};

use super::kinds::{Kinds, label};
use super::manifests::{self, Manifest};
use super::{Failures, Namespace, report};
use crate::tell;

#[derive(clap::Args)]
pub struct Options {
    /// A file of YAML or JSON, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Also take over the fields that another tool has set, such as replicas after `kubectl scale`
    #[arg(long)]
    force_conflicts: bool,
    #[command(flatten)]
    namespace: Namespace,
}

pub async fn run(api: &Api, options: Options) -> Result<()> {
    let mut failures = Failures::default();
    for manifest in manifests::read(&options.files, &Kinds::discover(api).await?, &options.namespace)? {
        let name = format!("{}/{}", label(&manifest.kind), manifest.key.name);
        let outcome =
            apply(api, manifest, options.force_conflicts).await.with_context(|| format!("cannot apply {name}"));
        if let Some(outcome) = failures.note(outcome) {
            report(format_args!("{name} {outcome}"));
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
        tell(format_args!("warning: {}", serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned())));
    }
    Ok(match Receipt::from_headers(answer.headers()) {
        _ if answer.status() == StatusCode::CREATED => "created",
        Some(Receipt { changed: false, .. }) => "unchanged",
        _ => "configured",
    })
}
