//! The one program that users install.

fn main() -> std::process::ExitCode {
    skiff::main()
}
