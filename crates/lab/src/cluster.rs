//! One cluster's folder, and the names that derive from it.

use std::fmt::{self, Display};
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

use crate::home::Home;
use crate::processes::{self, Process, Role};
use crate::settings::Settings;
use crate::user::User;
use crate::{problem, sha256};

pub const SOCKETS: &str = "sockets";
pub const SETTINGS: &str = "settings.json";
/// The last file that the first `up` writes. Until it exists, nobody has been given the cluster.
pub const KUBECONFIG: &str = "kubeconfig";
/// How the names of unfinished files start. A cluster holds no others until it has its settings.
pub const DRAFT: &str = ".draft-";
pub const PRIVATE: u32 = 0o600;
pub const PUBLIC: u32 = 0o644;

pub struct Cluster {
    pub name: Name,
    /// Names the cluster's processes, link and cgroup on the machine, whatever the length of its name and path.
    pub id: String,
    pub owner: User,
    /// For messages. Files are reached through `at`.
    pub path: PathBuf,
    folder: File,
    parent: File,
}

impl Cluster {
    pub fn open(home: &Home, name: &Name) -> Result<Option<Self>> {
        let path = home.path.join(name.as_str());
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let folder = match rustix::fs::openat(&home.folder, name.as_str(), flags, Mode::empty()) {
            Err(Errno::NOENT) => return Ok(None),
            Err(Errno::ACCESS) => return Err(not_yours(name)),
            opened => File::from(opened.with_context(|| format!("cannot open {} as a folder", path.display()))?),
        };
        let metadata = folder.metadata()?;
        Ok(Some(Self {
            name: name.clone(),
            id: format!("skiff-{}", &sha256(path.as_os_str().as_bytes())[..8]),
            owner: User { uid: metadata.uid(), gid: metadata.gid() },
            path,
            folder,
            parent: home.folder.try_clone()?,
        }))
    }

    /// Waits until no other command is changing the cluster. False if that command removed it.
    pub fn lock(&self) -> Result<bool> {
        self.check_owner()?;
        self.folder.lock().with_context(|| format!("cannot lock {}", self.path.display()))?;
        self.is_in_place()
    }

    /// False at once if a command is at work on it, or has removed it.
    pub fn try_lock(&self) -> Result<bool> {
        Ok(self.folder.try_lock().is_ok() && self.is_in_place()?)
    }

    pub fn check_owner(&self) -> Result<()> {
        let user = User::current();
        if user.is_root() || user.uid == self.owner.uid { Ok(()) } else { Err(not_yours(&self.name)) }
    }

    fn is_in_place(&self) -> Result<bool> {
        let ours = self.folder.metadata()?.ino();
        let named = rustix::fs::statat(&self.parent, self.name.as_str(), AtFlags::SYMLINK_NOFOLLOW);
        Ok(named.is_ok_and(|named| named.st_ino == ours))
    }

    /// A path through the open folder: it is short, and nobody can redirect it by renaming a folder above.
    pub fn at(&self, file: impl AsRef<Path>) -> PathBuf {
        through(&self.folder, file)
    }

    pub fn processes(&self) -> Result<Vec<Process>> {
        processes::find(&self.id, self.owner.uid)
    }

    pub fn process(&self, component: &str, node: Option<&str>) -> Result<Option<Process>> {
        Ok(self.processes()?.into_iter().find(|process| process.role == Role::new(node, component)))
    }

    pub fn has_settings(&self) -> bool {
        self.at(SETTINGS).exists()
    }

    pub fn is_complete(&self) -> bool {
        self.at(KUBECONFIG).exists()
    }

    pub fn settings(&self) -> Result<Settings> {
        Settings::read(&self.at(SETTINGS)).map_err(|error| {
            let help = format!("start afresh with `{}`", self.name.command("destroy"));
            problem(format!("cannot read {}: {error}", self.path.join(SETTINGS).display()), help)
        })
    }

    /// Saves the settings where the invoking user can read them, even if the cluster is root's.
    pub fn save(&self, settings: &Settings) -> Result<()> {
        self.folder.set_permissions(Permissions::from_mode(0o755))?;
        self.write(SETTINGS, &serde_json::to_vec_pretty(settings)?, PUBLIC)
    }

    /// Makes a folder that only the cluster's owner can enter.
    pub fn make_folder(&self, folder: &str) -> Result<PathBuf> {
        let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(self.at(folder));
        made.with_context(|| format!("cannot make {}", self.path.join(folder).display()))?;
        Ok(self.at(folder))
    }

