//! The cluster file of `skiff up -f`, in YAML or JSON. Each value is checked as it is read, so an error has its line.

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Error::{SerdeUnknownField, SerdeUnknownVariant};
use skiff_model::{Quantity, Taint, nearest};

use crate::mirror::{self, Mirror};
use crate::node::{Folder, Runtime};
use crate::node_options::{self, NodeOptions};
use crate::options::{LEAST_NOTICE_SECONDS, Programs, UpOptions};
use crate::settings::{MAX_SIMULATED_NODES, Port, Request};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct File {
    nodes: Option<Groups>,
    runtime: Option<Runtime>,
    offline: Option<bool>,
    ports: Vec<Port>,
    mirrors: BTreeMap<Registry, MirrorUrl>,
    local_registries: Vec<NonZeroU16>,
    images: Vec<PathBuf>,
    manifests: Vec<PathBuf>,
    node_loss: NodeLoss,
    autoscale_seconds: Option<NonZeroU32>,
    loops_off: Vec<String>,
    containerd: Option<PathBuf>,
    oci_runtime: Option<PathBuf>,
}

/// A list, or just a number.
struct Groups(Vec<Group>);

/// Nodes that are alike.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Group {
    name: Option<NodeName>,
    count: Option<Count>,
    runtime: Option<Runtime>,
    zone: Option<LabelValue>,
    labels: BTreeMap<LabelKey, LabelValue>,
    taints: Vec<TaintText>,
    size: BTreeMap<Resource, Amount>,
    folders: Vec<Folder>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct NodeLoss {
    notice_seconds: Option<Notice>,
    evict_seconds: Option<u32>,
}

/// Paths in the file are relative to it.
pub fn fill_in(options: UpOptions, path: &Path) -> Result<UpOptions> {
    let (file, base) = (read(&std::fs::read(path)?)?, path.parent().unwrap_or(path));
    ensure!(options.nodes.is_none() || file.nodes.is_none(), "it lists the nodes, so leave out --nodes");
    if let Some(missing) = file.manifests.iter().find(|manifest| !base.join(manifest).exists()) {
        bail!("there is no manifest {}", base.join(missing).display());
    }
    // A word alone, such as crun, is a program on the PATH.
    let program = |it: PathBuf| if it.components().count() > 1 { base.join(it) } else { it };
    let file_or_name = |it: PathBuf| Some(base.join(&it)).filter(|path| path.exists()).unwrap_or(it);
    let mirrors = file.mirrors.into_iter().map(|(registry, url)| Mirror { registry: registry.0, url: url.0 });
    Ok(UpOptions {
        described_nodes: file.nodes.map(|groups| requests(groups.0, base)).transpose()?,
        runtime: options.runtime.or(file.runtime),
        offline: options.offline || file.offline == Some(true),
        online: options.online || (file.offline == Some(false) && !options.offline),
        ports: Some(file.ports),
        registry_mirror: mirrors.chain(options.registry_mirror).collect(),
        local_registry: file.local_registries.iter().map(|port| port.get()).chain(options.local_registry).collect(),
        images: file.images.into_iter().map(file_or_name).collect(),
        manifests: file.manifests.iter().map(|manifest| base.join(manifest)).collect(),
        notice_seconds: options.notice_seconds.or(file.node_loss.notice_seconds.map(|it| it.0)),
        evict_seconds: options.evict_seconds.or(file.node_loss.evict_seconds),
        autoscale_seconds: options.autoscale_seconds.or(file.autoscale_seconds.map(NonZeroU32::get)),
        loops_off: options.loops_off.or(Some(file.loops_off)),
        programs: Programs {
            containerd: options.programs.containerd.or(file.containerd.map(program)),
            oci_runtime: options.programs.oci_runtime.or(file.oci_runtime.map(program)),
        },
        ..options
    })
}

fn read(bytes: &[u8]) -> Result<File> {
    let options = serde_saphyr::options! { with_snippet: false };
    let mut documents: Vec<File> = serde_saphyr::from_slice_multiple_with_options(bytes, options).map_err(explain)?;
    if documents.len() > 1 {
        bail!(
            "it describes {} clusters; objects to create go in files of their own, under `manifests`",
            documents.len()
        );
    }
    Ok(documents.pop().unwrap_or_default())
}

