//! `check` on two tensors: the verdict, the words, the page and the ledger.

use congruence_numerics::{Dtype, Tensor};
use serde_json::json;

use crate::bad_input::assert_refused;
use crate::harness::{Scratch, changed, list, samples, says, text};

const PRODUCT: &str = "check r.npy c.npy --op matmul --input a.npy --input b.npy";

fn pair(reference: &Tensor, candidate: &Tensor) -> Scratch {
    let scratch = Scratch::new();
    scratch.save("r.npy", reference);
    scratch.save("c.npy", candidate);
    scratch
}

type Step = fn(f32, f32, f32) -> f32;

const PLAIN: Step = |sum, a, b| sum + a * b;
const FUSED: Step = |sum, a, b| a.mul_add(b, sum);
const BF16_FACTOR: Step = |sum, a, b| sum + f32::from_bits(a.to_bits() & 0xffff_0000) * b;

/// A 32x48x40 product, computed on each side with that step.
fn product(reference: Step, candidate: Step) -> Scratch {
    let (a, b) = (samples(&[32, 48], 1), samples(&[48, 40], 2));
    let by = |step: Step| {
        let factors = |at: usize, k: usize| {
            (a.value(at / 40 * 48 + k) as f32, b.value(k * 40 + at % 40) as f32)
        };
        changed(&samples(&[32, 40], 0), |at, _| {
            (0..48).map(|k| factors(at, k)).fold(0.0, |sum, (a, b)| step(sum, a, b))
        })
    };
    let scratch = pair(&by(reference), &by(candidate));
    scratch.save("a.npy", &a);
    scratch.save("b.npy", &b);
    scratch
}

#[test]
fn the_same_bits_are_green_and_need_no_ledger() {
    let scratch = pair(&samples(&[40, 50], 0), &samples(&[40, 50], 0));
    let (code, cell) = scratch.verdict("check r.npy c.npy");
    assert_eq!((code, &cell["outcome"], &cell["shape"]), (0, &json!("identical"), &json!("40x50")));
    assert_eq!((&cell["axis"], &cell["causes"]), (&json!("runtime"), &json!([])));
    assert_eq!(scratch.files().len(), 2);
}

#[test]
fn the_verdict_comes_first_and_then_the_first_and_worst_elements() {
    let reference = samples(&[4, 5], 0);
    let scratch = pair(
        &reference,
        &changed(&reference, |at, x| {
            x + [0.0, 0.01, 0.5][usize::from(at == 7) + 2 * usize::from(at == 13)]
        }),
    );
    let output = scratch.run("check r.npy c.npy");
    let lines: Vec<&str> = text(&output.stdout).lines().collect();
    assert_eq!(
        (output.status.code(), lines[0]),
        (Some(1), "FAIL  4x5 float32: 2 of 20 outside the tolerance scaled, worst at [2, 3]")
    );
    for start in ["first           [1, 2] ", "worst           [2, 3] ", "would pass      ulp:"] {
        assert!(lines.iter().any(|line| line.starts_with(start)), "{start} in {lines:#?}");
    }
}

#[test]
fn each_tightest_tolerance_passes_and_a_slightly_tighter_one_fails() {
    let scratch = product(PLAIN, BF16_FACTOR);
    let (_, cell) = scratch.verdict("check r.npy c.npy");
    assert_eq!(list(&cell["tightest"]).len(), 5);
    for tolerance in list(&cell["tightest"]).iter().map(|tolerance| tolerance.as_str().unwrap()) {
        let (first, rest) = tolerance.split_at(tolerance.find(',').unwrap_or(tolerance.len()));
        let tighter = match first.split_once(':').unwrap() {
            ("ulp", most) => format!("ulp:{}", most.parse::<u64>().unwrap() - 1),
            (kind, most) => format!("{kind}:{}{rest}", most.parse::<f64>().unwrap() * 0.98),
        };
        let code = |tolerance: &str| {
            scratch.run(&format!("check r.npy c.npy --tolerance {tolerance}")).status.code()
        };
        assert_eq!((code(tolerance), code(&tighter)), (Some(0), Some(1)), "{tolerance}");
    }
}

