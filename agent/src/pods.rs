//! The loop over a node's pods, and what it observes of each: its spec, and what the runtime holds of it.

mod config;
mod decide;
mod environment;
pub mod history;
mod status;
#[cfg(test)]
mod tests;
mod work;

use std::collections::BTreeSet;
use std::sync::Arc;

use skiff_control::{BoxError, Cache, Cause, Loop, Plan, Queue, Reporter};
use skiff_cri::{Change, PodId, Runtime};
use skiff_model::{Key, Timestamp};
use tokio::sync::watch;

use self::history::{History, Run};
use self::work::{Efforts, Task, Workshop};
use crate::Machine;
use crate::pod::{Pod, Verdict};

/// Clones share everything.
#[derive(Clone)]
pub struct Pods {
    pub cache: Cache<Pod>,
    pub machine: Arc<Machine>,
    /// Changes whenever a container may have ended.
    pub exits: watch::Sender<()>,
    runtime: Arc<dyn Runtime>,
    control: skiff_control::Runtime,
    queue: Queue<PodId>,
    workshop: Workshop,
}

pub struct Observed {
    id: PodId,
    /// `None` if the runtime holds what is left of a pod that the API no longer has.
    pod: Option<Arc<Pod>>,
    history: History,
    /// Of the images that the pod is waiting for, those that the node has.
    images: BTreeSet<String>,
    efforts: Efforts,
    verdict: Option<Verdict>,
    machine: Arc<Machine>,
}

impl Pods {
    pub fn start(control: &skiff_control::Runtime, runtime: Arc<dyn Runtime>, machine: Arc<Machine>) -> Self {
        let cache = control.cache_where(&format!("spec.nodeName={}", machine.name));
        let queue = Queue::default();
        queue.follow(&cache, |pod: &Pod| [pod.id()]);
        let (exits, workshop) = Default::default();
        let pods = Self { cache, machine, exits, runtime, control: control.clone(), queue, workshop };
        control.start(pods.queue.clone(), pods.clone());
        pods
    }

    pub fn hear(&self, change: Change) {
        match change {
            Change::Exited(pod) => {
                self.queue.mark(pod, || Cause::Other("a container exited"));
                self.exits.send_replace(());
            }
            Change::Images => {
                let is_waiting = |pod: &&Arc<Pod>| !pod.status.is_final() && !pod.status.conditions.is_true("Ready");
                for pod in self.cache.all().iter().filter(is_waiting) {
                    self.queue.mark(pod.id(), || Cause::Other("an image arrived"));
                }
            }
        }
    }

    /// Has a pod stopped, and marked as Failed.
    pub fn end(&self, pod: PodId, verdict: Verdict) {
        self.workshop.condemn(&pod, verdict);
        self.queue.mark(pod, || Cause::Other("the pod must end"));
    }

    /// Asks for a pass over every pod that the runtime or the API knows on this node.
    pub async fn sweep(&self) -> skiff_cri::Result<()> {
        for pod in self.runtime.pods().await?.into_iter().chain(self.cache.all().iter().map(|pod| pod.id())) {
            self.queue.mark(pod, || Cause::Other("every pod is looked at now and then"));
        }
        self.exits.send_replace(());
        Ok(())
    }

    pub async fn history(&self, uid: &str, pod: Option<&Pod>) -> skiff_cri::Result<History> {
        Ok(History::new(self.runtime.name(), self.runtime.inspect(uid).await?, pod.map(|pod| &pod.status)))
    }

    async fn present_images(&self, pod: &Pod, history: &History) -> skiff_cri::Result<BTreeSet<String>> {
        let mut present = BTreeSet::new();
        for container in pod.spec.all_containers() {
            if history.latest(&container.name).is_none_or(Run::has_exited) {
                match self.runtime.find_image(&container.image).await {
                    Ok(found) => present.extend(found.map(|_| container.image.clone())),
                    // The pull will say what is wrong with the name.
                    Err(skiff_cri::Error::Refused(_)) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(present)
    }
}

impl Loop<Task> for Pods {
    const NAME: &str = "pod";
    type Key = PodId;
    type Observed = Observed;

    async fn observe(&self, id: &PodId) -> Result<Option<Observed>, BoxError> {
        let pod = self.cache.get(&Key::new(&id.namespace, &id.name)).filter(|pod| pod.metadata.uid == id.uid);
        // Before the runtime is asked: work that ends in between then counts as under way, and is not done twice.
        let efforts = self.workshop.efforts(id);
        let verdict = self.workshop.verdict(id);
        let history = self.history(&id.uid, pod.as_deref()).await?;
        let images = match &pod {
            Some(pod) if !pod.status.is_final() => self.present_images(pod, &history).await?,
            None if history.sandboxes.is_empty() && !efforts.is_starting() => {
                self.workshop.forget(id);
                return Ok(None);
            }
            _ => BTreeSet::new(),
        };
        Ok(Some(Observed { id: id.clone(), pod, history, images, efforts, verdict, machine: self.machine.clone() }))
    }

    fn compare(observed: &Observed, now: Timestamp) -> Plan<Task> {
        decide::compare(observed, now)
    }

    fn reporter(&self) -> Reporter {
        crate::reporter(&self.machine)
    }
}
