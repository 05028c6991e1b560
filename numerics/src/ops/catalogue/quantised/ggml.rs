//! ggml's block formats. A row is whole blocks, each of which holds its own scales.

use congruence_schema::Suite::{self, Normal, Ragged, Special, Wide};

use super::super::product::ACTIVATIONS;
use super::super::{Measure, Rounds};
use super::{Definition, QUANTISED, QUANTISED_PRODUCT, activations, values};
use crate::draw::{Fill, Numbers, Stream, Template, VALUE_SUITES};
use crate::ops::geometry::Sizes;
use crate::{Attribute, Format};

const FORMATS: &[&str] =
    &["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "mxfp4"];

/// Those that can be made too. Making a K-quant is a search, whose result no format prescribes.
const SIMPLE: &[&str] = FORMATS.split_at(5).0;

/// What a formula knows of a format, as `FACTS` gives it. A `_at` is a byte of the block, and 0 for a minimum
/// means that there is none. A level has `low_bits` and `high_bits`, less `zero`. A `_run` of bytes holds
/// one field of so many levels, then the next field of the next so many, and so on until its bits are used.
const NAMES: &[&str] = &[
    "block",
    "block_bytes",
    "scale_at",
    "min_at",
    "subs_at",
    "low_at",
    "low_bits",
    "low_run",
    "high_at",
    "high_bits",
    "high_run",
    "zero",
];

#[rustfmt::skip]
const FACTS: [[usize; 12]; 11] = [
    [ 32,  18,   0,  0,   0,  2, 4, 16,   0, 0,  1,  8],
    [ 32,  20,   0,  2,   0,  4, 4, 16,   0, 0,  1,  0],
    [ 32,  22,   0,  0,   0,  6, 4, 16,   2, 1,  1, 16],
    [ 32,  24,   0,  2,   0,  8, 4, 16,   4, 1,  1,  0],
    [ 32,  34,   0,  0,   0,  2, 8, 32,   0, 0,  1,  0],
    [256,  84,  80, 82,   0, 16, 2, 32,   0, 0,  1,  0],
    [256, 110, 108,  0,  96, 32, 2, 32,   0, 1, 32,  4],
    [256, 144,   0,  2,   4, 16, 4, 32,   0, 0,  1,  0],
    [256, 176,   0,  2,   4, 48, 4, 32,  16, 1, 32,  0],
    [256, 210, 208,  0, 192,  0, 4, 64, 128, 2, 32, 32],
    [ 32,  17,   0,  0,   0,  1, 4, 16,   0, 0,  1,  0],
];

const FORMAT: Attribute = Attribute::choice("format", FORMATS);

const OF_FORMAT: Measure = Measure {
    names: NAMES,
    values: |sizes: &Sizes| Ok(FACTS[sizes.number("format")].map(|it| vec![it]).into()),
};

macro_rules! decoded {
    ($blocks:literal) => {
        concat!(
            "start = col // block * block_bytes
            at = col % block
            per_byte = 8 // low_bits
            low = field(", $blocks, "[row, start + low_at + at // (low_run * per_byte) * low_run + at % low_run], at // low_run % per_byte * low_bits, low_bits)
            per_high = 8 // high_bits
            high = field(", $blocks, "[row, start + high_at + at // (high_run * per_high) * high_run + at % high_run], at // high_run % per_high * high_bits, high_bits)
            level = low + high * (256 // (1 + field(255, low_bits, 8))) - zero - where(low > 127, 256, 0)
            # A K-quant has a scale, and maybe a minimum, for each 16 or 32 levels.
            part = at // where(format == 7 or format == 8, 32, 16)
            own = ", $blocks, "[row, start + subs_at + where(format == 6, part % 8, part)]
            next = ", $blocks, "[row, start + subs_at + where(format == 6, 8 + part % 4, part + 4)]
            back = ", $blocks, "[row, start + subs_at + max(part - 4, 0)]
            six_scale = where(part < 4, own % 64, next % 16 + back // 64 * 16)
            six_min = where(part < 4, next % 64, next // 16 + own // 64 * 16)
            split_scale = field(own, part // 8 * 4, 4) + 16 * field(next, part // 4 * 2, 2) - 32
            signed_scale = own - where(own > 127, 256, 0)
            sub_scale = where(block == 32, 1, where(format == 5, own % 16, where(format == 6, split_scale, where(format == 9, signed_scale, six_scale))))
            sub_min = where(block == 32, -1, where(format == 5, own // 16, six_min))
            lead = ", $blocks, "[row, start + scale_at]
            scaled = from_f16(lead + 256 * ", $blocks, "[row, start + scale_at + 1]) * sub_scale * level
            least = from_f16(", $blocks, "[row, start + min_at] + 256 * ", $blocks, "[row, start + min_at + 1]) * sub_min
            tiny = 2 * from_e2m1(where(low == 8, 0, low)) * ldexp(1.0, lead - 128)
            value = where(format == 10, tiny, where(min_at > 0, scaled - least, scaled))"
        )
    };
}

const MISTAKES: &[(&str, &str)] = &[
    (
        "swaps the two nibbles of each byte",
        "at // low_run % per_byte * low_bits => (per_byte - 1 - at // low_run % per_byte) * low_bits",
    ),
    (
        "takes each byte for neighbouring levels",
        "at // (low_run * per_byte) * low_run + at % low_run], at // low_run % per_byte => at // per_byte], at % per_byte",
    ),
    ("leaves out the zero point", "- zero - => -"),
    ("leaves out the minimum", "scaled - least => scaled"),
    ("gives the minimum the other sign", "scaled - least => scaled + least"),
    ("leaves out the high bits", "low + high * => low + 0 * high *"),
    ("reads signed levels as unsigned", "- where(low > 127, 256, 0) => - 0"),
];

const WHOLE_BLOCKS: (&str, &str) = (
    "bytes % block_bytes == 0",
    "in this format a row is blocks of {block_bytes} bytes, and {bytes} bytes are not",
);

pub(in super::super) const OPS: &[Definition] = &[
    Definition {
        name: "quantize_ggml",
        meaning: "x as the bytes of ggml's blocks.",
        inputs: &["x[rows..., cols]"],
        outputs: &["out[rows..., bytes]: uint8"],
        scratch: &["scales[rows..., blocks]", "minima[rows..., blocks]", "levels[rows..., cols]"],
        attributes: &[Attribute::choice("format", SIMPLE)],
        measure: Some(OF_FORMAT),
        sizes: &[("blocks", "cols / 32"), ("bytes", "blocks * block_bytes"), ("flags", "8")],
        requires: &[("cols % 32 == 0", "a row must be whole blocks of 32, and has {cols} elements")],
        formula: "member = x[@rows, @blocks * 32 + @block]
            largest = max(abs(member), block)
            extreme = where(largest == 0, 0, x[@rows, @blocks * 32 + first(abs(member) == largest, block)])
            top = 15 + 16 * high_bits
            span = where(format == 4, largest, where(min_at > 0, max(member, block) - min(member, block), extreme))
            scales = span / where(format == 4, 127, where(min_at > 0, top, -zero))
            minima = min(member, block)
            step = scales[@rows, @cols // 32]
            scaled = (x - where(min_at > 0, minima[@rows, @cols // 32], 0)) * where(step == 0, 0, 1 / step)
            away = trunc(scaled) + where(abs(scaled - trunc(scaled)) < 0.5, 0, sign(scaled))
            levels = where(format == 4, bitwise_and(whole(away), 255), min(top, whole(scaled + (zero + 0.5))))
            own = @bytes // block_bytes
            at = @bytes % block_bytes
            head = field(to_f16(where(at < 2, scales[@rows, own], minima[@rows, own])), at % 2 * 8, 8)
            highs = sum(whole(levels[@rows, own * 32 + (at - high_at) * 8 + @flags]) // 16 * ldexp(1.0, @flags), flags)
            low = whole(levels[@rows, own * 32 + at - low_at])
            nibbles = where(format == 4, low, low % 16 + whole(levels[@rows, own * 32 + at - low_at + 16]) % 16 * 16)
            out = where(at < min_at + 2, head, where(at < low_at, whole(highs), nibbles))",
        look_alikes: &[
            ("takes the largest magnitude without its sign", "min(member, block), extreme)) => min(member, block), largest))"),
            ("rounding_mode: cuts toward zero", "zero + 0.5 => zero + 0.0"),
        ],
        also_right: &[
            // A product that is fused with the sum, or a division in its place.
            "1 / step) => 1 / step) * 1.0000002",
            "1 / step) => 1 / step) * 0.9999998",
            "span / where => span * 1.0000001 / where",
            "span / where => span * 0.9999999 / where",
        ],
        rounds: Rounds::Never,
        quick: || in_formats(SIMPLE, &[Ragged], to_blocks).into_iter().chain(in_formats(&SIMPLE[..1], &[Normal], to_blocks)).collect(),
        nightly: || in_formats(SIMPLE, &VALUE_SUITES, to_blocks),
        ..QUANTISED
    },
    Definition {
        name: "dequantize_ggml",
        meaning: "The values in the bytes of ggml's blocks.",
        inputs: &["x[rows..., bytes]: uint8"],
        outputs: &["out[rows..., cols]"],
        attributes: &[FORMAT],
        measure: Some(OF_FORMAT),
        sizes: &[("cols", "bytes / block_bytes * block")],
        requires: &[WHOLE_BLOCKS],
        formula: decoding!(decoded!("x")),
        look_alikes: MISTAKES,
        quick: || [in_formats(&FORMATS[..1], &[Normal], from_blocks), in_formats(FORMATS, &[Ragged], from_blocks)].concat(),
        nightly: || in_formats(FORMATS, &VALUE_SUITES, from_blocks),
        ..QUANTISED
    },
    Definition {
        name: "matmul_ggml",
        meaning: "a [m, k] times the transpose of b, plus bias. b is n rows of ggml's blocks.",
        inputs: &["a[m..., k]", "b[n, bytes]: uint8", "bias?[n]"],
        attributes: &[FORMAT, ACTIVATIONS],
        quiet: &["activations"],
        measure: Some(OF_FORMAT),
        sizes: &[("bytes", "k / block * block_bytes")],
        requires: &[WHOLE_BLOCKS, (
            "k == bytes / block_bytes * block",
            "in this format a row of b has {bytes / block_bytes * block} values, and a has {k} columns",
        )],
        formula: product_of!(decoded!("b")),
        look_alikes: MISTAKES,
        quick: || [in_formats(&FORMATS[..1], &[Normal], product), in_formats(FORMATS, &[Ragged], product)].concat(),
        nightly: || in_formats(&["q4_0", "q5_1", "q4_k", "q6_k"], &VALUE_SUITES, product),
        ..QUANTISED_PRODUCT
    },
];

/// A case of each suite in each format, from the suite and the format's facts.
fn in_formats(
    formats: &[&'static str],
    suites: &[Suite],
    case: fn(Suite, [usize; 12]) -> Template,
) -> Vec<Template> {
    let facts =
        |format: &str| FACTS[FORMATS.iter().position(|&it| it == format).expect("it is a format")];
    itertools::iproduct!(formats, suites)
        .map(|(&format, &suite)| case(suite, facts(format)).attribute("format", format))
        .collect()
}

/// The rows and the blocks in each. No tile divides a ragged case's.
fn rows_and_blocks(suite: Suite, block: usize) -> [usize; 2] {
    if suite == Normal { [32, 256 / block] } else { [35, if block == 32 { 5 } else { 3 }] }
}

fn to_blocks(suite: Suite, [block, ..]: [usize; 12]) -> Template {
    let [rows, blocks] = rows_and_blocks(suite, block);
    values(suite, rows, blocks * block)
}

fn with_blocks(
    case: Template,
    name: &'static str,
    [block, block_bytes, ..]: [usize; 12],
) -> Template {
    let [rows, blocks] = rows_and_blocks(case.suite, block);
    let fill = match case.suite {
        Wide => Fill::Sized(|stream, numbers, count| {
            bytes(stream, numbers, count, |stream| stream.power_of_two(-22..=-6) * stream.sample())
        }),
        Special => Fill::Sized(|stream, numbers, count| {
            bytes(stream, numbers, count, |stream| match stream.one_in(64) {
                true => stream.pick(&[f64::INFINITY, f64::NAN, 65_504.0]),
                false => stream.pick(&[0.0, -0.0, 6e-8, -3e-5, 1.0]),
            })
        }),
        _ => Fill::Sized(|stream, numbers, count| {
            bytes(stream, numbers, count, |stream| stream.sample() / 256.0)
        }),
    };
    case.filled(name, &[rows, blocks * block_bytes], fill)
}

/// Any bytes, but for the scale and the minimum of each block.
fn bytes(
    stream: &mut Stream,
    numbers: Numbers,
    count: usize,
    scale: fn(&mut Stream) -> f64,
) -> Vec<f64> {
    let [block_bytes, scale_at, min_at] = ["block_bytes", "scale_at", "min_at"].map(numbers);
    let (is_e8m0, mut all) = (
        FORMATS[numbers("format")] == "mxfp4",
        Vec::from_iter((0..count).map(|_| stream.below(256) as f64)),
    );
    for block in all.chunks_mut(block_bytes) {
        if is_e8m0 {
            block[0] = (127.0 + libm::log2(scale(stream).abs())).clamp(0.0, 140.0).max(0.0).floor();
            continue;
        }
        for at in [scale_at].into_iter().chain((min_at > 0).then_some(min_at)) {
            let bits = Format::F16.encode(scale(stream));
            block[at..at + 2].copy_from_slice(&[bits & 255, bits >> 8].map(|it| it as f64));
        }
    }
    all
}

fn from_blocks(suite: Suite, facts: [usize; 12]) -> Template {
    with_blocks(Template::new(suite), "x", facts)
}

fn product(suite: Suite, facts: [usize; 12]) -> Template {
    let k = rows_and_blocks(suite, facts[0])[1] * facts[0];
    with_blocks(activations(suite, if suite == Normal { 32 } else { 29 }, k), "b", facts)
}
