//! The groups that run containers.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::Value;
use skiff_control::api::JSON;
use skiff_model::Kind;

use super::{Group, Work, idle_megabytes, trial};
use crate::client::{connect, in_namespace, milliseconds};
use crate::cluster::Cluster;
use crate::network::Network;
use crate::pods::Pods;
use crate::process::{AGENT, CONTROL_PLANE, NODE_AGENTS, Process, SECONDS_PER_TICK, total};
use crate::report::Samples;
use crate::rows::Row;
use crate::wide::Size;
use crate::{pod_start, reaction};

const NODES: usize = 3;
const SINGLE_STARTS: usize = 5;

pub fn nodes(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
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

pub fn transfers(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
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

pub fn network(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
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

pub fn full_node(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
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
