//! `up`: makes, resumes or extends a cluster, step by step. `join`, `node add` and `snapshot restore` take the same steps.

mod check;
mod files;
mod start;
mod wait;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use skiff_control::api::Api;

use crate::cluster::{Cluster, KUBECONFIG, Name, PRIVATE};
use crate::home::Home;
use crate::join::JoinOptions;
use crate::node::{Node, State};
use crate::options::UpOptions;
use crate::orders::Line;
use crate::running::{forget, refuse_if_joined};
use crate::settings::Settings;
use crate::signals::Endings;
use crate::user::User;
use crate::{Progress, block_on, checks, images, kubeconfig, problem, snapshots, stop, throwaway};

/// Returns when the nodes are Ready and pods can be made. `furnish` puts in the first objects.
pub fn up(
    name: &Name,
    options: &UpOptions,
    done: Progress,
    furnish: impl AsyncFnOnce(&Api) -> Result<()>,
) -> Result<()> {
    let home = Home::open()?;
    if options.bound_to.is_some() {
        throwaway::sweep(&home);
    }
    // Mistakes in the options come out below, unless the cluster exists and they are none for it.
    let needs_root = options.settings(name, None).is_ok_and(|fresh| fresh.needs_root());
    let cluster = claim(&home, name, if needs_root { User::current() } else { home.user })?;
    let mut up = Up::new(home, cluster)?;
    up.carry_out(async |up| {
        up.settings = options.settings(name, up.before.as_ref())?;
        if up.settings.has_control_plane() && (up.settings.bound_to.is_none() || options.kubeconfig.is_some()) {
            up.kubeconfig = Some(kubeconfig::target(options.kubeconfig.as_deref())?);
        }
        up.bring_up(done).await?;
        for image in &options.images {
            images::load(&up.cluster, &up.settings, image, &mut |name| done(&format!("Loaded {name}"))).await?;
        }
        if !options.manifests.is_empty() {
            refuse_if_joined(&up.settings)?;
            furnish(&kubeconfig::admin_api(&up.cluster, &up.settings).await?).await?;
        }
        if up.settings.has_control_plane() {
            kubeconfig::hand_over(&up.cluster, &up.settings, up.kubeconfig.as_deref())?;
        }
        up.kubeconfig
            .iter()
            .for_each(|file| done(&format!("Switched to the context {} in {}", name.context(), file.display())));
        Ok(())
    })
}

/// Gives a cluster on another machine one node on this.
pub fn join(name: &Name, options: &JoinOptions, done: Progress) -> Result<()> {
    checks::root()?;
    let home = Home::open()?;
    let cluster = claim(&home, name, User::current())?;
    let mut up = Up::new(home, cluster)?;
    if up.before.is_some() {
        let help = format!(
            "resume it with `{}`, remove it with `{}`, or use another --name",
            name.command("up"),
            name.command("destroy")
        );
        return Err(problem(format!("this machine has a cluster named {name} already"), help));
    }
    up.carry_out(async |up| {
        up.settings = options.settings()?;
        up.check_machine().await?;
        up.cluster.save(&up.settings)?;
        options.enrol(&up.cluster, &mut up.settings, done).await?;
        up.bring_up(done).await?;
        up.cluster.write(KUBECONFIG, b"# The control plane is on another machine.\n", PRIVATE)
    })
}

/// Starts what `edit` adds to the settings of a cluster that is locked.
pub fn extend(
    cluster: Cluster,
    done: Progress,
    edit: impl FnOnce(&Cluster, &mut Settings) -> Result<()>,
) -> Result<()> {
    let mut up = Up::new(Home::open()?, cluster)?;
    up.is_whole = false;
    edit(&up.cluster, &mut up.settings)?;
    up.carry_out(async |up| up.bring_up(done).await)
}

struct Up {
    home: Home,
    cluster: Cluster,
    /// `None` for a new cluster.
    before: Option<Settings>,
    settings: Settings,
    /// The user's file that is to get a context.
    kubeconfig: Option<PathBuf>,
    /// Whether we answer for all of the cluster, or only for what we add.
    is_whole: bool,
    change: Change,
}

/// What has been done to the processes so far.
#[derive(PartialEq)]
enum Change {
    None,
    /// The supervisor was told of other nodes.
    Reloaded,
    /// A new supervisor has adopted the nodes.
    Replaced,
    /// Nothing ran before.
    Started,
}

impl Up {
    fn new(home: Home, cluster: Cluster) -> Result<Self> {
        let before = cluster.is_complete().then(|| cluster.settings()).transpose()?;
        let settings = before.clone().unwrap_or_default();
        Ok(Self { home, cluster, before, settings, kubeconfig: None, is_whole: true, change: Change::None })
    }

