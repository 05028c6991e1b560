//! How a kernel's text declares, loads and stores each tensor.

use congruence_numerics::ir::{Element, TensorSpec, Type, dtype_code};
use congruence_schema::Dtype;

use super::Language::{self, Cuda, Wgsl};
use crate::launch::SCRATCH;

/// One buffer of a kernel.
#[derive(Clone)]
pub(super) struct Buffer {
    /// What a launch calls it.
    pub argument: &'static str,
    /// What the text calls it.
    pub name: String,
    pub element: Element,
    /// What the formula takes its elements as. Scratch tensors of any kind lie in one buffer of floats.
    pub kind: Type,
}

impl Buffer {
    pub(super) fn of(prefix: &str, tensor: &TensorSpec) -> Self {
        Self {
            argument: tensor.name,
            name: format!("{prefix}_{}", tensor.name),
            element: tensor.element,
            kind: tensor.element.kind(),
        }
    }

    pub(super) fn scratch(tensor: &TensorSpec) -> Self {
        Self {
            argument: SCRATCH,
            name: SCRATCH.to_owned(),
            element: Element::Fixed(Dtype::Float32),
            kind: tensor.element.kind(),
        }
    }

    /// Where it has an integer, if it is a scratch tensor of those.
    fn integer_scratch(&self, language: Language, offset: &str) -> Option<String> {
        (self.name == SCRATCH && self.kind != Type::Real).then(|| match language {
            Wgsl => format!("{SCRATCH}[{offset}]"),
            Cuda => {
                format!("reinterpret_cast<{}*>({SCRATCH})[{offset}]", Cuda.type_name(self.kind))
            }
        })
    }

    /// The size that gives the code of its dtype, if an attribute chooses that.
    pub(super) fn code_size(&self) -> Option<String> {
        matches!(self.element, Element::Chosen(_)).then(|| format!("{}_code", self.argument))
    }

    /// The code of its dtype in the text, unless its elements are the case's or are whole words.
    pub(super) fn code(&self, language: Language) -> Option<String> {
        match self.element {
            Element::Fixed(dtype) if dtype.size() < 4 => Some(dtype_code(dtype).to_string()),
            _ => self
                .code_size()
                .map(|size| format!("{}n_{size}", if language == Wgsl { "p." } else { "" })),
        }
    }

    fn wgsl_type(&self) -> &'static str {
        Wgsl.type_name(self.element.kind())
    }

    /// The function that makes a value of an element's bits.
    fn decoder(&self) -> &'static str {
        if self.element.is_whole() { "whole_of" } else { "decoded" }
    }

    pub(super) fn wgsl_loader(&self) -> String {
        let name = &self.name;
        let element = match (self.code(Wgsl), self.element) {
            (Some(code), _) => {
                format!(
                    "{}({code}, element_of({code}, {name}[(u32(at) * size_of({code})) >> 2u], at))",
                    self.decoder()
                )
            }
            (_, Element::Fixed(Dtype::Int32)) => format!("bitcast<i32>({name}[at])"),
            (_, element) if element.is_whole() => format!("{name}[at]"),
            (_, Element::Fixed(_)) => format!("from_bits({name}[at])"),
            _ => format!("load({name}[word(u32(at))], u32(at))"),
        };
        format!("\nfn load_{name}(at: i32) -> {} {{ return {element}; }}\n", self.wgsl_type())
    }

    pub(super) fn wgsl_storer(&self) -> String {
        let name = &self.name;
        let store = match (self.code(Wgsl), self.element) {
            _ if name == SCRATCH => format!("{name}[at] = to_bits(value);"),
            (Some(code), element) => {
                let bits =
                    if element.is_whole() { "bitcast<u32>(value)" } else { "encoded(CODE, value)" };
                include_str!("../../kernels/wgsl/store_bits.wgsl")
                    .trim()
                    .replace("BITS", bits)
                    .replace("CODE", &code)
            }
            (_, element) if element.is_whole() => {
                format!("atomicStore(&{name}[at], bitcast<u32>(value));")
            }
            (_, Element::Fixed(_)) => format!("atomicStore(&{name}[at], to_bits(value));"),
            _ => include_str!("../../kernels/wgsl/store.wgsl").trim().to_owned(),
        };
        let store = store.replace("&OUTPUT[", &format!("&{name}["));
        format!("\nfn store_{name}(at: i32, value: {}) {{\n    {store}\n}}\n", self.wgsl_type())
    }

    pub(super) fn cuda_pointer(&self) -> String {
        let pointee = match (self.code(Cuda), self.element) {
            (Some(_), _) => "unsigned char",
            (_, element) if element.is_whole() => Cuda.type_name(element.kind()),
            (_, Element::Fixed(_)) => "float",
            _ => "Element",
        };
        format!("{pointee}* {}", self.name)
    }

    pub(super) fn load(&self, language: Language, offset: &str) -> String {
        let name = &self.name;
        if let Some(place) = self.integer_scratch(language, offset) {
            let is_cast = (language, self.kind) == (Wgsl, Type::Whole);
            return if is_cast { format!("bitcast<i32>({place})") } else { place };
        }
        match (language, self.code(language), self.element) {
            (Wgsl, ..) => format!("load_{name}({offset})"),
            (_, Some(code), _) => {
                format!("{}({code}, element_of({code}, {name}, {offset}))", self.decoder())
            }
            (.., element) if element.is_whole() => format!("{name}[{offset}]"),
            (.., Element::Fixed(_)) => format!("real({name}[{offset}])"),
            _ => format!("load({name}, {offset})"),
        }
    }

    pub(super) fn store(&self, language: Language, offset: &str, value: &str) -> String {
        let name = &self.name;
        match self.integer_scratch(language, offset) {
            Some(place) if (language, self.kind) == (Wgsl, Type::Whole) => {
                return format!("{place} = bitcast<u32>(i32({value}));");
            }
            Some(place) => return format!("{place} = {value};"),
            None => {}
        }
        match (language, self.code(language), self.element) {
            (Wgsl, ..) => format!("store_{name}({offset}, {value});"),
            (_, Some(code), element) if element.is_whole() => {
                format!("store_bits({code}, {name}, {offset}, {value});")
            }
            (_, Some(code), _) => {
                format!("store_bits({code}, {name}, {offset}, encoded({code}, {value}));")
            }
            (.., element) if element.is_whole() => format!("{name}[{offset}] = {value};"),
            (.., Element::Fixed(_)) => {
                format!("{name}[{offset}] = __uint_as_float(to_bits({value}));")
            }
            _ => format!("store({name}, {offset}, {value});"),
        }
    }
}
