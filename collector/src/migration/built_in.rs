//! The migration axis: each kernel's emitted text against the hashes pinned in the release.

use std::collections::{BTreeMap, BTreeSet};

use congruence_numerics::Op;
use congruence_runners::{Kernel, NAGA_VERSION, Program, lower_to_msl};
use congruence_schema::{Backend, Entry, Hash, MigrationCell, MigrationStatus, Texts, Variant};
use serde::{Deserialize, Serialize};

use super::texts::TextStore;
use crate::Selection;

/// The accepted hashes of emitted text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pins {
    /// The version of naga that lowered the MSL.
    pub naga: String,
    /// By kernel name, then by generator.
    pub kernels: BTreeMap<String, BTreeMap<String, String>>,
}

impl Pins {
    /// The pins of this release.
    pub fn released() -> Self {
        serde_json::from_str(include_str!("../../pins.json"))
            .expect("pins.json is written by `Pins::of`")
    }

    /// Pins what these kernels emit today. The error is that of the first that emits nothing.
    pub fn of(kernels: &[Kernel]) -> Result<Self, String> {
        let mut pins = Self { naga: NAGA_VERSION.to_owned(), kernels: BTreeMap::new() };
        for (kernel, generator, source) in kernels.iter().flat_map(texts) {
            let pinned = pins.kernels.entry(kernel.name.clone()).or_default();
            if !pinned.contains_key(generator.name) {
                let text =
                    generator.emit(source).map_err(|why| format!("{}: {why}", kernel.name))?;
                pinned.insert(generator.name.to_owned(), Hash::of(text).to_string());
            }
        }
        Ok(pins)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct Generator {
    name: &'static str,
    /// The backends whose kernels have its text.
    backends: &'static [Backend],
}

impl Generator {
    const WGSL: Self = Self { name: "wgsl", backends: &[Backend::Webgpu] };
    const MSL: Self = Self { name: "msl", backends: &[Backend::Webgpu, Backend::Metal] };
    const CUDA: Self = Self { name: "cuda", backends: &[Backend::Cuda] };
    const ALL: [Self; 3] = [Self::WGSL, Self::MSL, Self::CUDA];

    /// What it emits for this source.
    fn emit(self, source: &str) -> Result<String, String> {
        if source.trim().is_empty() {
            return Err("the kernel's text is empty".to_owned());
        }
        if self == Self::MSL { lower_to_msl(source) } else { Ok(source.to_owned()) }
    }
}

/// One kernel under one generator. At least one of its two sides exists.
#[derive(Debug)]
pub(crate) struct Unit {
    pub kernel: String,
    op: Option<Op>,
    generator: Generator,
    pinned: Option<String>,
    pinned_naga: String,
    source: Option<String>,
}

impl Unit {
    /// A unit for each selected kernel that has text, and for each that is pinned and has gone.
    pub(crate) fn plan(kernels: &[Kernel], pins: &Pins, selection: &Selection) -> Vec<Self> {
        let unit = |name: &String, op, generator: Generator, source: Option<&str>| Self {
            kernel: name.clone(),
            op,
            generator,
            pinned: pins.kernels.get(name).and_then(|pins| pins.get(generator.name)).cloned(),
            pinned_naga: pins.naga.clone(),
            source: source.map(str::to_owned),
        };
        let (mut units, mut planned, mut built) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for (kernel, generator, source) in kernels.iter().flat_map(texts) {
            built.insert((&kernel.name, generator.name));
            // A WebGPU kernel and a Metal one share a name and their MSL.
            if selection.admits(&kernel.name, Some(kernel.op), kernel.backend, kernel.variant)
                && planned.insert((&kernel.name, generator.name))
            {
                units.push(unit(&kernel.name, Some(kernel.op), generator, Some(source)));
            }
        }
        let aliases = congruence_numerics::Registry::default().aliases([]);
        for (name, pinned) in &pins.kernels {
            let op = aliases.op_of(name).and_then(|op| op.parse().ok());
            let variant = if name.ends_with("_strict") { Variant::Strict } else { Variant::Native };
            let admitted = |&backend: &Backend| selection.admits(name, op, backend, Some(variant));
            let gone = Generator::ALL.into_iter().filter(|generator| {
                pinned.contains_key(generator.name)
                    && !built.contains(&(name, generator.name))
                    && generator.backends.iter().any(admitted)
            });
            units.extend(gone.map(|generator| unit(name, op, generator, None)));
        }
        units
    }

    /// Its cell, and the entries of the text that it emitted.
    pub(crate) fn compare(&self) -> (MigrationCell, Vec<Entry>) {
        use MigrationStatus::{Added, ByteIdentical, Diverged, Error, Removed};

        let text = self.source.as_deref().map(|source| self.generator.emit(source)).transpose();
        let emitted = text.as_ref().map(|it| it.as_ref().map(|text| Hash::of(text).to_string()));
        let (lowered, naga) = (self.generator == Generator::MSL, &self.pinned_naga);
        let (status, reason) = match (&self.pinned, &emitted) {
            (_, Err(why)) => (Error, Some(format!("Nothing was emitted: {why}"))),
            (_, Ok(None)) => {
                (Removed, Some("The kernel is pinned, and this build lacks it.".to_owned()))
            }
            (None, _) => {
                (Added, Some("This build has the kernel, and it is not pinned.".to_owned()))
            }
            _ if lowered && naga != NAGA_VERSION => {
                let why = format!(
                    "It was pinned under naga {naga}, and this build has naga {NAGA_VERSION}."
                );
                (Diverged, Some(why))
            }
            (Some(before), Ok(Some(after))) if before == after => (ByteIdentical, None),
            _ => (Diverged, Some("The emitted text is not the one that was pinned.".to_owned())),
        };
        let label = |side: &str, naga: &str| {
            if lowered { format!("{side}, naga {naga}") } else { side.to_owned() }
        };
        let mut store = TextStore::default();
        // What naga makes of a kept text follows from that text, and would double what is stored.
        let kept = text.iter().flatten().filter(|_| !lowered || status != ByteIdentical);
        let after: Vec<_> = kept.flat_map(|text| store.keep_shared(text)).collect();
        let entries = store.entries(after.iter());
        // A release pins hashes, so the old text is at hand only where it is the new one.
        let before = if status == ByteIdentical { after.clone() } else { Vec::new() };
        let cell = MigrationCell {
            texts: (!after.is_empty()).then(|| Texts { before, after, ..Texts::default() }),
            op: self.op.map(|op| op.to_string()),
            before_label: label("pinned", naga),
            after_label: label("built", NAGA_VERSION),
            before_sha256: self.pinned.clone(),
            after_sha256: emitted.ok().flatten(),
            reason,
            ..MigrationCell::new(self.kernel.clone(), self.generator.name.to_owned(), status)
        };
        (cell, entries)
    }
}

/// Each generator that a kernel goes through, with its source.
fn texts(kernel: &Kernel) -> Vec<(&Kernel, Generator, &str)> {
    let source = match &kernel.program {
        Program::Wgsl { source, .. } => source,
        Program::Metal(program) => &program.source,
        Program::Cuda(program) => &program.source,
        _ => return Vec::new(),
    };
    let used = Generator::ALL.into_iter().filter(|it| it.backends.contains(&kernel.backend));
    used.map(|generator| (kernel, generator, source.as_str())).collect()
}

#[cfg(test)]
mod tests;
