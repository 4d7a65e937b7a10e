//! A whole cluster in one thread: the real API server, scheduler, controllers and agents, with no socket between them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use skiff_agent::Machine;
use skiff_apiserver::{ApiServer, Store};
use skiff_control::api::{Api, ApiError, JSON};
use skiff_control::{Cache, Client, Runtime};
use skiff_controller_manager::Pace;
use skiff_cri::Simulated;
use skiff_model::{Clock, Key, Kind, Pod, Random, Timestamp};
use skiff_pki::Identity;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::link::{Bug, Link, State, Weather};
use crate::{Rule, Truth};

const ROOT_CA: &str = "no connection here has TLS";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Controllers,
    Scheduler,
    /// The one that [`World::add_controller`] was given.
    Own,
    /// Of the node with this number.
    Agent(usize),
}

pub struct World {
    store: Store,
    server: ApiServer,
    pub clock: Clock,
    pub random: Random,
    /// The user's own view of the cluster, which no fault touches.
    user: Runtime,
    truth: Arc<Mutex<Truth>>,
    bug: Option<Bug>,
    links: BTreeMap<Role, Arc<Link>>,
    tasks: Vec<JoinHandle<()>>,
    /// Of the roles that are not agents, as they were last started.
    runtimes: BTreeMap<Role, Runtime>,
    own: Option<fn(&Runtime)>,
    pod_dirs: Vec<Option<PathBuf>>,
}

impl World {
    /// Runs `story` on virtual time, which jumps ahead whenever every task waits.
    pub fn simulate<T>(seed: u64, nodes: usize, story: impl AsyncFnOnce(&mut World) -> T) -> T {
        Self::simulate_with(None, seed, nodes, async |world| {
            // From the start, so that it is full when the story first looks.
            world.pods();
            story(world).await
        })
    }

    pub fn simulate_with<T>(bug: Option<Bug>, seed: u64, nodes: usize, story: impl AsyncFnOnce(&mut World) -> T) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.expect("a runtime without I/O needs nothing from the system").block_on(async {
            let mut world = World::new(seed, bug).await;
            world.restart(Role::Scheduler);
            world.restart(Role::Controllers);
            (0..nodes).for_each(|_| world.add_node());
            let outcome = story(&mut world).await;
            world.raise_panics().await;
            outcome
        })
    }

    async fn new(seed: u64, bug: Option<Bug>) -> Self {
        let (clock, random) = (Clock::starting_at(Timestamp::constant(1_700_000_000, 0)), Random::seeded(seed));
        let store = Store::volatile();
        let server = ApiServer::in_process(store.clone(), clock, random.clone()).await.expect("the store is new");
        let client = Client::new(server.service_for(Identity::admin()), "default");
        let (user, sweeper) = (Runtime::new("test", client, clock, random.clone()), server.clone());
        user.spawn(async move { match sweeper.expire_events().await {} });
        let (truth, tasks) = (Arc::new(Truth::new(clock).into()), vec![run(&user)]);
        let (links, runtimes, own, pod_dirs) = Default::default();
        Self { store, server, clock, random, user, truth, bug, links, tasks, runtimes, own, pod_dirs }
    }

    /// A component that panics would otherwise only look slow.
    async fn raise_panics(self) {
        for task in self.tasks.into_iter().filter(JoinHandle::is_finished) {
            if let Err(Ok(panic)) = task.await.map_err(|ended| ended.try_into_panic()) {
                std::panic::resume_unwind(panic);
            }
        }
    }
}

/// Components.
impl World {
    pub fn add_node(&mut self) {
        self.add_node_with_files(None);
    }

    /// With a `pod_dir` the node fills real volumes. It starts no container then, for lack of a real cgroup.
    pub fn add_node_with_files(&mut self, pod_dir: Option<PathBuf>) {
        self.pod_dirs.push(pod_dir);
        self.restart(Role::Agent(self.pod_dirs.len()));
    }

    /// Runs a controller of your own, with every right.
    pub fn add_controller(&mut self, start: fn(&Runtime)) {
        self.own = Some(start);
        self.restart(Role::Own);
    }

    /// Kills a component wherever it is, and starts a new one that remembers nothing. Containers run on.
    pub fn restart(&mut self, role: Role) {
        let before = self.links.get(&role).inspect(|link| link.kill()).map(|link| link.state.lock());
        let state = before.map_or_else(State::default, |it| State {
            weather: it.weather,
            is_cut: it.is_cut,
            ..State::default()
        });
        let identity = match role {
            Role::Controllers => Identity::controller_manager(),
            Role::Scheduler => Identity::scheduler(),
            Role::Own => Identity::admin(),
            Role::Agent(_) => Identity::node(&role.to_string()),
        };
        let link = Arc::new(Link {
            name: role.to_string(),
            server: self.server.service_for(identity),
            random: self.random.clone(),
            truth: self.truth.clone(),
            bug: self.bug,
            state: state.into(),
        });
        let task = self.start(role, link.client());
        link.state.lock().task = Some(task.abort_handle());
        self.tasks.push(task);
        self.links.insert(role, link);
    }

