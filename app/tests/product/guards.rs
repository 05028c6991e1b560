//! Each guard, tripped by a kernel whose output is right.

use std::collections::BTreeSet;

use congruence_numerics::{Case, Op, Tensor};
use congruence_schema::{Flag, Guard, Outcome, RecordedCell, Status, Suite};

use crate::harness::{Scratch, have_webgpu, verdict};

fn cells(name: &str, changes: &[(&str, &str)], keys: &str) -> Vec<RecordedCell> {
    Scratch::new().planted(name, changes, keys, "")
}

const RAGGED: &str = "suites = ['ragged']";

fn assert_only_flaw(cell: &RecordedCell, guard: Guard, outcome: Outcome) {
    let verdict = verdict(cell);
    assert_eq!((verdict.tripped(), cell.outcome), (Some(guard), outcome), "{verdict:?}");
    assert_eq!(verdict.status == Status::Fail, outcome == Outcome::Failed);
    assert!(verdict.diverged_count == Some(0) && verdict.contradiction().is_none(), "{verdict:?}");
}

#[test]
fn one_element_too_many_fails_in_every_dtype() {
    if !have_webgpu() {
        return;
    }
    for dtype in ["f32", "f16", "bf16"] {
        for cell in cells(
            "k_neg",
            &[("id >= p.threads", "id > p.threads")],
            &format!("{RAGGED}\ndtypes = ['{dtype}']"),
        ) {
            assert_only_flaw(&cell, Guard::Canaries, Outcome::Failed);
            assert!(verdict(&cell).notes[0].contains("wrote 1 element outside out"));
            assert!(cell.cell.finding.sentence().ends_with("the kernel wrote out of bounds."));
        }
    }
}

#[test]
fn a_shader_that_measures_its_output_is_not_handed_the_canaries() {
    if have_webgpu() {
        for cell in
            cells("k_neg", &[("id >= p.threads", "u32(id) >= arrayLength(&out_out)")], RAGGED)
        {
            assert_eq!(cell.outcome, Outcome::Identical);
            assert!(!verdict(&cell).guards.contains(&Guard::Canaries));
        }
    }
}

#[test]
fn a_kernel_that_clears_an_input_after_reading_it_fails() {
    if have_webgpu() {
        let changes = [
            ("read> in_b:", "read_write> in_b:"),
            ("store_out_out(id,", "in_b[id] = 0u; store_out_out(id,"),
        ];
        for cell in cells("k_add", &changes, RAGGED) {
            assert_only_flaw(&cell, Guard::InputHashes, Outcome::Failed);
            assert_eq!(verdict(&cell).notes, ["The input b was changed by the run."]);
        }
    }
}

#[test]
fn another_path_for_one_row_fails_only_a_kernel_that_claims_invariance() {
    if !have_webgpu() {
        return;
    }
    let moved =
        [("let bits = to_bits(value);", "let bits = to_bits(value) ^ u32(p.threads == 1);")];
    for (invariant, outcome) in [(false, Outcome::Close), (true, Outcome::Failed)] {
        let cell = &cells(
            "k_reduce_sum_strict",
            &moved,
            &format!("suites = ['sparse']\ninvariant = {invariant}"),
        )[0];
        assert_only_flaw(cell, Guard::RowAlone, outcome);
        assert!(!verdict(cell).causes.is_empty());
    }
}

#[test]
fn a_row_that_is_wrong_by_itself_fails_any_kernel() {
    if have_webgpu() {
        let negated = [(
            "let bits = to_bits(value);",
            "let bits = to_bits(value) ^ (u32(p.threads == 1) << 31u);",
        )];
        let cell = &cells("k_reduce_sum", &negated, "suites = ['sparse']")[0];
        assert_only_flaw(cell, Guard::RowAlone, Outcome::Failed);
    }
}

/// No real kernel races on demand, so this worker plays back two answers.
fn answering(scratch: &Scratch, outputs: [&Tensor; 2], keys: &str) {
    let frame = |header: String| [&(header.len() as u32).to_le_bytes(), header.as_bytes()].concat();
    let mut said =
        frame(r#"{"protocol":1,"device":"tape","driver":"sh","software_device":true}"#.into());
    for output in outputs {
        let shape = output.shape();
        said.extend(frame(format!(
            r#"{{"output":{{"name":"out","dtype":"float32","shape":{shape:?}}}}}"#
        )));
        said.extend(output.bytes());
    }
    scratch.write("tape", said);
    let command = r#"['sh', '-c', 'exec 3>&0; cat tape >&3 & exec cat >/dev/null']"#;
    scratch.config(&format!("[[kernel]]\nname = 'taped'\nop = 'vecmat'\nsuites = ['normal']\ncommand = {command}\n{keys}"));
}

#[test]
fn a_lucky_run_never_hides_one_that_differs() {
    let mut all = Case::quick(Op::Vecmat, 0).into_iter();
    let right = all.find(|case| case.suite() == Suite::Normal).unwrap().call().reference();
    let mut near = right.clone();
    near.bytes_mut()[0] ^= 1;
    for (keys, status) in [("", Status::PassErrorBound), ("tolerance = 'exact'", Status::Fail)] {
        for outputs in [[&right, &near], [&near, &right]] {
            let scratch = Scratch::new();
            answering(&scratch, outputs, keys);
            let cells = scratch.recorded("");
            let verdict = verdict(&cells[0]);
            assert_eq!((verdict.status, verdict.diverged_count), (status, Some(1)));
            assert!(verdict.flags.contains(&Flag::Nondeterminism));
            assert_eq!(verdict.causes[0].cause, "nondeterminism");
            // This worker reads nothing back, so no memory guard may be claimed.
            assert_eq!(verdict.guards, BTreeSet::from([Guard::SecondRun]));
        }
    }
}
