//! The API server as a process: its options, its store on disk and its sockets.

use std::convert::Infallible;
use std::fs::OpenOptions;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use skiff_model::{Clock, Random};
use skiff_pki::Authority;
use skiff_store::Store;
use tokio::signal::unix::{SignalKind, signal};

use crate::ApiServer;
use crate::access::audit;
use crate::aggregation::FrontProxy;
use crate::dial::Dialer;
use crate::request::read_leftovers;
use crate::server::{Setup, USUAL_SERVICE_ADDRESSES, USUAL_TOLERATION_SECONDS};

/// Serve the Kubernetes API
#[derive(clap::Parser)]
pub struct Options {
    /// The folder of the store
    #[arg(long)]
    data_dir: PathBuf,
    /// The folder with ca.crt, and with apiserver and apiserver-client as .crt and .key. It gains tokens.key
    /// and front-proxy/
    #[arg(long)]
    pki_dir: PathBuf,
    /// An address to serve on, beside the sockets inherited through LISTEN_FDS
    #[arg(long)]
    listen: Vec<SocketAddr>,
    /// The block that Services get their addresses from
    #[arg(long, value_name = "CIDR", default_value_t = USUAL_SERVICE_ADDRESSES)]
    service_addresses: ipnet::Ipv4Net,
    /// How long a pod stays on a node that is lost, unless its tolerations say otherwise
    #[arg(long, value_name = "SECONDS", default_value_t = USUAL_TOLERATION_SECONDS)]
    toleration_seconds: i64,
    /// Where pods reach this server: the endpoint of the Service `kubernetes`
    #[arg(long, value_name = "ADDRESS")]
    advertise: Option<std::net::SocketAddrV4>,
    /// A folder of Unix sockets on which components serve their metrics, traces and loops, each under its name
    #[arg(long, value_name = "DIR")]
    socket_dir: Option<PathBuf>,
    /// An audit.k8s.io/v1 Policy, which says what the audit log records
    #[arg(long, value_name = "FILE", requires = "audit_log")]
    audit_policy: Option<PathBuf>,
    /// Where the audit log goes. At 100 MB it becomes FILE.1, and the one before that FILE.2
    #[arg(long, value_name = "FILE", requires = "audit_policy")]
    audit_log: Option<PathBuf>,
}

pub fn main(options: Options) -> Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_ansi(false).init();
    let listeners = listeners(&options.listen)?;
    tokio::runtime::Runtime::new()?.block_on(serve(options, listeners))
}

fn listeners(addresses: &[SocketAddr]) -> Result<Vec<TcpListener>> {
    let mut inherited = listenfd::ListenFd::from_env();
    let mut listeners = Vec::new();
    for index in 0..inherited.len() {
        listeners.extend(inherited.take_tcp_listener(index)?);
    }
    for address in addresses {
        listeners.push(TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?);
    }
    ensure!(!listeners.is_empty(), "nothing to listen on: give --listen ADDRESS");
    Ok(listeners)
}

async fn serve(options: Options, listeners: Vec<TcpListener>) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let pki = |name: &str| options.pki_dir.join(name);
    let tls = skiff_pki::server_config(&pki("ca.crt"), &pki("apiserver.crt"), &pki("apiserver.key"))?;
    let agents = skiff_pki::client_config(&pki("ca.crt"), &pki("apiserver-client.crt"), &pki("apiserver-client.key"))?;
    let dialer = Some(Dialer::new(agents, skiff_pki::Trust::Anyone.client_config(None)?));

    let store =
        Store::open(&options.data_dir).with_context(|| format!("cannot open {}", options.data_dir.display()))?;
    let tokens = skiff_pki::Signer::open(&options.pki_dir)?;
    let audit = options
        .audit_policy
        .as_ref()
        .zip(options.audit_log.as_ref())
        .map(|(policy, log)| audit_log(policy, log))
        .transpose()?;
    std::fs::create_dir_all(pki("front-proxy"))?;
    let front_proxy =
        Some(FrontProxy::new(&Authority::open(&pki("front-proxy"))?, std::fs::read_to_string(pki("ca.crt"))?)?);
    let setup = Setup {
        tokens,
        service_addresses: options.service_addresses,
        toleration_seconds: options.toleration_seconds,
        advertised: options.advertise,
        dialer,
        socket_dir: options.socket_dir,
        audit,
        front_proxy,
    };
    let server = ApiServer::start(store.clone(), Clock::System, Random::from_os(), setup).await?;
    let service = server.service().layer(axum::middleware::map_request(read_leftovers));
    for listener in listeners {
        tracing::info!(address = %listener.local_addr()?, revision = %store.revision(), "serving");
        listener.set_nonblocking(true)?;
        tokio::spawn(skiff_pki::serve(tokio::net::TcpListener::from_std(listener)?, tls.clone(), service.clone()));
    }
    // Once among the workers, and once below for this thread, which did the start-up.
    tokio::spawn(trim_memory(store.clone()));
    // Every answered write is durable already, so there is nothing to finish.
    tokio::select! {
        _ = terminate.recv() => Ok(()),
        never = server.expire_events() => match never {},
        never = trim_memory(store.clone()) => match never {},
        failure = store.failure() => Err(failure.into()),
    }
}

/// The allocator gives a thread's freed pages back only in the course of later work, which a quiet server lacks.
async fn trim_memory(store: Store) -> Infallible {
    const FEW_WRITES: u64 = 100;
    loop {
        let before = store.revision();
        tokio::time::sleep(Duration::from_secs(4)).await;
        if store.revision().0 - before.0 < FEW_WRITES {
            mimalloc::collect(true);
        }
    }
}

fn audit_log(policy: &Path, path: &Path) -> Result<audit::Log> {
    let read = || audit::Policy::parse(&std::fs::read(policy)?).map_err(anyhow::Error::msg);
    let policy = read().with_context(|| format!("cannot use the audit policy {}", policy.display()))?;
    // It may hold Secrets.
    let private = OpenOptions::new().read(true).create(true).append(true).mode(0o600).clone();
    private.open(path).with_context(|| format!("cannot open {}", path.display()))?;
    let limit = ContentLimit::BytesSurpassed(100_000_000);
    Ok(audit::Log::new(policy, FileRotate::new(path, AppendCount::new(2), limit, Compression::None, Some(private))))
}
