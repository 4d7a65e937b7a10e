//! `skiff image`.

use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::Result;
use skiff_lab::Name;

use crate::terminal::{Steps, done, tell};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Put images on every node, now and later, and print the names that pods must use
    Load {
        /// A Docker or OCI archive, or the name of an image in your Docker or Podman
        #[arg(required = true, value_name = "IMAGE")]
        sources: Vec<PathBuf>,
    },
    /// Empty the cache of downloads that all clusters share. Nodes keep their images
    Prune,
}

impl Command {
    pub fn run(self, cluster: &Name) -> Result<()> {
        match self {
            Self::Load { sources } => {
                let steps = Steps::begin();
                skiff_lab::load_images(cluster, &sources, &mut |image| steps.aside(|| announce(image)))
            }
            Self::Prune => skiff_lab::prune_images()
                .map(|bytes| done(format!("Dropped {} from the cache", indicatif::DecimalBytes(bytes)))),
        }
    }
}

fn announce(image: &str) {
    // The other images are loaded even if nobody reads this.
    let _ = writeln!(stdout(), "{image}");
    if image.ends_with(":latest") {
        tell("note: a pod pulls a :latest image even if it is loaded, unless it sets imagePullPolicy: IfNotPresent");
    }
}
