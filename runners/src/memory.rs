//! A kernel's tensors, each between two runs of canaries.

use std::collections::BTreeMap;
use std::ops::Range;

use congruence_numerics::{Call, Tensor};
use congruence_schema::{Dtype, grouped};
use serde::{Deserialize, Serialize};

use crate::{Scope, Scratch};

/// The bytes of canaries on either side. It is a multiple of every API's binding alignment, and as
/// much as 1,024 threads write at once.
pub(crate) const MARGIN: usize = 4096;

/// What a tensor is aligned to on the host: a C kernel may use aligned AVX-512 loads.
const ALIGNMENT: usize = 64;

/// Each half is a NaN in f16 and in bf16, and the whole is one in f32, so a kernel that reads past an
/// input spoils its output. The two differ, so copying one to the other shows.
const BESIDE_INPUTS: u32 = 0x7fb7_7f9d;
const BESIDE_OUTPUT: u32 = 0xffe9_ffcb;

/// Everything that one run may touch.
#[derive(Debug)]
pub(crate) struct Memory {
    /// The op's inputs in order, then its outputs, and then any scratch.
    pub buffers: Vec<Buffer>,
    inputs: usize,
    /// The place of the first scratch tensor.
    scratch: usize,
}

impl Memory {
    /// `outputs` are what each of the call's holds at first.
    pub(crate) fn new(call: &Call, outputs: &[Tensor]) -> Self {
        let inputs = call.kernel_inputs().map(|(name, x)| Buffer::new(name, x, BESIDE_INPUTS));
        let given = BTreeMap::from_iter(call.output_places().zip(outputs));
        let outputs = call.op().signature().outputs.iter().enumerate();
        let outputs =
            outputs.map(|(at, it)| Buffer::new(it.name, given.get(&at).copied(), BESIDE_OUTPUT));
        let buffers = Vec::from_iter(inputs.chain(outputs));
        Self { inputs: call.kernel_inputs().count(), scratch: buffers.len(), buffers }
    }

    /// Holds an input in another dtype than its call has it in.
    pub(crate) fn replace_input(&mut self, name: &str, tensor: &Tensor) {
        for buffer in self.buffers[..self.inputs].iter_mut().filter(|it| it.name == name) {
            *buffer = Buffer::new(name, Some(tensor), BESIDE_INPUTS);
        }
    }

    /// The names that a launch on it may use.
    pub(crate) fn scope<'a>(&self, call: &'a Call) -> Scope<'a> {
        Scope::new(call, self.buffers[self.scratch..].iter().map(|it| it.name.as_str()))
    }

    /// The call's outputs.
    pub(crate) fn outputs(&mut self) -> Vec<&mut Buffer> {
        self.buffers[self.inputs..self.scratch].iter_mut().filter(|it| it.given).collect()
    }

    pub(crate) fn add_scratch(&mut self, scratch: &Scratch, call: &Call) -> Result<(), String> {
        self.buffers.push(Buffer::new(&scratch.name, Some(&scratch.initial(call)?), BESIDE_OUTPUT));
        Ok(())
    }

    /// Whether an input has a tensor's bytes.
    pub(crate) fn holds_input(&self, name: &str, tensor: &Tensor) -> bool {
        let mut inputs = self.buffers[..self.inputs].iter();
        inputs.any(|it| it.name == name && it.tensor() == tensor.bytes())
    }

    pub(crate) fn breaches(&self) -> Vec<Breach> {
        self.buffers.iter().filter_map(Buffer::breach).collect()
    }
}

/// One tensor, with [`MARGIN`] bytes of canaries before it and at least as many after it.
#[derive(Debug)]
pub(crate) struct Buffer {
    pub name: String,
    /// An optional tensor that was left out is one f32 zero, since a binding cannot be empty.
    pub given: bool,
    words: Vec<u32>,
    /// The aligned part of them.
    used: Range<usize>,
    length: usize,
    pub dtype: Dtype,
    canary: u32,
}

