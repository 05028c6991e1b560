//! Four-bit values, two to a byte with the earlier in the low half: int4 in groups, MXFP4 and NVFP4.

use congruence_schema::Dtype;
use congruence_schema::Suite::{self, Ragged, Special};

use super::super::product::ACTIVATIONS;
use super::super::{Measure, Rounds};
use super::{
    Definition, Inputs, QUANTISED, QUANTISED_PRODUCT, SCALES, activations, block_length, reshape,
    values,
};
use crate::draw::{Fill, Template, few_nightly, few_quick};
use crate::ops::geometry::Sizes;
use crate::{Attribute, Tensor};

const SIGNED: Attribute = Attribute::switch("signed", false);
const FORMAT: Attribute = Attribute::choice("format", &["mxfp4", "nvfp4"]);

const SWAPPED: (&str, &str) =
    ("swaps the two nibbles of each byte", "col % 2 * 4 => (1 - col % 2) * 4");
const SWAPPED_OUT: (&str, &str) = (
    "swaps the two nibbles of each byte",
    "out = whole(codes[@rows, 2 * @bytes] + 16 * codes[@rows, 2 * @bytes + 1]) => out = whole(16 * codes[@rows, 2 * @bytes] + codes[@rows, 2 * @bytes + 1])",
);

const GROUP: Measure = Measure { names: &["group"], values: group };

