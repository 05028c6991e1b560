//! The registry: the built-in ops, and those that a user declares.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::HashMap;
use std::fmt;
use std::sync::{LazyLock, OnceLock, RwLock};

use congruence_schema::{Aliases, Dtype, Profile, UnknownName};
use itertools::Itertools;

use super::declared::{DeclaredPart, refuse};
use super::definition::{AXIS, Definition};
use super::{Attribute, Declaration, DeclarationError, Kind, Signature, catalogue, declared_cases};
use crate::draw::template::Template;
use crate::ir::{self, Callee, Expansion, FormulaError, Interface, Kernel, Pass, TensorSpec, Type};

/// The most ops that one config declares.
const MAX_DECLARED: usize = 256;

static BUILT_IN: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    let entry = |(place, &definition): (usize, &Definition)| {
        let [inputs, outputs] = [definition.inputs, definition.outputs].map(built_in_specs);
        Entry::new(place, definition, inputs, outputs)
    };
    catalogue::FAMILIES.iter().copied().flatten().enumerate().map(entry).collect()
});

static BY_NAME: LazyLock<HashMap<&str, &Entry>> =
    LazyLock::new(|| BUILT_IN.iter().map(|entry| (entry.definition.name, entry)).collect());

/// Each distinct declaration so far. A daemon's config may change an op while a run still has the old one.
static DECLARED: RwLock<Vec<&Entry>> = RwLock::new(Vec::new());

/// A mathematical function, by its canonical name. Both axes join on that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Op {
    name: &'static str,
    /// Zero if it is built in, and else its number among the declared ones.
    declared: usize,
}

macro_rules! constants {
    ($($constant:ident=$name:literal)+) => {
        #[allow(non_upper_case_globals)]
        impl Op {$(
            #[doc = concat!("`", $name, "`.")]
            pub const $constant: Self = Self { name: $name, declared: 0 };
        )+}
    };
}

// The ops that code names. Any op is `"elu".parse()`, and a new one needs no constant.
constants! {
    Abs="abs" Neg="neg" Exp="exp" Relu="relu" Sigmoid="sigmoid" Tanh="tanh" Silu="silu"
    Mish="mish" GeluErf="gelu_erf" GeluTanh="gelu_tanh" Scale="scale" Add="add" Mul="mul"
    ReduceSum="reduce_sum" ReduceMean="reduce_mean" ReduceMax="reduce_max" Softmax="softmax"
    CausalMask="causal_mask" LayerNorm="layer_norm" RmsNorm="rms_norm" Matmul="matmul"
    Vecmat="vecmat" FusedMatmulBiasRelu="fused_matmul_bias_relu" Conv2d="conv2d"
    MaxPool2d="max_pool2d" Upsample="upsample" Embed="embed" Rope="rope" Log="log" Sqrt="sqrt"
    Softplus="softplus" LeakyRelu="leaky_relu" Clamp="clamp" Div="div"
    CompensatedSum="compensated_sum" LogSoftmax="log_softmax" GroupNorm="group_norm"
    Conv3d="conv3d" ConvTranspose2d="conv_transpose2d" Attention="attention" Conv1d="conv1d"
    DequantizeGgml="dequantize_ggml" MatmulGgml="matmul_ggml"
}

/// A definition, and what has been worked out from it.
pub(crate) struct Entry {
    pub definition: Definition,
    pub inputs: Vec<TensorSpec>,
    pub outputs: Vec<TensorSpec>,
    pub scratch: Vec<TensorSpec>,
    /// If it is a user's: the declarations of the ops that it calls, and then its own.
    pub declarations: Vec<Declaration>,
    /// The user's ops that it calls.
    pub calls: Vec<Op>,
    place: usize,
    /// For each expansion, and then for a device.
    passes: [OnceLock<Vec<Kernel>>; 4],
    look_alikes: OnceLock<Vec<LookAlike>>,
}

/// Words that follow "The candidate", and the passes that it then runs: as written, and in textbook form.
pub(crate) type LookAlike = (String, [Vec<Kernel>; 2]);

