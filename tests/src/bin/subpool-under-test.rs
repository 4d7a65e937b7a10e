//! The example operator, built with the tests so that they never meet an old one.

fn main() -> Result<(), impl std::fmt::Debug> {
    subpool_operator::main(clap::Parser::parse())
}
