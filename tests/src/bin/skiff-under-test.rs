//! `skiff` itself. Cargo builds only a package's own programs for its tests, and a stale one would test nothing.

fn main() -> std::process::ExitCode {
    skiff::main()
}
