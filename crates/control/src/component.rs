//! The life of a component's process: it logs to stderr, and runs until it is told to stop.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;

const TRIM_INTERVAL: Duration = Duration::from_secs(5);

/// Runs `component` until it ends, or until SIGTERM or SIGINT. `SKIFF_LOG=debug` logs every pass of every loop,
/// and `SKIFF_METRICS_SOCKET` names a Unix socket on which to serve metrics.
///
/// One thread is enough, as loops mostly wait, and it keeps an idle component small. Stopping needs no clean-up,
/// since a loop must survive a crash at any point anyway.
pub fn run<E: From<io::Error>>(component: impl Future<Output = Result<(), E>>) -> Result<(), E> {
    log_to_stderr()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        tokio::select! {
            outcome = component => outcome,
                        Err(error) = offer_metrics() => Err(error.into()),
            never = trim_memory() => match never {},
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    });
    runtime.shutdown_background();
    outcome
}

async fn offer_metrics() -> io::Result<Infallible> {
    let Some(socket) = std::env::var_os("SKIFF_METRICS_SOCKET") else { return std::future::pending().await };
    let cannot = |error| io::Error::other(format!("cannot offer metrics at {}: {error}", socket.display()));
    crate::metrics::serve(socket.as_ref()).await.map_err(cannot)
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
