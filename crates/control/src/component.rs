//! The life of a component's process: it logs to stderr, and runs until it is told to stop.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use skiff_model::Clock;
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;

use crate::panel::{self, Panel};

const SOCKET: &str = "SKIFF_SOCKET";
const TRIM_INTERVAL: Duration = Duration::from_secs(5);

/// Runs `component` until it ends, or until SIGTERM or SIGINT. `SKIFF_LOG=debug` logs every pass of every loop,
/// and `SKIFF_SOCKET` names a Unix socket on which to serve the [`panel`].
///
/// One thread is enough, as loops mostly wait, and it keeps an idle component small. Stopping needs no clean-up,
/// since a loop must survive a crash at any point anyway.
pub fn run<E: From<io::Error>>(component: impl Future<Output = Result<(), E>>) -> Result<(), E> {
    log_to_stderr()?;
    panel::OF_PROCESS.get_or_init(|| Panel::new(Clock::System));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        tokio::select! {
            outcome = component => outcome,
            Err(error) = offer_panel() => Err(error.into()),
            never = trim_memory() => match never {},
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    });
    std::env::var_os(SOCKET).map(std::fs::remove_file);
    runtime.shutdown_background();
    outcome
}

/// The folder's mode decides who may ask.
async fn offer_panel() -> io::Result<Infallible> {
    let Some(socket) = std::env::var_os(SOCKET) else { return std::future::pending().await };
    // A process that was killed leaves its socket behind.
    let _ = std::fs::remove_file(&socket);
    let cannot = |error| io::Error::other(format!("cannot listen on {}: {error}", socket.display()));
    let listener = UnixListener::bind(&socket).map_err(cannot)?;
    loop {
        let connection = TokioIo::new(listener.accept().await?.0);
        tokio::spawn(http1::Builder::new().serve_connection(connection, TowerToHyperService::new(panel::routes())));
    }
}

/// The allocator gives freed pages back only in the course of later work, which an idle component does not have.
async fn trim_memory() -> Infallible {
    loop {
        tokio::time::sleep(TRIM_INTERVAL).await;
        mimalloc::collect(true);
    }
}

fn log_to_stderr() -> io::Result<()> {
    use tracing_subscriber::prelude::*;
    let level = match std::env::var("SKIFF_LOG") {
        Ok(level) => level.parse().map_err(|error| io::Error::other(format!("SKIFF_LOG: {error}")))?,
        Err(_) => Level::INFO,
    };
    let ours = tracing_subscriber::filter::Targets::new().with_target("skiff", level).with_default(Level::WARN);
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(false).with_target(false);
    tracing_subscriber::registry().with(ours).with(lines).try_init().map_err(io::Error::other)
}