#[test]
fn an_innocent_difference_passes_with_its_proof() {
    let (code, cell) = product(PLAIN, FUSED).verdict(PRODUCT);
    assert_eq!(
        (code, &cell["status"], &cell["shape"]),
        (0, &json!("PASS_ERROR_BOUND"), &json!("32x48x40"))
    );
    let causes =
        list(&cell["causes"]).iter().map(|cause| json!([cause["cause"], cause["confidence"]]));
    assert_eq!(causes.collect::<Vec<_>>(), [json!(["fma_contraction", "proven"])]);
}

#[test]
fn a_stated_tolerance_accepts_a_proven_fault() {
    let scratch = product(PLAIN, BF16_FACTOR);
    let (code, cell) = scratch.verdict(PRODUCT);
    assert_eq!((code, &cell["causes"][0]["cause"]), (1, &json!("reduced_precision")));
    let (code, cell) = scratch.verdict(&format!("{PRODUCT} --tolerance abs:1"));
    assert_eq!((code, &cell["causes"][0]["confidence"]), (0, &json!("proven")));
}

#[test]
fn a_wrong_reference_is_named_and_the_candidate_passes() {
    let scratch = product(BF16_FACTOR, PLAIN);
    let output = scratch.run(PRODUCT);
    assert!(
        output.status.success() && text(&output.stdout).contains("The reference is the wrong side")
    );
    assert_eq!(scratch.verdict(PRODUCT).1["accuracy_class"], "IMPROVED");
}

#[test]
fn two_sides_that_share_a_wrong_answer_fail_with_its_cause() {
    let scratch = product(BF16_FACTOR, BF16_FACTOR);
    let (code, cell) = scratch.verdict(PRODUCT);
    assert_eq!(
        (code, &cell["status"], &cell["outcome"]),
        (1, &json!("BIT_IDENTICAL"), &json!("failed"))
    );
    assert_eq!(
        (list(&cell["causes"]).len(), &cell["causes"][0]["cause"]),
        (1, &json!("reduced_precision"))
    );
    assert!(text(&scratch.run(PRODUCT).stdout).starts_with("FAIL "));
}

#[test]
fn a_wider_reference_is_rounded_once_and_the_output_says_so() {
    // Just over a tie of f16. By way of f32 it would become the tie, and round down.
    let reference = Tensor::from_f64(&[1], vec![1.0 + 2.0_f64.powi(-11) + 1e-12]).unwrap();
    let scratch = pair(&reference, &Tensor::from_bits(Dtype::Float16, &[1], [0x3c01]).unwrap());
    let (code, cell) = scratch.verdict("check r.npy c.npy");
    assert_eq!(
        (code, &cell["status"], &cell["dtype"]),
        (0, &json!("BIT_IDENTICAL"), &json!("float16"))
    );
    assert!(text(&scratch.run("check r.npy c.npy").stdout).contains("rounded once"));
}

#[test]
fn integers_are_exact_even_where_f64_cannot_tell_them_apart() {
    let whole = |last: u64| Tensor::from_bits(Dtype::Int64, &[2], [7, last]).unwrap();
    let (code, cell) = pair(&whole(1 << 60), &whole((1 << 60) + 1)).verdict("check r.npy c.npy");
    assert_eq!((code, &cell["tolerance"], &cell["abs_max"]), (1, &json!("exact"), &json!(1.0)));
}

