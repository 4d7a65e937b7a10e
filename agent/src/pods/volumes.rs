//! What each of a pod's volumes should hold.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;

use super::claims::{self, Persistent};
use super::objects::{Objects, Sort};
use super::{cgroup, downward};
use crate::Machine;
use crate::pod::{HostPath, Item, Pod, Projection, Selection, Token, Volume};

/// A token is replaced when this share of its life has passed, or after a day.
const RENEWAL_PERCENT: i64 = 80;

#[derive(Clone, Hash)]
pub enum Contents {
    /// In memory if it has a size.
    Empty {
        memory_bytes: Option<i64>,
        group: Option<u32>,
    },
    Host(HostPath),
    Persistent(Persistent),
    Files(Files),
}

#[derive(Clone, Default, Hash)]
pub struct Files {
    pub files: BTreeMap<PathBuf, File>,
    /// Each is to be fetched into the file that it names.
    pub tokens: Vec<Token>,
    pub account: String,
    pub group: Option<u32>,
    /// Where other volumes are mounted inside this one. The runtime could not make these, as it is read-only.
    pub mount_points: Vec<PathBuf>,
}

#[derive(Clone, Default, Hash)]
pub struct File {
    pub content: Bytes,
    pub mode: u32,
    pub owner: Option<u32>,
}

/// The error says what is missing.
pub fn contents(pod: &Pod, volume: &Volume, objects: &Objects, machine: &Machine) -> Result<Contents, String> {
    let group = pod.spec.security_context.fs_group;
    if let Some(host_path) = &volume.host_path {
        return Ok(Contents::Host(host_path.clone()));
    }
    if let Some(claim) = volume.claim(&pod.metadata.name) {
        return claims::resolve(pod, volume, &claim, objects, machine).map(Contents::Persistent);
    }
    if !volume.is_projected() {
        let bounds =
            [volume.empty_dir.size_limit.units(), cgroup::memory_limit(&pod.spec), machine.amount_of("memory").units()];
        let size = bounds.into_iter().filter(|bytes| *bytes > 0).min();
        return Ok(Contents::Empty { memory_bytes: size.filter(|_| volume.empty_dir.medium == "Memory"), group });
    }

    let account = pod.spec.service_account_name.clone();
    let mut all = Files { account, group, mount_points: mount_points(pod, volume), ..Files::default() };
    for projection in volume.projections() {
        for (item, content) in items(pod, projection, objects, machine)? {
            all.add(&item.path, File { content, mode: item.mode.unwrap_or(volume.default_mode()), owner: None })?;
        }
        if let Some(token) = &projection.service_account_token {
            // Where it is known who will read the token, nobody else may.
            let owner = only_user(pod);
            let mode = if owner.or(group).is_some() { 0o600 } else { volume.default_mode() };
            all.add(&token.path, File { content: Bytes::new(), mode, owner })?;
            all.tokens.push(token.clone());
        }
    }
    Ok(Contents::Files(all))
}

impl Files {
    fn add(&mut self, path: &str, mut file: File) -> Result<(), String> {
        // Names that start with two dots are kept for the swap of one version for the next.
        if !stays_inside(path)
            || Path::new(path).file_name().is_none()
            || path.trim_start_matches("./").starts_with("..")
        {
            return Err(format!("the path {path:?} must be relative, and must not contain or start with '..'"));
        }
        file.mode = file.mode & 0o777 | self.group.map_or(0, |_| 0o440);
        self.files.insert(path.into(), file);
        Ok(())
    }

    pub fn good_for_seconds(&self) -> Option<i64> {
        self.tokens.iter().map(|token| (token.lifetime_seconds() / 100 * RENEWAL_PERCENT).min(24 * 60 * 60)).min()
    }
}

pub fn failure(volume: &str, why: &str) -> String {
    format!("MountVolume.SetUp failed for volume {volume:?} : {why}")
}

/// By its spelling alone. Symbolic links are the business of whoever opens it.
pub fn stays_inside(path: &str) -> bool {
    Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

fn items(
    pod: &Pod,
    projection: &Projection,
    objects: &Objects,
    machine: &Machine,
) -> Result<Vec<(Item, Bytes)>, String> {
    let tell = |item: &Item| {
        let text = match (&item.field_ref, &item.resource_field_ref) {
            (Some(field), _) => downward::field(pod, &field.field_path, None, machine),
            (_, Some(asked)) => downward::resource(pod, None, asked, machine)?,
            _ => String::new(),
        };
        Ok((item.clone(), text.into()))
    };
    match projection {
        Projection { config_map: Some(selection), .. } => select(Sort::ConfigMap, selection, objects),
        Projection { secret: Some(selection), .. } => select(Sort::Secret, selection, objects),
        Projection { downward_api: Some(selection), .. } => selection.items.iter().map(tell).collect(),
        _ => Ok(vec![]),
    }
}

fn select(
    sort: Sort,
    Selection { name, items, optional, .. }: &Selection,
    objects: &Objects,
) -> Result<Vec<(Item, Bytes)>, String> {
    let Some(data) = objects.data(sort, name, *optional)? else { return Ok(vec![]) };
    if items.is_empty() {
        return Ok(data
            .iter()
            .map(|(key, value)| (Item { path: key.clone(), ..Item::default() }, value.clone()))
            .collect());
    }
    match (items.iter().find(|item| !optional && !data.contains_key(&item.key)), sort) {
        (Some(item), Sort::ConfigMap) => Err(format!("configmap references non-existent config key: {}", item.key)),
        (Some(item), Sort::Secret) => Err(format!("references non-existent secret key: {}", item.key)),
        (None, _) => Ok(items.iter().filter_map(|item| Some((item.clone(), data.get(&item.key)?.clone()))).collect()),
    }
}

/// The user as whom every container runs, if there is one.
fn only_user(pod: &Pod) -> Option<u32> {
    let mut users =
        pod.spec.own_containers().map(|it| it.security_context.run_as_user.or(pod.spec.security_context.run_as_user));
    let first = users.next()?;
    first.filter(|_| users.all(|user| user == first))
}

fn mount_points(pod: &Pod, volume: &Volume) -> Vec<PathBuf> {
    let mut points = Vec::new();
    for container in pod.spec.all_containers() {
        let mounts = || container.volume_mounts.iter();
        for outer in
            mounts().filter(|it| it.name == volume.name && it.sub_path.is_empty() && it.sub_path_expr.is_empty())
        {
            let inner = mounts().filter(|mount| stays_inside(mount.mount_path.trim_start_matches('/')));
            let inner = inner.filter_map(|mount| Path::new(&mount.mount_path).strip_prefix(&outer.mount_path).ok());
            points.extend(inner.filter(|path| path.is_relative() && path.file_name().is_some()).map(Path::to_owned));
        }
    }
    points
}
