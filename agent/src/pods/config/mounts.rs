//! What is mounted in a container: its volumes, its `/etc/hosts`, and the file for its termination message.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use skiff_cri::api::{Mount, MountPropagation};

use super::names;
use crate::Machine;
use crate::pod::{Container, Pod, Propagation, VolumeMount};
use crate::pods::environment::Environment;
use crate::pods::files::{Folders, SubPath};
use crate::pods::history::Sandbox;
use crate::pods::{last_words, volumes};

const HOSTS: &str = "/etc/hosts";

#[derive(Default)]
pub struct Mounts {
    pub list: Vec<Mount>,
    /// To be written first, each with its text and its mode.
    files: Vec<(PathBuf, String, u32)>,
    sub_paths: Vec<SubPath>,
}

impl Mounts {
    /// How the message of a failed subPath starts.
    pub const BAD_SUB_PATH: &str = "failed to prepare subPath";

    pub fn new(
        pod: &Pod,
        container: &Container,
        run_name: &str,
        sandbox: &Sandbox,
        environment: &Environment,
        machine: &Machine,
    ) -> Result<Self, String> {
        let mut mounts = Self::default();
        let Some(folders) = Folders::of(machine, &pod.id().uid) else { return Ok(mounts) };
        for (number, mount) in container.volume_mounts.iter().enumerate() {
            let volume = pod.spec.volumes.iter().find(|volume| volume.name == mount.name);
            let volume = volume.ok_or_else(|| format!("cannot find volume {:?} to mount", mount.name))?;
            let mut source = folders.volume(volume);
            if let Some(path) = sub_path(mount, environment)? {
                let bound_at = folders.sub_path(&container.name, number);
                let label = format!("volumeMount {:?} of container {:?}", mount.name, container.name);
                let volume = std::mem::replace(&mut source, bound_at.clone());
                mounts.sub_paths.push(SubPath { volume, path, bound_at, label });
            }
            let propagation = match mount.mount_propagation {
                Propagation::None => MountPropagation::PropagationPrivate,
                Propagation::HostToContainer => MountPropagation::PropagationHostToContainer,
                Propagation::Bidirectional => MountPropagation::PropagationBidirectional,
            };
            let readonly = mount.read_only || volume.is_read_only();
            mounts.list.push(Mount { readonly, propagation: propagation.into(), ..bind(&source, &mount.mount_path) });
        }

        // Each container has its own, so that writing one disturbs none that runs.
        let hosts = names::hosts(pod, sandbox, &machine.settings);
        mounts.add_file(HOSTS, folders.disk.join(format!("{}.hosts", container.name)), hosts, 0o644);
        let message = folders.disk.join(format!("{run_name}.{}", last_words::EXTENSION));
        let place = container.termination_message_path.as_deref().unwrap_or("/dev/termination-log");
        mounts.add_file(place, message, String::new(), 0o666);
        Ok(mounts)
    }

    /// A volume that is mounted at the same place goes first.
    fn add_file(&mut self, place: &str, file: PathBuf, text: String, mode: u32) {
        if self.list.iter().all(|mount| mount.container_path != place) {
            self.list.push(bind(&file, place));
            self.files.push((file, text, mode));
        }
    }

    /// Makes what the runtime is about to mount.
    pub fn prepare(&self) -> anyhow::Result<()> {
        for (file, text, mode) in &self.files {
            let written = fs::write(file, text).and_then(|()| fs::set_permissions(file, Permissions::from_mode(*mode)));
            written.with_context(|| format!("cannot write {}", file.display()))?;
        }
        self.sub_paths
            .iter()
            .try_for_each(|it| it.bind().with_context(|| format!("{} for {}", Self::BAD_SUB_PATH, it.label)))
    }
}

/// The error does not quote the path, which may be made of a Secret.
fn sub_path(mount: &VolumeMount, environment: &Environment) -> Result<Option<PathBuf>, String> {
    let path = if mount.sub_path_expr.is_empty() {
        mount.sub_path.clone()
    } else {
        environment.expand_all(&mount.sub_path_expr)?
    };
    if !volumes::stays_inside(&path) {
        return Err(format!("the subPath of volumeMount {:?} must be relative, and must not contain '..'", mount.name));
    }
    Ok((!path.is_empty()).then(|| path.into()))
}

fn bind(source: &Path, place: &str) -> Mount {
    let container_path = Path::new("/").join(place).display().to_string();
    Mount { container_path, host_path: source.display().to_string(), ..Mount::default() }
}
