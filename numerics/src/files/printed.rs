//! Tensors whose elements are numbers in a text, which get their bits once a dtype is known.

use std::ops::Range;

use congruence_schema::Dtype;

use super::number::Magnitude;
use super::{
    Coarse, Contents, Element, Entry, Hints, Loaded, Number, Refusal, Result, SavedAs, element,
    quoted,
};
use crate::tensor::index_of;
use crate::{Format, Tensor};

/// Where a number lies in its text. The limits on size keep that within 32 bits.
pub(super) type Span = Range<u32>;

#[derive(Default)]
pub(super) struct Array {
    pub name: Option<String>,
    pub shape: Vec<usize>,
    pub numbers: Vec<Span>,
    /// The dtype, if the file states one.
    pub element: Option<Element>,
    /// Whether the file states the shape, which then takes no hint.
    pub shape_is_stated: bool,
    /// For one number among named arrays, the dtype that its spelling suggests.
    pub spelled_as: Option<Dtype>,
    /// Predicates that say what this reading assumes.
    pub notes: Vec<String>,
    /// The less likely readings of the same table. One is taken if only it has the hinted shape.
    pub others: Vec<Array>,
}

/// The arrays that were found in a text.
pub(super) fn contents(text: String, arrays: Vec<Array>) -> Contents {
    let entry = |array: &Array| Entry {
        name: array.name.clone(),
        dtype: array.element.as_ref().and_then(Element::stated),
        shape: Some(array.shape.clone()),
        other_shapes: array.others.iter().map(|other| other.shape.clone()).collect(),
        exact_dtype: array.exact_dtype(&text),
        is_in_blocks: false,
        saved_as: array.spelled_as.map_or(SavedAs::Tensor, |_| SavedAs::Number),
    };
    Contents::new(arrays.iter().map(entry).collect(), move |position, hints, _| {
        arrays[position].reading(hints.shape.as_deref()).read(&text, hints)
    })
}

impl Array {
    fn read(&self, text: &str, hints: &Hints) -> Result<Loaded> {
        let mut notes = self.notes.clone();
        // A loss or a step count is not of the arrays' 16-bit or integer dtype.
        let own = self.spelled_as.filter(|_| hints.fallback_dtype.is_none());
        let dtype = match (&self.element, own) {
            (Some(element), _) => element.dtype(hints, &mut notes)?,
            (None, Some(Dtype::Float64)) if hints.dtype == Some(Dtype::Float32) => Dtype::Float32,
            (None, Some(own)) => own,
            (None, None) => element::unstated(hints, &mut notes)?,
        };
        let written = self.element.as_ref().and_then(Element::stated).unwrap_or(dtype);
        let words = self.numbers.iter().map(|span| word(text, span));

        let mut tensor = Tensor::filled(dtype, &self.shape, 0)?;
        let elements = tensor.bytes_mut().chunks_exact_mut(dtype.size());
        for (at, (element, word)) in elements.zip(words.clone()).enumerate() {
            let bits = Number::parse(word).and_then(|number| number.bits(written));
            let bits = bits.ok_or_else(|| {
                let (line, index) = (line_of(text, word), index_of(at, &self.shape));
                unfit(word, written, &format!("on line {line}, at {index:?}"))
            })?;
            element.copy_from_slice(&bits.to_le_bytes()[..dtype.size()]);
        }
        let decimal = |(word, value): (_, f64)| match Number::parse(word)?.magnitude {
            Magnitude::Decimal(decimal) => Some((decimal, value.abs())),
            _ => None,
        };
        let decimals = words.zip(tensor.values()).filter_map(decimal);
        let format = Format::of(written).filter(|_| own.is_none());
        let coarse = format.and_then(|format| Coarse::of(format, decimals));

        if let Some(shape) = hints.shape.as_ref().filter(|shape| self.can_become(shape)) {
            notes.push(format!("is laid out as {:?}, and is read as {shape:?}", self.shape));
            tensor = tensor.reshaped(shape)?;
        }
        Ok(Loaded { coarse, ..Loaded::new(tensor, notes) })
    }

    fn exact_dtype(&self, text: &str) -> Option<Dtype> {
        let all = |is: fn(&str) -> bool| self.numbers.iter().all(|span| is(word(text, span)));
        match self.name.is_some() && self.element.is_none() {
            true if all(|word| word != "-0" && word.parse::<i64>().is_ok()) => Some(Dtype::Int64),
            true if all(|word| word.parse::<u64>().is_ok()) => Some(Dtype::Uint64),
            true if all(|word| matches!(word, "true" | "false")) => Some(Dtype::Bool),
            _ => None,
        }
    }

    /// The likeliest reading that can have this shape, or else the likeliest of all.
    fn reading(&self, shape: Option<&[usize]>) -> &Self {
        let fits =
            |it: &&Self| shape.is_some_and(|shape| it.shape == shape || it.can_become(shape));
        [self].into_iter().chain(&self.others).find(fits).unwrap_or(self)
    }

    /// Whether printing a tensor of that other shape could have given this one.
    fn can_become(&self, shape: &[usize]) -> bool {
        let loses_nothing = match self.shape[..] {
            [] | [_] | [_, 1] => true,
            [_, columns] => shape.last() == Some(&columns),
            _ => false,
        };
        let fits = crate::element_count(shape).is_ok_and(|count| count == self.numbers.len());
        loses_nothing && fits && !self.shape_is_stated && self.shape != shape
    }
}

fn unfit(word: &str, dtype: Dtype, place: &str) -> Refusal {
    match Number::parse(word).filter(|it| !(it.is_hex_integer() && dtype.is_float())) {
        Some(_) => Refusal::new(
            format!("has {} {place}, which {dtype} cannot hold", quoted(word)),
            "give the dtype that it was printed from with --dtype",
        ),
        None => not_a_number(word, place),
    }
}

/// Says what a word is instead of a number. `place` is a phrase such as "on line 3".
pub(super) fn not_a_number(word: &str, place: &str) -> Refusal {
    let (what, help) = match word {
        "" => {
            let help = "write NaN as nan; in pandas, pass na_rep=\"nan\"";
            return Refusal::new(format!("has an empty field {place}"), help);
        }
        "null" => (
            "JavaScript writes for NaN and for both infinities alike",
            "write those as strings, such as \"NaN\", or save the array's raw bytes",
        ),
        _ if word.contains("...") || word.contains('…') => {
            ("stands for values that were left out", "save every value, with np.save or torch.save")
        }
        _ if word.contains(',') => (
            "has a decimal comma, a thousands separator or a second kind of separator",
            "print numbers with a decimal point and no grouping, and use one separator",
        ),
        _ if word.starts_with("0x") && !word.contains('p') => {
            ("may be a number or a float's bits", "print decimals, or hex floats with %a")
        }
        _ => ("is not a number", "keep only the numbers, and start any other line with #"),
    };
    Refusal::new(format!("has {} {place}, which {what}", quoted(word)), help)
}

/// Where a slice of `text` lies in it.
pub(super) fn span_of(text: &str, part: &str) -> Span {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start as u32..(start + part.len()) as u32
}

pub(super) fn word<'a>(text: &'a str, span: &Span) -> &'a str {
    &text[span.start as usize..span.end as usize]
}

/// The line on which a slice of `text` starts.
pub(super) fn line_of(text: &str, part: &str) -> usize {
    let before = &text[..span_of(text, part).start as usize];
    1 + before.matches(['\n', '\r']).count() - before.matches("\r\n").count()
}
