//! The loop over a node's pods, and what it observes of each.
//!
//! - **Observe**, here: the spec, the [`history`] that the runtime holds, the [`objects`] that the pod refers to, and
//!   the [`efforts`] that are under way, with what probes have found.
//! - **Compare**, in [`decide`] and [`status`]: pure functions, helped by [`config`] and [`volumes`].
//! - **Act**, in [`work`]: calls to the runtime, [`files`] and [`probes`], all in the background.

mod admission;
mod cgroup;
mod claims;
mod config;
mod credentials;
mod decide;
mod downward;
mod efforts;
mod environment;
mod fate;
pub mod files;
mod fixture;
mod handlers;
pub mod history;
mod last_words;
mod neighbours;
mod objects;
mod probes;
mod resize;
mod settings;
mod statics;
mod status;
#[cfg(test)]
mod tests;
mod turns;
mod volumes;
mod work;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skiff_control::{BoxError, Cache, Cause, Loop, Plan, Queue, Reporter};
use skiff_cri::api::Image;
use skiff_cri::{Change, PodId, Runtime};
use skiff_model::{Key, Kind, Timestamp};
use skiff_network::policy::Policies;
use tokio::sync::watch;

use self::admission::Arrival;
use self::efforts::{Efforts, Workshop};
pub use self::files::Folders;
use self::history::History;
use self::neighbours::Neighbours;
use self::objects::{Library, Objects};
pub use self::settings::Settings;
use self::statics::Statics;
pub use self::turns::Turns;
use self::work::Task;
use crate::Machine;
use crate::node::{self, Node};
use crate::pod::{Pod, Verdict};
use crate::pressure::Resource;

/// Clones share everything.
#[derive(Clone)]
pub struct Pods {
    pub cache: Cache<Pod>,
    pub machine: Arc<Machine>,
    /// Changes whenever a container may have ended.
    pub exits: watch::Sender<()>,
    /// What the node's conditions say that it is short of.
    pub pressures: watch::Sender<Vec<Resource>>,
    nodes: Cache<Node>,
    runtime: Arc<dyn Runtime>,
    control: skiff_control::Runtime,
    queue: Queue<PodId>,
    workshop: Workshop,
    library: Arc<Library>,
    statics: Statics,
    /// `None` if the node has no network.
    policies: Option<Policies>,
}

pub struct Observed {
    id: PodId,
    /// `None` if the node holds what is left of a pod that is gone.
    pod: Option<Arc<Pod>>,
    history: History,
    /// Of the images that the pod is waiting for, those that the node has.
    images: BTreeMap<String, Image>,
    /// `None` until the API server has said what there is.
    objects: Option<Objects>,
    efforts: Efforts,
    neighbours: Neighbours,
    /// `None` once the node has begun the pod.
    arrival: Option<Arrival>,
    /// Whether its volumes, its cgroup or its host ports may be there.
    has_fixtures: bool,
    node_counts_as_lost: bool,
    machine: Arc<Machine>,
}

impl Pods {
    pub fn start(control: &skiff_control::Runtime, runtime: Arc<dyn Runtime>, machine: Arc<Machine>) -> Self {
        let cache = control.cache_where(&format!("spec.nodeName={}", machine.name));
        let queue = Queue::default();
        queue.follow(&cache, |pod: &Pod| [pod.id()]);
        let statics = Statics::start(control, &cache, &queue, &machine);
        let library = Arc::new(Library::new(control, &queue));
        let (exits, pressures, workshop) = Default::default();
        let policies = crate::network::start(control, &machine);
        let pods = Self {
            cache,
            nodes: node::own(control, &machine),
            machine,
            exits,
            pressures,
            runtime,
            control: control.clone(),
            queue,
            workshop,
            library,
            statics,
            policies,
        };
        let (cache, queue) = (pods.cache.clone(), pods.queue.clone());
        pods.nodes.on_change(move |change| {
            if change.old.as_ref().is_some_and(|old| old.counts_as_lost())
                && !change.keeps(|_, new| new.counts_as_lost())
            {
                cache.all().iter().for_each(|pod| queue.mark(pod.id(), || Cause::other("the node is heard again")));
            }
        });
        // Static pods do not wait for the API server. All others are passed over until it has answered.
        control.start_at_once(pods.queue.clone(), pods.clone());
        let informed = pods.clone();
        control.spawn(async move {
            informed.control.filled(&Kind::POD).await;
            informed.mark_all(informed.runtime.pods().await.unwrap_or_default());
        });
        pods
    }

    pub fn hear(&self, change: Change) {
        match change {
            Change::Exited(pod) => {
                self.queue.mark(pod, || Cause::other("a container exited"));
                self.exits.send_replace(());
            }
            Change::Images => {
                for pod in self.all().filter(|pod| !pod.status.is_final() && !pod.status.conditions.is_true("Ready")) {
                    self.queue.mark(pod.id(), || Cause::other("an image arrived"));
                }
            }
        }
    }

    /// Has a pod stopped, and marked as Failed.
    pub fn end(&self, pod: PodId, verdict: Verdict) {
        self.workshop.condemn(&pod, verdict);
        self.queue.mark(pod, || Cause::other("the pod must end"));
    }

    /// Asks for a pass over every pod of which there is any trace on this node.
    pub async fn sweep(&self) -> skiff_cri::Result<()> {
        self.mark_all(self.runtime.pods().await?);
        self.exits.send_replace(());
        Ok(())
    }

