//! int8 and fp8, with a scale and a zero point for the tensor, each row or each block.

use congruence_schema::Suite::{self, Ragged, Special};

use super::super::matmul::TRANSPOSE_B;
use super::super::{Measure, Rounds};
use super::{
    Definition, Inputs, QUANTISED, QUANTISED_PRODUCT, SCALES, block_length, reshape, values,
};
use crate::draw::{Fill, Template, few_nightly, few_quick, with_each};
use crate::float::Rules;
use crate::ops::geometry::Sizes;
use crate::tensor::broadcast_shape;
use crate::{Attribute, Call, Truth};

const BYTES: &[&str] = &["int8", "uint8", "float8_e4m3fn", "float8_e5m2"];
const SYMMETRIC: &[&str] = &["int8", "float8_e4m3fn", "float8_e5m2"];
const SCALED: &[&str] = &["float8_e4m3fn", "float8_e5m2", "int8"];

const SCALE: &str = "scale[scale_rows, scale_cols]: float32";
const ZERO_POINT: &str = "zero_point?[scale_rows, scale_cols]: int32";

const LINEAR: Definition = Definition {
    attributes: &[Attribute::choice("dtype", BYTES)],
    prepare: |inputs| {
        ["scale", "zero_point"].into_iter().try_for_each(|name| as_grid(inputs, name, "x"))
    },
    measure: Some(Measure {
        names: &["block_rows", "block_cols"],
        values: |sizes| blocks(sizes, "scale", "x"),
    }),
    ..QUANTISED
};

