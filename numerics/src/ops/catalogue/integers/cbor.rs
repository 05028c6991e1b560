//! Whether bytes are CBOR, and whether its maps' keys are in order (RFC 8949, sections 3 and 4.2).

use congruence_schema::Suite::Special;

use super::{Definition, MESSAGES, each_message, messages, nightly_messages, quick_messages};
use crate::draw::{Fill, Stream, with_each};
use crate::{Attribute, Call};

const ORDERS: [&str; 2] = ["bytewise", "length_first"];

pub(in crate::ops) const OPS: &[Definition] = &[Definition {
    name: "cbor_validate",
    meaning: "The size of the CBOR item that starts each row, or 0 if it is not well formed or nests past max_depth. It is `sorted` if the encoded keys of each map also rise, with none twice: bytewise as in RFC 8949, or length_first as in RFC 7049.",
    outputs: &["size[rows...]: int32", "sorted[rows...]: bool"],
    // Each open container has its items in all or −1, its major type, its items so far, the start of its
    // present item, and the start and size of its last key. The top level ends with the results there.
    scratch: &["work[rows..., levels, fields]: int32"],
    attributes: &[Attribute::choice("order", &ORDERS), Attribute::whole("max_depth", 1, 32)],
    sizes: &[("levels", "max_depth + 1"), ("fields", "6"), ("digits", "8"), ("others", "n")],
    requires: &[("max_depth <= 256", "max_depth must be at most 256, not {max_depth}")],
    formula: of_message!(
        "var work = @fields == 0
        var at = 0; var depth = 0; var is_fit = length > 0; var is_sorted = is_fit; var is_tagged = length < 0
        for n { if is_fit and depth >= 0 {
            head = data[@rows, at]; major = head >> 5; minor = head & 31
            extra = where(minor < 24 or minor > 27, 0, 1 << (minor & 3))
            var argument = where(minor < 24, minor, 0)
            if extra > 0 { for digits { if @digits < extra {
                argument = min(argument, 2097152) * 256 + data[@rows, at + 1 + @digits]
            } } }
            due = work[@rows, depth, 0]; kind = work[@rows, depth, 1]; seen = work[@rows, depth, 2]
            if not is_tagged { work[@rows, depth, 3] = at }
            is_break = head == 255
            opens = not is_break and (minor == 31 or ((major == 4 or major == 5) and argument > 0))
            at = at + 1 + extra + where(major == 2 or major == 3, argument, 0)
            is_known = (minor < 28 or (minor == 31 and major > 1 and major != 6)) and not (head == 248 and argument < 32)
            may_end = due < 0 and not is_tagged and not (kind == 5 and seen % 2 == 1)
            may_start = kind // 2 != 1 or (major == kind and minor < 31)
            is_fit = at <= length and is_known and (is_break and may_end or not is_break and may_start) and depth + opens <= max_depth
            is_tagged = major == 6
            depth = depth + opens - is_break
            if opens {
                work[@rows, depth, 0] = where(minor == 31, -1, argument * (major - 3))
                work[@rows, depth, 1] = major
                work[@rows, depth, 2] = 0
            }
            var has_ended = is_fit and not opens and not is_tagged
            for levels { if has_ended {
                items = work[@rows, depth, 2]; start = work[@rows, depth, 3]
                if work[@rows, depth, 1] == 5 and items % 2 == 0 {
                    before = work[@rows, depth, 4]; longer = at - start - work[@rows, depth, 5]
                    if items > 0 {
                        apart = first(data[@rows, before + @others] != data[@rows, start + @others], others)
                        rises = apart < at - start and data[@rows, before + apart] < data[@rows, start + apart]
                        is_sorted = is_sorted and where(order == 1 and longer != 0, longer > 0, rises) > 0
                    }
                    work[@rows, depth, 4] = start
                    work[@rows, depth, 5] = at - start
                }
                work[@rows, depth, 2] = items + 1
                is_full = work[@rows, depth, 0] == items + 1
                depth = depth - is_full
                has_ended = is_full and depth >= 0
            } }
        } }
        work[@rows, 0, 4] = where(is_fit and depth < 0, at, 0)
        work[@rows, 0, 5] = is_fit and depth < 0 and is_sorted
        size = work[@rows, 0, 4]
        sorted = work[@rows, 0, 5]"
    ),
    look_alikes: &[
        ("takes a map that ends after a key", "and not (kind == 5 and seen % 2 == 1) => and seen >= 0"),
        ("takes a simple value under 32 in two bytes", "argument < 32 => argument < 0"),
        ("takes a chunk of another type in a string", "major == kind and minor < 31 => major >= 0"),
        ("takes a break after a tag", "due < 0 and not is_tagged => due < 0"),
        ("takes a key twice", "apart < at - start and => apart >= at - start or"),
        ("keeps only the low 16 bits of a length", "min(argument, 2097152) => argument % 256"),
    ],
    direct: Some(|call| each_message(call, |bytes| vec![Reader::result(call, bytes)])),
    quick: || with_each(quick_messages(1_024, ITEMS), "order", &ORDERS),
    nightly: || [nightly_messages(1_024, ITEMS, ODD_ITEMS), vec![messages(Special, [401, 11], ODD_ITEMS)]].concat(),
    ..MESSAGES
}];

