//! Checksums, hashes and a counter-based generator.

use congruence_schema::Suite::{self, Normal, Ragged, Special};
use congruence_schema::{Dtype, Hash};
use crc::{CRC_32_ISCSI, CRC_32_ISO_HDLC, Crc};
use xxhash_rust::{xxh32::xxh32, xxh64::xxh64};

use super::{
    Definition, MESSAGES, each_message, messages, nightly_messages, quick_messages, unsigned,
};
use crate::Attribute;
use crate::draw::{Fill, Template, with_each};

const SEED: Attribute = Attribute::whole("seed", 0, 0);

const SHA256_FORMULA: &str = of_message!(
    "constants = choose(@rounds,
        0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
        0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
        0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
        0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
        0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
        0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
        0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
        0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2)
    due = (length + 8) // 64 + 1
    var work = choose(@slots, 0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19, 0)
    for blocks { if @blocks < due {
        var a = work[@rows, 0]; var b = work[@rows, 1]; var c = work[@rows, 2]; var d = work[@rows, 3]
        var e = work[@rows, 4]; var f = work[@rows, 5]; var g = work[@rows, 6]; var h = work[@rows, 7]
        for rounds {
            var w = 0x0
            if @rounds < 16 {
                for parts {
                    at = 64 * @blocks + 4 * @rounds + @parts
                    w = w << 8 | where(at < length, data[@rows, at], where(at == length, 128, 0))
                }
                if @blocks + 1 == due and @rounds > 13 { w = where(@rounds == 14, uint32(length) >> 29, uint32(length) << 3) }
            }
            early = work[@rows, 8 + (@rounds + 1) % 16]
            late = work[@rows, 8 + (@rounds + 14) % 16]
            mixed = xor(rotr(early, 7), rotr(early, 18), early >> 3) + xor(rotr(late, 17), rotr(late, 19), late >> 10)
            w = where(@rounds < 16, w, mixed + work[@rows, 8 + @rounds % 16] + work[@rows, 8 + (@rounds + 9) % 16])
            work[@rows, 8 + @rounds % 16] = w
            t1 = h + xor(rotr(e, 6), rotr(e, 11), rotr(e, 25)) + xor(g, e & xor(f, g)) + constants + w
            t2 = xor(rotr(a, 2), rotr(a, 13), rotr(a, 22)) + (a & b | c & (a | b))
            h = g; g = f; f = e; e = d + t1; d = c; c = b; b = a; a = t1 + t2
        }
        for words { work[@rows, @words] = work[@rows, @words] + choose(@words, a, b, c, d, e, f, g, h) }
    } }
    int32(work[@rows, @bytes // 4] >> 24 - @bytes % 4 * 8 & 0xff)"
);

pub(in crate::ops) const OPS: &[Definition] = &[
    Definition {
        name: "crc32",
        meaning: "The CRC-32 of each row's first `lengths` bytes: that of zlib and Ethernet, or Castagnoli's CRC-32C.",
        outputs: &["out[rows...]: uint32"],
        attributes: &[Attribute::choice("polynomial", &["ieee", "castagnoli"])],
        sizes: &[("bits", "8")],
        formula: of_message!(
            "taps = where(polynomial == 0, 0xedb88320, 0x82f63b78)
            var crc = 0xffffffff
            for n { if @n < length {
                crc = xor(crc, data)
                for bits { crc = xor(crc >> 1, taps & -(crc & 1)) }
            } }
            xor(crc, 0xffffffff)"
        ),
        look_alikes: &[
            ("does not invert its result", "xor(crc, 0xffffffff) => crc"),
            ("starts from zero", "var crc = 0xffffffff => var crc = 0x0"),
            ("takes its bytes as signed", "xor(crc, data) => xor(crc, data - 2 * (data & 128))"),
            ("shifts with the sign", "crc >> 1 => int32(crc) >> 1"),
            ("tail: leaves out the bytes after the last whole word", "@n < length => @n < length // 4 * 4"),
        ],
        direct: Some(|call| {
            static CRCS: [Crc<u32>; 2] = [Crc::<u32>::new(&CRC_32_ISO_HDLC), Crc::<u32>::new(&CRC_32_ISCSI)];
            let crc = &CRCS[call.numbers(["polynomial"])[0]];
            each_message(call, |bytes| vec![crc.checksum(bytes).into()])
        }),
        quick: || with_each(quick(), "polynomial", &["ieee", "castagnoli"]),
        nightly: || with_each(nightly(), "polynomial", &["castagnoli", "ieee", "ieee"]),
        ..MESSAGES
    },
    Definition {
        name: "fletcher64",
        meaning: "Fletcher's checksum of little-endian words, modulo 2^32 − 1. The last word is filled with zeros, and the sum of the sums is the high half.",
        outputs: &["out[rows...]: uint64"],
        sizes: &[("words", "ceil_div(n, 4)")],
        formula: of_message!(
            "var low = 0x0
            var high = 0x0
            for words { if 4 * @words < length {
                at = 4 * @words
                word = ", word_at!("at"), " & 0xffffffff >> 8 * max(at + 4 - length, 0)
                low = (low + word + (low + word < word)) % 0xffffffff
                high = (high + low + (high + low < low)) % 0xffffffff
            } }
            uint64(high) << 32 | low"
        ),
        look_alikes: &[
            ("sums modulo 2^32, as ZFS and PMDK do", "+ (low + word < word)) % 0xffffffff => )
                + (high + low < low)) % 0xffffffff => )"),
            ("has the halves the other way round", "uint64(high) << 32 | low => uint64(low) << 32 | high"),
            ("leaves 2^32 − 1 in place of zero", "% 0xffffffff => + 0"),
            ("tail: leaves out the bytes after the last whole word", "4 * @words < length => 4 * @words + 3 < length"),
        ],
        direct: Some(|call| each_message(call, |bytes| vec![fletcher64(bytes)])),
        quick,
        nightly,
        ..MESSAGES
    },
    Definition {
        name: "sha256",
        meaning: "The SHA-256 digest of each row's first `lengths` bytes.",
        outputs: &["out[rows..., bytes]: uint8"],
        // The state is the first 8 slots, and the last 16 words of the schedule are the rest.
        scratch: &["constants[rounds]: uint32", "work[rows..., slots]: uint32"],
        sizes: &[("blocks", "(n + 8) / 64 + 1"), ("rounds", "64"), ("slots", "24"), ("words", "8"), ("parts", "4"), ("bytes", "32")],
        formula: SHA256_FORMULA,
        look_alikes: &[
            ("layout: stores the words of its digest little-endian", "24 - @bytes % 4 * 8 => @bytes % 4 * 8"),
            ("appends the length in bytes, and not in bits", "uint32(length) << 3 => uint32(length)"),
            ("adds no block where the length does not fit in the last", "(length + 8) // 64 => length // 64"),
            ("adds a block for 55 bytes, which fit in one", "(length + 8) // 64 => (length + 9) // 64"),
        ],
        direct: Some(|call| each_message(call, |bytes| Hash::of(bytes).0.map(u64::from).into())),
        quick: || {
            let edges = [55, 56, 119].map(|n| Template::new(Ragged).filled("data", &[3, n], Fill::Bits));
            [quick_messages(32, Fill::Bits), edges.into()].concat()
        },
        nightly: || nightly_messages(256, Fill::Bits, RUNS),
        ..MESSAGES
    },
    Definition {
        name: "xxhash32",
        meaning: "XXH32 of each row's first `lengths` bytes.",
        outputs: &["out[rows...]: uint32"],
        attributes: &[SEED],
        sizes: &[("words", "max(n / 4, 1)"), ("rests", "3")],
        formula: of_message!(
            "p1 = 0x9e3779b1; p2 = 0x85ebca77; p3 = 0xc2b2ae3d; p4 = 0x27d4eb2f; p5 = 0x165667b1
            var a = seed + p1 + p2; var b = seed + p2; var c = uint32(seed); var d = seed - p1
            for words { if @words < length // 16 * 4 {
                next = rotl(a + ", word_at!("4 * @words"), " * p2, 13) * p1
                a = b; b = c; c = d; d = next
            } }
            var h = where(length >= 16, rotl(a, 1) + rotl(b, 7) + rotl(c, 12) + rotl(d, 18), seed + p5) + length
            for rests {
                at = length // 16 * 16 + 4 * @rests
                if at + 4 <= length { h = rotl(h + ", word_at!("at"), " * p3, 17) * p4 }
            }
            for rests { if @rests < length % 4 { h = rotl(h + data[@rows, length // 4 * 4 + @rests] * p5, 11) * p1 } }
            h = xor(h, h >> 15) * p2
            h = xor(h, h >> 13) * p3
            xor(h, h >> 16)"
        ),
        look_alikes: &[
            ("tail: leaves out the bytes after the last whole word", "@rests < length % 4 => @rests < 0"),
            ("takes 16 bytes as a short message", "length >= 16 => length > 16"),
            ("shifts with the sign", "h >> => int32(h) >>"),
        ],
        direct: Some(|call| {
            let [seed] = call.numbers(["seed"]);
            each_message(call, |bytes| vec![xxh32(bytes, seed as u32).into()])
        }),
        quick: || with_each(quick(), "seed", &[0, 42]),
        nightly: || with_each(nightly(), "seed", &[0x7fff_ffff, 0]),
        ..MESSAGES
    },
    Definition {
        name: "xxhash64",
        meaning: "XXH64 of each row's first `lengths` bytes.",
        outputs: &["out[rows...]: uint64"],
        attributes: &[SEED],
        sizes: &[("longs", "max(n / 8, 1)"), ("lanes", "4"), ("rests", "3")],
        formula: of_message!(
            "p1 = 0x9e3779b185ebca87; p2 = 0xc2b2ae3d27d4eb4f; p3 = 0x165667b19e3779f9
            p4 = 0x85ebca77c2b2ae63; p5 = 0x27d4eb2f165667c5
            var a = seed + p1 + p2; var b = seed + p2; var c = uint64(seed); var d = seed - p1
            for longs { if @longs < length // 32 * 4 {
                next = rotl(a + (uint64", word_at!("8 * @longs + 4"), " << 32 | ", word_at!("8 * @longs"), ") * p2, 31) * p1
                a = b; b = c; c = d; d = next
            } }
            var h = rotl(a, 1) + rotl(b, 7) + rotl(c, 12) + rotl(d, 18)
            for lanes { h = xor(h, rotl(choose(@lanes, a, b, c, d) * p2, 31) * p1) * p1 + p4 }
            h = where(length >= 32, h, seed + p5) + length
            for rests {
                at = length // 32 * 32 + 8 * @rests
                if at + 8 <= length {
                    h = rotl(xor(h, rotl((uint64", word_at!("at + 4"), " << 32 | ", word_at!("at"), ") * p2, 31) * p1), 27) * p1 + p4
                }
            }
            if length % 8 >= 4 { h = rotl(xor(h, ", word_at!("length // 8 * 8"), " * p1), 23) * p2 + p3 }
            for rests { if @rests < length % 4 { h = rotl(xor(h, data[@rows, length // 4 * 4 + @rests] * p5), 11) * p1 } }
            h = xor(h, h >> 33) * p2
            h = xor(h, h >> 29) * p3
            xor(h, h >> 32)"
        ),
        look_alikes: &[
            ("tail: leaves out the bytes after the last whole word", "@rests < length % 4 => @rests < 0"),
            ("takes 32 bytes as a short message", "length >= 32 => length > 32"),
            ("shifts with the sign", "h >> => int64(h) >>"),
            ("keeps only the low word", "xor(h, h >> 32) => uint32(xor(h, h >> 32))"),
        ],
        direct: Some(|call| {
            let [seed] = call.numbers(["seed"]);
            each_message(call, |bytes| vec![xxh64(bytes, seed as u64)])
        }),
        quick: || with_each(quick(), "seed", &[0, 42]),
        nightly: || with_each(nightly(), "seed", &[0x7fff_ffff, 0]),
        ..MESSAGES
    },
    Definition {
        name: "philox",
        domain: "bytes",
        meaning: "Philox4x32 of Salmon and others (2011): four random words for each counter of four, under one key of two.",
        inputs: &["counter[rows..., 4]: uint32", "key[2]: uint32"],
        outputs: &["out[rows..., words]: uint32"],
        attributes: &[Attribute::whole("rounds", 1, 10)],
        sizes: &[("words", "4")],
        requires: &[("rounds <= 16", "rounds must be at most 16, not {rounds}")],
        prepare: |inputs| unsigned(inputs, &["counter", "key"], Dtype::Uint32),
        formula: "var a = counter[@rows, 0]; var b = counter[@rows, 1]; var c = counter[@rows, 2]; var d = counter[@rows, 3]
            for rounds {
                left = uint64(a) * 0xd2511f53
                right = uint64(c) * 0xcd9e8d57
                a = xor(uint32(right >> 32), b, key[0] + @rounds * 0x9e3779b9)
                c = xor(uint32(left >> 32), d, key[1] + @rounds * 0xbb67ae85)
                b = uint32(right)
                d = uint32(left)
            }
            choose(@words, a, b, c, d)",
        look_alikes: &[
            ("moves the key on before the first round", "+ @rounds * => + (@rounds + 1) *"),
            ("never moves the key on", "+ @rounds * => + 0 *"),
            ("takes the high word of a signed product", "uint64(a) * 0xd2511f53 => int64(int32(a)) * int32(0xd2511f53)
                uint64(c) * 0xcd9e8d57 => int64(int32(c)) * int32(0xcd9e8d57)"),
            ("layout: gives its words in reverse", "a, b, c, d) => d, c, b, a)"),
        ],
        quick: || vec![counted(Normal, 1_024), counted(Ragged, 257).attribute("rounds", 7)],
        nightly: || vec![counted(Ragged, 2_049), counted(Special, 259)],
        ..Definition::DEFAULT
    },
];

/// Runs of the bytes at which sums carry and signs turn.
const RUNS: Fill = Fill::Integers(|stream, _, count| {
    let run = |_| vec![stream.pick(&[0, 0xff, 0xff, 0x80, 0x7f, 1]); 1 << stream.below(8)];
    (0..).flat_map(run).take(count).collect()
});

fn quick() -> Vec<Template> {
    quick_messages(1_024, Fill::Bits)
}

fn nightly() -> Vec<Template> {
    [nightly_messages(1_024, Fill::Bits, RUNS), vec![messages(Ragged, [5, 2_049], Fill::Bits)]]
        .concat()
}

fn fletcher64(bytes: &[u8]) -> u64 {
    let words =
        bytes.chunks(4).map(|word| word.iter().rfold(0, |all, &it| all << 8 | u64::from(it)));
    let (low, high) = words.fold((0, 0), |(low, high), word| {
        ((low + word) % 0xffff_ffff, (high + low + word) % 0xffff_ffff)
    });
    high << 32 | low
}

/// Counters as a stream has them, which carry into their second word, or else any.
fn counted(suite: Suite, rows: usize) -> Template {
    let counters = match suite {
        Normal => Fill::Integers(|stream, _, count| {
            let (first, stream) = ((1 << 32) - count as i64 / 8, stream.long());
            let words = |at: i64| [first + at, (first + at) >> 32, stream, stream >> 32];
            (0..).flat_map(words).take(count).collect()
        }),
        Special => Fill::Integers(|stream, _, count| {
            (0..count).map(|_| stream.pick(&[0, 1, -1, 1 << 31, 0xffff])).collect()
        }),
        _ => Fill::Bits,
    };
    Template::new(suite).filled("counter", &[rows, 4], counters).filled("key", &[2], Fill::Bits)
}
