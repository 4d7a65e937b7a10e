//! One round on one cluster: a control plane alone, then three nodes, then one full node, each made from nothing.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use http::{Method, StatusCode};
use serde_json::{Value, json};
use skiff_control::api::{Api, JSON};
use skiff_model::{Key, Kind, Random};

use crate::cluster::Cluster;
use crate::network::Network;
use crate::pods::Pods;
use crate::process::{AGENT, CONTROL_PLANE, NODE_AGENTS, Process, SECONDS_PER_TICK, SERVER, total};
use crate::reads::List;
use crate::report::Samples;
use crate::rows::{Figure, Row};
use crate::scheduling::Rule;
use crate::wide::{Size, Trial};
use crate::writes::{Encoding, Objects, Rate, Verb};
use crate::{extensions, limits, pod_start, reaction, reads, rude, scale, scheduling, writes};

const NODES: usize = 3;
const SINGLE_STARTS: usize = 5;
/// How long anything may take before the benchmark gives up.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Work {
    /// The groups of rows to measure [default: all but scale]
    #[arg(long, value_name = "GROUPS", value_delimiter = ',')]
    only: Vec<Group>,
    /// Where skiff keeps its data meanwhile. It must be on a real disk, or durable writes cost nothing
    #[arg(long, value_name = "DIR", default_value = "/var/tmp")]
    pub folder: PathBuf,
    /// How many simulated nodes the group `scale` has, each with 30 pods
    #[arg(long, value_name = "NODES", default_value_t = 5000)]
    fleet: usize,
    /// For how long pods come and go on them
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    churn: u32,
    /// How many pods fill one node
    #[arg(long, value_name = "PODS", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=110))]
    full_node: u32,
    /// How many pods are created, or scheduled, to measure a rate
    #[arg(long, value_name = "PODS", default_value_t = 5000, value_parser = clap::value_parser!(u32).range(1..))]
    creates: u32,
    /// How long a cluster rests before it counts as idle. Idle CPU is measured for twice as long
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    rest: u64,
    /// The image of the pods that run. It must have `sh`, `httpd`, and a `sleep` that takes fractions
    #[arg(long, default_value = "skiff.local/hello:1")]
    image: String,
    /// An archive with that image, to load into both clusters
    #[arg(long, value_name = "FILE")]
    archive: Option<PathBuf>,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum Group {
    /// A control plane's start and idle memory
    ControlPlane,
    /// Each verb, in JSON and in protobuf
    Requests,
    /// Lists and watches; the memory and a restart with many pods; rude clients
    Reads,
    /// Custom resources
    Operators,
    /// Pods placed on 1,000 nodes that are only objects
    Scheduling,
    /// Three nodes' start, and their idle agents
    Nodes,
    /// One pod's start
    Pod,
    /// A container's exit reaching a watch
    Exit,
    /// A ConfigMap's edit reaching a mounted file
    Edit,
    /// Many pods on one node: their start, and then the idle agent
    FullNode,
    /// A Service following its pod, among few Services and among many; and DNS
    Network,
    /// Large objects, and very many. It needs kubectl
    Wide,
    /// A long log and a large file. It needs kubectl
    Transfers,
    /// skiff alone, with thousands of simulated nodes
    Scale,
}

impl Work {
    fn has(&self, group: Group) -> bool {
        (self.only.is_empty() && group != Group::Scale) || self.only.contains(&group)
    }
}

