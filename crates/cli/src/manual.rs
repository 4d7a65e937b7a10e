//! Shell completions and manual pages, made from the same definitions as `--help`.

use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;

use crate::Arguments;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the script by which a shell completes skiff's commands
    Completion { shell: clap_complete::Shell },
    /// Write a manual page for each command
    Manual {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Completion { shell } => {
                // It would panic on a closed pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "skiff", &mut script);
                Ok(stdout().write_all(&script)?)
            }
            Self::Manual { folder } => std::fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(Arguments::command(), &folder))
                .with_context(|| format!("cannot write in {}", folder.display())),
        }
    }
}
