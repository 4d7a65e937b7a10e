//! Removes what only takes up room: images that were pulled and are not used, and finished pods' containers.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind::NotFound;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use skiff_cri::Runtime;
use skiff_cri::api::Image;
use tokio::time::Instant;

use crate::logs::rotation::older;
use crate::pods::Pods;

const INTERVAL: Duration = Duration::from_secs(10 * 60);
const MAX_UNUSED: Duration = Duration::from_secs(24 * 60 * 60);

/// Removes each spare image once it has been so for a day. A restarted agent starts to count again.
pub async fn age_images(pods: Pods, runtime: Arc<dyn Runtime>) {
    let mut since = BTreeMap::new();
    loop {
        tokio::time::sleep(INTERVAL).await;
        let round = async {
            for image in overdue(&mut since, spare_images(&pods, &*runtime).await?, Instant::now()) {
                runtime.remove_image(&image).await?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = round.await {
            tracing::warn!("cannot clean up images: {error}");
        }
    }
}

fn overdue(since: &mut BTreeMap<String, Instant>, spare: BTreeSet<String>, now: Instant) -> Vec<String> {
    since.retain(|image, _| spare.contains(image));
    spare.into_iter().filter(|image| now - *since.entry(image.clone()).or_insert(now) >= MAX_UNUSED).collect()
}

/// For when the disk is short. Finished pods keep their status, and lose their logs.
pub async fn free_disk(pods: &Pods, runtime: &dyn Runtime) -> Result<()> {
    for pod in pods.cache.all().iter().filter(|pod| pod.status.is_final()) {
        let history = pods.history(&pod.id().uid, None).await?;
        for run in history.runs.values().flatten().filter(|run| run.has_exited()) {
            for file in run.log.iter().flat_map(|log| [older(log), log.clone()]) {
                std::fs::remove_file(file)
                    .or_else(|error| if error.kind() == NotFound { Ok(()) } else { Err(error) })?;
            }
            runtime.remove_container(&run.id).await?;
        }
    }
    for image in spare_images(pods, runtime).await? {
        tracing::info!("removing the unused image {image}");
        runtime.remove_image(&image).await?;
    }
    Ok(())
}

/// The IDs of those that can be pulled again, and that no container has and no pod is about to use.
async fn spare_images(pods: &Pods, runtime: &dyn Runtime) -> Result<BTreeSet<String>> {
    let loaded = pods.machine.loaded_images.as_ref().map(std::fs::read_to_string).transpose()?.unwrap_or_default();
    let unused = runtime.unused_images().await?.into_iter();
    let mut spare: BTreeSet<_> = unused.filter(|image| was_only_pulled(image, &loaded)).map(|image| image.id).collect();
    let live =
        pods.cache.all().into_iter().filter(|pod| !pod.status.is_final() && !spare.is_empty()).collect::<Vec<_>>();
    let wanted: BTreeSet<_> = live.iter().flat_map(|pod| pod.spec.all_containers()).map(|it| &it.image).collect();
    for name in wanted {
        match runtime.find_image(name).await {
            Ok(Some(image)) => _ = spare.remove(&image.id),
            Ok(None) | Err(skiff_cri::Error::Refused(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(spare)
}

/// Removing an image takes all its names, so each must have come from a registry, which leaves a digest beside it.
fn was_only_pulled(Image { repo_tags, repo_digests, pinned, .. }: &Image, loaded: &str) -> bool {
    let has_digest = |tag: &String| {
        let repository = tag.rsplit_once(':').map_or(&**tag, |(repository, _)| repository);
        repo_digests.iter().any(|digest| digest.split('@').next() == Some(repository))
    };
    let is_loaded = repo_tags.iter().chain(repo_digests).any(|name| loaded.lines().any(|line| line == name));
    !pinned && !is_loaded && !repo_digests.is_empty() && repo_tags.iter().all(has_digest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_kept_if_any_of_its_names_was_loaded() {
        let image = |tags: &[&str]| Image {
            repo_tags: tags.iter().map(|&tag| tag.into()).collect(),
            repo_digests: vec!["far:5000/web@sha256:1".into()],
            ..Image::default()
        };
        assert!(was_only_pulled(&image(&["far:5000/web:1"]), "other:1\n"));
        assert!(!was_only_pulled(&image(&["far:5000/web:1"]), "other:1\nfar:5000/web:1\n"));
        assert!(!was_only_pulled(&image(&["far:5000/web:1", "imported/by-hand:1"]), ""));
    }

    #[test]
    fn an_image_goes_after_a_whole_day_without_use() {
        let (start, mut since) = (Instant::now(), BTreeMap::new());
        let mut look = |hour: u64, spare: &[&str]| {
            overdue(&mut since, spare.iter().map(|&id| id.into()).collect(), start + Duration::from_secs(hour * 3600))
        };
        assert!(look(0, &["idle", "used"]).is_empty() && look(23, &["idle"]).is_empty());
        assert_eq!(look(24, &["idle", "used"]), ["idle"]);
    }
}
