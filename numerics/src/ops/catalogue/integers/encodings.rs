//! Varints and UTF-8.

use congruence_schema::Dtype;
use congruence_schema::Suite::{self, Normal, Ragged, Special};

use super::{
    Definition, MESSAGES, each_message, elements, held, nightly_messages, quick_messages, unsigned,
};
use crate::draw::{Fill, Stream, Template, with_each};
use crate::ops::row::Row;
use crate::{Attribute, Call};

const ZIGZAG: Attribute = Attribute::switch("zigzag", false);

pub(in crate::ops) const OPS: &[Definition] = &[
    Definition {
        name: "varint_encode",
        domain: "bytes",
        meaning: "Each row as Protocol Buffers' varints, which are unsigned LEB128, and the count of their bytes. A negative x is taken by its 64 bits, or with zigzag as sint64 is.",
        inputs: &["x[rows..., n]: uint64"],
        outputs: &["bytes[rows..., capacity]: uint8", "count[rows...]: int32"],
        scratch: &["work[rows..., slots]: int32"],
        attributes: &[ZIGZAG],
        sizes: &[("capacity", "10 * n"), ("slots", "capacity + 1"), ("groups", "10")],
        is_counted: true,
        prepare: |inputs| {
            let is_narrow = |dtype| matches!(dtype, Dtype::Int8 | Dtype::Int16 | Dtype::Int32);
            inputs.values_mut().filter(|it| is_narrow(it.dtype())).for_each(|it| *it = it.cast(Dtype::Int64));
            unsigned(inputs, &["x"], Dtype::Uint64)
        },
        formula: "var work = 0
            var used = 0
            for n {
                var left = where(zigzag, xor(x << 1, int64(x) >> 63), x)
                for groups { if @groups == 0 or left != 0 {
                    work[@rows, used] = int32(left) & 127 | where(left > 127, 128, 0)
                    left = left >> 7
                    used = used + 1
                } }
            }
            work[@rows, capacity] = used
            bytes = work[@rows, @capacity]
            count = work[@rows, capacity]",
        look_alikes: &[
            ("writes no byte for zero", "@groups == 0 or left => left"),
            ("ends 128 on its first byte", "left > 127 => left > 128"),
            ("keeps only the low 32 bits", "var left = where(zigzag, xor(x << 1, int64(x) >> 63), x) => var left = where(zigzag, xor(x << 1, int64(x) >> 63), x) & 0xffffffff"),
        ],
        direct: Some(encoded_rows),
        row: Some(|call| Row::last(call, &["x"], 1)),
        quick: || with_each(vec![numbers(Normal, 16, 64), numbers(Ragged, 15, 67)], "zigzag", &[false, true]),
        nightly: || with_each(vec![numbers(Ragged, 1_001, 3), numbers(Special, 31, 33), numbers(Special, 33, 31)], "zigzag", &[true, false]),
        ..Definition::DEFAULT
    },
    Definition {
        name: "varint_decode",
        meaning: "The varints at the start of each row, their count, and the size of their bytes. It stops before one that is cut short or has over 64 bits. Spare zeros at a varint's end are allowed.",
        outputs: &["values[rows..., capacity]: uint64", "count[rows...]: int32", "size[rows...]: int32"],
        scratch: &["work[rows..., slots]: uint64"],
        attributes: &[ZIGZAG],
        sizes: &[("capacity", "n"), ("slots", "n + 2")],
        is_counted: true,
        formula: of_message!(
            "var work = 0
            var found = 0
            var used = 0
            var value = uint64(0)
            var is_fit = length > 0
            for n { if @n < length and is_fit {
                places = 7 * (@n - used)
                value = value | uint64(data & 127) << places
                is_fit = places < 63 or data < 2
                if data < 128 and is_fit {
                    work[@rows, found] = where(zigzag, xor(value >> 1, -(value & 1)), value)
                    found = found + 1
                    used = @n + 1
                    value = 0
                }
            } }
            work[@rows, n] = found
            work[@rows, n + 1] = used
            values = work[@rows, @capacity]
            count = int32(work[@rows, n])
            size = int32(work[@rows, n + 1])"
        ),
        look_alikes: &[
            ("shifts each byte in 32 bits", "uint64(data & 127) << => uint32(data & 127) <<"),
            ("takes a tenth byte that overflows", "or data < 2 => or data < 128"),
            ("refuses every varint of ten bytes", "places < 63 or data < 2 => places < 63"),
        ],
        direct: Some(|call| each_message(call, |bytes| decoded(call, bytes))),
        quick: || with_each(quick_messages(32, VARINTS), "zigzag", &[false, true]),
        nightly: || nightly_messages(1_000, VARINTS, BROKEN_VARINTS),
        ..MESSAGES
    },
    Definition {
        name: "utf8_validate",
        meaning: "Whether each row is UTF-8 as RFC 3629 has it, and the length of its longest start that is. Overlong forms, surrogates and code points past U+10FFFF are not.",
        outputs: &["valid[rows...]: bool", "valid_up_to[rows...]: int32"],
        formula: of_message!(
            "var due = 0; var low = 128; var high = 191; var good = 0
            var is_fit = length > 0
            for n { if @n < length and is_fit {
                is_lead = due == 0
                is_fit = (is_lead and (data < 128 or (data >= 194 and data <= 244))) or (not is_lead and data >= low and data <= high)
                due = where(is_lead, (data >= 192) + (data >= 224) + (data >= 240), due - 1)
                low = where(data == 224, 160, where(data == 240, 144, 128))
                high = where(data == 237, 159, where(data == 244, 143, 191))
                good = where(is_fit and due == 0, @n + 1, good)
            } }
            valid = good == length
            valid_up_to = good"
        ),
        look_alikes: &[
            ("takes surrogates", "237, 159 => 237, 191"),
            ("takes overlong forms of two bytes", "data >= 194 => data >= 192"),
            ("takes overlong forms of three and four bytes", "224, 160 => 224, 128
                240, 144 => 240, 128"),
            ("takes code points past U+10FFFF", "244, 143 => 244, 191"),
            ("tail: takes a character that the end cuts short", "is_fit and due == 0 => is_fit and (due == 0 or @n + 1 == length)"),
        ],
        direct: Some(|call| {
            each_message(call, |bytes| {
                let good = str::from_utf8(bytes).map_or_else(|it| it.valid_up_to(), str::len);
                vec![if call.output == 0 { (good == bytes.len()).into() } else { good as u64 }]
            })
        }),
        quick: || quick_messages(1_024, TEXT),
        nightly: || nightly_messages(1_024, TEXT, EDGY_TEXT),
        ..MESSAGES
    },
];

fn encoded(mut value: u64) -> impl Iterator<Item = u64> {
    let len = (u64::BITS - value.leading_zeros()).div_ceil(7).max(1);
    (1..=len).map(move |nth| {
        let byte = value & 0x7f | u64::from(nth < len) << 7;
        value >>= 7;
        byte
    })
}

fn encoded_rows(call: &Call) -> Vec<f32> {
    let [n, capacity, zigzag] = call.numbers(["n", "capacity", "zigzag"]);
    let of_row = |row: &[i64]| {
        let values = row.iter().map(|&it| if zigzag == 1 { it << 1 ^ it >> 63 } else { it });
        let mut bytes = Vec::from_iter(values.flat_map(|it| encoded(it.cast_unsigned())));
        if call.output == 1 {
            return vec![bytes.len() as u64];
        }
        bytes.resize(capacity, 0);
        bytes
    };
    held(call, elements(call, "x").chunks(n).flat_map(of_row))
}

fn decoded(call: &Call, bytes: &[u8]) -> Vec<u64> {
    let [capacity, zigzag] = call.numbers(["capacity", "zigzag"]);
    let fits =
        |it: &&[u8]| it.len() <= 10 && it[it.len() - 1] < if it.len() == 10 { 2 } else { 0x80 };
    let varints = bytes.split_inclusive(|&it| it < 0x80).take_while(fits);
    let value = |varint: &[u8]| {
        let value = varint.iter().rfold(0, |all, &it| all << 7 | u64::from(it & 0x7f));
        if zigzag == 1 { value >> 1 ^ (value & 1).wrapping_neg() } else { value }
    };
    match call.output {
        0 => varints.map(value).chain(std::iter::repeat(0)).take(capacity).collect(),
        1 => vec![varints.count() as u64],
        _ => vec![varints.map(|it| it.len() as u64).sum()],
    }
}

/// A number of any length, with small negative ones.
fn number(stream: &mut Stream) -> i64 {
    let size = (stream.long().cast_unsigned() >> stream.below(64)).cast_signed();
    if stream.one_in(8) { size.wrapping_neg() } else { size }
}

/// Either side of where a varint gets longer.
fn edge(stream: &mut Stream) -> i64 {
    let size = (1_i64 << (7 * stream.below(10))).wrapping_sub(stream.pick(&[0, 1]));
    if stream.one_in(4) { size.wrapping_neg() } else { size }
}

fn numbers(suite: Suite, rows: usize, n: usize) -> Template {
    let fill = match suite {
        Special => Fill::Integers(|stream, _, count| (0..count).map(|_| edge(stream)).collect()),
        _ => Fill::Integers(|stream, _, count| (0..count).map(|_| number(stream)).collect()),
    };
    Template::new(suite).filled("x", &[rows, n], fill)
}

/// Rows of `n` bytes, each of as many pieces as start in it.
fn rows_of(
    stream: &mut Stream,
    [n, count]: [usize; 2],
    piece: impl Fn(&mut Stream) -> Vec<u8>,
) -> Vec<i64> {
    let row = |_| Vec::from_iter((0..).flat_map(|_| piece(stream)).take(n).map(i64::from));
    (0..count / n).flat_map(row).collect()
}

fn varint(value: i64) -> Vec<u8> {
    encoded(value.cast_unsigned()).map(|it| it as u8).collect()
}

const VARINTS: Fill = Fill::Integers(|stream, numbers, count| {
    rows_of(stream, [numbers("n"), count], |it| varint(number(it)))
});

/// Some have spare zeros, a tenth byte that overflows, or an eleventh.
const BROKEN_VARINTS: Fill = Fill::Integers(|stream, numbers, count| {
    rows_of(stream, [numbers("n"), count], |stream| match stream.below(8) {
        0 => [
            vec![stream.pick(&[0x80, 0xff]); stream.pick(&[1, 8, 9, 9, 10])],
            vec![stream.pick(&[0, 1, 2, 0x7f])],
        ]
        .concat(),
        _ => varint(edge(stream)),
    })
});

/// The first and last code points of each length, and those beside the surrogates.
const ENDS: [char; 12] = [
    '\0',
    '\x7f',
    '\u{80}',
    '\u{7ff}',
    '\u{800}',
    '\u{d7ff}',
    '\u{e000}',
    '\u{fffd}',
    '\u{ffff}',
    '\u{10000}',
    '\u{fffff}',
    '\u{10ffff}',
];

const MALFORMED: [&[u8]; 13] = [
    b"\x80",
    b"\xbf",
    b"\xc0\x80",
    b"\xc1\xbf",
    b"\xe0\x9f\xbf",
    b"\xed\xa0\x80",
    b"\xed\xbf\xbf",
    b"\xf0\x8f\xbf\xbf",
    b"\xf4\x90\x80\x80",
    b"\xf5\x80\x80\x80",
    b"\xff",
    b"\xe2\x82",
    b"\xf0\x9f\x98",
];

/// About one row in three has a malformed piece.
fn text(
    stream: &mut Stream,
    sizes @ [n, _]: [usize; 2],
    character: fn(&mut Stream) -> char,
) -> Vec<i64> {
    rows_of(stream, sizes, |stream| match stream.one_in(n + 1) {
        true => stream.pick(&MALFORMED).into(),
        false => character(stream).to_string().into(),
    })
}

/// ASCII, with Cyrillic, Chinese and emoji among it.
const TEXT: Fill = Fill::Integers(|stream, numbers, count| {
    text(stream, [numbers("n"), count], |stream| {
        let first = stream.pick(&[0x20, 0x20, 0x20, 0x20, 0x20, 0x400, 0x4e00, 0x1f600]);
        char::from_u32(first + stream.below(0x5f) as u32).unwrap_or_default()
    })
});

const EDGY_TEXT: Fill = Fill::Integers(|stream, numbers, count| {
    text(stream, [numbers("n"), count], |it| it.pick(&ENDS))
});