/// A line that gives the place of an element's `step` and `zero` point.
macro_rules! in_block {
    () => {
        "step = scale[@rows // block_rows, @cols // block_cols]
        zero = zero_point[@rows // block_rows, @cols // block_cols]\n"
    };
}

/// Lines that give the `top` of a symmetric dtype's range.
macro_rules! top {
    () => {
        "top = where(dtype == 0, 127.0, where(dtype == 1, 448.0, 57344.0))\n"
    };
}

pub(in super::super) const OPS: &[Definition] = &[
    Definition {
        name: "quantize_linear",
        meaning: "x / scale + zero_point, rounded to the nearest value of the dtype and kept within its range.",
        inputs: &["x[rows..., cols]", SCALE, ZERO_POINT],
        outputs: &["out[rows..., cols]: dtype"],
        formula: concat!(
            in_block!(),
            "top = where(dtype == 0, 127.0, where(dtype == 1, 255.0, where(dtype == 2, 448.0, 57344.0)))
            bottom = where(dtype == 0, -128.0, where(dtype == 1, 0.0, -top))
            clip(where(dtype < 2, round(x / step) + zero, x / step), bottom, top)"
        ),
        look_alikes: &[
            ("leaves out the zero point", ") + zero, => ),"),
            ("rounding_mode: cuts toward zero", "round( => trunc("),
            ("multiplies by the scale", "x / step => x * step"),
            ("stops at −127", "-128.0 => -127.0"),
        ],
        quick: || with_formats(quantised),
        nightly: || with_each(few_nightly(|suite, rows, cols| quantised(suite, [rows, cols], [rows, 1])), "dtype", BYTES),
        ..LINEAR
    },
    Definition {
        name: "dequantize_linear",
        meaning: "(x − zero_point) · scale.",
        inputs: &["x[rows..., cols]: dtype", SCALE, ZERO_POINT],
        outputs: &["out[rows..., cols]"],
        formula: concat!(in_block!(), "(x - zero) * step"),
        look_alikes: &[
            ("leaves out the zero point", "(x - zero) => x"),
            ("adds the zero point", "x - zero => x + zero"),
            ("subtracts the zero point after it scales", "(x - zero) * step => x * step - zero"),
            ("reads uint8 as int8", "(x - => (where(dtype == 1 and x > 127, x - 256, x) -"),
        ],
        quick: || with_formats(stored),
        nightly: || with_each(few_nightly(|suite, rows, cols| stored(suite, [rows, cols], [rows, 1])), "dtype", BYTES),
        ..LINEAR
    },
    Definition {
        name: "quantize_dynamic",
        meaning: "x over a scale for each block, which takes the block's largest magnitude to the top of the dtype's range. A block length of 0 is the whole axis.",
        inputs: &["x[rows..., cols]"],
        outputs: &["out[rows..., cols]: dtype", "scale[scale_rows, scale_cols]: float32"],
        scratch: &["steps[scale_rows, scale_cols]"],
        attributes: &[Attribute::choice("dtype", SYMMETRIC), Attribute::whole("block_rows", 0, 1), Attribute::whole("block_cols", 0, 0)],
        sizes: &[
            ("tall", "min(block_rows + (block_rows == 0) * rows, rows)"),
            ("wide", "min(block_cols + (block_cols == 0) * cols, cols)"),
            ("scale_rows", "ceil_div(rows, tall)"),
            ("scale_cols", "ceil_div(cols, wide)"),
        ],
        formula: concat!(
            top!(),
            "steps = max(abs(x[@scale_rows * tall + @tall, @scale_cols * wide + @wide]), tall, wide) / top
            step = steps[@rows // tall, @cols // wide]
            level = clip(where(step == 0, 0, x / step), -top, top)
            out = where(dtype == 0, round(level), level)
            scale = steps"
        ),
        look_alikes: &[
            ("takes the largest value, not the largest magnitude", "abs(x => (x"),
            ("takes 128 for the top of int8", "127.0 => 128.0"),
            ("takes 240 for the top of e4m3, as the fnuz format has it", "448.0 => 240.0"),
            ("gives the reciprocal of the scale", "scale = steps => scale = 1 / steps"),
        ],
        truth: Some(any_scale_for_zeros),
        rounds: Rounds::Never,
        quick: || {
            let blocks = |rows: u32, cols: u32| values(Ragged, 35, 67).attributes(&[("block_rows", rows), ("block_cols", cols)]);
            with_each([few_quick(values), vec![blocks(0, 0), blocks(16, 32), blocks(1, 16)]].concat(), "dtype", &["int8", "float8_e4m3fn"])
        },
        nightly: || with_each(few_nightly(values), "dtype", SYMMETRIC),
        ..QUANTISED
    },
    Definition {
        name: "rms_norm_quantize",
        meaning: "rms_norm of x, quantised with a scale for each row as by quantize_dynamic.",
        inputs: &["x[rows..., cols]", "weight[cols]"],
        outputs: &["out[rows..., cols]: dtype", "scale[rows...]: float32"],
        attributes: &[Attribute::choice("dtype", SYMMETRIC), Attribute::size("eps", 1e-6)],
        formula: concat!(
            top!(),
            "y = rms_norm(x, weight, eps = eps)
            scale = max(abs(y)) / top
            level = clip(where(scale == 0, 0, y / scale), -top, top)
            out = where(dtype == 0, round(level), level)"
        ),
        look_alikes: &[
            ("takes its scale before the weight", "abs(y) => abs(rms_norm(x, eps = eps))"),
            ("multiplies by 1 + weight", "x, weight, => x, 1 + weight,"),
        ],
        truth: Some(any_scale_for_zeros),
        rounds: Rounds::InModelDtype,
        quick: || with_each(few_quick(weighted), "dtype", SYMMETRIC),
        nightly: || with_each(few_nightly(weighted), "dtype", SYMMETRIC),
        ..QUANTISED
    },
    Definition {
        name: "scaled_matmul",
        meaning: "(a · scale_a) times (b · scale_b), plus bias. Each scale is for a whole matrix, a row, a column or a block.",
        inputs: &[
            "a[m..., k]: a_dtype",
            "b[k, n] or [n, k] if transpose_b: b_dtype",
            "scale_a[a_rows, a_cols]: float32",
            "scale_b[b_rows, b_cols]: float32",
            "bias?[n]",
        ],
        scratch: &["weights[n, k]", "decoded[m..., k]"],
        attributes: &[Attribute::choice("a_dtype", SCALED), Attribute::choice("b_dtype", SCALED), TRANSPOSE_B],
        prepare: |inputs| {
            // A list of b's scales is for the columns of the result.
            let rows = inputs.get("b").and_then(|b| b.shape().first().copied());
            let depth = inputs.get("a").and_then(|a| a.shape().last().copied());
            if let Some(count) = inputs.get("scale_b").filter(|it| it.shape().len() < 2).map(|it| it.len()) {
                reshape(inputs, "scale_b", &if rows == depth { [1, count] } else { [count, 1] });
            }
            as_grid(inputs, "scale_a", "a")
        },
        measure: Some(Measure {
            names: &["a_tall", "a_wide", "b_tall", "b_wide"],
            values: |sizes| Ok([blocks(sizes, "scale_a", "a")?, blocks(sizes, "scale_b", "b")?].concat()),
        }),
        formula: "weights = b * scale_b[where(transpose_b, @n, @k) // b_tall, where(transpose_b, @k, @n) // b_wide]
            decoded = a * scale_a[@m // a_tall, @k // a_wide]
            out = sum(decoded * weights) + bias",
        look_alikes: &[
            ("divides by the scales", "* scale_ => / scale_"),
            ("index_error: takes the first block's scale for the whole of k", "@k // a_wide => 0"),
            ("index_error: takes the first row's scale for every row", "@m // a_tall => 0"),
        ],
        rounds: Rounds::BeforeBias,
        quick: || {
            let blocks = scaled(Ragged, 33, 67).attribute("transpose_b", true).input("bias", &[35]);
            let blocks = resized(blocks, &[("b", [35, 67]), ("scale_a", [33, 3]), ("scale_b", [2, 3])]);
            let whole = resized(scaled(Ragged, 35, 33), &[("scale_a", [1, 1]), ("scale_b", [1, 1])]);
            let mixed = whole.clone().attribute("a_dtype", "float8_e5m2");
            [few_quick(scaled), vec![blocks.needing(&["a_wide"]), mixed, whole.attributes(&[("a_dtype", "int8"), ("b_dtype", "int8")])]].concat()
        },
        nightly: || few_nightly(scaled),
        ..QUANTISED_PRODUCT
    },
    Definition {
        name: "matmul_integer",
        meaning: "(a − a_zero_point) times (b − b_zero_point), exactly, in int32. There is a zero point for the matrix, or for each row of a and column of the result.",
        inputs: &[
            "a[m..., k]: a_dtype",
            "b[k, n] or [n, k] if transpose_b: b_dtype",
            "a_zero_point?[a_zero_point_len...]: int32",
            "b_zero_point?[b_zero_point_len...]: int32",
        ],
        outputs: &["out[m..., n]: int32"],
        attributes: &[Attribute::choice("a_dtype", &["int8", "uint8"]), Attribute::choice("b_dtype", &["int8", "uint8"]), TRANSPOSE_B],
        label: QUANTISED_PRODUCT.label,
        requires: &[("k <= 32768", "k must be at most 32768, so that no sum leaves int32, and is {k}")],
        formula: "of_a = a_zero_point[@m % a_zero_point_len]
            of_b = b_zero_point[@n % b_zero_point_len]
            var total = 0
            for k { total = total + (whole(a) - of_a) * (whole(b) - of_b) }
            total",
        look_alikes: &[
            ("leaves out the zero point of a", "whole(a) - of_a => whole(a)"),
            ("leaves out the zero point of b", "whole(b) - of_b => whole(b)"),
            ("overflow: sums in a saturating int16", "total = total + ( => total = clip(total + (
                of_b) } => of_b), -32768, 32767) }"),
            (
                "overflow: adds each two products in a saturating int16, as x86's pmaddubsw does",
                "var total = 0 => var total = 0; var pair = 0
                total = total + (whole(a) - of_a) * (whole(b) - of_b) => pair = where(@k % 2 == 0, 0, pair) + whole(a) * whole(b); total = total + where(@k % 2 == 1 or @k == k - 1, clip(pair, -32768, 32767), 0) + (whole(a) - of_a) * (whole(b) - of_b) - whole(a) * whole(b)",
            ),
        ],
        check: check_zero_points,
        quick: || [few_quick(integers), vec![integers(Ragged, 35, 33).attribute("a_dtype", "int8")]].concat(),
        nightly: || few_nightly(integers),
        ..QUANTISED
    },
];