#[test]
fn what_cannot_be_compared_is_refused_by_name() {
    let x = samples(&[4, 6], 0);
    let scratch = pair(&x, &x);
    scratch.save("t.npy", &samples(&[6, 4], 0));
    scratch.save("half.npy", &x.cast(Dtype::Float16));
    scratch.save("bf16.npy", &x.cast(Dtype::Bfloat16));
    scratch.save("whole.npy", &x.cast(Dtype::Int32));
    scratch.save("empty.npy", &samples(&[0, 3], 0));
    scratch.write("cut.npy", &std::fs::read(scratch.path("r.npy")).unwrap()[..150]);
    for (args, says) in [
        ("r.npy t.npy", "may be transposed"),
        ("half.npy r.npy", "the reference is float16, and the candidate float32"),
        ("r.npy whole.npy", "the dtypes differ"),
        ("r.npy bf16.npy", "--dtype bf16"),
        ("half.npy bf16.npy --dtype bf16", "the dtypes differ"),
        ("r.npy c.npy --dtype f16", "holds float32 values"),
        ("r.npy c.npy --shape 6x4", "not [6, 4]"),
        ("empty.npy empty.npy", "nothing was compared"),
        ("r.npy cut.npy", "cut.npy"),
        ("r.npy absent.npy", "absent.npy"),
        ("r.npy c.npy --tolerance bound", "a bound needs truth"),
        ("r.npy c.npy --tolerance abs:-1", "is no tolerance"),
        ("r.npy c.npy --op gelu", "the nearest is `gelu_erf`"),
        ("r.npy c.npy --op add --input r.npy", "the input b is missing"),
        ("r.npy c.npy --op exp --input r.npy --input r.npy", "one input too many"),
        ("r.npy c.npy --op reduce_sum --input r.npy", "has shape [4]"),
        ("r.npy c.npy --op layer_norm --input r.npy --attr epsilon=1", "the nearest is `eps`"),
        ("r.npy c.npy --report r.npy", "is not a page"),
    ] {
        assert_refused(&scratch, &format!("check {args}"), says);
    }
}

#[test]
fn a_report_stands_alone_and_keeps_names_as_text() {
    let scratch = product(PLAIN, BF16_FACTOR);
    assert_eq!(
        scratch.run(&format!("{PRODUCT} --kernel <b>k</b> --report out.html")).status.code(),
        Some(1)
    );
    let page = std::fs::read_to_string(scratch.path("out.html")).unwrap();
    for part in
        ["Error map", "ULP histogram", "reduced_precision", "truncates a to bf16", "&lt;b&gt;k"]
    {
        assert!(page.contains(part), "{part}");
    }
    assert_eq!(page.matches("<svg").count(), 2);
    assert!(
        ["<b>k", "<script", "<link", "src=", "href="].iter().all(|outside| !page.contains(outside))
    );
}

#[test]
fn a_recorded_check_is_in_the_ledger_with_its_cause() {
    let x = samples(&[40, 50], 0).cast(Dtype::Bfloat16);
    let doubled = Tensor::from_bits(x.dtype(), x.shape(), (0..x.len()).map(|at| x.bits(at) + 0x80));
    let scratch = pair(&x, &doubled.unwrap());
    let (_, cell) = scratch
        .verdict("check r.npy c.npy --dtype bf16 --op neg --kernel mine --backend cuda --record");
    let server = scratch.serve();
    assert_eq!(
        server.json("/api/v1/cells?cause=scale_or_offset&dtype=bf16")["cells"],
        json!([cell])
    );
    assert_eq!(server.json("/api/v1/matrix")["ops"][0]["runtime"]["cuda"]["outcome"], "failed");
    let page = server.page(&format!("/cell/{}", cell["id"].as_str().unwrap()));
    assert!(page.contains("times 2.0") && page.contains(&format!(">{:?}<", x.value(0) as f32)));
}

#[test]
fn outputs_that_are_all_nan_exit_2() {
    let nans = changed(&samples(&[2000], 0), |_, _| f32::NAN);
    let (code, cell) = pair(&nans, &nans).verdict("check r.npy c.npy");
    assert_eq!(
        (code, &cell["outcome"], &cell["flags"]),
        (2, &json!("inconclusive"), &json!(["no_content"]))
    );
}

#[test]
fn a_forgotten_attribute_is_named_and_the_check_that_it_suggests_decides() {
    let x = samples(&[40, 50], 0);
    let leaky = |slope: f32| changed(&x, |_, x| if x > 0.0 { x } else { x * slope });
    let scratch = pair(&leaky(0.15), &leaky(0.01));
    scratch.save("x.npy", &x);
    let exit =
        |args: &str| scratch.verdict(&format!("check r.npy {args} --op leaky_relu --input x.npy"));
    for candidate in ["c.npy", "r.npy"] {
        let (code, cell) = exit(candidate);
        assert!(
            code == 1 && says(&cell["causes"][0]["remedy"], "with --attr slope=0.15."),
            "{cell}"
        );
    }
    assert_eq!([exit("c.npy --attr slope=0.15").0, exit("r.npy --attr slope=0.15").0], [1, 0]);
}
