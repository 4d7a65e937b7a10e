//! The signals that ask a command to end, for commands that must clean up first.

use std::io;

use futures::future::select_all;
use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind, signal};

pub struct Endings(Vec<(Signal, unix::Signal)>);

impl Endings {
    /// One that is ignored, as under `nohup`, stays so, also for the programs that we start.
    pub fn listen() -> io::Result<Self> {
        let status = std::fs::read_to_string("/proc/self/status")?;
        let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
        let is_heeded = |it: &Signal| *it == Signal::TERM || mask.unwrap_or(0) >> (it.as_raw() - 1) & 1 == 0;
        let heeded = [Signal::INT, Signal::TERM, Signal::HUP].into_iter().filter(is_heeded);
        heeded.map(|it| Ok((it, signal(SignalKind::from_raw(it.as_raw()))?))).collect::<io::Result<_>>().map(Self)
    }

    pub async fn next(&mut self) -> Signal {
        let each = self.0.iter_mut().map(|(signal, stream)| Box::pin(async { stream.recv().await.map(|()| *signal) }));
        select_all(each).await.0.unwrap_or(Signal::TERM)
    }
}