struct Reader<'a> {
    rest: &'a [u8],
    is_length_first: bool,
    is_sorted: bool,
}

impl<'a> Reader<'a> {
    fn result(call: &Call, bytes: &'a [u8]) -> u64 {
        let [order, max_depth] = call.numbers(["order", "max_depth"]);
        let mut reader = Self { rest: bytes, is_length_first: order == 1, is_sorted: true };
        let size = reader.item(max_depth).map_or(0, <[u8]>::len);
        if call.output == 0 { size as u64 } else { (size > 0 && reader.is_sorted).into() }
    }

    /// A major type and its argument. An item of indefinite length has none.
    fn head(&mut self) -> Option<(u8, Option<u64>)> {
        let head = *self.rest.split_off_first()?;
        let argument = match head & 31 {
            minor @ 0..24 => minor.into(),
            minor @ 24..28 => {
                let digits = self.rest.split_off(..1 << (minor - 24))?;
                digits.iter().fold(0, |all, &it| all << 8 | u64::from(it))
            }
            31 if (2..6).contains(&(head >> 5)) => return Some((head >> 5, None)),
            _ => return None,
        };
        (head != 0xf8 || argument >= 32).then_some((head >> 5, Some(argument)))
    }

    /// The bytes of the next item, which may open so many more levels.
    fn item(&mut self, levels: usize) -> Option<&'a [u8]> {
        let start = self.rest;
        match std::iter::repeat_with(|| self.head())
            .find(|head| !matches!(head, Some((6, _))))??
        {
            (2 | 3, Some(len)) => drop(self.rest.split_off(..usize::try_from(len).ok()?)?),
            (major @ 2..6, count) if count != Some(0) => {
                self.members(major, count, levels.checked_sub(1)?)?
            }
            _ => {}
        }
        Some(&start[..start.len() - self.rest.len()])
    }

    fn members(&mut self, major: u8, count: Option<u64>, levels: usize) -> Option<()> {
        let mut last = None;
        for _ in 0..count.unwrap_or(u64::MAX) {
            match *self.rest.first()? {
                0xff if count.is_none() => return self.rest.split_off_first().map(drop),
                head if major < 4 && (head >> 5 != major || head & 31 == 31) => return None,
                _ => {}
            }
            let member = self.item(levels)?;
            if major == 5 {
                let key = Some((if self.is_length_first { member.len() } else { 0 }, member));
                self.is_sorted &= std::mem::replace(&mut last, key) < key;
                self.item(levels)?;
            }
        }
        Some(())
    }
}

/// Mostly the shortest form.
fn head(stream: &mut Stream, major: u8, argument: usize) -> Vec<u8> {
    let least = match argument {
        0..24 if !stream.one_in(16) => return vec![major << 5 | argument as u8],
        0..256 => 0,
        _ => 1,
    };
    let minor = if stream.one_in(4) { stream.pick(&[2, 3]) } else { least };
    [&[major << 5 | (24 + minor)], &(argument as u64).to_be_bytes()[8 - (1 << minor)..]].concat()
}

