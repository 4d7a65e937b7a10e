//! How much of the disk a folder takes.

use std::path::PathBuf;

use walkdir::os::unix::MetadataExt;

/// The unit in which the kernel counts a file's blocks.
const BLOCK_BYTES: u64 = 512;

/// It follows no link and enters no other file system. What vanishes meanwhile counts as nothing.
pub async fn used_by(folder: PathBuf) -> u64 {
    let walk = move || {
        let files = walkdir::WalkDir::new(folder).follow_root_links(false).same_file_system(true).into_iter();
        files.filter_map(|file| Some(file.ok()?.metadata().ok()?.blocks() * BLOCK_BYTES)).sum()
    };
    tokio::task::spawn_blocking(walk).await.unwrap_or_default()
}
