//! What a test suite and a large lab ask for.

use std::time::Instant;

use anyhow::Result;

use super::{Work, idle_megabytes};
use crate::client::{in_namespace, milliseconds};
use crate::cluster::Cluster;
use crate::pod_start;
use crate::pods::Pods;
use crate::report::Samples;
use crate::rows::Row;

const CLUSTERS: usize = 20;
const NODES: usize = 30;

pub fn run(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
    let start = Instant::now();
    let mut all_up = || samples.add(Row::ManyUp, [milliseconds(start.elapsed())]);
    if cluster.is_skiff() {
        let each = |words| {
            cluster.run(&format!(r#"seq {CLUSTERS} | xargs -P {CLUSTERS} -I @ "$SKIFF" {words} --name many-@"#))
        };
        each("up --nodes 0").map(|_| all_up()).and(each("destroy"))?;
    } else {
        cluster.with_nodes(0, || {
            all_up();
            Ok(())
        })?;
    }

    let start = Instant::now();
    cluster.with_nodes(1, || {
        work.archive.iter().try_for_each(|archive| cluster.load(archive))?;
        in_namespace(cluster, async |namespace| {
            pod_start::through_api(&mut Pods::watch(cluster, namespace, &work.image).await?, "pod", 1, None)
                .await
                .map(drop)
        })
    })?;
    samples.add(Row::WholeTest, [milliseconds(start.elapsed())]);

    if cluster.is_skiff() {
        let start = Instant::now();
        cluster.with_nodes(NODES, || {
            samples.add(Row::ManyNodesUp, [milliseconds(start.elapsed())]);
            // Every label ends in nothing.
            samples.add(Row::ManyNodesMemory, idle_megabytes(cluster, work, &[""])?);
            Ok(())
        })?;
    }
    Ok(())
}
