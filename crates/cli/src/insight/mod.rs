//! The commands that look into the control loops: `trace`, `why`, `loop` and `ui`.

pub mod loops;
mod trace;

use std::io::{Write, stdout};

use anyhow::Result;
use skiff_lab::Name;

use crate::clusters::{Format, print_json};
use crate::objects::{Namespace, with_api};
use crate::terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Follow the control loops: what woke each pass, what it saw, what it did and why
    Trace(trace::Options),
    /// Say why an object is as it is, down to the cause
    Why {
        /// Such as pod/web or deployment/shop
        #[arg(value_name = "KIND/NAME", required = true, num_args = 1..=2)]
        object: Vec<String>,
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
        #[command(flatten)]
        namespace: Namespace,
    },
    /// Hold a control loop, see its plans, and let it take them one by one
    #[command(subcommand)]
    Loop(loops::Command),
    /// Serve a page that shows the cluster and its loops, and print its link
    Ui {
        /// On this machine's loopback [default: any that is free]
        #[arg(long)]
        port: Option<u16>,
    },
}

impl Command {
    pub fn run(self, cluster: &Name) -> Result<()> {
        with_api(cluster, async |api| match self {
            Self::Trace(options) => trace::run(api, options).await,
            Self::Why { object, output, namespace } => {
                let (kind, key) = namespace.object(api, &object).await?;
                let finding = skiff_insight::why::why(api, &kind, &key).await?;
                if output.is_some() { print_json(&finding) } else { Ok(write!(stdout(), "{finding}")?) }
            }
            Self::Loop(command) => command.run(api).await,
            Self::Ui { port } => {
                let announce = |link: &str| {
                    terminal::tell("Open this link. Whoever has it can change the cluster, until you press Ctrl-C.");
                    Ok(writeln!(stdout(), "{link}")?)
                };
                skiff_ui::serve(cluster, api, port.unwrap_or(0), announce).await
            }
        })
    }
}

fn warn_of_silence(components: &[String]) {
    if !components.is_empty() {
        terminal::warn(format_args!("no answer from {}", components.join(", ")));
    }
}

/// As in `500ms`, `5s` or `2m`. A number alone is in seconds.
fn duration(text: &str) -> Result<std::time::Duration, String> {
    let with_unit = if text.parse::<f64>().is_ok() { format!("{text}s") } else { text.into() };
    let duration = with_unit.parse::<jiff::SignedDuration>().ok().and_then(|it| it.try_into().ok());
    duration.ok_or_else(|| "write a length of time, such as 500ms, 5s or 2m".into())
}