/// Makes a matrix of the scales of a tensor, whose leading axes count as rows. A list is for its first axis if
/// it fits that, as PyTorch's channels are, and else for its last.
fn as_grid(inputs: &mut Inputs, name: &str, of: &str) -> Result<(), String> {
    let Some((own, whole)) =
        inputs.get(name).zip(inputs.get(of)).map(|(a, b)| (a.shape().to_vec(), b.shape().to_vec()))
    else {
        return Ok(());
    };
    let count: usize = own.iter().product();
    let missing = if own.len() > 2 { whole.len().saturating_sub(own.len()) } else { 0 };
    let own = [vec![1; missing], own].concat();
    let grid = match own.split_last() {
        _ if count == 1 => [1, 1],
        Some((_, [])) if whole.len() > 1 && whole[0] == count => [count, 1],
        Some((&cols, [])) => [1, cols],
        Some((&cols, leading)) if own.len() == 2 => [leading[0], cols],
        Some((&cols, leading)) if own.len() == whole.len() => {
            // The rows of a block must follow one another.
            let kept = leading.iter().rposition(|&length| length > 1).map_or(0, |last| last + 1);
            let filled = [&whole[..kept], &own[kept..]].concat();
            if broadcast_shape(&[&own, &filled]).as_ref() != Some(&filled) {
                return Err(format!("{name} must broadcast to {whole:?}, which {own:?} does not"));
            }
            inputs.insert(
                name.to_owned(),
                inputs[name].broadcast_to(&filled).map_err(|it| it.to_string())?,
            );
            [filled.iter().product::<usize>() / cols.max(1), cols]
        }
        _ => return Ok(()),
    };
    reshape(inputs, name, &grid);
    Ok(())
}