impl Buffer {
    fn new(name: &str, tensor: Option<&Tensor>, canary: u32) -> Self {
        let (bytes, dtype) =
            tensor.map_or((&[0; 4][..], Dtype::Float32), |x| (x.bytes(), x.dtype()));
        let count = (bytes.len() + 2 * MARGIN).div_ceil(4);
        let mut words: Vec<u32> = Vec::with_capacity(count + ALIGNMENT / 4);
        let start = words.as_ptr().addr().wrapping_neg() % ALIGNMENT / 4;
        let (whole, rest) = bytes.as_chunks();
        words.resize(start + MARGIN / 4, canary);
        words.extend(whole.iter().map(|&word| u32::from_le_bytes(word)));
        words.resize(start + count, canary);
        let (given, used, length) = (tensor.is_some(), start..start + count, bytes.len());
        let mut buffer = Self { name: name.to_owned(), given, words, used, length, dtype, canary };
        buffer.tensor_mut()[length - rest.len()..].copy_from_slice(rest);
        buffer
    }

    /// The tensor and its canaries. The length is a multiple of four.
    pub(crate) fn whole(&self) -> &[u8] {
        bytemuck::cast_slice(&self.words[self.used.clone()])
    }

    pub(crate) fn whole_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.words[self.used.clone()])
    }

    pub(crate) fn tensor(&self) -> &[u8] {
        &self.whole()[MARGIN..][..self.length]
    }

    pub(crate) fn tensor_mut(&mut self) -> &mut [u8] {
        let length = self.length;
        &mut self.whole_mut()[MARGIN..][..length]
    }

    fn breach(&self) -> Option<Breach> {
        let (bytes, canary) = (self.whole(), self.canary.to_le_bytes());
        let (words, after) = (&self.words[self.used.clone()], (MARGIN + self.length).div_ceil(4));
        let stray =
            |words: &[u32]| words.iter().fold(0, |stray, word| stray | (word ^ self.canary));
        // Whole words are compared quickly, and the tensor may end inside one.
        let is_kept = |at: usize| bytes[at] == canary[at % 4];
        if stray(&words[..MARGIN / 4]) | stray(&words[after..]) == 0
            && (MARGIN + self.length..4 * after).all(is_kept)
        {
            return None;
        }
        let beside = (0..MARGIN).chain(MARGIN + self.length..bytes.len());
        let mut changed: Vec<i64> = beside
            .filter(|&at| !is_kept(at))
            .map(|at| (at as i64 - MARGIN as i64).div_euclid(self.dtype.size() as i64))
            .collect();
        changed.dedup();
        let first = *changed.first()?;
        Some(Breach { tensor: self.name.clone(), first, count: changed.len() as u64 })
    }
}

/// Canaries that a kernel overwrote.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, derive_more::Display)]
#[display(
    "The kernel wrote {} element{} outside {tensor}, first at index {first}.",
    grouped(*count),
    if *count == 1 { "" } else { "s" }
)]
pub struct Breach {
    /// The tensor that they lie beside.
    pub tensor: String,
    /// The first of them, counted in elements from the tensor's start.
    pub first: i64,
    /// How many there are.
    pub count: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_on_either_side_is_found_even_in_the_spare_half_of_a_word() {
        let three = Tensor::filled(Dtype::Float16, &[3], 0x3c00).unwrap();
        for (byte, first) in [(MARGIN - 1, -1), (0, -2048), (MARGIN + 6, 3), (2 * MARGIN + 7, 2051)]
        {
            let mut buffer = Buffer::new("out", Some(&three), BESIDE_OUTPUT);
            buffer.tensor_mut().fill(0);
            assert_eq!(buffer.breach(), None);
            buffer.whole_mut()[byte] ^= 1;
            assert_eq!(buffer.breach(), Some(Breach { tensor: "out".to_owned(), first, count: 1 }));
        }
    }
}
