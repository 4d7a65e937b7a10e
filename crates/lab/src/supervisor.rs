//! The process that starts all others of a cluster, and starts again any that ends.
//!
//! It holds the API server's sockets, so a client that calls during a restart waits instead of being refused.

mod control_plane;
mod fleet;
mod hold;
mod hub;
mod node;
mod ports;
mod relay;
mod restarts;
mod roster;

use std::cell::{OnceCell, RefCell};
use std::convert::Infallible;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result};
use skiff_network::Netlink;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixListener;
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{LocalSet, spawn_local};

use self::hub::Hub;
pub(crate) use self::hub::{BRIDGE, tunnel_link};
pub(crate) use self::relay::name_servers;
pub(crate) use self::restarts::{RESTARTS, Restarts};
use self::roster::Roster;
use crate::cluster::{Name, SETTINGS, SOCKETS};
use crate::node::Node;
use crate::orders::{self, Order, Report};
use crate::processes::{Process, Role, SKIFF, SUPERVISOR};
use crate::settings::{Place, Settings};
use crate::stop::stop_the_rest;
use crate::user::User;

const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];

#[derive(clap::Args, Debug)]
pub struct Options {
    id: String,
    cluster_name: Name,
}

/// Starts in the cluster's folder, with the API server's loopback socket as standard input, and the line to `up` as
/// standard output. Runs until SIGTERM.
pub fn main(Options { id, cluster_name }: Options) -> Result<()> {
    rustix::process::setsid().context("only `skiff up` can start a supervisor")?;
    // Files that a node makes get the modes that their makers ask for, whatever the user's habit.
    rustix::process::umask(0o022.into());
    // Our allocator turns huge pages off, and containers would inherit that.
    rustix::thread::disable_transparent_huge_pages(false)?;
    let settings = Settings::read(Path::new(SETTINGS))?;
    let listeners = vec![UnixStream::from(std::io::stdout().as_fd().try_clone_to_owned()?)].into();
    let (nodes, hub, tunnel_end, fleet, restarts) = Default::default();
    // Each of its tasks refers to it for as long as the process lives.
    let supervisor =
        &*Box::leak(Box::new(Supervisor { id, settings, nodes, hub, tunnel_end, fleet, restarts, listeners }));
    crate::block_on(async {
        let (mut terminate, duties) = (signal(SignalKind::terminate())?, LocalSet::new());
        supervisor.settings.bound_to.map(|pid| duties.spawn_local(supervisor.end_with(pid, cluster_name)));
        tokio::select! {
            Err(error) = duties.run_until(supervisor.run()) => supervisor.report(&Report::Failed(format!("{error:#}"))),
            _ = terminate.recv() => {}
        }
        drop(duties);
        _ = supervisor.leave_tunnel().await;
        stop_the_rest(&supervisor.id, User::current()).await
    })
}

struct Supervisor {
    id: String,
    /// As they were at the start. A change to anything but the nodes and the door takes a new supervisor.
    settings: Settings,
    /// As they are wanted now.
    nodes: RefCell<Vec<Node>>,
    hub: OnceCell<Hub>,
    /// On a joined machine, the namespace that has the link to the hub.
    tunnel_end: RefCell<Option<Netlink>>,
    fleet: fleet::Fleet,
    restarts: RefCell<Vec<Restarts>>,
    /// The commands that hear the reports.
    listeners: RefCell<Vec<UnixStream>>,
}

impl Supervisor {
    async fn run(&'static self) -> Result<Infallible> {
        [orders::SOCKET, RESTARTS].into_iter().for_each(|left_over| _ = std::fs::remove_file(left_over));
        // A component that is no longer started would otherwise count as one that does not answer.
        let sockets = std::fs::read_dir(SOCKETS).into_iter().flatten().flatten().map(|entry| entry.path());
        sockets.filter(|path| UnixStream::connect(path).is_err()).for_each(|dead| _ = std::fs::remove_file(dead));
        let callers = UnixListener::bind(orders::SOCKET)?;
        if self.settings.place == Place::Hub {
            _ = self.hub.set(Hub::build(self).await?);
        }
        if self.settings.has_control_plane() {
            self.start_control_plane()?;
        }
        self.open_ports()?;
        let mut roster = Roster::default();
        roster.follow_nodes(self, self.settings.nodes.clone()).await?;
        // The machine may have another address by now, which is no reason to stay down.
        roster.follow_door(self, self.settings.door).await.unwrap_or_else(|error| log(&format!("{error:#}")));

        loop {
            let caller = callers.accept().await?.0;
            self.obey(caller, &mut roster).await.unwrap_or_else(|error| log(&format!("a command hung up: {error:#}")));
        }
    }