pub fn run(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
    if work.has(Group::ControlPlane) && cluster.is_ours_to_start() {
        control_plane(cluster, work, samples)?;
    }
    if work.has(Group::Requests) {
        requests(cluster, work, samples)?;
    }
    if work.has(Group::Reads) && cluster.is_ours_to_start() {
        reading(cluster, work, samples)?;
    }
    if work.has(Group::Scale) && cluster.is_skiff() {
        at_scale(cluster, work, samples)?;
    }
    if work.has(Group::Operators) && cluster.is_ours_to_start() {
        operators(cluster, work, samples)?;
    }
    if work.has(Group::Scheduling) && cluster.is_ours_to_start() {
        placing(cluster, work, samples)?;
    }
    if [Group::Nodes, Group::Pod, Group::Exit, Group::Edit].into_iter().any(|group| work.has(group)) {
        nodes(cluster, work, samples)?;
    }
    if work.has(Group::Wide) && cluster.is_ours_to_start() {
        for size in [Size::Tenth, Size::Full] {
            cluster.with_nodes(0, || trial(cluster, size, samples, async |trial| trial.control_plane().await))?;
        }
    }
    if work.has(Group::Transfers) {
        transfers(cluster, work, samples)?;
    }
    if work.has(Group::Network) {
        network(cluster, work, samples)?;
    }
    if work.has(Group::FullNode) {
        full_node(cluster, work, samples)?;
    }
    Ok(())
}

fn control_plane(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
    let start = Instant::now();
    cluster.with_nodes(0, || {
        cluster.reach(async || Ok(connect(cluster).await?.get::<Value>("/api/v1/namespaces", JSON).await?))?;
        samples.add(Row::ControlPlaneUp, [milliseconds(start.elapsed())]);
        samples.add(Row::ControlPlaneMemory, idle_megabytes(cluster, work, CONTROL_PLANE)?);
        Ok(())
    })
}

fn requests(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
    if cluster.is_skiff() {
        samples.add(Row::BareEcho, [limits::echoes_a_second()?]);
        samples.add(Row::BareSync, limits::syncs(&work.folder)?.into_iter().map(|milliseconds| milliseconds * 1e3));
    }
    cluster.with_nodes(0, || {
        let processes = cluster.processes()?;
        for encoding in [Encoding::Json, Encoding::Protobuf] {
            in_namespace(cluster, async |namespace| {
                let pods = pods(cluster, namespace, encoding, work.creates).await?;
                for verb in [Verb::Create, Verb::Get, Verb::Update, Verb::Patch, Verb::Delete, Verb::Apply] {
                    let rate = pods.measure(verb, &processes).await?;
                    add_rate(samples, |figure| Row::Requests(verb, encoding, figure), rate);
                }
                if encoding == Encoding::Json {
                    samples.add(Row::OneWrite, pods.one_at_a_time().await?.into_iter().map(|time| time * 1e3));
                }
                Ok(())
            })?;
        }
        Ok(())
    })
}

fn reading(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
    let create = async |namespace: &str, count| {
        pods(cluster, namespace, Encoding::Json, count).await?.measure(Verb::Create, &[]).await.map(drop)
    };
    cluster.with_nodes(0, || {
        add_rate(
            samples,
            Row::FanOut,
            in_namespace(cluster, async |namespace| reads::fan_out(cluster, namespace).await)?,
        );
        let (listed, bytes) = in_namespace(cluster, async |namespace| {
            create(namespace, reads::PODS).await?;
            let (api, [json, protobuf]) =
                (connect(cluster).await?, [Encoding::Json, Encoding::Protobuf].map(List::Whole));
            for how in [json, protobuf, List::ByLabel, List::InPages, List::AsTable].repeat(3) {
                samples.add(Row::List(how), [milliseconds(reads::list(&api, namespace, how).await?.0)]);
            }
            Ok((namespace.to_owned(), reads::list(&api, namespace, json).await?.1))
        })?;
        in_namespace(cluster, async |namespace| create(namespace, 2 * reads::PODS).await)?;
        samples.add(Row::HoldingMemory, idle_megabytes(cluster, work, CONTROL_PLANE)?);
        samples.add(Row::PeakMemory, total(&cluster.processes()?, CONTROL_PLANE, Process::peak_megabytes)?);
        if let Some(start) = cluster.restart()? {
            cluster.reach(async || reads::list(&connect(cluster).await?, &listed, List::ByLabel).await)?;
            samples.add(Row::Restart, [milliseconds(start.elapsed())]);
        }
        if cluster.is_skiff() {
            let calls = in_namespace(cluster, async |namespace| rude::calls(cluster, namespace).await)?;
            samples.add(Row::CallsBesideRudeClients, scale::p99(calls));
            samples.add(Row::PeakBesideRudeClients, total(&cluster.processes()?, SERVER, Process::peak_megabytes)?);
            samples.add(Row::BareStream, [limits::milliseconds_to_stream(bytes)?]);
        }
        Ok(())
    })
}

