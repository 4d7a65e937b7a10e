use std::fs;
use std::os::unix::fs::symlink;

use super::{remove, sub_path, swap};
use crate::pods::volumes::{File, Files};

fn files(contents: &[(&str, &'static str)]) -> Files {
    let file = |content: &'static str| File { content: content.into(), mode: 0o644, owner: None };
    Files { files: contents.iter().map(|(path, content)| (path.into(), file(content))).collect(), ..Files::default() }
}

#[test]
fn an_update_swaps_the_whole_version_and_a_repeat_swaps_nothing() {
    let volume = tempfile::tempdir().unwrap();
    let volume = volume.path();
    swap::write(volume, &files(&[("old", "1"), ("deep/a", "1"), ("deep/b", "1")])).unwrap();
    swap::write(volume, &files(&[("old", "1"), ("deep/a", "1")])).unwrap();
    assert!(!volume.join("deep/b").exists());
    for _ in 0..2 {
        swap::write(volume, &files(&[("new", "2"), ("deep/a", "2")])).unwrap();
        let mut names = Vec::from_iter(fs::read_dir(volume).unwrap().map(|entry| entry.unwrap().file_name()));
        names.sort();
        assert_eq!(names, ["..3", "..data", "deep", "new"]);
        assert_eq!(fs::read(volume.join("deep/a")).unwrap(), b"2");
    }
}

#[test]
fn a_sub_path_follows_links_only_within_its_volume() {
    let folder = tempfile::tempdir().unwrap();
    let (volume, outside) = (folder.path().join("volume"), folder.path().join("outside"));
    [&outside, &volume.join("real")].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
    for (name, target) in [("near", "real".as_ref()), ("up", "../outside".as_ref()), ("absolute", outside.as_path())] {
        symlink(target, volume.join(name)).unwrap();
    }
    sub_path::resolve(&volume, "near/new".as_ref()).unwrap();
    assert!(volume.join("real/new").is_dir());
    for path in ["up", "up/new", "absolute/new", "../outside"] {
        assert_eq!(sub_path::resolve(&volume, path.as_ref()).unwrap_err().to_string(), "it leads out of the volume");
    }
    assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
}

#[test]
fn removal_goes_to_any_depth_and_follows_no_link() {
    let folder = tempfile::tempdir().unwrap();
    let [tree, outer, kept] = ["tree", "outer", "kept"].map(|name| folder.path().join(name));
    fs::create_dir_all(kept.join("precious")).unwrap();
    fs::create_dir(&tree).unwrap();
    symlink(&kept, tree.join("link")).unwrap();
    for _ in 0..3000 {
        fs::create_dir(&outer).and_then(|()| fs::rename(&tree, outer.join("in"))).unwrap();
        fs::rename(&outer, &tree).unwrap();
    }
    remove::all(&tree).unwrap();
    assert!(!tree.exists() && kept.join("precious").exists());
}