fn built_in_specs(texts: &[&'static str]) -> Vec<TensorSpec> {
    texts.iter().map(|text| TensorSpec::parse(text).expect("a test parses it")).collect()
}

impl Entry {
    pub(super) fn new(
        place: usize,
        definition: Definition,
        inputs: Vec<TensorSpec>,
        outputs: Vec<TensorSpec>,
    ) -> Self {
        let (declarations, calls, passes, look_alikes) = Default::default();
        let scratch = built_in_specs(definition.scratch);
        Self {
            definition,
            inputs,
            outputs,
            scratch,
            declarations,
            calls,
            place,
            passes,
            look_alikes,
        }
    }

    /// The names of its sizes: its inputs' axes, and those that follow from them.
    pub(crate) fn size_names(&self) -> Vec<&'static str> {
        let Definition { sizes, measure, attributes, .. } = self.definition;
        let axes = self.inputs.iter().flat_map(TensorSpec::each_axis);
        let measured = measure.iter().flat_map(|measure| measure.names).copied();
        let all = axes.flat_map(|axis| ir::names_in(axis.size)).chain(measured);
        let is_size =
            |name: &&str| !attributes.iter().flat_map(Attribute::names).any(|it| it == *name);
        all.chain(sizes.iter().map(|it| it.0)).filter(is_size).unique().collect()
    }

    /// Which outputs a call has before any is asked for.
    pub(crate) fn has_outputs(&self, is_given: impl Fn(&str) -> bool) -> Vec<bool> {
        let has =
            |it: &TensorSpec| !it.optional || it.name.strip_prefix("grad_").is_some_and(&is_given);
        self.outputs.iter().map(has).collect()
    }

    /// The dtype of its cases, if none of its tensors has that of a case.
    pub(crate) fn own_dtype(&self) -> Option<Dtype> {
        let ir::Element::Fixed(dtype) = self.outputs[0].element else { return None };
        let is_free = |it: &TensorSpec| matches!(it.element, ir::Element::Float | ir::Element::Any);
        (!self.inputs.iter().chain(&self.outputs).any(is_free)).then_some(dtype)
    }

    pub(crate) fn is_in_passes(&self) -> bool {
        self.definition.in_passes || !self.scratch.is_empty()
    }

    /// Whether it has an `axis`, which may put the last axis of its rows elsewhere.
    pub(crate) fn has_axis(&self) -> bool {
        let is_it = |it: &Attribute| it.name == AXIS.name && matches!(it.kind, Kind::Axis { .. });
        self.definition.attributes.iter().any(is_it)
    }

    /// Compiles any formula over its tensors: to one kernel, or to one for each scratch tensor and output.
    pub(crate) fn compile(
        &self,
        formula: &str,
        expansion: Expansion,
        is_on_device: bool,
    ) -> Result<Vec<Kernel>, FormulaError> {
        static CALLEES: LazyLock<Vec<Callee>> = LazyLock::new(|| Entry::callees(BUILT_IN.iter()));
        let attribute =
            |it: &'static Attribute| it.names().map(|name| (name, it.kind.in_formulas()));
        let sizes = self.size_names().into_iter().map(|name| (name, Type::Whole));
        let scalars =
            &self.definition.attributes.iter().flat_map(attribute).chain(sizes).collect_vec();
        let mut ops = Cow::from(&CALLEES[..]);
        if !self.calls.is_empty() {
            // A user's op hides a built-in one of its name.
            ops.to_mut().splice(..0, Self::callees(self.calls.iter().map(|op| op.entry())));
        }
        let (Self { inputs, outputs, scratch, .. }, ops) = (self, &*ops);
        let (is_limited, has_axis) = (self.place == usize::MAX, self.has_axis());
        let whole = Interface {
            inputs,
            outputs,
            scalars,
            ops,
            is_limited,
            pass: None,
            is_on_device,
            has_axis,
        };
        if !self.is_in_passes() {
            return Ok(vec![ir::compile(formula, whole, expansion)?]);
        }
        let pass = |(at, target): (usize, &TensorSpec)| {
            let written = &scratch[..at.min(scratch.len())];
            let pass = Some(Pass { scratch: written.len(), writes_scratch: at < scratch.len() });
            let (inputs, outputs) = (&[inputs, written].concat(), std::slice::from_ref(target));
            ir::compile(formula, Interface { inputs, outputs, pass, ..whole }, expansion)
        };
        scratch.iter().chain(outputs).enumerate().map(pass).collect()
    }

    fn callees<'a>(entries: impl Iterator<Item = &'a Self>) -> Vec<Callee> {
        entries.filter(|it| it.outputs.len() == 1).map(Self::as_callee).collect()
    }

    fn as_callee(&self) -> Callee {
        let default = |it: &Attribute| match it.kind {
            Kind::Real { default, .. } => (it.name, default),
            Kind::Axis { .. } => (it.name, Some(-1.0)),
            _ => (it.name, None),
        };
        Callee {
            name: self.definition.name,
            inputs: self.inputs.iter().map(|input| (input.name, input.optional)).collect(),
            attributes: self.definition.attributes.iter().map(default).collect(),
            formula: self.definition.formula,
            is_built_in: self.declarations.is_empty(),
        }
    }

    pub(crate) fn passes(&self, expansion: Expansion) -> &[Kernel] {
        self.compiled(expansion, false)
    }

    fn compiled(&self, expansion: Expansion, is_on_device: bool) -> &[Kernel] {
        self.passes[if is_on_device { 3 } else { expansion as usize }].get_or_init(|| {
            let Definition { name, formula, .. } = self.definition;
            let compiled = self.compile(formula, expansion, is_on_device);
            compiled.unwrap_or_else(|error| panic!("{name} was registered with {error:?}"))
        })
    }

    /// The mistakes that it lists. After those, a function of one element may be taken for any other
    /// of its domain.
    pub(crate) fn look_alikes(&self) -> &[LookAlike] {
        self.look_alikes.get_or_init(|| {
            let Definition { name, domain, look_alikes, .. } = self.definition;
            let both = |formula: &str| {
                let [written, textbook] = [Expansion::None, Expansion::Textbook]
                    .map(|it| self.compile(formula, it, false));
                Ok::<_, FormulaError>([written?, textbook?])
            };
            let listed = look_alikes.iter().map(|&(does, text)| {
                let compiled = both(&self.definition.edited(text));
                (does.to_owned(), compiled.unwrap_or_else(|it| panic!("{name} {does}: {it:?}")))
            });
            let is_rival = |other: &&Self| {
                let is_near = other.definition.domain == domain || !self.declarations.is_empty();
                self.is_unary() && is_near && other.place != self.place && other.is_unary()
            };
            let others = BUILT_IN.iter().filter(is_rival).filter_map(|other| {
                let name = other.definition.name;
                let compiled = both(&format!("{name}({})", self.inputs[0].name)).ok()?;
                Some((format!("computes {name}"), compiled))
            });
            listed.chain(others).collect()
        })
    }

    pub(crate) fn has_formula(&self) -> bool {
        !self.definition.formula.is_empty()
    }

    /// Whether each element of its outputs depends only on the inputs' elements at its own place.
    pub(crate) fn is_elementwise(&self) -> bool {
        let (axes, mut tensors) = (&self.inputs[0].axes, self.inputs.iter().chain(&self.outputs));
        let is_plain = |kernel: &Kernel| {
            let is_size = |name: &String| self.size_names().contains(&name.as_str());
            !kernel.has(|it| matches!(it, ir::Operation::Position(_)))
                && !kernel.counted_axes.iter().any(is_size)
        };
        self.has_formula()
            && !self.is_in_passes()
            && tensors.all(|it| it.axes == *axes)
            && matches!(axes.as_deref(), Some([first] | [first, _]) if first.is_many)
            && is_plain(&self.passes(Expansion::None)[0])
    }

    /// Whether it takes each float of one input to one of its output.
    pub(crate) fn is_unary(&self) -> bool {
        let is_one = |all: &[TensorSpec]| matches!(all, [one] if one.element == ir::Element::Float);
        is_one(&self.inputs) && is_one(&self.outputs) && self.is_elementwise()
    }

    /// The cases that a profile adds to the one before it.
    pub(crate) fn templates(&self, profile: Profile) -> Vec<Template> {
        match profile {
            _ if !self.declarations.is_empty() => declared_cases::templates(self, profile),
            Profile::Quick => (self.definition.quick)(),
            Profile::Nightly => (self.definition.nightly)(),
        }
    }
}

