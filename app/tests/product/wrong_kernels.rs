//! Kernels with planted bugs, on the real driver, all the way to the page.

use congruence_numerics::{Call, Expected, Library, Op, Tensor, Tolerance};
use congruence_runners::{Kernel, Worker};
use congruence_schema::{Backend, Confidence, Flag, Outcome, RecordedCell, Status, Variant};

use crate::harness::{Scratch, have_webgpu, verdict, worker};

/// The cells of one kernel with a piece of its text replaced.
fn planted(name: &str, old: &str, new: &str, suites: &str) -> Vec<RecordedCell> {
    Scratch::new().planted(name, &[(old, new)], &format!("suites = {suites}"), "")
}

const PLAIN: &str = "['normal', 'ragged']";

#[test]
fn the_other_gelu_goes_red_all_the_way_to_the_page() {
    if !have_webgpu() {
        return;
    }
    let scratch = Scratch::new();
    let server = scratch.serve();
    let keys = format!("suites = {PLAIN}");
    scratch.planted("k_gelu_erf", &[], &keys, "");
    assert!(!server.page("/wall").contains("tile failed"));

    let other = "0.5 * x * (1.0 + tanh(0.7978845608 * (x + 0.044715 * x * x * x)))";
    scratch.planted("k_gelu_erf", &[("x * normal_below(x)", other)], &keys, "");
    assert_eq!(scratch.run("collect --fail-on fail").status.code(), Some(1));

    let matrix = server.json("/api/v1/matrix");
    assert_eq!(matrix["summary"]["failed"], 5);
    let (tile, finding) = (&matrix["ops"][0]["runtime"]["webgpu"], "computes gelu_tanh");
    let id = tile["cell"].as_str().unwrap();
    for page in ["/", "/wall"].map(|path| server.page(path)) {
        let anchor = page.split("<a ").find(|anchor| anchor.contains(id)).unwrap();
        assert!(anchor.contains("tile failed"), "{anchor}");
    }
    let page = server.page(&format!("/cell/{id}"));
    assert!(page.contains("mark failed") && page.contains(finding), "{page}");
}

#[test]
fn an_unwritten_tail_is_found_at_ragged_sizes_by_its_poison() {
    if have_webgpu() {
        let cells = planted("k_relu", "id >= p.threads", "id >= p.threads / 4 * 4", PLAIN);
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
        let cut = "(in_a[at] + 0x1000u) & 0xffffe000u";
        let cells = planted("k_matmul", "in_a[word(u32(at))]", cut, "['sparse']");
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
    let (variance, one_pass_variance) =
        ("f_mul(v22_centred, v22_centred)", "v21 * v21 - v16 * v16");
    for (kernel, right, wrong, cause) in [
        ("k_rms_norm", "f_sqrt(v19)", "sqrt(v17) + p.r_eps", "wrong_variant"),
        ("k_layer_norm", variance, one_pass_variance, "cancellation"),
        ("k_max_pool2d", "* p.n_stride_width", "* 1", "index_error"),
        (
            "k_matmul",
            "0 < p.n_bias_len",
            "0 < p.n_bias_len && p.n_transpose_b == 1",
            "scale_or_offset",
        ),
        ("k_relu", "f_max(real(0.0f), r_x)", "clamp(r_x, 0.0, 6.0)", "wrong_variant"),
        ("k_scale", "p.r_factor", "0.3", "scale_or_offset"),
        ("k_softmax", "_logit, v18);", "_logit, 0.0);", "overflow"),
        ("k_softmax", "load(in_mask[", "7.0 * load(in_mask[", "unexplained"),
    ] {
        let cells = planted(kernel, right, wrong, "['ragged']");
        let failed = cells.iter().filter(|cell| cell.outcome == Outcome::Failed);
        let causes: Vec<_> = failed.map(|cell| &verdict(cell).causes[0]).collect();
        assert!(causes.iter().any(|first| first.cause == cause), "{kernel}: {wrong}: {causes:#?}");
    }
}

#[test]
fn a_shader_that_does_not_compile_is_an_error_with_the_compiler_s_message() {
    if have_webgpu() {
        let cells = planted("k_embed", "in_table[word", "tabel[word", PLAIN);
        assert!(cells.len() == 2 && cells.iter().all(|cell| cell.outcome == Outcome::Error));
        assert!(cells.iter().all(|cell| cell.cell.finding.sentence().contains("tabel")));
    }
}

#[test]
fn a_driver_that_cuts_loops_short_is_never_blamed_on_the_kernel() {
    if !have_webgpu() {
        return;
    }
    let kernel = Kernel::of(Op::ReduceMax, Backend::Webgpu, Variant::Native).unwrap();
    let rising = Tensor::from_f32(&[70_000], (0..70_000).map(|x| x as f32).collect()).unwrap();
    let call = Call::new(Op::ReduceMax, [("x".to_owned(), rising)].into(), &[].into()).unwrap();
    match Worker::start(&worker(), Backend::Webgpu, 0)
        .unwrap()
        .observe(&kernel.program, &call, &call.poisoned_outputs())
        .map(|it| it.output)
    {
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