macro_rules! int4 {
    ($packed:literal) => {
        concat!(
            "nibble = field(", $packed, "[row, col // 2], col % 2 * 4, 4)
            given = zero_points[row, col // group]
            zero = where(exists(given), given, where(signed, 0, 8))
            value = (where(signed and nibble > 7, nibble - 16, nibble) - zero) * scales[row, col // group]"
        )
    };
}

const INT4_MISTAKES: &[(&str, &str)] = &[
    SWAPPED,
    ("leaves out the zero point", "- zero) => )"),
    ("takes every zero point for 8", "- zero) => - 8)"),
    ("has each zero point one too high, as GPTQ stores them one too low", "- zero) => - zero - 1)"),
    ("maps columns to groups in turn", "col // group => col % groups"),
];

macro_rules! fp4 {
    ($packed:literal) => {
        concat!(
            "byte = scales[row, col // block]
            step = where(format == 0, where(byte == 255, nan, ldexp(1.0, byte - 127)), from_e4m3(byte))
            value = from_e2m1(field(", $packed, "[row, col // 2], col % 2 * 4, 4)) * step * tensor_scale[0]"
        )
    };
}

const FP4_MISTAKES: &[(&str, &str)] = &[
    SWAPPED,
    ("has a bias of 128 in its scales", "byte - 127 => byte - 128"),
    ("divides by the tensor's scale", "* tensor_scale => / tensor_scale"),
];

const BLOCK: (&str, &str) = ("block", "32 - 16 * format");
const TENSOR_SCALE: &str = "tensor_scale?[1]: float32";

macro_rules! packed {
    () => {
        "\nout = whole(codes[@rows, 2 * @bytes] + 16 * codes[@rows, 2 * @bytes + 1])"
    };
}

pub(in super::super) const OPS: &[Definition] = &[
    Definition {
        name: "quantize_int4",
        meaning: "x / scale + zero point, rounded to four bits, with a scale for each group of columns. The zero point is 8 by default, or 0 if signed.",
        inputs: &["x[rows..., cols]", "scales[rows..., groups]", "zero_points?[rows..., groups]: int32"],
        outputs: &["out[rows..., bytes]: uint8"],
        scratch: &["codes[rows..., cols]"],
        attributes: &[SIGNED],
        sizes: &[("bytes", "cols / 2")],
        requires: &[("cols % 2 == 0", "a row must have an even length, not {cols}")],
        measure: Some(GROUP),
        formula: concat!(
            "given = zero_points[@rows, @cols // group]
            level = round(x / scales[@rows, @cols // group]) + where(exists(given), given, where(signed, 0, 8))
            codes = bitwise_and(whole(clip(level, where(signed, -8.0, 0.0), where(signed, 7.0, 15.0))), 15)",
            packed!()
        ),
        look_alikes: &[SWAPPED_OUT, ("rounding_mode: cuts toward zero", "round( => trunc(")],
        also_right: &["x / scales[@rows, @cols // group] => x * (1 / scales[@rows, @cols // group])"],
        rounds: Rounds::Never,
        quick: || with_forms(to_int4),
        nightly: || few_nightly(to_int4),
        ..QUANTISED
    },
    Definition {
        name: "dequantize_int4",
        meaning: "(nibble − zero point) · scale, with a scale for each group of columns. The zero point is 8 by default, or 0 if signed.",
        inputs: &["x[rows..., bytes]: uint8", "scales[rows..., groups]", "zero_points?[rows..., groups]: int32"],
        outputs: &["out[rows..., cols]"],
        attributes: &[SIGNED],
        sizes: &[("cols", "2 * bytes")],
        measure: Some(GROUP),
        formula: decoding!(int4!("x")),
        look_alikes: INT4_MISTAKES,
        quick: || with_forms(|suite, rows, cols| in_groups(Template::new(suite), "x", rows, cols)),
        nightly: || few_nightly(|suite, rows, cols| in_groups(Template::new(suite), "x", rows, cols)),
        ..QUANTISED
    },
    Definition {
        name: "matmul_int4",
        meaning: "a [m, k] times the transpose of b, plus bias. b is [n, k / 2] as dequantize_int4 takes it, or as ONNX Runtime's MatMulNBits does.",
        inputs: &["a[m..., k]", "b[n, bytes]: uint8", "scales[n, groups]", "zero_points?[n, groups]: int32", "bias?[n]"],
        attributes: &[SIGNED, ACTIVATIONS],
        quiet: &["activations"],
        sizes: &[("bytes", "k / 2"), ("cols", "k")],
        requires: &[("k == 2 * bytes", "a row of b must have half as many bytes as the {k} columns of a, not {bytes}")],
        measure: Some(GROUP),
        prepare: from_blobs,
        formula: product_of!(int4!("b")),
        look_alikes: INT4_MISTAKES,
        quick: || with_forms(int4_product),
        nightly: || few_nightly(int4_product),
        ..QUANTISED_PRODUCT
    },
    Definition {
        name: "quantize_fp4",
        meaning: "x as E2M1 values. mxfp4 has a power of two for each 32 of them, and nvfp4 an E4M3 scale for each 16, times tensor_scale.",
        inputs: &["x[rows..., cols]", TENSOR_SCALE],
        outputs: &["out[rows..., bytes]: uint8", "scales[rows..., blocks]: uint8"],
        scratch: &["steps[rows..., blocks]", "codes[rows..., cols]"],
        attributes: &[FORMAT, Attribute::choice("scale_rounding", &["floor", "ceil"])],
        sizes: &[BLOCK, ("bytes", "cols / 2"), ("blocks", "cols / block")],
        requires: &[("cols % block == 0", "a row must be whole blocks of {block}, and has {cols} elements")],
        formula: concat!(
            "largest = max(abs(x[@rows, @blocks * block + @block]), block)
            # With floor, the largest may be cut down to 6. With ceil, the scale leaves room for it.
            twos = exponent(largest) - 2 + (scale_rounding == 1 and largest > ldexp(1.5, exponent(largest)))
            steps = where(format == 0, clip(twos + 127, 0, 254), to_e4m3(min(largest / 6 / tensor_scale[0], 448.0)))
            byte = whole(steps[@rows, @cols // block])
            step = where(format == 0, ldexp(1.0, byte - 127), from_e4m3(byte)) * tensor_scale[0]
            size = where(step == 0, 0, abs(x) / step)
            code = (size > 0.25) + (size >= 0.75) + (size > 1.25) + (size >= 1.75) + (size > 2.5) + (size >= 3.5) + (size > 5)
            codes = code + 8 * (copysign(1.0, x) < 0)",
            packed!(),
            "\nscales = whole(steps)"
        ),
        look_alikes: &[SWAPPED_OUT, ("has each scale twice too large", "exponent(largest) - 2 => exponent(largest) - 1")],
        also_right: &[
            "abs(x) / step => abs(x) * (1 / step)",
            "largest / 6 / tensor_scale[0] => largest * (1 / 6) / tensor_scale[0]",
            "abs(x) / step => abs(x) / step * where(format == 0, 1, 1.0000005)",
            "abs(x) / step => abs(x) / step * where(format == 0, 1, 0.9999995)",
            // A value that rounds to zero may lose its sign.
            "8 * (copysign => 8 * (code > 0) * (copysign",
        ],
        prepare: as_bytes,
        rounds: Rounds::Never,
        quick: || [in_both(|case| few_quick(case), to_fp4), vec![to_fp4(Ragged, 35, 3, false).attribute("scale_rounding", "ceil")]].concat(),
        nightly: || in_both(|case| few_nightly(case), to_fp4),
        ..QUANTISED
    },
    Definition {
        name: "dequantize_fp4",
        meaning: "E2M1 values times their block's scale, and times tensor_scale. mxfp4 has an E8M0 scale for each 32, and nvfp4 an E4M3 scale for each 16.",
        inputs: &["x[rows..., bytes]: uint8", "scales[rows..., blocks]: uint8", TENSOR_SCALE],
        outputs: &["out[rows..., cols]"],
        attributes: &[FORMAT],
        sizes: &[BLOCK, ("cols", "2 * bytes"), ("blocks", "cols / block")],
        requires: &[("cols == blocks * block", "a row of {cols} values must have a scale for each {block}, and has {blocks}")],
        formula: decoding!(fp4!("x")),
        look_alikes: FP4_MISTAKES,
        prepare: as_bytes,
        infer: |inputs, _| fp4_format(inputs),
        quick: || in_both(|case| few_quick(case), from_fp4),
        nightly: || in_both(|case| few_nightly(case), from_fp4),
        ..QUANTISED
    },
    Definition {
        name: "matmul_fp4",
        meaning: "a [m, k] times the transpose of b, plus bias. b is [n, k / 2] as dequantize_fp4 takes it.",
        inputs: &["a[m..., k]", "b[n, bytes]: uint8", "scales[n, blocks]: uint8", TENSOR_SCALE, "bias?[n]"],
        attributes: &[FORMAT, ACTIVATIONS],
        quiet: &["activations"],
        sizes: &[BLOCK, ("bytes", "k / 2"), ("blocks", "k / block")],
        requires: &[(
            "k == 2 * bytes and k == blocks * block",
            "for the {k} columns of a, a row of b must have {k / 2} bytes and a scale for each {block} values",
        )],
        formula: product_of!(fp4!("b")),
        look_alikes: FP4_MISTAKES,
        prepare: as_bytes,
        infer: |inputs, _| fp4_format(inputs),
        quick: || in_both(|case| few_quick(case), fp4_product),
        nightly: || in_both(|case| few_nightly(case), fp4_product),
        ..QUANTISED_PRODUCT
    },
];

fn group(sizes: &Sizes) -> Result<Vec<Vec<usize>>, String> {
    let [cols, groups] = ["cols", "groups"].map(|it| sizes.number(it));
    let group = (groups > 0).then(|| block_length(cols, groups)).flatten();
    group
        .map(|it| vec![vec![it]])
        .ok_or(format!("{groups} scales give a row of {cols} no groups of one size"))
}

/// MatMulNBits has b as [n, groups, bytes], and may have its scales flat and its zero points packed.
fn from_blobs(inputs: &mut Inputs) -> Result<(), String> {
    let Some(&[n, groups, bytes]) = inputs.get("b").map(Tensor::shape) else { return Ok(()) };
    reshape(inputs, "b", &[n, groups * bytes]);
    reshape(inputs, "scales", &[n, groups]);
    let is_packed =
        |it: &&mut Tensor| it.dtype() == Dtype::Uint8 && it.len() == n * groups.div_ceil(2);
    if let Some(points) = inputs.get_mut("zero_points").filter(is_packed) {
        let point = |at: usize| {
            points.bits(at / groups * groups.div_ceil(2) + at % groups / 2) >> (at % groups % 2 * 4)
                & 15
        };
        *points = Tensor::from_bits(Dtype::Uint8, &[n, groups], (0..n * groups).map(point))
            .map_err(|it| it.to_string())?;
    }
    reshape(inputs, "zero_points", &[n, groups]);
    Ok(())
}

/// Libraries hold NVFP4's scales as fp8, and its tensor's scale with no axis.
fn as_bytes(inputs: &mut Inputs) -> Result<(), String> {
    reshape(inputs, "tensor_scale", &[1]);
    if let Some(scales) = inputs.get_mut("scales").filter(|it| it.dtype() == Dtype::Float8E4m3) {
        *scales = scales.reread_as(Dtype::Uint8);
    }
    Ok(())
}

/// A scale for each eight bytes is NVFP4's.
fn fp4_format(inputs: &Inputs) -> congruence_schema::Attributes {
    let packed = inputs.get("b").or(inputs.get("x")).map(Tensor::len);
    let is_nvfp4 =
        packed.zip(inputs.get("scales")).is_some_and(|(bytes, scales)| bytes == 8 * scales.len());
    is_nvfp4.then(|| (FORMAT.name.to_owned(), "nvfp4".into())).into_iter().collect()
}

/// Groups of 16, of which a ragged case's last is short.
fn grouped(suite: Suite, cols: usize) -> [usize; 2] {
    let cols = if suite == Suite::Normal { cols } else { 2 * cols + 32 };
    [cols, cols.div_ceil(16)]
}

const ZERO_POINTS: Fill =
    Fill::Sized(|stream, _, count| (0..count).map(|_| stream.below(16) as f64).collect());

/// The second has zero points, and a third is signed.
fn with_forms(case: impl Fn(Suite, usize, usize) -> Template) -> Vec<Template> {
    let [round, ragged] = few_quick(&case).try_into().expect("there are two");
    let scales =
        ragged.inputs.iter().find(|it| it.0 == "scales").map(|it| it.1.clone()).unwrap_or_default();
    vec![
        round,
        ragged.filled("zero_points", &scales, ZERO_POINTS),
        case(Ragged, 35, 33).attribute("signed", true),
    ]
}

fn to_int4(suite: Suite, rows: usize, cols: usize) -> Template {
    let [cols, groups] = grouped(suite, cols);
    values(suite, rows, cols).filled("scales", &[rows, groups], Fill::Uniform(0.1, 0.5))
}

fn in_groups(case: Template, name: &'static str, rows: usize, cols: usize) -> Template {
    let [cols, groups] = grouped(case.suite, cols);
    let case =
        case.filled(name, &[rows, cols / 2], Fill::Bits).filled("scales", &[rows, groups], SCALES);
    case.in_suite(Special, "scales", Fill::FINITE)
}

fn int4_product(suite: Suite, m: usize, k: usize) -> Template {
    in_groups(activations(suite, m, grouped(suite, k)[0]), "b", 35, k)
}

type Profile = fn(&dyn Fn(Suite, usize, usize) -> Template) -> Vec<Template>;

/// A profile's cases in each format, from the case of so many rows and blocks.
fn in_both(profile: Profile, case: fn(Suite, usize, usize, bool) -> Template) -> Vec<Template> {
    let in_one = |is_nvfp4| {
        let format = if is_nvfp4 { "nvfp4" } else { "mxfp4" };
        profile(&|suite, rows, cols| {
            case(suite, rows, cols % 8 + 4, is_nvfp4).attribute("format", format)
        })
    };
    [false, true].map(in_one).concat()
}

fn block(is_nvfp4: bool) -> usize {
    if is_nvfp4 { 16 } else { 32 }
}

fn with_tensor_scale(case: Template, is_nvfp4: bool) -> Template {
    if is_nvfp4 { case.filled("tensor_scale", &[1], SCALES) } else { case }
}

fn to_fp4(suite: Suite, rows: usize, blocks: usize, is_nvfp4: bool) -> Template {
    with_tensor_scale(values(suite, rows, blocks * block(is_nvfp4)), is_nvfp4)
}

fn in_blocks(
    case: Template,
    name: &'static str,
    [rows, blocks]: [usize; 2],
    is_nvfp4: bool,
) -> Template {
    let scales = match (case.suite, is_nvfp4) {
        // The least scale, and seldom the byte that is NaN.
        (Special, false) => {
            Fill::Each(
                |stream, _| if stream.one_in(64) { 255.0 } else { stream.pick(&[0.0, 1.0, 127.0]) },
            )
        }
        (Special, true) => {
            Fill::Each(
                |stream, _| if stream.one_in(64) { 127.0 } else { stream.pick(&[0.0, 1.0, 126.0]) },
            )
        }
        (_, false) => Fill::Uniform(120.0, 128.0),
        (_, true) => Fill::Uniform(40.0, 100.0),
    };
    let case = case.filled(name, &[rows, blocks * block(is_nvfp4) / 2], Fill::Bits);
    with_tensor_scale(case.filled("scales", &[rows, blocks], scales), is_nvfp4)
}

fn from_fp4(suite: Suite, rows: usize, blocks: usize, is_nvfp4: bool) -> Template {
    in_blocks(Template::new(suite), "x", [rows, blocks], is_nvfp4)
}

fn fp4_product(suite: Suite, m: usize, blocks: usize, is_nvfp4: bool) -> Template {
    in_blocks(activations(suite, m, blocks * block(is_nvfp4)), "b", [35, blocks], is_nvfp4)
}
