//! The tests that grade a controller: what users do to flocks, what must never happen, and what must in the end.

use http::Method;
use serde_json::json;
use skiff_control::Runtime;
use skiff_model::{Key, Kind, Object};
use skiff_sim::truth::{is_deleting, name, number};
use skiff_sim::{Change, Conditions, Goal, Rule, Scenario, Truth, World, batch, demand};

use crate::flock::Flock;

const FLOCK: &Kind = &Flock::KIND;
const QUOTAS: Kind = Kind::namespaced("v1", "ResourceQuota", "resourcequotas");
/// Less than flocks may ask for, so that a status which only repeats the spec is found out.
const QUOTA: usize = 4;

/// Each with whether flocks only grow, and whether there are faults.
const MARKS: [(&str, bool, bool); 4] = [
    ("flocks grow", true, false),
    ("flocks grow, under faults", true, true),
    ("flocks also shrink, go, lose pods, and meet a quota", false, false),
    ("all of that, under faults", false, true),
];

/// Prints each mark, and how the first failure came about. True if all were earned.
pub fn grade(controller: fn(&Runtime), seeds: u64) -> bool {
    let mut failures = Vec::new();
    for (what, only_grows, has_faults) in MARKS {
        let conditions = Conditions { has_faults, ..Conditions::default() };
        match batch(&Exam { controller, only_grows }, conditions, 0..seeds) {
            Ok(_) => println!("pass  {what}"),
            Err(mut failure) => {
                failure.history.retain(|line| line.contains("your controller") || line.contains("the user"));
                println!("FAIL  {what}: {}", failure.problem);
                failures.push(failure);
            }
        }
    }
    failures.first().inspect(|first| println!("\nHow the first failure came about:\n{first}\n"));
    println!("{} of {} marks", MARKS.len() - failures.len(), MARKS.len());
    failures.is_empty()
}

struct Exam {
    controller: fn(&Runtime),
    only_grows: bool,
}

impl Scenario for Exam {
    const KINDS: &[Kind] = &[Flock::KIND, Kind::POD, QUOTAS];
    const RULES: &[Rule] = &[no_pod_too_many];
    const GOALS: &[Goal] = &[every_flock_has_its_size_and_says_so, no_pod_strays];

    async fn set_up(&self, world: &mut World) {
        let definition = skiff_schema::text::from_yaml(include_bytes!("../definition.yaml")).expect("it is YAML").value;
        let path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        world.request(Method::POST, path, &definition).await.expect("the definition is valid");
        if !self.only_grows {
            world.create(&QUOTAS, "pasture", json!({"hard": {"pods": QUOTA}})).await;
            world.until(&QUOTAS, |all| all[0]["status"]["used"].is_object()).await;
        }
        world.add_controller(self.controller);
    }

    async fn meddle(&self, world: &World) {
        let Some(flock) = world.any(FLOCK, |_| true) else {
            return world.create(FLOCK, "dolly", json!({"size": 2})).await;
        };
        let size = world.truth().all(FLOCK).map(|flock| number(&flock["spec"]["size"])).sum::<usize>();
        let resize =
            async |size| world.write_if_there(Method::PATCH, FLOCK, &flock, json!({"spec": {"size": size}})).await;
        match world.below(7) {
            _ if self.only_grows => resize((size + 1).min(20)).await,
            0 => world.write_if_there(Method::DELETE, FLOCK, &flock, json!({"propagationPolicy": "Foreground"})).await,
            1..3 if let Some(pod) = world.any(&Kind::POD, |pod| !is_deleting(pod)) => {
                world.write_if_there(Method::DELETE, &Kind::POD, &pod, json!({})).await;
            }
            3 if let Some(pod) = world.any(&Kind::POD, |pod| !is_deleting(pod)) => {
                let status = Kind::POD.path(&Key::new("default", &pod)) + "/status";
                _ = world.request(Method::PATCH, &status, &json!({"status": {"phase": "Failed"}})).await;
            }
            _ => resize(world.below(8)).await,
        }
    }
}

/// A controller may go by an old spec, but not by one that never was.
fn no_pod_too_many(truth: &Truth, change: &Change) -> Result<(), String> {
    let Some(flock) = truth.owner(FLOCK, change.object).filter(|_| change.creates(&Kind::POD)) else { return Ok(()) };
    let most = truth.versions(flock).map(|version| number(&version["spec"]["size"])).max().unwrap_or(0);
    let live = truth.live_pods(flock).count();
    demand!(live <= most, "the flock has {live} pods, and never asked for more than {most}")
}

fn every_flock_has_its_size_and_says_so(truth: &Truth) -> Result<(), String> {
    truth.all(FLOCK).try_for_each(|flock| {
        let [wanted, said] = ["spec", "status"].map(|part| number(&flock[part]["size"]));
        let live = truth.live_pods(flock).count();
        demand!(!is_deleting(flock), "the flock was deleted, and cannot go")?;
        let possible = if truth.all(&QUOTAS).next().is_some() { wanted.min(QUOTA) } else { wanted };
        demand!(live == possible, "the flock's size is {wanted}, and the number of its live pods is {live}")?;
        demand!(said == live, "the flock's status says {said}, and the number of its live pods is {live}")
    })
}

fn no_pod_strays(truth: &Truth) -> Result<(), String> {
    let stray = truth.all(&Kind::POD).find(|pod| truth.owner(FLOCK, pod).is_none());
    demand!(stray.is_none(), "pod/{} belongs to no flock", stray.map_or("", name))
}
