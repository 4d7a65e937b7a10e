//! The controller manager as a program of its own.

fn main() -> anyhow::Result<()> {
    skiff_controller_manager::main(clap::Parser::parse())
}