fn explain(error: serde_saphyr::Error) -> anyhow::Error {
    let (what, word, known, location) = match &error {
        SerdeUnknownField { field, expected, location } => ("key", field, expected, location),
        SerdeUnknownVariant { variant, expected, location } => ("value", variant, expected, location),
        _ => return error.into(),
    };
    let nearest = nearest(word, known.iter().copied()).unwrap_or_default();
    let help = format!("here can stand {}", known.join(", "));
    anyhow!("line {}: {word:?} is no valid {what}; the nearest is {nearest:?}\n  help: {help}", location.line())
}

/// A node's name depends on the file alone, so that a second `up` finds the nodes that the first one made.
fn requests(groups: Vec<Group>, base: &Path) -> Result<Vec<Request>> {
    let named: Vec<_> = groups.iter().filter_map(|group| Some(group.name.as_ref()?.0.clone())).collect();
    let mut usual_names = (1..).map(|number| format!("node-{number}")).filter(|name| !named.contains(name));
    let mut requests = Vec::new();
    for Group { name, count, runtime, zone, labels, taints, size, folders } in groups {
        let options = NodeOptions {
            node: None,
            runtime,
            zone: zone.map(|zone| zone.0),
            label: labels.into_iter().map(|(key, value)| (key.0, value.0)).collect(),
            taint: taints.into_iter().map(|taint| taint.0).collect(),
            size: size.into_iter().map(|(resource, amount)| (resource.0, amount.0)).collect(),
            folder: folders,
        };
        let (model, count) = (options.request(base)?, count.map(|count| count.0));
        for number in 1..=count.unwrap_or(1) {
            let name = match (&name, count) {
                (None, _) => usual_names.next().unwrap_or_default(),
                (Some(name), None) => name.0.clone(),
                (Some(name), Some(_)) => {
                    node_options::name(&format!("{}-{number}", name.0)).map_err(anyhow::Error::msg)?
                }
            };
            requests.push(Request { name: Some(name), ..model.clone() });
        }
        ensure!(
            requests.len() <= 2 * usize::from(MAX_SIMULATED_NODES),
            "a cluster has at most {MAX_SIMULATED_NODES} nodes"
        );
    }
    let mut seen = BTreeSet::new();
    let repeated = requests.iter().filter_map(|request| request.name.clone()).find(|name| !seen.insert(name.clone()));
    repeated.map_or(Ok(requests), |name| Err(anyhow!("it has two nodes named {name}")))
}

impl<'de> Deserialize<'de> for Groups {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_any(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Groups {
    type Value = Self;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("a number of nodes, or a list of them")
    }

    fn visit_u64<E: serde::de::Error>(self, number: u64) -> Result<Self, E> {
        Ok(Self(vec![Group { count: Some(Count(count(&number.to_string()).map_err(E::custom)?)), ..Group::default() }]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(Self)
    }
}

fn count(text: &str) -> Result<u16, String> {
    let count = text.parse().ok().filter(|&count| count <= MAX_SIMULATED_NODES);
    count.ok_or_else(|| format!("write a whole number, at most {MAX_SIMULATED_NODES}"))
}

/// Reads a scalar as it was written, so that `1.10` stays `1.10`. It is checked while the reader knows its line.
pub fn parsed<'de, D: Deserializer<'de>, T>(source: D, parse: fn(&str) -> Result<T, String>) -> Result<T, D::Error> {
    struct Text<T>(fn(&str) -> Result<T, String>);
    impl<T> Visitor<'_> for Text<T> {
        type Value = T;

        fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
            out.write_str("a word or a number")
        }

        fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
            self.0(text).map_err(E::custom)
        }
    }
    source.deserialize_string(Text(parse))
}

macro_rules! checked {
    ($($(#[$derive:meta])? $name:ident($value:ty) = $parse:expr;)*) => {$(
        $(#[$derive])?
        struct $name($value);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
                parsed(source, $parse).map(Self)
            }
        }
    )*};
}

checked! {
    #[derive(PartialEq, Eq, PartialOrd, Ord)] LabelKey(String) = node_options::label_key;
    #[derive(PartialEq, Eq, PartialOrd, Ord)] Resource(String) = node_options::resource;
    #[derive(PartialEq, Eq, PartialOrd, Ord)] Registry(String) = mirror::registry;
    MirrorUrl(String) = mirror::url;
    Count(u16) = count;
    NodeName(String) = node_options::name;
    LabelValue(String) = node_options::label_value;
    TaintText(Taint) = str::parse;
    Amount(Quantity) = node_options::amount;
    Notice(u32) = |text| {
        let seconds = text.parse().ok().filter(|&seconds| seconds >= LEAST_NOTICE_SECONDS);
        seconds.ok_or_else(|| format!("write a whole number, at least {LEAST_NOTICE_SECONDS}"))
    };
}
