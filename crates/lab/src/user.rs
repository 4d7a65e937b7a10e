//! Acting with a user's rights instead of root's, so that no link in their folders can lead root astray.

use std::ffi::CString;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use nix::unistd;
use rustix::process::{Gid, Uid, getegid, geteuid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use crate::namespaces::on_own_thread;
use crate::problem;

#[derive(Clone, Copy, Debug)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

/// Settled at the first look, before any thread has given up root.
static SUDO_USER: LazyLock<Option<User>> = LazyLock::new(|| {
    let id = |variable| std::env::var(variable).ok()?.parse().ok().filter(|&id| id != u32::MAX);
    Some(User { uid: id("SUDO_UID")?, gid: id("SUDO_GID")? })
        .filter(|user| User::current().is_root() && !user.is_root())
});

impl User {
    pub fn current() -> Self {
        Self { uid: geteuid().as_raw(), gid: getegid().as_raw() }
    }

    /// Who typed the command, with or without `sudo`.
    pub fn invoking() -> Self {
        SUDO_USER.unwrap_or_else(Self::current)
    }

    pub fn is_root(self) -> bool {
        self.uid == 0
    }

    /// The invoking user's home folder. `sudo` points `HOME` at root's.
    pub fn home() -> Result<PathBuf> {
        let home = SUDO_USER.map_or_else(std::env::home_dir, |user| user.account().map(|it| it.dir));
        home.ok_or_else(|| problem("you have no home folder", "set SKIFF_HOME, and pass --kubeconfig to `skiff up`"))
    }

    /// Starts a program as the invoking user would have, without `sudo`.
    pub fn spawn_for_invoker(command: &mut Command) -> Result<Child> {
        if let Some(user) = *SUDO_USER {
            command.env_remove("SUDO_UID").env_remove("SUDO_GID");
            if let Some(account) = user.account() {
                command.env("HOME", account.dir).env("USER", &account.name).env("LOGNAME", &account.name);
            }
            let runtime_folder = PathBuf::from(format!("/run/user/{}", user.uid));
            command.envs(runtime_folder.exists().then_some(("XDG_RUNTIME_DIR", runtime_folder)));
        }
        Self::invoking().act(|| Ok(command.spawn()?))
    }

    /// Does some work with no more than this user's rights.
    pub fn act<T: Send>(self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        on_own_thread(|| self.assume().and_then(|()| work()))
    }

    /// If the calling thread is root, makes it this user for good, along with all that it starts from now on.
    pub fn assume(self) -> Result<()> {
        if self.is_root() || !Self::current().is_root() {
            return Ok(());
        }
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        set_thread_groups(&self.groups())
            .and_then(|()| set_thread_res_gid(gid, gid, gid))
            .and_then(|()| set_thread_res_uid(uid, uid, uid))
            .with_context(|| format!("cannot act as user {}", self.uid))
    }

    fn groups(self) -> Vec<Gid> {
        let name = self.account().and_then(|account| CString::new(account.name).ok());
        let groups = name.and_then(|name| unistd::getgrouplist(&name, self.gid.into()).ok());
        groups.into_iter().flatten().map(|group| Gid::from_raw(group.as_raw())).collect()
    }

    fn account(self) -> Option<unistd::User> {
        unistd::User::from_uid(self.uid.into()).ok().flatten()
    }
}
