//! The subcommands that make, show and remove clusters.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, anyhow};
use clap::{Subcommand, ValueEnum};
use skiff_apiserver::AuditPolicy;
use skiff_lab::{Name, UpOptions};

use crate::tell;

#[derive(Subcommand)]
pub enum Command {
    /// Create or resume a cluster, and wait until its nodes are Ready
    Up(UpOptions),
    /// Stop a cluster, and keep its data
    Down,
    /// Stop a cluster, and remove everything of it
    Destroy,
    /// Show a cluster and its processes
    Status {
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
    },
    /// Print the kubeconfig of a cluster's administrator
    Kubeconfig,
    /// Work with the images on a cluster's nodes
    #[command(subcommand)]
    Image(ImageCommand),
}

#[derive(Subcommand)]
pub enum ImageCommand {
    /// Load Docker or OCI archives onto every node, and print the names that pods must use
    Load {
        #[arg(required = true, value_name = "ARCHIVE")]
        archives: Vec<PathBuf>,
    },
}

#[derive(Clone, ValueEnum)]
pub enum Format {
    Json,
}

impl Command {
    pub fn run(self, name: &Name) -> Result<()> {
        match self {
            Self::Up(options) => {
                if let Some(policy) = options.audit_policy.as_ref().filter(|policy| !policy.is_empty()) {
                    AuditPolicy::parse(policy.as_bytes())
                        .map_err(|why| anyhow!("cannot use the audit policy: {why}"))?;
                }
                let started = Instant::now();
                skiff_lab::up(name, &options, &mut |step| {
                    tell(format!("✓ {:5.2}s  {step}", started.elapsed().as_secs_f64()))
                })?;
            }
            Self::Down => {
                skiff_lab::down(name)?;
                tell(format!("✓ Stopped the cluster {name}; `{}` resumes it", name.command("up")));
            }
            Self::Destroy => match skiff_lab::destroy(name)? {
                true => tell(format!("✓ Destroyed the cluster {name}")),
                false => tell(format!("There is no cluster named {name}")),
            },
            Self::Status { output: None } => write!(stdout(), "{}", skiff_lab::status(name)?)?,
            Self::Status { output: Some(Format::Json) } => {
                writeln!(stdout(), "{}", serde_json::to_string_pretty(&skiff_lab::status(name)?)?)?;
            }
            Self::Kubeconfig => write!(stdout(), "{}", skiff_lab::admin_kubeconfig(name)?)?,
            Self::Image(ImageCommand::Load { archives }) => skiff_lab::load_images(name, &archives, &mut announce)?,
        }
        Ok(())
    }
}

fn announce(image: &str) {
    // The other archives are loaded even if nobody reads this.
    let _ = writeln!(stdout(), "{image}");
    if image.ends_with(":latest") {
        tell("note: a pod pulls a :latest image even if it is loaded, unless it sets imagePullPolicy: IfNotPresent");
    }
}
