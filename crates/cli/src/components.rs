//! The hidden subcommands by which `skiff up` runs this same program as each of a cluster's processes.

use std::ffi::CStr;

use anyhow::Result;
use clap::Parser;
use skiff_lab::{joins, node_init, supervisor};

#[derive(Parser)]
#[command(name = "skiff", bin_name = "skiff")]
pub enum Command {
    #[command(hide = true)]
    Apiserver(skiff_apiserver::Options),
    #[command(hide = true)]
    Scheduler(skiff_scheduler::Options),
    #[command(hide = true)]
    ControllerManager(skiff_controller_manager::Options),
    #[command(hide = true)]
    Agent(Box<skiff_agent::Options>),
    #[command(hide = true)]
    Fleet(skiff_agent::fleet::Options),
    #[command(hide = true)]
    Gateway(skiff_gateway::Options),
    #[command(hide = true)]
    Joins(joins::Options),
    #[command(hide = true)]
    Supervisor(supervisor::Options),
    #[command(hide = true)]
    Init(node_init::Options),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Apiserver(options) => run_as(c"skiff-apiserver", skiff_apiserver::main, options),
            Self::Scheduler(options) => run_as(c"skiff-scheduler", skiff_scheduler::main, options),
            Self::ControllerManager(options) => run_as(c"skiff-control", skiff_controller_manager::main, options),
            Self::Agent(options) => run_as(c"skiff-agent", skiff_agent::main, *options),
            Self::Fleet(options) => run_as(c"skiff-fleet", skiff_agent::fleet::main, options),
            Self::Gateway(options) => run_as(c"skiff-gateway", skiff_gateway::main, options),
            Self::Joins(options) => run_as(c"skiff-joins", joins::main, options),
            Self::Supervisor(options) => run_as(c"skiff-supervise", supervisor::main, options),
            Self::Init(options) => run_as(c"skiff-init", node_init::main, options),
        }
    }
}

/// `name` is what `top` shows, in 15 characters at most.
fn run_as<Options>(name: &CStr, main: fn(Options) -> Result<()>, options: Options) -> Result<()> {
    rustix::thread::set_name(name)?;
    main(options)
}
