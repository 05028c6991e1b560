//! Damaged files are refused or read, and never cause a panic.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use crate::*;

const ROUNDS: usize = 300;

const TEXTS: &[(&str, &str)] = &[
    ("a.txt", "# é\n1.500000e+00 -0.1 nan\n1.#INF 0x1.8p-3 65519.9\n"),
    ("a.csv", ",0,1\r\n0,\"1.5\",2e-3,\r\n1,-inf,4,\r\n"),
    ("b.csv", "0;1\n1.5;2.5\n"),
    ("c.csv", "\ta\tb\n0\t1\t2\t\n"),
    ("b.txt", "tensor([[1.5, 2.],\n [3., nan]], dtype=torch.float16)\n"),
    ("a.json", r#"{"a": [[1, NaN], [-Infinity, 2e3]], "é": {"0": 1.5}, "c": "\"x"}"#),
    ("b.json", r#"{"shape": [2, 1], "dtype": "int8", "data": [1, 2]}"#),
];

struct Damage(ChaCha8Rng);

impl Damage {
    fn new() -> Self {
        Self(ChaCha8Rng::seed_from_u64(1))
    }

    fn below(&mut self, limit: usize) -> usize {
        self.0.next_u32() as usize % limit.max(1)
    }

    /// The bytes after one to three flips, overwrites, cuts or splices.
    fn done_to(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        for _ in 0..=self.below(3) {
            let (at, from) = (self.below(bytes.len()), self.below(bytes.len()));
            let end = (at + 1 + self.below(12)).min(bytes.len());
            match self.below(6) {
                _ if bytes.is_empty() => {}
                0 | 1 => bytes[at] ^= 1 << self.below(8),
                2 => bytes[at..end].fill([0, 0xff, b'9'][self.below(3)]),
                3 => bytes[at] = bytes[from],
                4 => drop(bytes.drain(at..end)),
                _ => drop(bytes.splice(from..from, bytes[at..end].to_vec())),
            }
        }
        bytes
    }
}

fn every_fixture() -> Vec<(String, Vec<u8>)> {
    let names = fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names.into_iter().map(|name| (name.clone(), fixture(&name))).collect()
}

fn archives() -> impl Iterator<Item = (String, Vec<u8>)> {
    every_fixture().into_iter().filter(|(_, bytes)| bytes.starts_with(b"PK"))
}

/// Reads every entry, even after one is refused.
fn survive(name: &str, bytes: &[u8], hints: &Hints) {
    let Ok((mut file, _folder)) = open(name, bytes) else { return };
    for (at, entry) in file.entries().to_vec().into_iter().enumerate() {
        if let Ok(loaded) = file.read(at, hints) {
            assert!(entry.shape.is_none_or(|shape| shape == loaded.tensor.shape()), "{name}");
        }
    }
}

#[test]
fn damage_never_causes_a_panic() {
    let mut damage = Damage::new();
    let texts = TEXTS.iter().map(|&(name, text)| (name.to_owned(), text.into()));
    for (name, bytes) in every_fixture().into_iter().chain(texts) {
        for round in 0..ROUNDS {
            survive(&name, &damage.done_to(&bytes), &dtype(Dtype::ALL[round % Dtype::ALL.len()]));
        }
    }
}

#[test]
fn damage_under_a_right_checksum_never_causes_a_panic() {
    let mut damage = Damage::new();
    for (name, bytes) in archives() {
        let members = unzipped(&bytes);
        for round in 0..ROUNDS {
            // The first member is the pickle, or an npy.
            let at = if round % 4 == 0 { damage.below(members.len()) } else { 0 };
            let mut members = members.clone();
            members[at].1 = damage.done_to(&members[at].1);
            survive(&name, &zipped(&members, CompressionMethod::Stored), &Hints::default());
        }
    }
}

#[test]
fn a_damaged_archive_that_is_accepted_has_the_same_tensors() {
    let mut damage = Damage::new();
    let tensors = |name: &str, bytes: &[u8]| {
        let all = read_all(name, bytes, &Hints::default()).ok()?;
        Some(all.into_iter().map(|(name, loaded)| (name, loaded.tensor)).collect::<Vec<_>>())
    };
    for (name, bytes) in archives() {
        let Some(sound) = tensors(&name, &bytes) else { continue };
        for _ in 0..ROUNDS {
            let found = tensors(&name, &damage.done_to(&bytes));
            assert!(found.is_none_or(|found| found == sound), "{name}");
        }
    }
}

#[test]
fn a_cut_file_is_never_accepted() {
    for (name, bytes) in every_fixture() {
        let ends =
            (0..bytes.len()).filter(|end| end % 37 == 0 || *end < 12 || bytes.len() - end < 40);
        for end in ends {
            assert!(read_all(&name, &bytes[..end], &dtype(Dtype::Uint8)).is_err(), "{name} {end}");
            // Under a raw name too, once its magic is whole. A plain pickle has none.
            if end >= 16 && !name.ends_with(".pkl") {
                let raw = read_all("a.bin", &bytes[..end], &dtype(Dtype::Uint8));
                assert!(raw.is_err(), "{name} {end}");
            }
        }
    }
}
