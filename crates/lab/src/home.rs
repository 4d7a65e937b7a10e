//! Where clusters are kept, and whose they are.
//!
//! A cluster with real nodes belongs to root, and any other to the invoking user, with or without `sudo`.
//! Root becomes a cluster's owner before it touches anything inside.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Access, Mode};
use rustix::io::Errno;

use crate::cluster::{Cluster, Name, through};
use crate::problem;
use crate::settings::Settings;
use crate::user::User;

pub struct Home {
    /// `$SKIFF_HOME/clusters`, with no link left in it.
    pub path: PathBuf,
    pub folder: File,
    /// Who owns the clusters that don't need root.
    pub user: User,
}

impl Home {
    /// Opens the home, making it first if need be.
    pub fn open() -> Result<Self> {
        let path = location()?;
        let invoker = User::invoking();
        let opened = invoker.act(|| Self::open_as(invoker, &path));
        let usable = |home: &Self| invoker.act(|| Ok(rustix::fs::access(&home.path, Access::WRITE_OK)?)).is_ok();
        let home = match opened {
            Ok(home) if usable(&home) => Ok(home),
            // A place such as /var/lib/skiff, which was named to root on purpose.
            _ if chosen().is_some() => Self::open_as(User::current(), &path),
            opened => opened,
        };
        let home = home.map_err(|error| {
            problem(format!("cannot use {}: {error}", path.display()), "set SKIFF_HOME to a folder of your own")
        })?;
        let theirs = home.folder.metadata()?.uid() == invoker.uid;
        ensure!(theirs || chosen().is_some(), "{} belongs to another user", home.path.display());
        Ok(home)
    }

    fn open_as(user: User, path: &Path) -> Result<Self> {
        fs::create_dir_all(path)?;
        let path = path.canonicalize()?;
        Ok(Self { folder: File::open(&path)?, path, user })
    }

    /// An existing cluster, to be looked at.
    pub fn find(name: &Name) -> Result<Cluster> {
        let path = location()?;
        let cluster = if path.exists() { Cluster::open(&Self::open()?, name)? } else { None };
        let cluster = cluster.filter(Cluster::has_settings).ok_or_else(|| {
            let what = format!("there is no cluster named {name} in {}", path.display());
            problem(what, format!("make one with `{}`", name.command("up")))
        })?;
        cluster.owner.assume()?;
        Ok(cluster)
    }

    /// A path through the open folder.
    pub fn at(&self, file: &str) -> PathBuf {
        through(&self.folder, file)
    }

    /// Every cluster here that can be opened, by name.
    pub fn clusters(&self) -> Vec<Cluster> {
        let folders = fs::read_dir(self.at(".")).into_iter().flatten().flatten();
        let mut names: Vec<Name> = folders.filter_map(|folder| folder.file_name().to_str()?.parse().ok()).collect();
        names.sort();
        names.iter().filter_map(|name| Cluster::open(self, name).ok()?).collect()
    }

    /// The settings of every cluster here that can be read.
    pub fn all_settings(&self) -> Vec<Settings> {
        let read = || Ok(self.clusters().iter().filter_map(|cluster| cluster.settings().ok()).collect());
        self.user.act(read).unwrap_or_default()
    }

    /// Keeps other commands from choosing ports and subnets, until the result is dropped.
    pub fn lock(&self) -> Result<File> {
        let lock = File::open(self.at("."))?;
        lock.lock().with_context(|| format!("cannot lock {}", self.path.display()))?;
        Ok(lock)
    }

    /// The named cluster, locked, or else a new empty folder for it that belongs to `owner`.
    pub fn claim(&self, name: &Name, owner: User) -> Result<Cluster> {
        loop {
            let make = || match rustix::fs::mkdirat(&self.folder, name.as_str(), Mode::RWXU) {
                Ok(()) | Err(Errno::EXIST) => Ok(()),
                Err(error) => Err(error.into()),
            };
            owner.act(make).with_context(|| format!("cannot make a folder in {}", self.path.display()))?;
            if let Some(cluster) = Cluster::open(self, name)?
                && cluster.lock()?
            {
                return Ok(cluster);
            }
        }
    }
}

/// The folder that holds the clusters.
pub fn location() -> Result<PathBuf> {
    Ok(absolute()?.join("clusters"))
}

/// `SKIFF_HOME`, as another process must be given it to find the same.
pub fn absolute() -> Result<PathBuf> {
    // XDG_DATA_HOME would send `skiff` and `sudo skiff`, which drops it, to different places.
    let home = chosen().map_or_else(|| User::home().map(|home| home.join(".local/share/skiff")), Ok)?;
    Ok(std::path::absolute(home)?)
}

fn chosen() -> Option<PathBuf> {
    std::env::var_os("SKIFF_HOME").filter(|path| !path.is_empty()).map(PathBuf::from)
}
