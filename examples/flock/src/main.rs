//! See the library.

fn main() -> anyhow::Result<()> {
    flock::main()
}
