//! The course's last lab, built with the tests so that they never meet an old one.

fn main() -> Result<(), impl std::fmt::Debug> {
    flock::main()
}
