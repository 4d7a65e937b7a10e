//! Many bytes to and from a real container.

use std::path::Path;

use anyhow::{Result, bail};

use crate::pods::{Pods, SLEEP, is_named};
use crate::wide::{Case, Trial};

const LOG_ATTEMPTS: usize = 6;

impl Trial<'_> {
    pub async fn log(&mut self, pods: &mut Pods) -> Result<()> {
        let bytes = self.scaled(100_000_000);
        let write = format!("yes {} | head -c {bytes}", "x".repeat(499));
        // A node rotates a long log while its container runs, and then only the last part can be had.
        for attempt in 0..LOG_ATTEMPTS {
            let name = format!("log-{bytes}-{attempt}");
            let mut manifest = pods.manifest(&name, &["sh", "-c", &write]);
            manifest["spec"]["restartPolicy"] = "Never".into();
            pods.create(manifest).await?;
            let has_ended =
                |status: &k8s_openapi::api::core::v1::PodStatus| status.phase.as_deref() == Some("Succeeded");
            pods.until(|pod| is_named(pod, &name) && pod.status.as_ref().is_some_and(has_ended)).await?;
            if self.cluster.run(&format!("kubectl logs -n {} {name} | wc -c", self.namespace))?.trim().parse()
                == Ok(bytes)
            {
                return self.time_commands(Case::Log, |_| format!("run logs {name} >/dev/null"));
            }
        }
        bail!("each of {LOG_ATTEMPTS} logs was rotated before it was whole")
    }

    pub async fn copy(&mut self, pods: &mut Pods, folder: &Path) -> Result<()> {
        let (bytes, folder) = (self.scaled(1_000_000_000), tempfile::tempdir_in(folder)?);
        let name = format!("copy-{bytes}");
        pods.create(pods.manifest(&name, &SLEEP)).await?;
        pods.until_ready(&name).await?;
        let (here, there) = (folder.path().display(), format!("{}/{name}:/large", self.namespace));
        self.cluster.run(&format!("seq 1000000000 | head -c {bytes} >'{here}/in'; sync '{here}/in'"))?;
        self.time_script(Case::CopyIn, &format!("kubectl cp '{here}/in' {there}"))?;
        self.time_script(Case::CopyOut, &format!("kubectl cp {there} '{here}/out'"))?;
        self.cluster.run(&format!("cmp '{here}/in' '{here}/out'")).map(drop)
    }
}
