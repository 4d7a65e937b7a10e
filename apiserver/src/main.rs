//! The API server as a program of its own.

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> anyhow::Result<()> {
    skiff_apiserver::main(skiff_apiserver::Options::parse())
}
