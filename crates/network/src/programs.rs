//! Finds the machine's administrative programs, such as `nft`.

use std::ffi::OsString;
use std::process::{Command, Stdio};

/// `PATH`, and the folders that an ordinary user's lacks.
pub fn search_path() -> OsString {
    let mut path = std::env::var_os("PATH").unwrap_or("/usr/bin".into());
    path.push(":/usr/local/sbin:/usr/sbin:/sbin");
    path
}

pub(crate) fn administering(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env("PATH", search_path()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}
