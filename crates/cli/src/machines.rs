//! The subcommands for clusters that go beyond one lab: joining, and running the components by hand.

use std::io::{Write, stdout};
use std::net::Ipv4Addr;

use anyhow::Result;
use jiff::SignedDuration;
use skiff_lab::{JoinOptions, Name, credentials, tokens};

use crate::terminal::{Steps, columns, done};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Invite other machines into a cluster
    #[command(subcommand)]
    Token(TokenCommand),
    /// Make this machine a node of a cluster on another, by the command that `skiff token create` printed
    Join(JoinOptions),
    /// Write the files with which the components run by hand or under systemd, on this machine's own containerd
    Prepare(credentials::Options),
}

#[derive(clap::Subcommand)]
pub enum TokenCommand {
    /// Print a command by which another machine joins. Until the token expires, the network can reach the API server
    Create {
        /// How long the token is good, such as 10m or 24h
        #[arg(long, default_value = "1h", value_parser = life)]
        ttl: SignedDuration,
        /// Where other machines reach this one [default: its address on the default route]
        #[arg(long)]
        address: Option<Ipv4Addr>,
    },
    /// List the tokens that are good
    List,
    /// Withdraw a token. The machines that have joined by it stay
    Rm { token: String },
}

fn life(text: &str) -> Result<SignedDuration, &'static str> {
    text.parse().ok().filter(|it: &SignedDuration| it.as_secs() > 0).ok_or("write a time such as 30s, 10m or 24h")
}

impl Command {
    pub fn run(self, cluster: &Name) -> Result<()> {
        match self {
            Self::Token(TokenCommand::Create { ttl, address }) => {
                let command = tokens::create(cluster, ttl, address)?;
                done(format!("Run this on another machine within {ttl:#}. Whoever has it can add nodes."));
                writeln!(stdout(), "{command}")?;
            }
            Self::Token(TokenCommand::List) => {
                let row = |it: tokens::Token| [it.id, it.expires.map_or("never".into(), |time| time.to_string())];
                write!(stdout(), "{}", columns(["ID", "EXPIRES"], tokens::list(cluster)?.into_iter().map(row)))?;
            }
            Self::Token(TokenCommand::Rm { token }) => {
                tokens::remove(cluster, &token).map(|()| done("Withdrew the token"))?
            }
            Self::Join(options) => {
                let steps = Steps::begin();
                skiff_lab::join(cluster, &options, &mut |step| steps.done(step))?;
            }
            Self::Prepare(options) => {
                credentials::prepare(&options).map(|()| done(format!("Filled {}", options.folder.display())))?
            }
        }
        Ok(())
    }
}