impl Op {
    /// The built-in ops.
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Op>> = LazyLock::new(|| {
            BUILT_IN.iter().map(|entry| Op { name: entry.definition.name, declared: 0 }).collect()
        });
        &ALL
    }

    /// Their names.
    pub fn names() -> &'static [&'static str] {
        static NAMES: LazyLock<Vec<&str>> =
            LazyLock::new(|| Op::all().iter().map(|op| op.name).collect());
        &NAMES
    }

    /// The op that the last of some declarations describes. It may call those before it.
    pub fn declared(declarations: &[Declaration]) -> Result<Self, DeclarationError> {
        let known = |all: &[&Entry]| {
            let place = all.iter().position(|entry| entry.declarations == declarations)?;
            Some(Self { name: all[place].definition.name, declared: place + 1 })
        };
        if let Some(op) = known(&DECLARED.read().unwrap_or_else(|it| it.into_inner())) {
            return Ok(op);
        }
        let mut registry = Registry::default();
        let (own, called) = declarations.split_last().expect("an op has a declaration");
        called.iter().try_for_each(|it| registry.declare(it.clone()).map(drop))?;
        let entry = Entry { declarations: declarations.to_vec(), ..own.entry(registry.own)? };
        declared_cases::check(&entry)?;
        let mut all = DECLARED.write().unwrap_or_else(|it| it.into_inner());
        if known(&all).is_none() {
            all.push(Box::leak(Box::new(entry)));
        }
        Ok(known(&all).expect("it was just added"))
    }

    pub(crate) fn entry(self) -> &'static Entry {
        match self.declared.checked_sub(1) {
            None => BY_NAME[self.name],
            Some(place) => DECLARED.read().unwrap_or_else(|it| it.into_inner())[place],
        }
    }

    /// Its canonical name.
    pub fn as_str(self) -> &'static str {
        self.name
    }

    /// What it computes.
    pub fn meaning(self) -> &'static str {
        self.entry().definition.meaning
    }

    /// The kind of work that it does.
    pub fn domain(self) -> &'static str {
        self.entry().definition.domain
    }

    /// Whether PyTorch's own calls compute it. They have nothing for bytes, graphs or most work on scans.
    pub fn is_in_pytorch(self) -> bool {
        !["image", "segmentation", "bytes", "integers"].contains(&self.domain())
    }

    /// Its formula. With none it has no reference, truth or built-in kernels, and only another kernel can say
    /// what it should give.
    pub fn formula(self) -> Option<&'static str> {
        Some(self.entry().definition.formula).filter(|formula| !formula.is_empty())
    }

    /// Its formula as a device runs it, if it has one. With several passes, each writes one tensor: first
    /// those of [`Op::scratch`], which lie in one buffer and follow the inputs, and then each output.
    pub fn device_passes(self) -> Option<&'static [Kernel]> {
        self.formula().map(|_| self.entry().compiled(Expansion::None, true))
    }

    /// The intermediate tensors of its passes.
    pub fn scratch(self) -> &'static [TensorSpec] {
        &self.entry().scratch
    }

    /// Its tensors and attributes.
    pub fn signature(self) -> Signature {
        let Entry { inputs, outputs, definition, .. } = self.entry();
        Signature { inputs, outputs, attributes: definition.attributes }
    }

    /// The names of its sizes.
    pub fn sizes(self) -> Vec<&'static str> {
        self.entry().size_names()
    }

    /// What [`Op::declared`] makes it of again, in another process. A built-in op has none.
    pub fn declarations(self) -> &'static [Declaration] {
        &self.entry().declarations
    }
}

