//! Takes each container that should run one step toward that: an image, its creation, its start, its probes.

use skiff_control::Event;
use skiff_model::after;

use super::ask::back_off_seconds;
use super::{Planner, Waits};
use crate::pod::{Container, Pod, PullPolicy, Waiting};
use crate::pods::config::{self, Makings, Mounts, Series};
use crate::pods::efforts::Slot;
use crate::pods::history::{Run, Sandbox, Stage};
use crate::pods::objects::{Objects, Sort};
use crate::pods::probes::Vigil;
use crate::pods::resize::Allowance;
use crate::pods::work::Work;
use crate::pods::{Observed, credentials, fate};

/// A run this long ends a series of crashes.
const STEADY_SECONDS: i64 = 600;
/// For how long a failed pull shows as `ErrImagePull`, before it shows as `ImagePullBackOff`.
const FRESH_FAILURE_SECONDS: i64 = 5;

/// What the pod has in place for its containers.
pub(super) struct Footing<'a> {
    pub sandbox: &'a Sandbox,
    pub has_volumes: bool,
    /// Whether its cgroup and its host ports are as they should be.
    pub is_confined: bool,
}

impl Planner<'_> {
    /// Containers start side by side, except that a postStart hook holds back the first start of those after it.
    pub(super) fn advance_all(&mut self, pod: &Pod, due: &[&Container], footing: &Footing) -> Waits {
        let (mut waits, mut is_hook_awaited) = (Waits::new(), false);
        for container in due {
            let run = self.observed.history.latest(&container.name);
            if is_hook_awaited && run.is_none() {
                continue;
            }
            match self.advance(pod, container, footing) {
                Some(wait) => drop(waits.insert(container.name.clone(), wait)),
                None if container.lifecycle.post_start.is_some() => {
                    is_hook_awaited |= run.is_none_or(|run| run.attempt == 0 && !run.findings.is_hooked);
                }
                None => {}
            }
        }
        waits
    }

    fn advance(&mut self, pod: &Pod, container: &Container, footing: &Footing) -> Option<Waiting> {
        let slot = Slot::Container(container.name.clone());
        let Some(run) = self.observed.history.latest(&container.name) else {
            return self.create(pod, container, footing, Series::default());
        };
        let is_resized = run.allowance.is_some_and(|held| held.needs_restart(container));
        let is_current = run.sandbox == footing.sandbox.id && !fate::is_outdated(run, container) && !is_resized;
        match &run.stage {
            Stage::Running(..) if is_current => self.attend(pod, container, run, footing),
            Stage::Running(..) => {
                let change =
                    if is_resized { "resize requires restart" } else { "definition changed, will be restarted" };
                self.restart(
                    pod,
                    container,
                    run,
                    pod.grace_seconds(),
                    format!("Container {} {change}", container.name),
                );
            }
            Stage::Unknown => {
                self.restart(pod, container, run, 0, format!("The runtime lost track of {}", container.name))
            }
            Stage::Created if !is_current => self.ask(slot, Work::remove(run), "it is out of date before it started"),
            Stage::Created if footing.is_confined => self.ask(slot, Work::Start(run.id.clone()), "it is created"),
            Stage::Created => {}
            Stage::Exited(exit, at) => {
                // A run that ended with its sandbox, or for a change of its spec, did not crash.
                let was_steady = exit.started_at.is_some_and(|start| after(start, STEADY_SECONDS) <= *at);
                let crashes = if is_current && !was_steady { run.crashes } else { 0 };
                let pause = back_off_seconds(crashes);
                if pause > 0 && !self.plan.is_due(after(*at, pause), self.now) {
                    let (pause, name, id) = (spell_seconds(pause), &container.name, &self.observed.id);
                    let why = format!("back-off {pause} restarting failed container={name} pod={id}");
                    return Some(Waiting::new("CrashLoopBackOff", why));
                }
                let series = Series {
                    attempt: run.attempt.saturating_add(1),
                    crashes: crashes.saturating_add(is_current.into()),
                };
                return self.create(pod, container, footing, series);
            }
        }
        None
    }

    /// Looks after a container that runs.
    fn attend(&mut self, pod: &Pod, container: &Container, run: &Run, footing: &Footing) {
        if let Some(complaint) = &run.findings.complaint {
            let grace_seconds = complaint.grace_seconds.unwrap_or(pod.grace_seconds());
            return self.restart(pod, container, run, grace_seconds, complaint.message.clone());
        }
        if let Some(vigil) = Vigil::over(pod, container, run, footing.sandbox, &self.observed.machine) {
            self.ask(Slot::Vigil(container.name.clone()), Work::Watch(vigil.into()), "it has a hook or a probe");
        }
        let allowance = Allowance::of(&container.resources);
        if run.allowance.is_some_and(|held| held != allowance) && footing.is_confined {
            let work = Work::Resize { id: run.id.clone(), allowance };
            self.ask(Slot::Container(container.name.clone()), work, "its resources were changed");
        }
    }

    fn create(&mut self, pod: &Pod, container: &Container, footing: &Footing, series: Series) -> Option<Waiting> {
        let observed @ Observed { efforts, images, objects, .. } = self.observed;
        let (objects, name) = (objects.as_ref()?, &container.image);
        let slot = Slot::Container(container.name.clone());
        let effort = efforts.of(&slot);
        let was_pulled = effort.pulled.as_ref() == Some(name);
        let image = match (container.image_pull_policy, images.get(name)) {
            (PullPolicy::Never, None) => {
                let why = format!("Container image {name:?} is not present with pull policy of Never");
                return Some(Waiting::new("ErrImageNeverPull", why));
            }
            (PullPolicy::Always, _) if !was_pulled => return self.pull(pod, container, objects),
            (_, None) => return self.pull(pod, container, objects),
            (_, Some(_)) if !footing.has_volumes => return None,
            (_, Some(image)) => image,
        };

        let makings = Makings { observed, sandbox: footing.sandbox, objects, image, series };
        let work = match config::container(pod, container, makings) {
            Ok(creation) => Work::Create(creation.into()),
            Err(why) => return Some(Waiting::new("CreateContainerConfigError", why)),
        };
        let failure = effort.setback_in(&work).map(|setback| match setback.message.starts_with(Mounts::BAD_SUB_PATH) {
            true => Waiting::new("CreateContainerConfigError", &setback.message),
            false => Waiting::new("CreateContainerError", &setback.message),
        });
        let event = (!was_pulled).then(|| ("Pulled", format!("Container image {name:?} already present on machine")));
        self.ask_and_tell(slot, work, "it should run, and does not", event);
        failure
    }

    fn pull(&mut self, pod: &Pod, Container { name, image, .. }: &Container, objects: &Objects) -> Option<Waiting> {
        let slot = Slot::Container(name.clone());
        let work = Work::Pull { image: image.clone(), credentials: credentials::for_image(image, pod, objects) };
        let setback = self.observed.efforts.of(&slot).setback_in(&work);
        self.ask_and_tell(slot, work, "it needs its image", Some(("Pulling", format!("Pulling image {image:?}"))));
        let setback = setback?;
        for why in pod.spec.image_pull_secrets.iter().filter_map(|it| objects.data(Sort::Secret, &it.name, false).err())
        {
            self.plan.record(Event::warning(pod, "FailedToRetrieveImagePullSecret", why));
        }
        Some(match self.plan.is_due(after(setback.at, FRESH_FAILURE_SECONDS), self.now) {
            true => Waiting::new(
                "ImagePullBackOff",
                format!("Back-off pulling image {image:?}: ErrImagePull: {}", setback.message),
            ),
            false => Waiting::new("ErrImagePull", &setback.message),
        })
    }
}

fn spell_seconds(seconds: i64) -> String {
    if seconds < 60 { format!("{seconds}s") } else { format!("{}m{}s", seconds / 60, seconds % 60) }
}