fn transfers(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
    cluster.with_nodes(1, || {
        work.archive.iter().try_for_each(|archive| cluster.load(archive))?;
        [Size::Tenth, Size::Full].into_iter().try_for_each(|size| {
            trial(cluster, size, samples, async |trial| {
                let mut pods = Pods::watch(cluster, trial.namespace, &work.image).await?;
                trial.log(&mut pods).await?;
                trial.copy(&mut pods, &work.folder).await
            })
        })
    })
}

fn trial(
    cluster: &Cluster,
    size: Size,
    samples: &mut Samples,
    cases: impl AsyncFnOnce(&mut Trial) -> Result<()> + Send,
) -> Result<()> {
    in_namespace(cluster, async |namespace| {
        let mut trial = Trial { cluster, api: connect(cluster).await?, namespace, size, milliseconds: Vec::new() };
        cases(&mut trial).await?;
        trial.milliseconds.into_iter().for_each(|(case, time)| samples.add(Row::Wide(case, size), [time]));
        Ok(())
    })
}

fn operators(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
    cluster.with_nodes(0, || {
        let processes = cluster.processes()?;
        in_namespace(cluster, async |namespace| {
            let defined = extensions::define_and_use(&connect(cluster).await?, namespace).await?;
            samples.add(Row::Definitions, [milliseconds(defined)]);
            let (path, object) = (extensions::path(0, namespace), extensions::database(0));
            let objects = Objects::new(cluster, path, object, Encoding::Json, work.creates).await?;
            add_rate(samples, Row::CustomCreates, objects.measure(Verb::Create, &processes).await?);
            Ok(())
        })
    })
}

fn at_scale(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
    let start = Instant::now();
    cluster.with_simulated_nodes(work.fleet, || {
        samples.add(Row::FleetUp, [start.elapsed().as_secs_f64()]);
        in_namespace(cluster, async |namespace| {
            let api = connect(cluster).await?;
            samples.add(Row::Filled, [scale::fill(&api, namespace, 30 * work.fleet).await?.as_secs_f64()]);
            let processes = cluster.processes()?;
            let cpu = |role| total(&processes, role, Process::cpu_seconds).map(Option::unwrap_or_default);
            let before =
                [(Row::FullCpu, CONTROL_PLANE, cpu(CONTROL_PLANE)?), (Row::FullServerCpu, SERVER, cpu(SERVER)?)];
            let churn = scale::churn(&api, namespace, work.churn).await?;
            for (row, role, before) in before {
                samples.add(row, [(cpu(role)? - before) * 1e3 / f64::from(work.churn)]);
            }
            samples.add(Row::FullServerMemory, total(&processes, SERVER, Process::megabytes)?);
            samples.add(Row::SlowCalls, scale::p99(churn.calls));
            samples.add(Row::SlowStarts, scale::p99(churn.starts));
            samples.add(Row::FullMemory, total(&cluster.processes()?, CONTROL_PLANE, Process::megabytes)?);
            samples.add(Row::FleetMemory, total(&cluster.processes()?, &["fleet"], Process::megabytes)?);
            samples.add(Row::NodesLost, [scale::nodes_lost(&api).await? as f64]);
            Ok(())
        })
    })
}

async fn pods(cluster: &Cluster, namespace: &str, encoding: Encoding, count: u32) -> Result<Objects> {
    Objects::new(cluster, Kind::POD.collection_path(namespace), writes::pod(), encoding, count).await
}

