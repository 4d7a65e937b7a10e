//! The volumes that skiff provisions: folders on this node. Each is made at its first use, and wiped when its
//! PersistentVolume is deleted under the policy `Delete`.
//!
//! ```text
//! volumes/NAME           the data
//! volumes/.NAME.owner    the UID of the PersistentVolume for which the folder was made
//! ```
//!
//! Users can write any PersistentVolume. So no path in one is ever wiped, and a folder only for its own owner.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind::NotFound};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use skiff_control::{BoxError, Cache, Event, LocalAction, Loop, Plan, Queue, Reporter, Runtime};
use skiff_model::storage::{HOME, NODE_FOLDER, ReclaimPolicy, VOLUME_PROTECTION, Volume, VolumePhase};
use skiff_model::{Key, Timestamp};

use crate::Machine;
use crate::pods::files::{in_background, remove};

pub fn start(control: &Runtime, machine: Arc<Machine>) {
    let volumes = control.cache_labelled(&format!("{HOME}={}", machine.name));
    control.start(Queue::following(&volumes), Wiper { volumes, machine });
}

struct Wiper {
    volumes: Cache<Volume>,
    machine: Arc<Machine>,
}

struct Observed {
    volume: Arc<Volume>,
    folder: Option<NodeFolder>,
}

impl Loop<Wipe> for Wiper {
    const NAME: &str = "node-folder";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        Ok(self.volumes.get(key).map(|volume| Observed { folder: NodeFolder::of(&volume, &self.machine), volume }))
    }

    fn compare(Observed { volume, folder }: &Observed, _: Timestamp) -> Plan<Wipe> {
        let (mut plan, meta) = (Plan::new(), &volume.metadata);
        let is_in_use = meta.has_finalizer(VOLUME_PROTECTION) || volume.status.phase == VolumePhase::Bound;
        let is_to_go = meta.is_deleting() && volume.spec.reclaim_policy == ReclaimPolicy::Delete;
        if is_to_go && !is_in_use && meta.has_finalizer(NODE_FOLDER) {
            if let Some(folder) = folder {
                plan.patch(volume, json!({}), "this fails if its policy has changed since it was seen");
                plan.local(Wipe(folder.clone()), "its volume is being deleted").on_failure(Event::warning(
                    volume,
                    "VolumeFailedDelete",
                    "cannot wipe its folder: ",
                ));
            }
            plan.patch(
                volume,
                json!({"metadata": {"finalizers": meta.finalizers_without(NODE_FOLDER)}}),
                "it is wiped",
            );
        }
        plan
    }

    fn reporter(&self) -> Reporter {
        crate::reporter(&self.machine)
    }
}

#[derive(Debug)]
struct Wipe(NodeFolder);

impl LocalAction<Wiper> for Wipe {
    async fn perform(self, _: &Wiper) -> Result<(), BoxError> {
        Ok(in_background(move || Ok(self.0.wipe()?)).await?)
    }
}

#[derive(Clone, Debug, Hash)]
pub struct NodeFolder {
    root: PathBuf,
    name: String,
    owner: String,
}

impl NodeFolder {
    /// `None` for any other sort of volume, and on a simulated node.
    pub fn of(volume: &Volume, machine: &Machine) -> Option<Self> {
        let root = machine.volume_dir.clone().filter(|_| volume.home() == Some(&machine.name))?;
        Some(Self { root, name: volume.metadata.name.clone(), owner: volume.metadata.uid.clone() })
    }

    pub fn path(&self) -> PathBuf {
        self.root.join(&self.name)
    }

    /// A pod may write there as any user, so the folder above keeps the node's own users out.
    pub fn make(&self) -> io::Result<()> {
        // Pods that share it may start together.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock();
        if self.path().try_exists()? {
            return Ok(());
        }
        // It gets its name last, so that it is never found half made.
        let draft = self.root.join(format!(".{}.new", self.name));
        DirBuilder::new().recursive(true).mode(0o700).create(&draft)?;
        fs::set_permissions(&draft, Permissions::from_mode(0o777))?;
        fs::write(self.owner_file(), &self.owner)?;
        fs::rename(draft, self.path())
    }

    fn wipe(&self) -> io::Result<()> {
        match fs::read_to_string(self.owner_file()) {
            Ok(owner) if owner == self.owner => {
                remove::all(&self.path()).and_then(|()| fs::remove_file(self.owner_file()))
            }
            Err(error) if error.kind() != NotFound => Err(error),
            _ => Ok(()),
        }
    }

    fn owner_file(&self) -> PathBuf {
        self.root.join(format!(".{}.owner", self.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_wiped_only_for_the_volume_that_it_was_made_for() {
        let root = tempfile::tempdir().unwrap();
        let folder =
            |name: &str, owner: &str| NodeFolder { root: root.path().into(), name: name.into(), owner: owner.into() };
        fs::create_dir(root.path().join("by-hand")).unwrap();
        folder("made", "first").make().unwrap();
        for later in [folder("made", "second"), folder("by-hand", "second")] {
            later.make().and_then(|()| later.wipe()).unwrap();
            assert!(later.path().exists());
        }
        folder("made", "first").wipe().unwrap();
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    }
}
