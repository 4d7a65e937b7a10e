//! `restart` and `logs --component`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Write};

use anyhow::{Context, Result};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::process::Signal;

use crate::cluster::Name;
use crate::home::Home;
use crate::orders::{Line, Order, Report};
use crate::processes::{AGENT, INIT, Role, SUPERVISOR};
use crate::running::Running;
use crate::settings::Settings;
use crate::{Progress, block_on, problem, unknown};

const OF_CLUSTER: [&str; 8] =
    [SUPERVISOR, "apiserver", "scheduler", "controller-manager", "gateway", "pasta", "fleet", "joins"];
const OF_NODE: [&str; 3] = [INIT, "containerd", AGENT];

/// Kills a component, on every node unless one is named, and returns when it has been started again.
pub fn restart(name: &Name, component: &str, node: Option<&str>, done: Progress) -> Result<()> {
    let Running { cluster, settings } = Running::lock(name)?;
    if component == SUPERVISOR {
        return Err(problem(
            "nothing would start the supervisor again",
            format!("run `{}` and `{}`", name.command("down"), name.command("up")),
        ));
    }
    let roles = roles(&settings, component, node)?;
    block_on(async {
        let mut supervisor = Line::order(&cluster, Order::Listen).await?;
        let victims: Vec<_> =
            cluster.processes()?.into_iter().filter(|process| roles.contains(&process.role)).collect();
        if victims.is_empty() {
            return Err(problem(
                format!("no such {component} runs"),
                format!("`{}` shows what does", name.command("status")),
            ));
        }
        victims.iter().for_each(|victim| victim.signal(Signal::KILL));
        let mut awaited: BTreeSet<_> = victims.into_iter().map(|victim| victim.role).collect();
        let look = |report| {
            let Report::Started(role) = report else { return None };
            awaited.take(&role).inspect(|role| done(&format!("Restarted {role}")));
            awaited.is_empty().then_some(())
        };
        supervisor.wait_for(component, look).await
    })
}

/// Copies a component's log to `out`, and with `follow` all that it gains.
pub fn logs(name: &Name, component: &str, node: Option<&str>, follow: bool, out: &mut impl Write) -> Result<()> {
    let cluster = Home::find(name)?;
    cluster.check_owner()?;
    let [role] = &*roles(&cluster.settings()?, component, node)? else {
        return Err(problem(format!("each real node has its own {component}"), "choose one with --node"));
    };
    let path = cluster.at(role.log());
    let mut log = File::open(&path).with_context(|| format!("the cluster {name} has never run {role}"))?;
    let mut changes = None;
    if follow {
        let watcher = inotify::init(CreateFlags::CLOEXEC)?;
        // A change of attributes is how an open file shows that it was deleted.
        inotify::add_watch(&watcher, &path, WatchFlags::MODIFY | WatchFlags::ATTRIB)?;
        changes = Some(File::from(watcher));
    }
    loop {
        std::io::copy(&mut log, out)?;
        out.flush()?;
        let Some(changes) = changes.as_mut().filter(|_| path.exists()) else { return Ok(()) };
        _ = changes.read(&mut [0; 1024])?;
    }
}

fn roles(settings: &Settings, component: &str, node: Option<&str>) -> Result<Vec<Role>> {
    let node = node.map(|name| settings.node(name)).transpose()?;
    match (OF_CLUSTER.contains(&component), OF_NODE.contains(&component), node) {
        (true, _, None) => Ok(vec![Role::new(None, component)]),
        (true, _, Some(_)) => Err(problem(format!("{component} is on no node"), "leave out --node")),
        (_, true, _) if node.map_or(settings.real_nodes().next().is_none(), |node| !node.is_real()) => Err(problem(
            format!("only a real node has its own {component}"),
            "simulated nodes all run in the component `fleet`",
        )),
        (_, true, Some(node)) => Ok(vec![Role::new(Some(&node.name), component)]),
        (_, true, None) => Ok(settings.real_nodes().map(|node| Role::new(Some(&node.name), component)).collect()),
        _ => Err(unknown("component", component, OF_CLUSTER.into_iter().chain(OF_NODE))),
    }
}
