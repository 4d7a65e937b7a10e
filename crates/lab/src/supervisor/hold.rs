//! Keeps a cluster's files still while a snapshot copies them. However the command ends, all then runs on.

use anyhow::Result;
use rustix::process::{Signal, WaitId, WaitIdOptions, waitid};
use std::os::fd::AsFd;
use tokio::net::UnixStream;

use super::Supervisor;
use crate::cgroups;
use crate::processes::{self, AGENT, APISERVER, Process};
use crate::user::User;

pub struct Held {
    writers: Vec<Process>,
    containers: Option<String>,
}

impl Supervisor {
    pub(super) async fn hold(&self) -> Result<Held> {
        let mut writers = processes::find(&self.id, User::current().uid)?;
        writers.retain(|process| process.is(APISERVER) || process.is(AGENT));
        let held = Held { writers, containers: self.settings.needs_root().then(|| self.id.clone()) };
        for writer in &held.writers {
            writer.signal(Signal::STOP);
            // Returns when its last thread has stopped, and leaves an exit for whoever waits for that.
            waitid(
                WaitId::PidFd(writer.as_fd()),
                WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
            )?;
        }
        if let Some(group) = &held.containers {
            cgroups::freeze(group).await?;
        }
        Ok(held)
    }
}

impl Held {
    pub async fn until_hang_up(self, mut caller: UnixStream) {
        _ = tokio::io::copy(&mut caller, &mut tokio::io::sink()).await;
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.containers.iter().for_each(|group| _ = cgroups::set_frozen(group, false));
        self.writers.iter().for_each(|writer| writer.signal(Signal::CONT));
    }
}