/// A well-formed item. Most maps have their keys in one of the two orders.
fn item(stream: &mut Stream, levels: usize) -> Vec<u8> {
    let major =
        stream.pick(if levels == 0 { &[0, 0, 1, 2, 3, 3, 7] } else { &[0, 3, 4, 5, 5, 5, 6] });
    let (count, is_open) = (stream.below(4), levels > 0 && stream.one_in(5));
    let inner = |stream: &mut Stream| item(stream, levels.saturating_sub(1));
    let members = match major {
        0 | 1 => {
            let argument = stream.pick(&[0, 1, 23, 24, 255, 256, 1_000]);
            return head(stream, major, argument);
        }
        6 => return [head(stream, 6, count), inner(stream)].concat(),
        7 => {
            return stream
                .pick::<&[u8]>(&[
                    b"\xf4",
                    b"\xf6",
                    b"\xf8\x20",
                    b"\xf9\x3c\x00",
                    b"\xfa\x7f\xff\xff\xff",
                ])
                .into();
        }
        3 if is_open => b"\x61a".repeat(count),
        2 | 3 => (0..count).map(|_| stream.pick(b"ab")).collect(),
        4 => (0..count).flat_map(|_| inner(stream)).collect(),
        _ => {
            let key = |stream: &mut Stream| {
                let levels = stream.one_in(8).into();
                item(stream, levels)
            };
            let mut keys = Vec::from_iter((0..count).map(|_| key(stream)));
            match stream.below(5) {
                0 => {}
                1 => keys.sort_by_key(|key| (key.len(), key.clone())),
                _ => keys.sort(),
            }
            keys.into_iter().flat_map(|key| [key, inner(stream)].concat()).collect()
        }
    };
    match is_open {
        true => [vec![major << 5 | 31], members, vec![0xff]].concat(),
        false => [head(stream, major, count), members].concat(),
    }
}

/// Each way to be malformed that appendix F names, and some near misses that are not.
const ODD: [&[u8]; 19] = [
    b"\x1c",
    b"\x1f",
    b"\xdf\x00",
    b"\xff",
    b"\x81\xff",
    b"\xf8\x1f",
    b"\xbf\x00\xff",
    b"\x9f\xc0\xff",
    b"\x5f\x61a\xff",
    b"\x7f\x00\xff",
    b"\x5f\x5f\xff\xff",
    b"\x5a\x00\x01\x00\x00",
    b"\x9b\xff\xff\xff\xff\xff\xff\xff\xff",
    b"\x5b\x00\x00\x00\x01\x00\x00\x00\x00",
    b"\x9f\xff",
    b"\xbf\xff",
    b"\xc0\xc1\x80",
    b"\xa2\x01\x00\x01\x00",
    b"\xa2\x18\x64\x00\x20\x00",
];

/// One row in `odds` is odd in some way. Other items follow the first.
fn rows(stream: &mut Stream, [n, count]: [usize; 2], odds: usize) -> Vec<i64> {
    let row = |_| {
        let mut bytes = item(stream, 2);
        match stream.below(4 * odds) {
            0 => bytes = [vec![0x81; stream.pick(&[31, 32, 33])], vec![0]].concat(),
            1 => {
                let at = stream.below(bytes.len());
                bytes[at] = stream.long() as u8;
            }
            2 => bytes = stream.pick(&ODD).into(),
            3 => bytes = [&[0x82][..], stream.pick(&ODD), &bytes].concat(),
            _ => {}
        }
        Vec::from_iter(
            bytes.into_iter().chain((0..).flat_map(|_| item(stream, 0))).take(n).map(i64::from),
        )
    };
    (0..count / n).flat_map(row).collect()
}

const ITEMS: Fill = Fill::Integers(|stream, numbers, count| rows(stream, [numbers("n"), count], 4));
const ODD_ITEMS: Fill =
    Fill::Integers(|stream, numbers, count| rows(stream, [numbers("n"), count], 1));