    /// Takes the steps, and takes them back if one fails or the user interrupts.
    fn carry_out(&mut self, steps: impl AsyncFnOnce(&mut Self) -> Result<()>) -> Result<()> {
        block_on(async {
            let mut endings = Endings::listen()?;
            let outcome = tokio::select! {
                outcome = steps(self) => outcome,
                _ = endings.next() => Err(anyhow!("interrupted")),
            };
            let Err(error) = outcome else { return Ok(()) };
            Err(match self.undo().await {
                Ok(()) => error,
                Err(also) => anyhow!("{error:#}\n  and while cleaning up: {also:#}"),
            })
        })
    }

    async fn bring_up(&mut self, done: Progress<'_>) -> Result<()> {
        let notes = self.check_machine().await?;
        if let Some(snapshot) = self.settings.restoring.clone() {
            snapshots::put_back(&self.cluster, &mut self.settings, &snapshot).await?;
            self.before = Some(self.settings.clone());
            done(&format!("Put back the objects and volumes of {snapshot}"));
        }
        if self.is_whole {
            done(&format!("Checked the machine{notes}"));
        }

        let since = jiff::Timestamp::now();
        let mut supervisor = self.start_supervisor().await?;
        if self.is_whole {
            done(if self.change == Change::Reloaded { "Found it running" } else { "Started the processes" });
        }
        let (fresh, old) = self.awaited_nodes();
        if self.settings.has_control_plane() {
            let api = kubeconfig::admin_api(&self.cluster, &self.settings).await?;
            supervisor.oversee("the API server", wait::for_control_plane(&api, &self.settings)).await?;
            if self.is_whole {
                done(&format!("The API server answers at https://{}", self.settings.server()));
            }
            supervisor.oversee("the nodes", wait::for_nodes(&api, &fresh, &old, since)).await?;
            wait::label(&api, &fresh).await?;
        } else {
            wait::through_tunnel(&self.cluster, &mut supervisor, &fresh, &old, since).await?;
        }
        let ready = [fresh, old].concat();
        let simulated = ready.iter().filter(|node| !node.is_real()).count();
        match (&*ready, simulated) {
            ([], _) => {}
            ([node], 0) => done(&format!("{} is Ready", node.name)),
            ([node], _) => done(&format!("{} is Ready, and simulated", node.name)),
            (_, 0) => done(&format!("{} nodes are Ready", ready.len())),
            _ => done(&format!("{} nodes are Ready, {simulated} of them simulated", ready.len())),
        }
        Ok(())
    }

    /// Those whose agent has just been started, and those that need only be Ready.
    fn awaited_nodes(&self) -> (Vec<&Node>, Vec<&Node>) {
        let ran = self.before.iter().flat_map(|before| &before.nodes).filter(|node| node.has_power());
        let ran: BTreeSet<_> = ran.map(|node| &node.name).collect();
        let on = self.settings.nodes.iter().filter(|node| node.state == State::On);
        let (fresh, old) = on.partition(|node| self.change != Change::Reloaded || !ran.contains(&node.name));
        (fresh, if self.is_whole { old } else { Vec::new() })
    }

    fn new_nodes(&self) -> Vec<&Node> {
        let old: BTreeSet<_> = self.before.iter().flat_map(|before| &before.nodes).map(|node| &node.name).collect();
        self.settings.nodes.iter().filter(|node| !old.contains(&node.name)).collect()
    }

    async fn forget_new_nodes(&self) -> Result<()> {
        let nodes = self.new_nodes();
        if nodes.is_empty() {
            return Ok(());
        }
        let api = kubeconfig::admin_api(&self.cluster, &self.settings).await?;
        let each = stream::iter(nodes).map(|node| forget(&self.cluster, &api, &node.name).map_ok(drop));
        each.buffer_unordered(64).try_collect().await
    }

    /// Removes a new cluster and stops a resumed one. One that was running is left running.
    async fn undo(&self) -> Result<()> {
        let Some(before) = &self.before else { return stop::erase(&self.cluster).await };
        match self.change {
            Change::None => {
                let (is_halfway, up) = (self.cluster.settings()?.restoring.is_some(), self.cluster.name.command("up"));
                return if is_halfway {
                    Err(problem("the restore is half done", format!("`{up}` finishes it")))
                } else {
                    Ok(())
                };
            }
            Change::Started => return stop::stop(&self.cluster).await.and(self.cluster.save(before)),
            Change::Reloaded => Line::reload(&self.cluster, before).await?,
            Change::Replaced => self.replace_supervisor(before, None).await?,
        };
        self.forget_new_nodes().await
    }
}

/// Locks the cluster, or an empty folder for it that belongs to `owner`, and becomes its owner.
fn claim(home: &Home, name: &Name, owner: User) -> Result<Cluster> {
    loop {
        let cluster = home.claim(name, owner)?;
        let is_fresh = cluster.owner.uid == owner.uid && fs::read_dir(cluster.at("."))?.next().is_none();
        if is_fresh || cluster.is_complete() {
            cluster.owner.assume()?;
            return Ok(cluster);
        }
        // What a killed first `up` left was never handed to anyone.
        cluster.owner.act(|| block_on(stop::erase(&cluster)))?;
    }
}