    async fn obey(&'static self, mut caller: tokio::net::UnixStream, roster: &mut Roster) -> Result<()> {
        let mut order = String::new();
        BufReader::new(&mut caller).read_line(&mut order).await?;
        let (outcome, held) = match serde_json::from_str(&order)? {
            Order::Reload => (self.reload(roster).await, None),
            Order::Listen => (Ok(()), None),
            Order::Hold => self.hold().await.map_or_else(|error| (Err(error), None), |held| (Ok(()), Some(held))),
        };
        let caller = caller.into_std()?;
        tell(&caller, &Report::Answer(outcome.map_err(|error| format!("{error:#}"))))?;
        match held {
            Some(held) => held.until_hang_up(caller.try_into()?).await,
            None => self.listeners.borrow_mut().push(caller),
        }
        Ok(())
    }

    async fn reload(&'static self, roster: &mut Roster) -> Result<()> {
        let Settings { nodes, door, .. } = Settings::read(Path::new(SETTINGS))?;
        roster.follow_nodes(self, nodes).await?;
        roster.follow_door(self, door).await?;
        self.fleet.settled().await
    }

    /// The `destroy` that this starts ends us too.
    async fn end_with(&self, pid: u32, cluster: Name) {
        let role = Role::new(None, SUPERVISOR);
        if let Some(owner) = Process::open(role.clone(), pid) {
            _ = owner.exited().await;
        }
        let destroy = || {
            let log = std::fs::File::options().append(true).open(role.log())?;
            Command::new(SKIFF)
                .args(["destroy", "--name", cluster.as_str()])
                .stdin(log.try_clone()?)
                .stdout(log)
                .spawn()
        };
        destroy().map_or_else(|error| log(&format!("cannot destroy the cluster: {error}")), drop);
    }

    /// A command that runs one of skiff's own components, which never talk through a proxy.
    fn skiff(&self, role: &Role) -> Result<Command> {
        let mut command = self.command(role, SKIFF)?;
        for variable in PROXY_VARIABLES {
            command.env_remove(variable);
        }
        // An agent has a port, and serves its metrics and its trace there.
        command.envs(role.node.is_none().then(|| ("SKIFF_SOCKET", format!("{SOCKETS}/{}", role.component))));
        command.arg(&role.component);
        Ok(command)
    }

    fn command(&self, role: &Role, program: impl AsRef<Path>) -> Result<Command> {
        role.command(&self.id, Path::new("."), program)
    }

    /// Tells every command that still listens, and the log too if it is a failure.
    fn report(&self, report: &Report) {
        if let Report::Failed(why) = report {
            log(why);
        }
        self.listeners.borrow_mut().retain(|listener| tell(listener, report).is_ok());
    }
}

fn tell(mut listener: &UnixStream, report: &Report) -> std::io::Result<()> {
    listener.set_nonblocking(true)?;
    listener.write_all(format!("{}\n", serde_json::json!(report)).as_bytes())
}

fn log(line: &str) {
    let _ = writeln!(std::io::stderr(), "{:.3} {line}", jiff::Timestamp::now());
}

/// Work that can be called off.
struct Duty(tokio::task::JoinHandle<()>);

impl Duty {
    fn start<T>(work: impl Future<Output = T> + 'static) -> Self {
        Self(spawn_local(async { drop(work.await) }))
    }

    /// Returns when it has let go of all that it held.
    async fn end(self) {
        self.0.abort();
        _ = self.0.await;
    }
}
