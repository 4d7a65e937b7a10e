//! Takes an image by name from a Docker or Podman on this machine.

use std::io::Read;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::archive::in_full;
use crate::user::User;
use crate::{machine, problem};

type Spawn = fn(&mut Command) -> Result<Child>;

/// Gives `read` the archive. The user's own engines come first, since without root each user has other images.
pub fn save<T>(name: &str, read: impl FnOnce(&mut dyn Read) -> Result<T>) -> Result<T> {
    let as_either: [Spawn; 2] = [User::spawn_for_invoker, |command| Ok(command.spawn()?)];
    let spawns = &as_either[..if User::invoking().uid == User::current().uid { 1 } else { 2 }];
    let is_name = in_full(name).is_ok();
    let engines: Vec<_> = ["docker", "podman"].into_iter().filter_map(|it| machine::program(it).ok()).collect();
    // Docker would save every tag of a name that has none.
    let name = if name.rsplit('/').next().is_some_and(|last| last.contains(':')) {
        name.into()
    } else {
        format!("{name}:latest")
    };

    let mut complaints = String::new();
    for (spawn, engine) in spawns.iter().filter(|_| is_name).flat_map(|spawn| engines.iter().map(move |it| (spawn, it)))
    {
        let run = |words: [&str; 3], errors: fn() -> Stdio| {
            spawn(Command::new(engine).args(words).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(errors()))
        };
        let inspection = run(["image", "inspect", &name], Stdio::piped)?.wait_with_output()?;
        if !inspection.status.success() {
            let said = String::from_utf8_lossy(&inspection.stderr);
            complaints += &format!("\n  {}: {}", engine.display(), said.trim().lines().last().unwrap_or_default());
            continue;
        }
        let mut saving = run(["image", "save", &name], Stdio::inherit)?;
        let mut archive = saving.stdout.take().context("it has no output")?;
        let outcome =
            read(&mut archive).and_then(|it| Ok(std::io::copy(&mut archive, &mut std::io::sink()).map(|_| it)?));
        drop(archive);
        let status = saving.wait()?;
        let outcome = outcome?;
        ensure!(status.success(), "{} could not save it", engine.display());
        return Ok(outcome);
    }
    let what = format!("there is no such file, and no Docker or Podman here has such an image{complaints}");
    Err(problem(what, "give the path of an archive, or a name that `docker images` or `podman images` shows"))
}