    fn start(&mut self, role: Role, client: Client) -> JoinHandle<()> {
        let (clock, random) = (self.clock, self.random.clone());
        let runtime = match role {
            Role::Controllers => skiff_controller_manager::assemble(client, clock, random, ROOT_CA, Pace::default()),
            Role::Scheduler => skiff_scheduler::assemble(client, clock, random),
            Role::Own => {
                let runtime = Runtime::new("own", client, clock, random);
                self.own.inspect(|start| start(&runtime));
                runtime
            }
            Role::Agent(number) => return self.start_agent(number, client),
        };
        let task = run(&runtime);
        self.runtimes.insert(role, runtime);
        task
    }

    fn start_agent(&self, number: usize, client: Client) -> JoinHandle<()> {
        let subnet = format!("10.0.{number}.0/24").parse().expect("there are at most 255 nodes");
        let mut machine = Machine::simulated(&Role::Agent(number).to_string(), subnet);
        machine.pod_dir.clone_from(&self.pod_dirs[number - 1]);
        machine.volume_dir = machine.pod_dir.as_ref().map(|pods| pods.with_file_name("volumes"));
        let fresh = || Simulated::new(self.clock, subnet).into();
        let containers = self.truth.lock().runtimes.entry(machine.name.clone()).or_insert_with(fresh).clone();
        let agent = skiff_agent::run(client, self.clock, self.random.clone(), containers, machine);
        tokio::spawn(async { match agent.await {} })
    }

    /// Kills a node's agent and all its containers. [`Self::restart`] switches it on again.
    pub fn cut_power(&self, node: usize) {
        self.link(Role::Agent(node)).kill();
        self.truth.lock().runtimes.remove(&Role::Agent(node).to_string());
    }

    pub fn roles(&self) -> Vec<Role> {
        self.links.keys().copied().collect()
    }

    pub fn link(&self, role: Role) -> &Link {
        &self.links[&role]
    }

    pub fn set_weather(&self, role: Role, weather: Weather) {
        self.link(role).state.lock().weather = weather;
    }

    pub fn runtime(&self, role: Role) -> &Runtime {
        &self.runtimes[&role]
    }
}

/// What a user does, and what an onlooker sees. A request that is refused is a mistake in the story, and panics.
impl World {
    pub async fn create(&self, kind: &Kind, name: &str, spec: Value) {
        self.create_in("default", kind, name, spec).await;
    }

    pub async fn create_in(&self, namespace: &str, kind: &Kind, name: &str, spec: Value) {
        let object =
            json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}, "spec": spec});
        self.request(Method::POST, &kind.collection_path(namespace), &object).await.expect("the object is valid");
    }

    pub async fn write(&self, method: Method, kind: &Kind, name: &str, body: Value) {
        self.request(method, &kind.path(&Key::new("default", name)), &body).await.expect("the change is valid");
    }

    /// For an object that a loop may delete at any moment.
    pub async fn write_if_there(&self, method: Method, kind: &Kind, name: &str, body: Value) {
        match self.request(method, &kind.path(&Key::new("default", name)), &body).await {
            Err(error) if error.is(http::StatusCode::NOT_FOUND) => {}
            answer => answer.expect("the change is valid"),
        }
    }

    pub async fn request(&self, method: Method, path: &str, body: &Value) -> Result<(), ApiError> {
        let answer = self.api().write(method, path, body).await;
        self.truth().catch_up("the user");
        answer.map(drop)
    }

    pub async fn list(&self, kind: &Kind) -> Vec<Value> {
        let mut list: Value = self.api().get(&kind.collection_path(""), JSON).await.expect("the kind is served");
        serde_json::from_value(list["items"].take()).expect("a list has items")
    }

    /// Lets time pass until all the objects of `kind` together are as `wanted`, and returns them.
    pub async fn until(&self, kind: &Kind, wanted: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        let start = Instant::now();
        loop {
            let objects = self.list(kind).await;
            if wanted(&objects) {
                return objects;
            }
            assert!(start.elapsed() < Duration::from_secs(900), "gave up waiting, with {}", json!(objects));
            sleep(Duration::from_secs(1)).await;
        }
    }

    pub fn api(&self) -> &Api {
        self.user.api()
    }

    pub fn pods(&self) -> Cache<Pod> {
        self.user.cache()
    }

    pub fn truth(&self) -> MutexGuard<'_, Truth> {
        self.truth.lock()
    }

    pub(crate) fn enforce(&self, kinds: &[Kind], rules: &'static [Rule]) {
        self.truth().follow(&self.store, kinds, rules);
    }

    /// A number from zero up to `limit`, and without it.
    pub fn below(&self, limit: usize) -> usize {
        (self.random.u64() % limit.max(1) as u64) as usize
    }

    /// The name of one object of `kind` that is `wanted`, at random.
    pub fn any(&self, kind: &Kind, wanted: impl Fn(&Value) -> bool) -> Option<String> {
        let truth = self.truth();
        let names: Vec<_> = truth.all(kind).filter(|it| wanted(it)).map(crate::truth::name).collect();
        names.get(self.below(names.len())).map(|name| (*name).into())
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Controllers => f.write_str("the controller manager"),
            Self::Scheduler => f.write_str("the scheduler"),
            Self::Own => f.write_str("your controller"),
            Self::Agent(number) => write!(f, "node-{number}"),
        }
    }
}

fn run(runtime: &Runtime) -> JoinHandle<()> {
    let runtime = runtime.clone();
    tokio::spawn(async move { match runtime.run().await {} })
}
