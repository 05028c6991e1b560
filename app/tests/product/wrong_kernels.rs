//! Kernels with planted bugs, on the real driver, all the way to the page.

use congruence_collector::{Pins, Selection};
use congruence_numerics::{Call, Expected, Library, Tensor, Tolerance};
use congruence_runners::{Kernel, Worker};
use congruence_schema::{
    Axis, Backend, Confidence, Flag, Op, Outcome, RecordedCell, Status, Suite,
};

use crate::harness::{Scratch, have_webgpu, kernels_with, verdict, worker};

/// The runtime cells of one kernel with a piece of its text replaced.
fn planted(name: &str, old: &str, new: &str, suites: &[Suite]) -> Vec<RecordedCell> {
    let selection = Selection {
        axis: Some(Axis::Runtime),
        backends: vec![Backend::Webgpu],
        kernels: vec![name.to_owned()],
        suites: suites.to_vec(),
        ..Selection::default()
    };
    Scratch::new().collect(kernels_with(name, old, new), &Pins::released(), selection)
}

#[test]
fn the_other_gelu_goes_red_all_the_way_to_the_page() {
    if !have_webgpu() {
        return;
    }
    let scratch = Scratch::new();
    let server = scratch.serve();
    let selection = Selection {
        ops: vec![Op::GeluErf],
        backends: vec![Backend::Cpu, Backend::Webgpu],
        ..Selection::default()
    };
    scratch.collect(Kernel::built_in(), &Pins::released(), selection.clone());
    assert!(!server.page("/wall").contains("tile failed"));

    let wrong = kernels_with("k_gelu_erf", "return f_gelu_erf(value)", "return f_gelu_tanh(value)");
    let cells = scratch.collect(wrong, &Pins::released(), selection.clone());
    assert_eq!(cells.iter().filter(|it| it.is_failing()).count(), 5 + 2);

    let matrix = server.json("/api/v1/matrix");
    let (summary, row) = (&matrix["summary"], &matrix["ops"][0]);
    assert!(summary["failed"] == 5 && summary["migration_changed"] == 2);
    assert_ne!(row["runtime"]["cpu"]["outcome"], "failed");
    for (tile, finding) in [
        (&row["runtime"]["webgpu"], "computes gelu_tanh"),
        (&row["migration"], "not the one that was pinned"),
    ] {
        let id = tile["cell"].as_str().unwrap();
        for page in ["/", "/wall"].map(|path| server.page(path)) {
            let anchor = page.split("<a ").find(|anchor| anchor.contains(id)).unwrap();
            assert!(anchor.contains("tile failed"), "{anchor}");
        }
        let page = server.page(&format!("/cell/{id}"));
        assert!(page.contains("mark failed") && page.contains(finding), "{page}");
    }
}

#[test]
fn an_unwritten_tail_is_found_at_ragged_sizes_by_its_poison() {
    if have_webgpu() {
        let cells = planted("k_relu", "id.x < p.n", "id.x < p.n / 4u * 4u", &[]);
        assert!(cells.iter().all(|cell| verdict(cell).status == Status::Fail));
        // At a round size only the row that is run by itself is ragged.
        assert_eq!(verdict(&cells[0]).diverged_count, Some(0));
        assert!(verdict(&cells[0]).flags.contains(&Flag::BatchDependent));
        assert!(verdict(&cells[3]).flags.contains(&Flag::UnwrittenOutput));
        assert_eq!(verdict(&cells[3]).worst[0].index, [65_536]);
        assert_eq!(verdict(&cells[3]).causes[0].cause, "unwritten_output");
    }
}

#[test]
fn tf32_inputs_are_found_by_the_sparse_suite() {
    if have_webgpu() {
        let cut = "(a[left] + 0x1000u) & 0xffffe000u";
        let cells = planted("k_matmul", "a[word(left)]", cut, &[Suite::Sparse]);
        let first = &verdict(&cells[0]).causes[0];
        assert_eq!((cells[0].outcome, first.confidence), (Outcome::Failed, Confidence::Proven));
        // So few terms hold no tie, which alone tells TF32 from f16.
        assert!(
            first.evidence.contains("rounds a to 11 significant bits, as both f16 and TF32"),
            "{first:?}"
        );
    }
}

#[test]
fn mistakes_that_plain_cases_would_hide_are_found_and_named() {
    if !have_webgpu() {
        return;
    }
    let variance = "squares = f_add(squares, f_mul(deviation, deviation));";
    let one_pass_variance = "squares += load(x[at], at) * load(x[at], at) - middle * middle;";
    for (kernel, right, wrong, cause) in [
        (
            "k_rms_norm",
            "f_sqrt(f_add(f_div(squares, f_count(p.cols)), p.eps))",
            "sqrt(squares / f32(p.cols)) + p.eps",
            "wrong_variant",
        ),
        ("k_layer_norm", variance, one_pass_variance, "cancellation"),
        ("k_max_pool2d", "* p.stride", "* 2u", "index_error"),
        (
            "k_matmul",
            "p.bias_len > 0u",
            "p.bias_len > 0u && p.transpose_b == 1u",
            "scale_or_offset",
        ),
        ("k_relu", "max(x, 0.0)", "clamp(x, 0.0, 6.0)", "wrong_variant"),
        ("k_scale", "p.first", "0.3", "scale_or_offset"),
        ("k_softmax", "f_sub(logit(at), peak)", "logit(at)", "overflow"),
        ("k_softmax", "load(mask[", "7.0 * load(mask[", "unexplained"),
    ] {
        let cells = planted(kernel, right, wrong, &[Suite::Ragged]);
        let failed = cells.iter().filter(|cell| cell.outcome == Outcome::Failed);
        let causes: Vec<_> = failed.map(|cell| &verdict(cell).causes[0]).collect();
        assert!(causes.iter().any(|first| first.cause == cause), "{kernel}: {wrong}: {causes:#?}");
    }
}

#[test]
fn a_shader_that_does_not_compile_is_an_error_with_the_compiler_s_message() {
    if have_webgpu() {
        let cells = planted("k_embed", "table[word", "tabel[word", &[]);
        assert!(cells.len() == 2 && cells.iter().all(|cell| cell.outcome == Outcome::Error));
        assert!(cells.iter().all(|cell| cell.cell.finding.sentence().contains("tabel")));
    }
}

#[test]
fn a_driver_that_cuts_loops_short_is_never_blamed_on_the_kernel() {
    if !have_webgpu() {
        return;
    }
    let kernel =
        Kernel::built_in().into_iter().find(|kernel| kernel.name == "k_reduce_max").unwrap();
    let rising = Tensor::from_f32(&[70_000], (0..70_000).map(|x| x as f32).collect()).unwrap();
    let call = Call::new(Op::ReduceMax, [("x".to_owned(), rising)].into(), &[].into()).unwrap();
    match Worker::start(&worker(), Backend::Webgpu).unwrap().run(&kernel.program, &call) {
        Err(fault) => {
            assert!(fault.to_string().contains("cut the shader's loops short"), "{fault}")
        }
        Ok(output) => {
            let verdict =
                Expected::of_reference(&call).judge(&output, Tolerance::Bound(Library::Standard));
            assert_eq!(verdict.status, Status::BitIdentical);
        }
    }
}
