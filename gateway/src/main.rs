//! The gateway as a program of its own.

use clap::Parser;

fn main() -> anyhow::Result<()> {
    skiff_gateway::main(skiff_gateway::Options::parse())
}
