//! Checkpoints in shards, and files that change while they are open.

use std::os::unix::fs::symlink;

use crate::*;

pub fn index(pairs: &[(&str, &str)]) -> Vec<u8> {
    let map = std::collections::BTreeMap::from_iter(pairs.iter().copied());
    serde_json::json!({ "metadata": { "total_size": 8 }, "weight_map": map }).to_string().into()
}

#[test]
fn every_tensor_of_every_shard_is_compared() {
    let dump = dump_of(&[
        ("r.safetensors", scalars(&[("a", 1.0), ("b", 2.0), ("unlisted", 3.0)])),
        ("c.index.json", index(&[("a", "2.safetensors"), ("b", "1.safetensors")])),
        ("1.safetensors", scalars(&[("b", 2.0), ("unlisted", 9.0)])),
        ("2.safetensors", scalars(&[("a", 1.0)])),
    ]);
    assert_eq!(outcomes(&dump), ["a identical", "b identical", "unlisted failed"]);

    let dump = dump_of(&[
        ("views.bin", fixture("views.pt")),
        ("pytorch_model.bin.index.json", index(&[("row", "views.bin")])),
    ]);
    assert_eq!((dump.outcome(), dump.tensors.len()), (Outcome::Identical, 6));
}

#[test]
fn an_index_that_does_not_fit_its_shards_or_leads_outside_is_refused() {
    let one = || scalars(&[("a", 1.0)]);
    let folder = folder_of(&[("m/1.st", one()), ("outside.st", one())]);
    let (outside, path) = (folder.path().join("outside.st"), folder.path().join("m/index.json"));
    symlink(&outside, folder.path().join("m/link.st")).unwrap();
    for (pairs, phrase) in [
        (&[("a", "../outside.st")][..], "outside the index's folder"),
        (&[("a", outside.to_str().unwrap())], "outside the index's folder"),
        (&[("a", "link.st")], "outside the index's folder"),
        (&[("a", "gone.st")], "`gone.st`, that cannot be read"),
        (&[("a", "index.json")], "no safetensors or torch.save file"),
        (&[("a", "1.st"), ("b", "1.st")], "lacks `b`"),
        (&[], "holds no tensor"),
    ] {
        fs::write(&path, index(pairs)).unwrap();
        let message = TensorFile::open(&path).unwrap_err().to_string();
        assert!(message.contains(phrase), "{message}");
    }
}

#[test]
fn an_index_and_shards_that_are_links_into_one_store_are_read() {
    let folder = folder_of(&[
        ("blobs/i", index(&[("a", "1.safetensors")])),
        ("blobs/s", scalars(&[("a", 1.0)])),
    ]);
    let snapshot = folder.path().join("snapshot");
    fs::create_dir(&snapshot).unwrap();
    symlink("../blobs/i", snapshot.join("model.safetensors.index.json")).unwrap();
    symlink("../blobs/s", snapshot.join("1.safetensors")).unwrap();
    let mut file = TensorFile::open(&snapshot.join("model.safetensors.index.json")).unwrap();
    assert_eq!(shown(&file.read(0, &Hints::default()).unwrap()), "[] [1.0]");
}

#[test]
fn a_file_or_a_shard_that_is_rewritten_while_it_is_open_is_refused() {
    for name in ["1.st", "index.json"] {
        let folder =
            folder_of(&[("1.st", scalars(&[("a", 1.0)])), ("index.json", index(&[("a", "1.st")]))]);
        let mut file = TensorFile::open(&folder.path().join(name)).unwrap();
        // The same length and the same time, as after `cp -p`.
        let path = folder.path().join("1.st");
        let time = path.metadata().unwrap().modified().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(30));
        fs::write(&path, scalars(&[("a", 2.0)])).unwrap();
        fs::File::options().write(true).open(path).unwrap().set_modified(time).unwrap();
        let message = file.read(0, &Hints::default()).unwrap_err().to_string();
        assert!(message.contains("while it was read"), "{message}");
    }
}
