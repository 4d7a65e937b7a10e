//! The operator's process.

fn main() -> anyhow::Result<()> {
    subpool_operator::main(clap::Parser::parse())
}
