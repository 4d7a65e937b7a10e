//! `skiff node`.

use std::ffi::OsString;
use std::io::{Write, stdout};
use std::process::ExitStatus;

use anyhow::Result;
use skiff_lab::{Cut, Name, NodeOptions, nodes};

use crate::terminal::{Steps, done};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a node, wait until it is Ready, and print its name
    Add(NodeOptions),
    /// Cut a node's power: nothing on it gets to finish, and nobody is told
    Stop { node: String },
    /// Boot a stopped node, and wait until it is Ready
    Start { node: String },
    /// Cut a node off. Its containers run on
    Partition {
        node: String,
        #[arg(long, value_name = "WHAT", default_value = "everything")]
        from: Cut,
    },
    /// End a node's partition
    Heal { node: String },
    /// Remove a node and its disk, without draining it
    Rm {
        node: String,
        /// Even if it holds persistent volumes
        #[arg(long)]
        force: bool,
    },
    /// Run your shell, or a command, inside a node
    Shell {
        node: String,
        #[arg(last = true, value_name = "COMMAND")]
        words: Vec<OsString>,
    },
    /// Print the path of a node's containerd socket, for ctr and crictl
    Socket { node: String },
}

impl Command {
    pub fn run(self, cluster: &Name) -> Result<ExitStatus> {
        match self {
            Self::Add(options) => {
                let steps = Steps::begin();
                let name = nodes::add(cluster, options, &mut |step| steps.done(step))?;
                steps.aside(|| writeln!(stdout(), "{name}"))?;
            }
            Self::Stop { node } => nodes::stop(cluster, &node).map(|()| done(format!("{node} is without power")))?,
            Self::Start { node } => {
                let steps = Steps::begin();
                nodes::start(cluster, &node, &mut |step| steps.done(step))?;
            }
            Self::Partition { node, from } => {
                nodes::partition(cluster, &node, from)?;
                done(format!("Cut {node} off from {from}"));
            }
            Self::Heal { node } => nodes::heal(cluster, &node).map(|()| done(format!("{node} is connected")))?,
            Self::Rm { node, force } => {
                nodes::remove(cluster, &node, force).map(|()| done(format!("Removed {node}")))?
            }
            Self::Shell { node, words } => return nodes::shell(cluster, &node, &words),
            Self::Socket { node } => writeln!(stdout(), "{}", nodes::socket(cluster, &node)?.display())?,
        }
        Ok(ExitStatus::default())
    }
}
