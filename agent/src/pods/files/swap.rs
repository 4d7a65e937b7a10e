//! Replaces all the files of a volume in one step, so that a reader never sees half of an update.
//!
//! ```text
//! colour -> ..data/colour        ..data -> ..7        ..7/colour
//! ```
//!
//! A new version is written to `..8`, and one rename points `..data` at it. Programs watch for that very rename.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, chown, symlink};
use std::path::{Component, Path};

use super::{remove, share};
use crate::pods::volumes::Files;

const CURRENT: &str = "..data";
const NEXT: &str = "..data_tmp";

pub fn write(volume: &Path, files: &Files) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(volume)?;
    share(volume, 0o1777, files.group)?;
    let old = fs::read_link(volume.join(CURRENT)).ok();
    let number = old.and_then(|old| old.to_str()?.strip_prefix("..")?.parse::<u64>().ok());
    let mut version = format!("..{}", number.unwrap_or(0));
    if !holds(&volume.join(&version), files) {
        version = format!("..{}", number.map_or(1, |number| number.wrapping_add(1)));
        [NEXT, &version].iter().try_for_each(|unfinished| remove::all(&volume.join(unfinished)))?;
        write_version(&volume.join(&version), files)?;
        symlink(&version, volume.join(NEXT))?;
        fs::rename(volume.join(NEXT), volume.join(CURRENT))?;
    }
    show(volume, &version, files)
}

/// After an agent's restart most volumes are as they should be, and their readers need not be woken.
fn holds(version: &Path, files: &Files) -> bool {
    count_files(version).is_ok_and(|count| count == files.files.len())
        && files.files.iter().all(|(path, file)| fs::read(version.join(path)).is_ok_and(|held| held == file.content))
}

fn count_files(folder: &Path) -> io::Result<usize> {
    let count = |entry: fs::DirEntry| if entry.file_type()?.is_dir() { count_files(&entry.path()) } else { Ok(1) };
    fs::read_dir(folder)?.map(|entry| count(entry?)).sum()
}

fn write_version(version: &Path, files: &Files) -> io::Result<()> {
    fs::create_dir(version)?;
    share(version, 0o755, files.group)?;
    for (path, file) in &files.files {
        let path = version.join(path);
        for folder in Vec::from_iter(path.ancestors().skip(1).take_while(|folder| !folder.exists())).iter().rev() {
            fs::create_dir(folder)?;
            share(folder, 0o755, files.group)?;
        }
        fs::write(&path, &file.content)?;
        chown(&path, file.owner, files.group)?;
        fs::set_permissions(&path, Permissions::from_mode(file.mode))?;
    }
    Ok(())
}

/// Links each name to the current version, and removes the links and versions that are out of date.
fn show(volume: &Path, version: &str, files: &Files) -> io::Result<()> {
    let names = top_names(files);
    let links = names.iter().map(|name| symlink(Path::new(CURRENT).join(name), volume.join(name)));
    for made in links.chain(files.mount_points.iter().map(|point| fs::create_dir_all(volume.join(point)))) {
        made.or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })?;
    }
    for entry in fs::read_dir(volume)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_ours = name.starts_with("..") || entry.file_type()?.is_symlink();
        if is_ours && !names.contains(&*name) && name != CURRENT && name != version {
            remove::all(&entry.path())?;
        }
    }
    Ok(())
}

fn top_names(files: &Files) -> BTreeSet<&str> {
    let first_parts = files.files.keys().filter_map(|path| path.components().find(|part| *part != Component::CurDir));
    first_parts.filter_map(|part| part.as_os_str().to_str()).collect()
}
