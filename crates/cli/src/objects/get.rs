//! `skiff get`: shows objects in the server's own tables, or whole.

use std::io::{Write, stdout};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use skiff_control::api::{Api, JSON, query};
use skiff_model::Key;

use super::kinds::{Kinds, Target, label};
use super::table::{Style, TABLE, Table};
use super::{Failures, Namespace};
use crate::terminal::tell;

#[derive(clap::Args)]
pub struct Options {
    /// KIND[,KIND]... [NAME]..., or KIND/NAME...
    #[arg(value_name = "WHAT", required = true)]
    words: Vec<String>,
    #[arg(short, long)]
    output: Option<Output>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only objects with these labels, such as app=web
    #[arg(short = 'l', long)]
    selector: Option<String>,
    #[command(flatten)]
    namespace: Namespace,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Output {
    Json,
    Yaml,
    /// A table with more columns
    Wide,
}

pub async fn run(api: &Api, options: Options) -> Result<()> {
    let targets = Kinds::discover(api).await?.targets(&options.words)?;
    let names_objects = targets.iter().any(|target| target.name.is_some());
    ensure!(
        !names_objects || (!options.all_namespaces && options.selector.is_none()),
        "a name cannot go with -A or -l"
    );
    match options.output {
        Some(Output::Json) => writeln!(stdout(), "{:#}", whole(api, &options, &targets).await?)?,
        Some(Output::Yaml) => {
            write!(stdout(), "{}", skiff_schema::text::to_yaml(&whole(api, &options, &targets).await?))?
        }
        Some(Output::Wide) | None => print_tables(api, &options, &targets).await?,
    }
    Ok(())
}

/// The one object that was named, or else a `List`, which `apply` can read back.
async fn whole(api: &Api, options: &Options, targets: &[Target]) -> Result<Value> {
    let mut items = Vec::new();
    for target in targets {
        let mut answer: Value = api.get(&path(options, target), JSON).await?;
        let found = if target.name.is_some() { vec![answer] } else { serde_json::from_value(answer["items"].take())? };
        for mut object in found {
            let kind = &target.kind;
            let tidy = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"managedFields": null}});
            json_patch::merge(&mut object, &tidy);
            items.push(object);
        }
    }
    Ok(match (targets, items.as_slice()) {
        ([Target { name: Some(_), .. }], [object]) => object.clone(),
        _ => json!({"apiVersion": "v1", "kind": "List", "items": items}),
    })
}

async fn print_tables(api: &Api, options: &Options, targets: &[Target]) -> Result<()> {
    let by_kind: Vec<_> = targets.chunk_by(|one, next| one.kind == next.kind).collect();
    let (mut printed, mut failures) = (Vec::new(), Failures::default());
    for targets in &by_kind {
        let mut table = Table::default();
        for target in *targets {
            let answer = api.get(&path(options, target), TABLE).await;
            table.extend(failures.note(answer.map_err(Into::into)).unwrap_or_default());
        }
        let kind = &targets[0].kind;
        printed.extend(table.render(&Style {
            wide: options.output == Some(Output::Wide),
            with_namespace: options.all_namespaces && kind.namespaced,
            name_prefix: if by_kind.len() > 1 { label(kind) + "/" } else { String::new() },
        }));
    }
    write!(stdout(), "{}", printed.join("\n"))?;
    failures.finish()?;
    if printed.is_empty() {
        let is_confined = !options.all_namespaces && targets.iter().all(|target| target.kind.namespaced);
        let place =
            if is_confined { format!(" in {} namespace", options.namespace.or_default()) } else { String::new() };
        tell(format_args!("No resources found{place}."));
    }
    Ok(())
}

fn path(options: &Options, Target { kind, name }: &Target) -> String {
    let namespace = if options.all_namespaces { "" } else { options.namespace.or_default() };
    let selector = options.selector.as_deref().unwrap_or_default();
    match name {
        Some(name) => kind.path(&Key::new(namespace, name)),
        None => format!("{}?{}", kind.collection_path(namespace), query(&[("labelSelector", selector)])),
    }
}