/// The built-in ops, and a config's own.
#[derive(Debug, Clone, Default)]
pub struct Registry {
    own: Vec<Op>,
}

impl Registry {
    /// Adds an op, whose formula may call any that is already there. It hides a built-in one of its name,
    /// so that a config outlives a release that adds that op.
    pub fn declare(&mut self, declaration: Declaration) -> Result<Op, DeclarationError> {
        if self.own.iter().any(|op| op.name == declaration.name) {
            return refuse(DeclaredPart::Name, "an earlier op has this name");
        }
        if self.own.len() == MAX_DECLARED {
            return refuse(DeclaredPart::Name, format!("a config has at most {MAX_DECLARED} ops"));
        }
        let formula = declaration.formula.as_deref().unwrap_or_default();
        let named = self.own.iter().filter(|op| formula.contains(op.name));
        let called = Vec::from_iter(named.flat_map(|op| op.declarations()));
        let earlier = self.own.iter().filter_map(|op| op.declarations().last());
        let needed = earlier.filter(|it| called.contains(it)).chain([&declaration]);
        let op = Op::declared(&needed.cloned().collect_vec())?;
        self.own.push(op);
        Ok(op)
    }

    /// Every op: the built-in ones, and then the config's.
    pub fn all(&self) -> impl Iterator<Item = Op> {
        let is_hidden = |op: &Op| self.own.iter().any(|own| own.name == op.name);
        Op::all().iter().copied().filter(move |op| !is_hidden(op)).chain(self.own.iter().copied())
    }

    /// The op of a name.
    pub fn get(&self, name: &str) -> Result<Op, UnknownName> {
        let unknown = || UnknownName::new("op", name, self.all().map(Op::as_str));
        self.all().find(|op| op.name == name).ok_or_else(unknown)
    }

    /// How kernels' names map to these ops, with some more names and their ops.
    pub fn aliases(&self, own: impl IntoIterator<Item = (String, String)>) -> Aliases {
        Aliases::new(self.all().map(|op| op.to_string()), own)
    }
}

/// A built-in op.
impl std::str::FromStr for Op {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Registry::default().get(name)
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

/// In the order of the catalogue, and then of declaration.
impl Ord for Op {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.declared, self.entry().place).cmp(&(other.declared, other.entry().place))
    }
}

impl PartialOrd for Op {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl serde::Serialize for Op {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

impl<'de> serde::Deserialize<'de> for Op {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.definition.name)
    }
}

/// Both axes join on the name, so an op is also equal to that.
impl PartialEq<&str> for Op {
    fn eq(&self, name: &&str) -> bool {
        self.name == *name
    }
}