    fn mark_all(&self, in_runtime: Vec<PodId>) {
        let named: Vec<_> = in_runtime.into_iter().chain(self.all().map(|pod| pod.id())).collect();
        let uids: BTreeSet<_> = named.iter().map(|pod| pod.uid.clone()).collect();
        let only_files = Folders::owners(&self.machine).filter(|uid| !uids.contains(uid));
        let nameless = only_files.map(|uid| PodId { namespace: String::new(), name: String::new(), uid });
        for pod in named.into_iter().chain(nameless) {
            self.queue.mark(pod, || Cause::other("every pod is looked at now and then"));
        }
    }

    pub async fn history(&self, uid: &str, pod: Option<&Pod>) -> skiff_cri::Result<History> {
        Ok(History::new(self.runtime.name(), self.runtime.inspect(uid).await?, pod.map(|pod| &pod.status)))
    }

    fn all(&self) -> impl Iterator<Item = Arc<Pod>> {
        self.cache.all().into_iter().chain(self.statics.all())
    }

    fn find(&self, id: &PodId) -> Option<Arc<Pod>> {
        let stored = self.cache.get(&Key::new(&id.namespace, &id.name)).filter(|pod| pod.id() == *id);
        match self.statics.get(id) {
            Some(manifest) => Some(statics::as_mirrored(manifest, stored)),
            None => stored.filter(|pod| !pod.is_static()),
        }
    }

    /// The scheduler may have seen a label or a resource that has yet to reach our cache, and a refusal is final.
    async fn current_arrival(&self, pod: &Pod) -> Option<Arrival> {
        let arrival = self.arrival(pod)?;
        if arrival.node.is_some() && admission::refusal(pod, Some(&arrival), &self.machine).is_none() {
            return Some(arrival);
        }
        if !pod.is_static() {
            self.control.catch_up_on(&self.nodes, pod.metadata.resource_version).await;
        }
        self.arrival(pod)
    }

    /// Only a delay that a user has set comes between this and a pod's first work, so two pods get no room twice.
    fn arrival(&self, pod: &Pod) -> Option<Arrival> {
        let is_begun = |pod: &Pod| pod.status.start_time.is_some() || self.workshop.knows(&pod.id());
        let residents = || self.cache.all().into_iter().filter(|it| !it.status.is_final() && is_begun(it)).collect();
        let node = self.nodes.get(&Key::cluster_wide(&self.machine.name));
        (!is_begun(pod)).then(|| Arrival { residents: residents(), pressures: self.pressures.borrow().clone(), node })
    }

    async fn present_images(&self, pod: &Pod, history: &History) -> skiff_cri::Result<BTreeMap<String, Image>> {
        let mut present = BTreeMap::new();
        for container in pod.spec.all_containers().filter(|container| fate::may_need_image(pod, container, history)) {
            match self.runtime.find_image(&container.image).await {
                Ok(found) => present.extend(found.map(|image| (container.image.clone(), image))),
                // The pull will say what is wrong with the name.
                Err(skiff_cri::Error::Refused(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(present)
    }
}

impl Loop<Task> for Pods {
    const NAME: &str = "pod";
    /// The runtime may hang over any number of pods.
    const CONCURRENCY: usize = usize::MAX;
    type Key = PodId;
    type Observed = Observed;

    async fn observe(&self, id: &PodId) -> Result<Option<Observed>, BoxError> {
        if let Some(turns) = &self.machine.turns {
            turns.keep_to(id, self.find(id)).await;
        }
        let pod = self.find(id);
        let is_alias = || id.name.is_empty() && self.all().any(|pod| pod.id().uid == id.uid);
        if pod.is_none() && (!self.control.is_filled(&Kind::POD) || is_alias()) {
            return Ok(None);
        }
        let live = pod.as_deref().filter(|pod| !pod.status.is_final());
        let objects = self.library.look_up(id, live);
        // Before the runtime is asked: work that ends in between then counts as under way, and is not done twice.
        let efforts = self.workshop.efforts(id);
        let mut history = self.history(&id.uid, pod.as_deref()).await?;
        let folders = Folders::of(&self.machine, &id.uid);
        let has_files = || folders.as_ref().is_some_and(Folders::exist);
        if pod.is_none()
            && history.sandboxes.is_empty()
            && !efforts.is_starting()
            && !efforts.is_installing()
            && !has_files()
        {
            self.workshop.forget(id);
            return Ok(None);
        }

        let (mut images, mut neighbours) = Default::default();
        if let Some(pod) = &pod {
            probes::recall(pod, &efforts, &self.machine, &mut history);
            last_words::recall(pod, &mut history).await;
        }
        if let Some(pod) = live {
            images = self.present_images(pod, &history).await?;
            neighbours = Neighbours::of(pod, || self.cache.all());
        }
        let arrival = match live.filter(|_| history.sandboxes.is_empty()) {
            Some(pod) => self.current_arrival(pod).await,
            None => None,
        };
        let (id, has_fixtures, machine) =
            (id.clone(), folders.is_some_and(|it| it.hold_fixtures()), self.machine.clone());
        let node_counts_as_lost =
            self.nodes.get(&Key::cluster_wide(&machine.name)).is_some_and(|it| it.counts_as_lost());
        Ok(Some(Observed {
            id,
            pod,
            history,
            images,
            objects,
            efforts,
            neighbours,
            arrival,
            has_fixtures,
            node_counts_as_lost,
            machine,
        }))
    }

    fn compare(observed: &Observed, now: Timestamp) -> Plan<Task> {
        decide::compare(observed, now)
    }

    fn reporter(&self) -> Reporter {
        crate::reporter(&self.machine)
    }
}