/// The rows and the columns that each of some scales is for.
fn blocks(sizes: &Sizes, scales: &str, of: &str) -> Result<Vec<Vec<usize>>, String> {
    let (Some(&[down, across]), Some((&cols, leading))) =
        (sizes.shape(scales), sizes.shape(of).and_then(<[usize]>::split_last))
    else {
        return Err(format!("a shape must give {of} and {scales}"));
    };
    let rows: usize = leading.iter().product();
    let tall = if leading.len() > 1 {
        rows.is_multiple_of(down).then_some(rows / down)
    } else {
        block_length(rows, down)
    };
    let block =
        tall.zip(block_length(cols, across)).map(|(tall, wide)| vec![vec![tall], vec![wide]]);
    block.ok_or(format!("{scales} must have one value for each block of {of} [{rows}, {cols}], and [{down}, {across}] gives no blocks of one size"))
}

/// Any scale describes a block of zeros, and kernels differ in which they store.
fn any_scale_for_zeros(call: &Call, rules: Rules) -> Vec<Truth> {
    let lenient = |truth: Truth| {
        if call.output == 1 && truth.value == 0.0 { Truth::UNDEFINED } else { truth }
    };
    call.carried(rules).into_iter().map(lenient).collect()
}

fn check_zero_points(call: &Call) -> Result<(), String> {
    for (name, size) in [("a_zero_point", "m"), ("b_zero_point", "n")] {
        let (Some(points), [count]) = (call.input(name), call.numbers([size])) else { continue };
        if ![1, count].contains(&points.len())
            || points.values().any(|it| !(-128.0..256.0).contains(&it))
        {
            return Err(format!("{name} must have 1 or {count} values that a byte holds"));
        }
    }
    Ok(())
}

const ZERO_POINTS: Fill =
    Fill::Sized(|stream, _, count| (0..count).map(|_| 1.0 + stream.below(100) as f64).collect());

/// Each row with its scale and zero point, then a block, a column and the whole in other dtypes.
fn with_formats(case: fn(Suite, [usize; 2], [usize; 2]) -> Template) -> Vec<Template> {
    let rows = few_quick(|suite, rows, cols| {
        case(suite, [rows, cols], [rows, 1]).filled("zero_point", &[rows, 1], ZERO_POINTS)
    });
    let others = [[3, 3], [1, 67], [1, 1]]
        .map(|grid| case(Ragged, [35, 67], grid).needing(&["block_rows", "block_cols"]));
    [
        with_each(rows, "dtype", BYTES),
        with_each(others.into(), "dtype", &["float8_e4m3fn", "int8", "float8_e5m2"]),
    ]
    .concat()
}

/// The scales are so small that some values leave the range.
fn quantised(suite: Suite, [rows, cols]: [usize; 2], grid: [usize; 2]) -> Template {
    values(suite, rows, cols).filled("scale", &grid, SCALES)
}

/// Bytes of any dtype. Only the special suite has fp8's NaN.
fn bytes(suite: Suite) -> Fill {
    if suite == Special { Fill::Bits } else { Fill::Normal { mean: 16.0, deviation: 64.0 } }
}

fn stored(suite: Suite, shape: [usize; 2], grid: [usize; 2]) -> Template {
    Template::new(suite).filled("x", &shape, bytes(suite)).filled("scale", &grid, SCALES)
}

fn weighted(suite: Suite, rows: usize, cols: usize) -> Template {
    values(suite, rows, cols).input("weight", &[cols])
}

/// With a scale for each row of a and each column of b.
fn scaled(suite: Suite, m: usize, k: usize) -> Template {
    let fill =
        if suite == Special { Fill::FINITE } else { Fill::Normal { mean: 0.0, deviation: 32.0 } };
    let case = Template::new(suite).filled("a", &[m, k], bytes(suite)).filled("b", &[k, 35], fill);
    case.filled("scale_a", &[m, 1], SCALES).filled("scale_b", &[1, 35], SCALES)
}

fn resized(mut case: Template, shapes: &[(&str, [usize; 2])]) -> Template {
    for input in &mut case.inputs {
        shapes.iter().filter(|it| it.0 == input.0).for_each(|it| input.1 = it.1.into());
    }
    case
}

/// uint8 times int8, as x86 has it. The special suite has only the ends of each range.
fn integers(suite: Suite, m: usize, k: usize) -> Template {
    let ends = Fill::Each(|stream, _| stream.pick(&[-128.0, 0.0, 255.0]));
    let fill = if suite == Special { ends } else { Fill::Bits };
    let case = Template::new(suite)
        .filled("a", &[m, k], fill)
        .filled("b", &[k, 35], fill)
        .attribute("a_dtype", "uint8");
    case.filled("a_zero_point", &[1], ZERO_POINTS).filled("b_zero_point", &[35], ZERO_POINTS)
}
