//! The scheduler as a program of its own.

fn main() -> anyhow::Result<()> {
    skiff_scheduler::main(clap::Parser::parse())
}
