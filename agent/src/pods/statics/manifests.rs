//! Reads the folder of static pods, and reads it again whenever it changes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use anyhow::{Result, bail, ensure};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use serde_json::{Value, json};
use skiff_model::{Key, names};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;

use crate::pod::{MIRROR_ANNOTATION, Pod, digest};
use crate::pods::objects;

#[derive(Clone)]
pub struct Manifest {
    pub pod: Arc<Pod>,
    pub mirror: Arc<Value>,
}

/// Calls `take` with the folder's pods now, and from the returned future after each change.
pub fn follow(
    folder: PathBuf,
    node: String,
    take: impl Fn(BTreeMap<Key, Manifest>),
) -> io::Result<impl Future<Output = ()>> {
    fs::create_dir_all(&folder)?;
    let changes = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC);
    let watched = changes.and_then(|changes| {
        inotify::add_watch(&changes, &folder, WatchFlags::CLOSE_WRITE | WatchFlags::MOVE | WatchFlags::DELETE)
            .map(|_| changes)
    });
    let mut by_file = BTreeMap::new();
    let mut read = move || {
        by_file = read_all(&folder, &node, std::mem::take(&mut by_file));
        take(by_file.values().map(|manifest| (manifest.pod.metadata.key(), manifest.clone())).collect());
    };
    read();
    let mut changes = Receiver::from_owned_fd_unchecked(watched?)?;
    Ok(async move {
        while changes.read(&mut [0; 1024]).await.is_ok() {
            read();
        }
    })
}

/// A file that has been spoiled keeps the pod that it had.
fn read_all(folder: &Path, node: &str, mut before: BTreeMap<PathBuf, Manifest>) -> BTreeMap<PathBuf, Manifest> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_manifest = |file: &PathBuf| file.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json");
    let read = |file: PathBuf| {
        let manifest =
            read(&file, node).inspect_err(|error| tracing::error!("cannot use {}: {error:#}", file.display()));
        manifest.ok().or_else(|| before.remove(&file)).map(|manifest| (file, manifest))
    };
    files.filter(is_manifest).filter_map(read).collect()
}

fn read(file: &Path, node: &str) -> Result<Manifest> {
    let mut documents = skiff_schema::text::all_from_yaml(&fs::read(file)?)?;
    documents.retain(|document| !document.is_null());
    let Ok([mut mirror]) = <[Value; 1]>::try_from(documents) else { bail!("it must hold exactly one pod") };
    let (metadata, content) = (&mirror["metadata"], digest(&mirror.to_string()));
    let Some(name) = metadata["name"].as_str().filter(|_| mirror["kind"] == "Pod") else {
        bail!("it must hold a Pod with a name")
    };
    let ours = json!({
        "metadata": {
            "name": format!("{name}-{node}"),
            "namespace": metadata["namespace"].as_str().unwrap_or("default"),
            "annotations": {MIRROR_ANNOTATION: content, "kubernetes.io/config.source": "file"},
            "uid": null,
            "resourceVersion": null,
            "creationTimestamp": null,
        },
        "spec": {"nodeName": node},
        "status": null,
    });
    json_patch::merge(&mut mirror, &ours);

    let pod: Pod = serde_json::from_value(mirror.clone())?;
    // No API server has checked them, and they become the names of files.
    for name in pod.spec.all_containers().map(|it| &it.name).chain(pod.spec.volumes.iter().map(|it| &it.name)) {
        ensure!(names::dns_label(name).is_empty(), "{name:?} is not a valid name for a container or a volume");
    }
    let has_token =
        pod.spec.volumes.iter().flat_map(|it| it.projections()).any(|it| it.service_account_token.is_some());
    ensure!(
        !has_token && objects::references(&pod).is_empty(),
        "a static pod cannot use a ConfigMap, a Secret or a token"
    );
    Ok(Manifest { pod: pod.into(), mirror: mirror.into() })
}
