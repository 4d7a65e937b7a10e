//! Clusters that last only as long as one process, such as that of `skiff run`.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::fs::chown;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal};

use crate::cluster::{Cluster, Name, PRIVATE};
use crate::home::{self, Home};
use crate::processes::{Process, Role};
use crate::signals::Endings;
use crate::user::User;
use crate::{block_on, kubeconfig, stop};

/// Runs a command as the invoking user, with the cluster in its environment.
pub fn run_beside(name: &Name, words: &[OsString]) -> Result<ExitStatus> {
    let (program, arguments) = words.split_first().context("there is no command to run")?;
    let mut command = Command::new(program);
    command.args(arguments).env("KUBECONFIG", lend_kubeconfig(name)?).env("SKIFF_NAME", name.as_str());
    // It tells controller-runtime's envtest to start no API server of its own.
    command.env("USE_EXISTING_CLUSTER", "true").env("SKIFF_HOME", home::absolute()?);
    attend(|| User::spawn_for_invoker(&mut command).with_context(|| format!("cannot run {}", program.display())))
}

/// In a folder of the user's own, since kubectl puts a lock beside a kubeconfig that it changes.
fn lend_kubeconfig(name: &Name) -> Result<PathBuf> {
    let (cluster, file, user) = (Home::find(name)?, "user/kubeconfig", User::invoking());
    cluster.make_folder("user")?;
    cluster.write(file, kubeconfig::for_admin(&cluster, &cluster.settings()?)?.as_bytes(), PRIVATE)?;
    [file, "user"].into_iter().try_for_each(|path| chown(cluster.at(path), Some(user.uid), None))?;
    Ok(cluster.path.join(file))
}

/// Starts a process and waits for it. The signals that would end us are passed on to it.
pub fn attend(start: impl FnOnce() -> Result<Child>) -> Result<ExitStatus> {
    block_on(async {
        let mut endings = Endings::listen()?;
        let mut child = start()?;
        let process = Process::open(Role::new(None, "command"), child.id()).context("cannot watch the command")?;
        loop {
            tokio::select! {
                _ = process.exited() => return Ok(child.wait()?),
                signal = endings.next() => {
                    // A terminal has sent it to the command too, and a second would cut its clean-up short.
                    if signal != Signal::INT || !std::io::stdin().is_terminal() {
                        process.signal(signal);
                    }
                }
            }
        }
    })
}

/// Erases what could not destroy itself, because it was killed along with its process or the machine rebooted.
pub fn sweep(home: &Home) {
    for cluster in home.clusters().into_iter().filter(|it| it.check_owner().is_ok() && is_abandoned(it)) {
        // A failure is no fault of the cluster that is being made, and the next one tries again.
        if cluster.try_lock().is_ok_and(|locked| locked) && is_abandoned(&cluster) {
            _ = cluster.owner.act(|| block_on(stop::erase(&cluster)));
        }
    }
}

fn is_abandoned(cluster: &Cluster) -> bool {
    let is_gone = |pid: u32| {
        Pid::from_raw(pid.cast_signed())
            .is_some_and(|pid| rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH))
    };
    !cluster.has_settings() || cluster.settings().is_ok_and(|settings| settings.bound_to.is_some_and(is_gone))
}