fn add_rate(samples: &mut Samples, row: impl Fn(Figure) -> Row, rate: Rate) {
    samples.add(row(Figure::Rate), [rate.per_second]);
    samples.add(row(Figure::Cpu), rate.cpu_microseconds);
}

fn placing(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
    let pods = work.creates as usize;
    let rules = [
        (Row::Scheduled, Some(Rule::None), pods),
        (Row::ScheduledSpread, Some(Rule::SpreadOverZones), pods),
        (Row::ScheduledApart, Some(Rule::OneToANode), scheduling::NODES),
        (Row::Deployed, None, pods),
    ];
    for (row, rule, pods) in rules {
        cluster.with_nodes(0, || {
            let processes = cluster.processes()?;
            let scheduler =
                processes.iter().find(|it| it.label.ends_with("scheduler")).context("it lists no scheduler")?;
            let value = in_namespace(cluster, async |namespace| {
                let api = connect(cluster).await?;
                scheduling::add_nodes(&api).await?;
                Ok(match rule {
                    Some(rule) => {
                        pods as f64 / scheduling::schedule(&api, namespace, scheduler, rule, pods).await?.as_secs_f64()
                    }
                    None => {
                        let (deployed, start) = (scheduling::deploy(&api, namespace, pods).await?, Instant::now());
                        delete_namespace(&api, namespace).await?;
                        samples.add(Row::NamespaceDeleted, [milliseconds(start.elapsed())]);
                        milliseconds(deployed)
                    }
                })
            })?;
            samples.add(row, [value]);
            Ok(())
        })?;
    }
    Ok(())
}

fn nodes(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
    let start = Instant::now();
    cluster.with_nodes(NODES, || {
        if cluster.is_ours_to_start() && work.has(Group::Nodes) {
            samples.add(Row::NodesUp, [milliseconds(start.elapsed())]);
            samples.add(Row::AgentMemory, idle_megabytes(cluster, work, NODE_AGENTS)?.map(|all| all / NODES as f64));
            samples.add(Row::IdleCpu, idle_millicores(cluster, work, &[CONTROL_PLANE, NODE_AGENTS].concat())?);
        }
        work.archive.iter().try_for_each(|archive| cluster.load(archive))?;
        in_namespace(cluster, async |namespace| {
            let mut pods = Pods::watch(cluster, namespace, &work.image).await?;
            for number in (0..SINGLE_STARTS).filter(|_| work.has(Group::Pod)) {
                samples
                    .add(Row::PodStart, [pod_start::through_api(&mut pods, &format!("pod-{number}"), 1, None).await?]);
                if let Some(skiff) = cluster.skiff_status()? {
                    let name = format!("bare-{number}");
                    samples.add(Row::BareCri, [pod_start::through_cri(&skiff, &work.image, &name, 1).await?]);
                }
            }
            if work.has(Group::Exit) {
                samples.add(Row::Exit, reaction::to_exits(&mut pods).await?);
            }
            if work.has(Group::Edit) {
                samples.add(Row::Edit, reaction::to_edits(&mut pods, namespace).await?);
            }
            Ok(())
        })
    })
}

fn network(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
    cluster.with_nodes(1, || {
        work.archive.iter().try_for_each(|archive| cluster.load(archive))?;
        in_namespace(cluster, async |namespace| {
            let network = Network { api: connect(cluster).await?, namespace };
            let mut pods = Pods::watch(cluster, namespace, &work.image).await?;
            samples.add(Row::FirstAnswer, network.ready_to_answer(&mut pods, 20).await?);
            samples.add(Row::Dns, [network.questions_a_second().await?]);
            samples.add(Row::FirstAnswerAmongMany, network.ready_to_answer(&mut pods, 2000).await?);
            Ok(())
        })
    })
}

