//! Two folders of dumps.

use crate::*;

/// Two folders that agree, with these further files.
fn with(more: &[(&'static str, Vec<u8>)]) -> Vec<(&'static str, Vec<u8>)> {
    [&[("r/a.npy", npy(&[1.0])), ("c/a.npy", npy(&[1.0]))], more].concat()
}

#[test]
fn files_are_paired_by_path_and_one_that_cannot_be_read_hides_no_other() {
    let dump = dump_of(&with(&[
        ("r/l10/out.npy", npy(&[1.0])),
        ("c/l10/out.npy", npy(&[2.0])),
        ("r/l2/out.npy", npy(&[1.0])[..20].to_vec()),
        ("c/l2/out.npy", npy(&[1.0])[..20].to_vec()),
        ("r/m.safetensors", scalars(&[("k", 1.0), ("q", 2.0)])),
        ("c/m.safetensors", scalars(&[("k", 1.0), ("q", 3.0)])),
    ]));
    let expected = [
        "a.npy identical",
        "l2/out.npy error",
        "l10/out.npy failed",
        "m.safetensors:k identical",
        "m.safetensors:q failed",
    ];
    assert_eq!(outcomes(&dump), expected);
}

#[test]
fn a_file_on_one_side_only_is_no_pass_unless_it_is_not_asked_for() {
    assert_eq!(dump_of(&with(&[])).outcome(), Outcome::Identical);
    for name in ["r/b.npy", "c/b.npy", "c/deep/b.h5"] {
        let files = with(&[(name, npy(&[1.0]))]);
        let dump = dump_of(&files);
        assert!(
            dump.outcome() == Outcome::Failed && dump.to_string().contains(&name[2..]),
            "{dump}"
        );
        assert!(check_with(&files, |check| check.only = vec!["a".into()]).unwrap().agrees());
    }
    assert!(check_with(&with(&[]), |check| check.only = vec!["z".into()]).is_err());
    assert!(check_with(&[("r/a.npy", npy(&[1.0])), ("c", npy(&[1.0]))], |_| {}).is_err());
}

#[test]
fn notes_beside_the_dumps_are_named_and_text_that_may_hide_a_difference_is_an_error() {
    let dump = dump_of(&with(&[
        ("r/run.log", "began at noon".into()),
        ("c/run.log", "began at one".into()),
        ("r/notes.txt", "a note".into()),
        ("c/notes.txt", "a note".into()),
        ("c/.DS_Store", vec![0]),
    ]));
    assert_eq!(dump.outcome(), Outcome::Identical);
    assert_eq!(dump.not_compared, ["notes.txt", "run.log", ".DS_Store"]);
    for [stock, ours] in [["1 2", "1 x"], ["[1, ..., 2]"; 2], [""; 2]] {
        let dump = dump_of(&with(&[("r/b.txt", stock.into()), ("c/b.txt", ours.into())]));
        assert_eq!(dump.outcome(), Outcome::Error, "{stock}");
    }
    let only_notes = dump_of(&[("r/a.md", "a note".into()), ("c/a.md", "a note".into())]);
    assert_eq!(only_notes.outcome(), Outcome::Error);
}

#[test]
fn checkpoints_that_are_cut_into_other_shards_agree() {
    let dump = dump_of(&[
        ("r/m.index.json", shards::index(&[("a", "1.st"), ("b", "2.st")])),
        ("r/1.st", scalars(&[("a", 1.0)])),
        ("r/2.st", scalars(&[("b", 2.0)])),
        ("c/m.index.json", shards::index(&[("a", "all.st"), ("b", "all.st")])),
        ("c/all.st", scalars(&[("a", 1.0), ("b", 2.0)])),
    ]);
    assert_eq!((dump.outcome(), dump.tensors.len()), (Outcome::Identical, 2));
}
