//! Lets the nodes of all clusters in one home download each layer once.
//!
//! Each node has this as a registry mirror on its loopback, for content by digest. The cache never downloads. On a miss
//! it says so, the node's containerd fetches the content with its own credentials, proxy and settings, and the
//! cache takes it from that node's disk. Other nodes that ask meanwhile wait. A name is always resolved by its
//! registry, so tags are never stale, and a pull that the registry would refuse still fails.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::{Method, StatusCode, Uri};
use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};
use tokio_util::io::ReaderStream;

use crate::cluster::through;
use crate::home::Home;
use crate::namespaces::in_network_of;
use crate::node::Node;
use crate::processes::Process;
use crate::settings::Settings;
use crate::{checks, mirror};

pub const ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 10247);
/// Beside the clusters' folders, none of which can have this name.
const FOLDER: &str = ".image-cache";
const MOST_BYTES: u64 = 10 << 30;
/// A node whose downloads have not grown for this long has given up, and another may try.
const STALL: Duration = Duration::from_secs(10);
/// containerd reports only the first host's error, which is our miss. So after a failure the node pulls without us for
/// longer than its agent ever backs off, and its next try shows the registry's own words.
const TIME_ASIDE: Duration = Duration::from_secs(360);
const MISS: &str = r#"{"errors": [{"code": "UNKNOWN", "message": "the download from the registry failed; the next tries will say why"}]}"#;
const BETWEEN_LOOKS: Duration = Duration::from_millis(25);

/// One node's containerd.
struct Client {
    content: PathBuf,
    registries: PathBuf,
    mirrors: BTreeMap<String, String>,
    downloading: Mutex<BTreeSet<String>>,
}

/// For the supervisor, which runs in the cluster's folder.
pub fn serve(settings: &Settings, node: &Node, init: &Process) -> Result<impl Future<Output = ()> + use<>> {
    let listener = in_network_of(init, || checks::listen(ADDRESS.into()))?;
    listener.set_nonblocking(true)?;
    let content = Path::new(&node.containerd_folder()).join("io.containerd.content.v1.content");
    let (registries, mirrors) = (Path::new(&node.skiff_folder()).join("registries"), settings.mirrors.clone());
    mirror::write_hosts(&registries, &mirrors, true)?;
    let client = Client { content, registries, mirrors, downloading: Mutex::default() };
    let service = axum::Router::new().fallback(answer).with_state(Arc::new(client));
    let serving = axum::serve(tokio::net::TcpListener::from_std(listener)?, service);
    Ok(async { _ = serving.await })
}

async fn answer(State(client): State<Arc<Client>>, method: Method, uri: Uri) -> Response {
    // With HEAD, containerd resolves a name that has a digest in it.
    let digest = uri
        .path()
        .rsplit_once("/sha256:")
        .map(|it| it.1.to_owned())
        .filter(|it| method == Method::GET && is_digest(it));
    let Some(digest) = digest else { return StatusCode::NOT_FOUND.into_response() };
    let (sender, found) = tokio::sync::oneshot::channel();
    // A thread of its own, as it may wait for long on a lock, and must not hold up the supervisor's end.
    _ = std::thread::Builder::new().spawn(move || client.find_or_collect(&digest, |file| _ = sender.send(file)));
    let Ok(Some(file)) = found.await else { return (StatusCode::PRECONDITION_FAILED, MISS).into_response() };
    let length = file.metadata().map_or(0, |metadata| metadata.len());
    let body = Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from(file), 256 << 10));
    ([(http::header::CONTENT_LENGTH, length)], body).into_response()
}

fn is_digest(name: &str) -> bool {
    name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Client {
    /// Replies with the content if it is there, or comes to be while another node downloads it.
    fn find_or_collect(&self, digest: &str, reply: impl FnOnce(Option<File>)) -> Result<()> {
        let cache = open(Path::new(".."))?;
        let (path, claim_path) = (through(&cache, digest), through(&cache, format!("{digest}.lock")));
        let find = || File::open(&path).ok().inspect(|file| _ = file.set_modified(SystemTime::now()));
        if let Some(file) = find() {
            reply(Some(file));
            return Ok(());
        }
        ensure!(!self.downloading.lock().contains(digest), "this node is trying again");
        let claim = File::create(&claim_path)?;
        claim.lock()?;
        if let Some(file) = find() {
            _ = fs::remove_file(claim_path);
            reply(Some(file));
            return Ok(());
        }
        self.downloading.lock().insert(digest.into());
        reply(None);
        let kept = self.wait_for(digest).map(|blob| fs::hard_link(blob, &path));
        self.downloading.lock().remove(digest);
        _ = fs::remove_file(claim_path);
        drop(claim);
        if kept.is_none() {
            mirror::write_hosts(&self.registries, &self.mirrors, false)?;
            std::thread::sleep(TIME_ASIDE);
            return mirror::write_hosts(&self.registries, &self.mirrors, true);
        }
        let disk = rustix::fs::fstatvfs(&cache)?;
        trim(&cache, |total| total <= MOST_BYTES && total <= disk.f_bavail * disk.f_frsize / 4).map(drop)
    }

    /// containerd 1.6 has no event for content, and a stall would have none anyway.
    fn wait_for(&self, digest: &str) -> Option<PathBuf> {
        let (blob, mut progress, mut since) = (self.content.join("blobs/sha256").join(digest), 0, Instant::now());
        while !blob.exists() && since.elapsed() < STALL {
            std::thread::sleep(BETWEEN_LOOKS);
            let downloads = fs::read_dir(self.content.join("ingest")).into_iter().flatten().flatten();
            let bytes =
                downloads.filter_map(|it| it.path().join("data").metadata().ok()).map(|it| it.len()).sum::<u64>();
            if std::mem::replace(&mut progress, bytes) != bytes {
                since = Instant::now();
            }
        }
        blob.exists().then_some(blob)
    }
}

/// The home may be a user's, so the cache is reached by no link, and must be root's own.
fn open(clusters: &Path) -> Result<OwnedFd> {
    _ = rustix::fs::mkdir(clusters.join(FOLDER), Mode::RWXU);
    let cache =
        rustix::fs::open(clusters.join(FOLDER), OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    ensure!(rustix::fs::fstat(&cache)?.st_uid == 0, "it does not belong to root");
    Ok(cache)
}

/// Drops what was used longest ago until the rest `fits`. Gives the bytes that were dropped.
fn trim(cache: &OwnedFd, fits: impl Fn(u64) -> bool) -> Result<u64> {
    let entries =
        fs::read_dir(through(cache, "."))?.flatten().filter(|it| it.file_name().to_str().is_some_and(is_digest));
    let mut blobs: Vec<_> = entries.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
    blobs.sort_by_key(|(metadata, _)| metadata.mtime());
    let (total, mut dropped) = (blobs.iter().map(|(metadata, _)| metadata.len()).sum::<u64>(), 0);
    for (metadata, path) in blobs {
        if !fits(total - dropped) {
            fs::remove_file(path)?;
            dropped += metadata.len();
        }
    }
    Ok(dropped)
}

/// Empties the cache, and gives the bytes that it held. Nodes keep their images.
pub fn prune_images() -> Result<u64> {
    let home = Home::open()?;
    if !home.at(FOLDER).exists() {
        return Ok(0);
    }
    let prune = || {
        let dropped = trim(&open(&home.at("."))?, |_| false)?;
        // It stays if a download is under way.
        _ = fs::remove_dir(home.at(FOLDER));
        anyhow::Ok(dropped)
    };
    prune().with_context(|| format!("cannot empty {}, which takes sudo", home.path.join(FOLDER).display()))
}