fn full_node(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
    let load = || work.archive.iter().try_for_each(|archive| cluster.load(archive));
    cluster.with_nodes(1, || {
        load()?;
        in_namespace(cluster, async |namespace| {
            let nodes: Value = connect(cluster).await?.get(&Kind::NODE.collection_path(""), JSON).await?;
            let node = nodes["items"][0]["metadata"]["name"].as_str().context("it has no node")?;
            let mut pods = Pods::watch(cluster, namespace, &work.image).await?;
            samples.add(Row::FullNode, [pod_start::through_api(&mut pods, "pod", work.full_node, Some(node)).await?]);
            Ok(())
        })?;
        if cluster.is_ours_to_start() {
            samples.add(Row::FullAgentMemory, idle_megabytes(cluster, work, AGENT)?);
            samples.add(Row::FullAgentCpu, idle_millicores(cluster, work, AGENT)?);
        }
        Ok(())
    })?;
    if cluster.is_skiff() {
        cluster.with_nodes(1, || {
            load()?;
            let skiff = cluster.skiff_status()?.context("skiff gives no status")?;
            let time =
                cluster.reach(async || pod_start::through_cri(&skiff, &work.image, "bare", work.full_node).await)?;
            samples.add(Row::FullBareCri, [time]);
            Ok(())
        })?;
    }
    Ok(())
}

/// Less than one tick cannot be told from none, and counts as one.
fn idle_millicores(cluster: &Cluster, work: &Work, role: &[&str]) -> Result<Option<f64>> {
    let processes = cluster.processes()?;
    let (before, start) = (total(&processes, role, Process::cpu_seconds)?, Instant::now());
    std::thread::sleep(2 * Duration::from_secs(work.rest));
    let after = total(&processes, role, Process::cpu_seconds)?;
    Ok(before
        .zip(after)
        .map(|(before, after)| (after - before).max(SECONDS_PER_TICK) * 1e3 / start.elapsed().as_secs_f64()))
}

fn idle_megabytes(cluster: &Cluster, work: &Work, role: &[&str]) -> Result<Option<f64>> {
    std::thread::sleep(Duration::from_secs(work.rest));
    total(&cluster.processes()?, role, Process::megabytes)
}

/// Runs `client` in a new namespace. In a cluster that will outlast the round, it is deleted afterwards.
fn in_namespace<T: Send>(cluster: &Cluster, client: impl AsyncFnOnce(&str) -> Result<T> + Send) -> Result<T> {
    cluster.reach(async || {
        let (api, name) = (connect(cluster).await?, Random::from_os().generate_name("skiff-bench-"));
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        api.write(Method::POST, &Kind::NAMESPACE.collection_path(""), &namespace).await?;
        // Kubernetes refuses pods until this account is there.
        until_exists_is(true, &api, &Kind::SERVICE_ACCOUNT.path(&Key::new(&name, "default"))).await?;

        let outcome = client(&name).await;
        if !cluster.is_ours_to_start() {
            delete_namespace(&api, &name).await?;
        }
        outcome
    })
}

async fn delete_namespace(api: &Api, name: &str) -> Result<()> {
    let path = Kind::NAMESPACE.path(&Key::cluster_wide(name));
    api.write(Method::DELETE, &path, &json!({})).await?;
    until_exists_is(false, api, &path).await
}

pub async fn until_exists_is(wanted: bool, api: &Api, path: &str) -> Result<()> {
    let is_missing = async || api.get::<Value>(path, JSON).await.is_err_and(|error| error.is(StatusCode::NOT_FOUND));
    until(async || Ok(is_missing().await != wanted)).await.context(path.to_owned())
}

/// Polls, with pauses that add at most a twentieth to the time.
pub async fn until(holds: impl AsyncFn() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !holds().await? {
        ensure!(start.elapsed() < 5 * PATIENCE, "gave up waiting");
        tokio::time::sleep(start.elapsed() / 20).await;
    }
    Ok(())
}

pub async fn connect(cluster: &Cluster) -> Result<Api> {
    Ok(Api::new(skiff_control::connect(&cluster.kubeconfig).await?, "skiff-bench"))
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
