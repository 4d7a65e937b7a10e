//! `skiff logs`: copies a container's output to ours.

use std::io::{Write, stdout};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::Value;
use skiff_control::api::{Api, JSON, next_chunk, query};
use skiff_model::{Key, Kind, LabelSelector, Pod};

use super::Namespace;
use super::kinds::{Kinds, Target};

#[derive(clap::Args)]
pub struct Options {
    /// A pod's name, or a workload such as deployment/web for one of its pods
    #[arg(value_name = "POD", required_unless_present = "component")]
    pod: Option<String>,
    /// A component as `skiff status` names it, such as scheduler or agent, in place of a pod
    #[arg(long, conflicts_with_all = ["pod", "container", "previous", "namespace"])]
    pub component: Option<String>,
    /// The component's node
    #[arg(long, requires = "component", conflicts_with = "pod")]
    pub node: Option<String>,
    /// The container, if the pod has several
    #[arg(short, long)]
    container: Option<String>,
    /// Keep printing until the container ends
    #[arg(short, long)]
    pub follow: bool,
    /// Print the output of the run before the last restart
    #[arg(short, long)]
    previous: bool,
    #[command(flatten)]
    namespace: Namespace,
}

pub async fn run(api: &Api, options: Options) -> Result<()> {
    let namespace = options.namespace.or_default();
    let word = options.pod.map(|it| if it.contains('/') { it } else { format!("pod/{it}") }).unwrap_or_default();
    let pod = match Kinds::discover(api).await?.targets(std::slice::from_ref(&word))?.as_slice() {
        [Target { kind, name: Some(name) }] if *kind == Kind::POD => Key::new(namespace, name),
        [Target { kind, name: Some(name) }] => {
            pick_pod(api, kind, &Key::new(namespace, name)).await?.with_context(|| format!("{word} has no pods"))?
        }
        _ => bail!("{word} is not one object"),
    };
    let query = query(&[
        ("container", options.container.as_deref().unwrap_or_default()),
        ("follow", &options.follow.to_string()),
        ("previous", &options.previous.to_string()),
    ]);
    let request = http::Request::get(format!("{}/log?{query}", Kind::POD.path(&pod)));
    let mut body = api.open(request, Default::default()).await?.into_body();
    while let Some(chunk) = next_chunk(&mut body).await? {
        stdout().write_all(&chunk)?;
        stdout().flush()?;
    }
    Ok(())
}

/// The workload's pod that is likeliest to have something to say.
async fn pick_pod(api: &Api, kind: &Kind, workload: &Key) -> Result<Option<Key>> {
    #[derive(Deserialize)]
    struct Pods {
        items: Vec<Pod>,
    }
    let object: Value = api.get(&kind.path(workload), JSON).await?;
    let Ok(selector) = LabelSelector::deserialize(&object["spec"]["selector"]) else { return Ok(None) };
    let query = query(&[("labelSelector", &selector.to_string())]);
    let Pods { items } = api.get(&format!("{}?{query}", Kind::POD.collection_path(&workload.namespace)), JSON).await?;
    let best =
        items.iter().max_by_key(|pod| (!pod.metadata.is_deleting(), pod.is_ready(), pod.metadata.creation_timestamp));
    Ok(best.map(|pod| pod.metadata.key()))
}
