//! A cluster's kubeconfigs, and its context in the user's own.

mod edit;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, chown, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kube::config::Kubeconfig;
use skiff_control::api::Api;
use skiff_pki::Credentials;

use crate::cluster::{Cluster, KUBECONFIG, Name, PRIVATE};
use crate::home::Home;
use crate::problem;
use crate::running::refuse_if_joined;
use crate::settings::Settings;
use crate::user::User;

/// The text of the kubeconfig of a cluster's administrator.
pub fn admin_kubeconfig(name: &Name) -> Result<String> {
    let cluster = Home::find(name)?;
    refuse_if_joined(&cluster.settings()?)?;
    if cluster.owner.uid == User::current().uid {
        // Not the user's copy: they could make it name a program, which root would then run.
        return for_admin(&cluster, &cluster.settings()?);
    }
    fs::read_to_string(cluster.at(KUBECONFIG)).map_err(|error| {
        problem(
            format!("cannot read {}: {error}", cluster.path.join(KUBECONFIG).display()),
            "run this command with sudo",
        )
    })
}

pub async fn admin_api(cluster: &Cluster, settings: &Settings) -> Result<Api> {
    let file = Kubeconfig::from_yaml(&for_admin(cluster, settings)?)?;
    Ok(Api::new(skiff_control::connect_with(file).await?, "skiff"))
}

pub fn for_admin(cluster: &Cluster, settings: &Settings) -> Result<String> {
    let read =
        || anyhow::Ok((fs::read_to_string(cluster.at("pki/ca.crt"))?, Credentials::load(&cluster.at("pki"), "admin")?));
    let (authority, admin) = read().with_context(|| format!("cannot read {}/pki", cluster.path.display()))?;
    render(&cluster.name.context(), settings.server(), &authority, &admin)
}

pub fn render(name: &str, server: SocketAddr, authority: &str, client: &Credentials) -> Result<String> {
    edit::to_yaml(&client.kubeconfig(name, server, authority))
}

/// The file that `up` adds its context to: the chosen one, or else the first that kubectl reads.
pub fn target(chosen: Option<&Path>) -> Result<PathBuf> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let listed = std::env::split_paths(&listed).find(|path| !path.as_os_str().is_empty());
    let path =
        chosen.map(Path::to_owned).or(listed).map_or_else(|| User::home().map(|home| home.join(".kube/config")), Ok);
    std::path::absolute(path?).context("cannot tell where the kubeconfig is")
}

/// Refuses a file that `hand_over` would not understand, before there is anything to undo.
pub fn check(path: &Path) -> Result<()> {
    as_user(path, || if path.is_file() { edit::parse(&fs::read_to_string(path)?).map(drop) } else { Ok(()) })
}

/// Gives the invoking user the cluster: a copy of the kubeconfig in its folder, and a context in `path`.
pub fn hand_over(cluster: &Cluster, settings: &Settings, path: Option<&Path>) -> Result<()> {
    let text = for_admin(cluster, settings)?;
    if !cluster.is_complete() {
        cluster.write(KUBECONFIG, text.as_bytes(), PRIVATE)?;
    }
    if User::current().is_root() && !User::invoking().is_root() {
        chown(cluster.at(KUBECONFIG), Some(User::invoking().uid), None)?;
    }
    let ours = edit::parse(&text)?;
    path.map_or(Ok(()), |path| as_user(path, || rewrite(path, |theirs| edit::add(theirs, &ours))))
}

/// Takes the cluster's context out of every file that it was put in.
pub fn withdraw(cluster: &Cluster) -> Result<()> {
    let Ok(settings) = cluster.settings() else { return Ok(()) };
    let Ok(text) = for_admin(cluster, &settings) else { return Ok(()) };
    let ours = edit::parse(&text)?;
    let withdraw = |path: &Path| {
        let theirs = if path.is_file() { fs::read_to_string(path)? } else { String::new() };
        if edit::remove(&theirs, &ours)? == theirs { Ok(()) } else { rewrite(path, |it| edit::remove(it, &ours)) }
    };
    // One file that cannot be changed is no reason to leave the others.
    let outcomes: Vec<_> = settings.kubeconfigs.iter().map(|path| as_user(path, || withdraw(path))).collect();
    outcomes.into_iter().collect()
}

fn as_user(path: &Path, work: impl FnOnce() -> Result<()> + Send) -> Result<()> {
    User::invoking().act(work).map_err(|error| {
        let help = "mend that file or its permissions, or give `skiff up` another with --kubeconfig";
        problem(format!("cannot update {}: {error:#}", path.display()), help)
    })
}

/// Replaces a file's text whole or not at all, and keeps its owner, its mode and any link to it.
fn rewrite(path: &Path, change: impl FnOnce(&str) -> Result<String>) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let mut file = File::options().create(true).append(true).mode(PRIVATE).open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Ok(file.write_all(change("")?.as_bytes())?);
    }

    let path = path.canonicalize()?;
    let folder = path.parent().context("it is in no folder")?;
    // The lock is on the folder, since the file itself is about to be replaced.
    let lock = File::open(folder)?;
    lock.lock()?;
    let old = fs::read_to_string(&path)?;
    let new = change(&old)?;
    if new != old {
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(new.as_bytes())?;
        fchown(&draft, Some(metadata.uid()), Some(metadata.gid()))?;
        draft.as_file().set_permissions(metadata.permissions())?;
        if !old.is_empty() {
            draft.as_file().sync_all()?;
        }
        draft.persist(&path)?;
    }
    Ok(())
}
