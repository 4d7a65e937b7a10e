//! The groups that need no real node.

use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::Value;
use skiff_control::api::JSON;
use skiff_model::Kind;

use super::{Work, idle_megabytes, trial};
use crate::client::{connect, delete_namespace, in_namespace, milliseconds};
use crate::cluster::Cluster;
use crate::process::{CONTROL_PLANE, Process, SERVER, total};
use crate::reads::List;
use crate::report::Samples;
use crate::rows::{Figure, Row};
use crate::scheduling::Rule;
use crate::wide::Size;
use crate::writes::{Encoding, Objects, Rate, Verb};
use crate::{extensions, limits, reads, rude, scale, scheduling, writes};

pub fn control_plane(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
    let start = Instant::now();
    cluster.with_nodes(0, || {
        cluster.reach(async || Ok(connect(cluster).await?.get::<Value>("/api/v1/namespaces", JSON).await?))?;
        samples.add(Row::ControlPlaneUp, [milliseconds(start.elapsed())]);
        samples.add(Row::ControlPlaneMemory, idle_megabytes(cluster, work, CONTROL_PLANE)?);
        Ok(())
    })
}

pub fn requests(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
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

pub fn reading(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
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

pub fn operators(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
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

pub fn placing(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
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

pub fn large_inputs(cluster: &Cluster, samples: &mut Samples) -> Result<()> {
    let of_size = |size| cluster.with_nodes(0, || trial(cluster, size, samples, async |it| it.control_plane().await));
    [Size::Tenth, Size::Full].into_iter().try_for_each(of_size)
}

pub fn at_scale(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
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
