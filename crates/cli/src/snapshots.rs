//! `skiff snapshot`.

use std::io::{Write, stdout};

use anyhow::Result;
use skiff_lab::{Name, snapshots};

use crate::terminal::{Steps, columns, done};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Save the objects and the volumes' data. The cluster pauses meanwhile, and nothing restarts
    Save {
        #[arg(default_value = Name::DEFAULT)]
        snapshot: Name,
        /// Replace a snapshot of that name
        #[arg(long)]
        force: bool,
    },
    /// Go back to a snapshot, and lose all that happened since
    Restore {
        #[arg(default_value = Name::DEFAULT)]
        snapshot: Name,
    },
    /// List the cluster's snapshots
    List,
    /// Remove a snapshot
    Rm { snapshot: Name },
}

impl Command {
    pub fn run(self, cluster: &Name) -> Result<()> {
        match self {
            Self::Save { snapshot, force } => {
                let steps = Steps::begin();
                snapshots::save(cluster, &snapshot, force)
                    .map(|()| steps.done(&format!("Saved the snapshot {snapshot}")))
            }
            Self::Restore { snapshot } => {
                let steps = Steps::begin();
                snapshots::restore(cluster, &snapshot, &mut |step| steps.done(step))
            }
            Self::List => {
                let rows = snapshots::list(cluster)?.into_iter().map(|(name, time)| [name, format!("{time:.0}")]);
                Ok(write!(stdout(), "{}", columns(["NAME", "SAVED"], rows))?)
            }
            Self::Rm { snapshot } => {
                snapshots::remove(cluster, &snapshot).map(|()| done(format!("Removed the snapshot {snapshot}")))
            }
        }
    }
}