    /// Writes a file whole or not at all.
    pub fn write(&self, file: &str, content: &[u8], mode: u32) -> Result<()> {
        let write = || {
            let mut draft = tempfile::NamedTempFile::with_prefix_in(DRAFT, self.at("."))?;
            draft.write_all(content)?;
            draft.as_file().set_permissions(Permissions::from_mode(mode))?;
            if file == SETTINGS {
                // Without them, a cluster would not come back after a power cut.
                draft.as_file().sync_all()?;
            }
            draft.persist(self.at(file)).map(drop).map_err(|failure| failure.error)
        };
        write().with_context(|| format!("cannot write {}", self.path.join(file).display()))
    }

    /// Deletes the folder with all that is in it, unless something is mounted there, or it never was a cluster.
    pub fn remove(&self) -> Result<()> {
        self.refuse_mounts_in("")?;
        let mut entries = fs::read_dir(self.at("."))?.collect::<Result<Vec<_>, _>>()?;
        let is_draft = |entry: &fs::DirEntry| entry.file_name().as_bytes().starts_with(DRAFT.as_bytes());
        if !self.has_settings() && !entries.iter().all(is_draft) {
            let what = format!("{} has no {SETTINGS}, so its files may not be skiff's", self.path.display());
            return Err(problem(what, "move or delete that folder yourself, or use another --name or SKIFF_HOME"));
        }
        // If we are cut short, the next `up` must not resume what is left, but must still know it for ours.
        entries.sort_by_key(|entry| (entry.file_name() != KUBECONFIG, entry.file_name() == SETTINGS));
        let remove = || {
            for entry in entries {
                if entry.file_type()?.is_dir() {
                    fs::remove_dir_all(entry.path())
                } else {
                    fs::remove_file(entry.path())
                }?;
            }
            anyhow::Ok(rustix::fs::unlinkat(&self.parent, self.name.as_str(), AtFlags::REMOVEDIR)?)
        };
        remove().with_context(|| format!("cannot remove {}", self.path.display()))
    }

    /// Deletes a folder inside, if it is there.
    pub fn remove_folder(&self, folder: &str) -> Result<()> {
        if !self.at(folder).exists() {
            return Ok(());
        }
        self.refuse_mounts_in(folder)?;
        fs::remove_dir_all(self.at(folder))
            .with_context(|| format!("cannot remove {}", self.path.join(folder).display()))
    }

    fn refuse_mounts_in(&self, folder: &str) -> Result<()> {
        let mount = mount_under(&fs::read_link(self.at("").components().as_path())?.join(folder))?;
        mount.map_or(Ok(()), |mount| {
            Err(problem(format!("something is mounted at {mount}"), "unmount it, and try again"))
        })
    }
}

pub fn through(folder: &impl AsRawFd, file: impl AsRef<Path>) -> PathBuf {
    Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(file)
}

fn not_yours(name: &Name) -> anyhow::Error {
    let help = "run this command with sudo, or make a cluster of your own under another --name";
    problem(format!("the cluster {name} belongs to root or to another user"), help)
}

fn mount_under(folder: &Path) -> Result<Option<String>> {
    let escape = |character| match character {
        ' ' | '\t' | '\n' | '\\' => format!("\\{:03o}", character as u8),
        _ => character.to_string(),
    };
    let folder: String = folder.to_string_lossy().chars().map(escape).collect();
    let mounts = fs::read("/proc/self/mounts")?;
    let mounts = String::from_utf8_lossy(&mounts);
    let mut points = mounts.lines().filter_map(|line| line.split(' ').nth(1));
    Ok(points.find(|point| Path::new(point).starts_with(&folder)).map(str::to_owned))
}

/// A cluster's name, which is safe as the name of a folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(String);

impl Name {
    pub const DEFAULT: &str = "default";

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// How to run a subcommand on this cluster.
    pub fn command(&self, subcommand: &str) -> String {
        let option = if self.0 == Self::DEFAULT { String::new() } else { format!(" --name {self}") };
        format!("skiff {subcommand}{option}")
    }

    pub fn context(&self) -> String {
        format!("skiff-{self}")
    }
}

impl FromStr for Name {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let allowed = |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
        let valid = name.len() <= 200 && name.starts_with(char::is_alphanumeric) && name.chars().all(allowed);
        valid
            .then(|| Self(name.into()))
            .ok_or("use up to 200 letters, digits, '-', '_' and '.', and start with a letter or digit")
    }
}

impl Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_the_home() {
        for name in ["", ".", "..", "../other", "a/b", "/etc", "-x", "é", &"x".repeat(201)] {
            assert!(name.parse::<Name>().is_err(), "{name:?}");
        }
        assert!("Lesson_2.b-1".parse::<Name>().is_ok());
    }
}
