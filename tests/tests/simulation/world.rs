//! A whole cluster in one thread: the real API server, scheduler, controllers and agents, with no socket between them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use skiff_agent::Machine;
use skiff_apiserver::{ApiServer, Store};
use skiff_control::api::JSON;
use skiff_control::{Cache, Client, Runtime};
use skiff_controller_manager::USUAL_GRACE_SECONDS;
use skiff_cri::Simulated;
use skiff_model::{Clock, Key, Kind, Pod, Random, Timestamp};
use skiff_pki::Identity;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tower::{BoxError, ServiceExt};

const ROOT_CA: &str = "no connection here has TLS";

pub struct World {
    server: ApiServer,
    pub clock: Clock,
    pub random: Random,
    /// The test's own view of the cluster.
    user: Runtime,
    pub pods: Cache<Pod>,
    pub controllers: Runtime,
    controllers_task: JoinHandle<()>,
    agents: Vec<JoinHandle<()>>,
}

impl World {
    /// Runs `story` on virtual time, which jumps ahead whenever every task waits.
    pub fn simulate<T>(seed: u64, nodes: usize, story: impl AsyncFnOnce(&mut World) -> T) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let mut world = World::new(seed).await;
            (0..nodes).for_each(|_| world.add_node());
            story(&mut world).await
        })
    }

    async fn new(seed: u64) -> Self {
        let (clock, random) = (Clock::starting_at(Timestamp::constant(1_700_000_000, 0)), Random::seeded(seed));
        let server = ApiServer::in_process(Store::volatile(), clock, random.clone()).await.unwrap();
        let sweeper = server.clone();
        tokio::spawn(async move { sweeper.expire_events().await });
        let user = Runtime::new("test", client(&server, Identity::admin()), clock, random.clone());
        let controllers = skiff_controller_manager::assemble(
            client(&server, Identity::controller_manager()),
            clock,
            random.clone(),
            ROOT_CA,
            USUAL_GRACE_SECONDS,
        );
        run(&user);
        run(&skiff_scheduler::assemble(client(&server, Identity::scheduler()), clock, random.clone()));
        Self {
            controllers_task: run(&controllers),
            pods: user.cache(),
            server,
            clock,
            random,
            user,
            controllers,
            agents: Vec::new(),
        }
    }

    pub fn add_node(&mut self) {
        self.add_node_with_files(None);
    }

    /// With a `pod_dir` the node fills real volumes. It starts no container then, for lack of a real cgroup.
    pub fn add_node_with_files(&mut self, pod_dir: Option<PathBuf>) {
        self.agents.push(self.start_agent(self.agents.len() + 1, pod_dir));
    }

    fn start_agent(&self, number: usize, pod_dir: Option<PathBuf>) -> JoinHandle<()> {
        let subnet = format!("10.0.{number}.0/24").parse().unwrap();
        let (runtime, mut machine) =
            (Simulated::new(self.clock, subnet), Machine::simulated(&format!("node-{number}"), subnet));
        machine.volume_dir = pod_dir.as_ref().map(|pods| pods.with_file_name("volumes"));
        machine.pod_dir = pod_dir;
        let agent = skiff_agent::run(
            client(&self.server, Identity::node(&machine.name)),
            self.clock,
            self.random.clone(),
            Arc::new(runtime),
            machine,
        );
        tokio::spawn(async { match agent.await {} })
    }

    pub fn kill_agent(&self, number: usize) {
        self.agents[number - 1].abort();
    }

    pub fn revive_agent(&mut self, number: usize) {
        self.agents[number - 1] = self.start_agent(number, None);
    }

    /// Kills the controllers wherever they are, and starts new ones that remember nothing.
    pub fn crash_controllers(&mut self) {
        self.restart_controllers(client(&self.server, Identity::controller_manager()));
    }

    /// Like a crash, but from now on the controllers get no answer to a third of their requests, all of which are
    /// carried out.
    pub fn lose_answers_to_controllers(&mut self) {
        let random = self.random.clone();
        let service = self.server.service_for(Identity::controller_manager()).into_service();
        let lossy = service.map_result(move |answer| match random.u64() % 3 {
            0 => Err(BoxError::from("the answer was lost")),
            _ => Ok(answer?),
        });
        self.restart_controllers(Client::new(lossy, "default"));
    }

    fn restart_controllers(&mut self, client: Client) {
        self.controllers_task.abort();
        self.controllers =
            skiff_controller_manager::assemble(client, self.clock, self.random.clone(), ROOT_CA, USUAL_GRACE_SECONDS);
        self.controllers_task = run(&self.controllers);
    }

    pub async fn create(&self, kind: &Kind, name: &str, spec: Value) {
        self.create_in("default", kind, name, spec).await;
    }

    pub async fn create_in(&self, namespace: &str, kind: &Kind, name: &str, spec: Value) {
        let object =
            json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}, "spec": spec});
        self.user.api().write(Method::POST, &kind.collection_path(namespace), &object).await.unwrap();
    }

    pub async fn write(&self, method: Method, kind: &Kind, name: &str, body: Value) {
        self.user.api().write(method, &kind.path(&Key::new("default", name)), &body).await.unwrap();
    }

    /// Whether the eviction was granted.
    pub async fn evict(&self, pod: &str) -> bool {
        let path = Kind::POD.path(&Key::new("default", pod)) + "/eviction";
        self.user.api().write(Method::POST, &path, &json!({})).await.is_ok()
    }

    pub async fn accepts_token(&self, token: &str) -> bool {
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}});
        let head = http::Request::post("/apis/authentication.k8s.io/v1/tokenreviews").header("content-type", JSON);
        let answer = self.user.api().send(head, review.to_string().into()).await.unwrap();
        serde_json::from_slice::<Value>(answer.body()).unwrap()["status"]["authenticated"] == true
    }

    pub async fn list(&self, kind: &Kind) -> Vec<Value> {
        let mut list: Value = self.user.api().get(&kind.collection_path(""), JSON).await.unwrap();
        serde_json::from_value(list["items"].take()).unwrap()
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
}

fn client(server: &ApiServer, identity: Identity) -> Client {
    Client::new(server.service_for(identity), "default")
}

fn run(runtime: &Runtime) -> JoinHandle<()> {
    let runtime = runtime.clone();
    tokio::spawn(async move { match runtime.run().await {} })
}
