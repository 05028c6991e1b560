//! Every op's cases pass its reference, and catch each of its look-alikes, which then gets a cause.

use std::panic::catch_unwind;

use congruence_schema::{CauseName, Dtype, Outcome, Profile, Suite};
use rayon::prelude::*;

use crate::ir::Expansion;
use crate::{Call, Case, Check, Expected, Library, Op, Signature, Tailoring, Tensor, Tolerance};

const BOUND: Tolerance = Tolerance::Bound(Library::Standard);

/// Larger cases are left to the nightly run.
const MAX_WORK: usize = 1 << 22;

/// The bugs of these are planted in whole kernels, in `tests/planted`.
const BY_HAND: &str = "add mul div reduce_sum reduce_mean reduce_max softmax log_softmax layer_norm
    rms_norm group_norm vecmat fused_matmul_bias_relu upsample embed";

fn is_red(call: &Call, output: &Tensor) -> bool {
    Expected::of_reference(call).judge(output, BOUND).outcome() >= Outcome::Error
}

fn problems_of(op: Op) -> Vec<String> {
    let mut cases = Case::of_profile(Profile::Nightly, op, 0);
    cases.extend(Case::strided(op, 0));
    cases.retain(|case| case.blank().formula_work() <= MAX_WORK);
    cases.sort_by_key(|case| case.dtype() != Dtype::Float32);
    let mut uncaught = Vec::from_iter(op.entry().look_alikes());
    let is_untested = uncaught.is_empty() && !BY_HAND.split_whitespace().any(|name| op == name);
    let mut problems = Vec::from_iter(is_untested.then(|| "has no look-alike".to_owned()));
    for (case, call) in cases.iter().map(|case| (case, case.call())) {
        let unchanged = call.result_of(op.entry().passes(Expansion::None));
        let verdict = Expected::of_reference(&call).judge(&unchanged, BOUND);
        if verdict.outcome() >= Outcome::Error {
            let shapes = Vec::from_iter(call.inputs().map(|(_, x)| x.shape()));
            let (suite, dtype, attributes) = (case.suite(), case.dtype(), call.stated_attributes());
            let worst = verdict.worst.first();
            problems.push(format!(
                "is outside its bound: {suite} {dtype} {shapes:?} {attributes:?} {worst:?}"
            ));
        }
        uncaught.retain(|(does, [passes, _])| {
            let wrong = call.result_of(passes);
            if !is_red(&call, &wrong) {
                return true;
            }
            let checked = Check::new(&unchanged, &wrong).of(&call).run().unwrap();
            let cause = checked.verdict().causes.first().map(|it| it.cause.as_str());
            if cause.is_none_or(|it| it == CauseName::Unexplained.as_str()) {
                problems.push(format!("has no cause for a kernel that {does}"));
            }
            false
        });
    }
    for edits in op.entry().definition.also_right {
        op.entry().compile(&op.entry().definition.edited(edits), Expansion::None, false).unwrap();
    }
    problems
        .extend(uncaught.iter().map(|(does, _)| format!("has no case for a kernel that {does}")));
    problems
}

/// A user's kernel gets cases whether it takes the least of its op or all of it.
fn misfits_of(op: Op) -> Vec<String> {
    let Signature { inputs, attributes, .. } = op.signature();
    let accepts = inputs.iter().filter(|it| it.optional).map(|it| it.name.to_owned()).collect();
    let reads = attributes.iter().map(|it| it.name.to_owned()).collect();
    let all = Tailoring { accepts, reads, takes_all: true, ..Tailoring::default() };
    let misfit = |tailoring: Tailoring| match tailoring.cases(op, Profile::Quick, 0) {
        Ok(cases) => {
            cases.iter().for_each(|case| drop(case.call()));
            let has = |suite| cases.iter().any(|case| case.suite() == suite);
            (!has(Suite::Special) || !has(Suite::Ragged)).then(|| "lacks a suite".to_owned())
        }
        Err(why) => Some(why.problem),
    };
    [Tailoring::default(), all].into_iter().filter_map(misfit).collect()
}

fn assert_none(problems_of: fn(Op) -> Vec<String>) {
    let of_op = |&op: &Op| {
        let problems = catch_unwind(|| problems_of(op)).unwrap_or_else(|_| vec!["panics".into()]);
        Vec::from_iter(problems.into_iter().map(|problem| format!("{op} {problem}")))
    };
    let problems: Vec<String> = Op::all().par_iter().flat_map(of_op).collect();
    assert!(problems.is_empty(), "\n{}", problems.join("\n"));
}

#[test]
fn every_ops_cases_pass_its_reference_and_catch_its_look_alikes() {
    assert_none(problems_of);
}

#[test]
fn a_users_kernel_of_any_op_gets_a_ragged_and_a_special_case() {
    assert_none(misfits_of);
}
