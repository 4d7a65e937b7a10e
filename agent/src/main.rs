//! The agent as a program of its own.

fn main() -> anyhow::Result<()> {
    skiff_agent::main(clap::Parser::parse())
}
