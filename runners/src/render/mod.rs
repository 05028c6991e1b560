//! From an op's compiled formula to the text of a GPU kernel.
//!
//! A text is a prelude from `kernels/`, the math functions that the formula needs, and the formula. All
//! arithmetic is on the prelude's `Real`, so the same steps make both variants.

mod statements;

use congruence_numerics::Op;
use congruence_numerics::ir::{
    Element, Expansion, Function, Kernel, Operation, Step, TensorSpec, Type,
};
use congruence_numerics::math::constants::EXP_TABLE;
use congruence_schema::{Dtype, Variant};

use self::statements::{Statements, TILE, parameter_name};
use crate::Launch;
use crate::program::storage_code;

/// The invocations in one workgroup, and the threads in one CUDA block.
pub(crate) const GROUP: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Language {
    Wgsl,
    Cuda,
}

pub(crate) struct Rendered {
    pub source: String,
    pub launch: Launch,
}

impl Rendered {
    /// Unless the op has no formula.
    pub(crate) fn of(op: Op, language: Language, variant: Variant) -> Option<Self> {
        let (kernel, signature) = (op.kernel(Expansion::None)?, op.signature());
        let mut source = prelude(language, variant);
        let expansion =
            if variant == Variant::Strict { Expansion::Strict } else { Expansion::Textbook };
        add_functions(&mut source, kernel, language, expansion);

        let named = |prefix: &str, tensors: &'static [TensorSpec]| {
            Vec::from_iter(tensors.iter().map(|it| (format!("{prefix}_{}", it.name), it)))
        };
        let (inputs, outputs) = (named("in", signature.inputs), named("out", signature.outputs));
        let body = Statements::new(kernel, language, &inputs, &outputs).body();
        let length = |&size: &usize| format!("({})", kernel.parameters[size].text);
        let tiles = kernel.tiled_axis.map(|size| format!("ceil_div({}, {TILE})", length(&size)));
        let threads = Vec::from_iter(kernel.thread_axes.iter().map(length).chain(tiles));
        let threads = if threads.is_empty() { "1".to_owned() } else { threads.join(" * ") };

        // The launch's arguments, and what the text calls the scalars among them.
        let mut args = Vec::from_iter(inputs.iter().chain(&outputs).map(|it| it.1.name.to_owned()));
        let mut scalars = vec![("threads".to_owned(), Type::Whole)];
        args.push(format!("i32:{threads}"));
        for (at, it) in kernel.parameters.iter().enumerate() {
            args.push(format!("{}:{}", if it.kind == Type::Real { "f32" } else { "i32" }, it.text));
            scalars.push((parameter_name(kernel, at), it.kind));
        }
        let formula = op.formula()?.lines().map(|line| format!("//   {}\n", comment(line)));
        source += &format!("\n// {op}:\n{}", String::from_iter(formula));
        source += &match language {
            Language::Wgsl => {
                wgsl_entry(&inputs, &outputs, &scalars, &body, has_loops(&kernel.steps))
            }
            Language::Cuda => cuda_entry(&inputs, &outputs, &scalars, &body),
        };
        let launch = Launch {
            entry: if language == Language::Wgsl { "main" } else { "run" }.to_owned(),
            args,
            grid: [format!("ceil_div({threads}, {GROUP})"), "1".to_owned(), "1".to_owned()],
        };
        Some(Self { source, launch })
    }
}

/// A rendered text, with another dtype for its tensors unless the compiler is told one.
pub fn with_storage(source: &str, dtype: Dtype) -> String {
    let name = ["FLOAT32", "FLOAT16", "BFLOAT16"][storage_code(dtype) as usize];
    let defaults = ["override STORAGE: u32 = ", "#define STORAGE "];
    defaults.iter().fold(source.to_owned(), |text, it| {
        text.replacen(&format!("{it}FLOAT32"), &format!("{it}{name}"), 1)
    })
}

/// A line of a formula, without what would end a comment or carry it on to the next line.
fn comment(line: &str) -> String {
    let is_plain = |c: &char| (c.is_ascii_graphic() || *c == ' ') && !"\\?".contains(*c);
    line.split('#').next().unwrap_or_default().trim().chars().filter(is_plain).collect()
}

fn prelude(language: Language, variant: Variant) -> String {
    macro_rules! texts {
        ($($name:literal),+) => { [$(include_str!(concat!("../../kernels/", $name))),+].join("\n") };
    }
    match (language, variant) {
        (Language::Wgsl, Variant::Strict) => {
            texts!("wgsl/strict.wgsl", "wgsl/storage.wgsl", "wgsl/loop_guard.wgsl")
        }
        (Language::Wgsl, Variant::Native) => {
            texts!("wgsl/native.wgsl", "wgsl/storage.wgsl", "wgsl/loop_guard.wgsl")
        }
        (Language::Cuda, Variant::Strict) => texts!("cuda/strict.cu", "cuda/storage.cu"),
        (Language::Cuda, Variant::Native) => texts!("cuda/native.cu", "cuda/storage.cu"),
    }
}

/// Defines each function that a kernel calls and the text so far lacks, after those that it calls itself.
fn add_functions(source: &mut String, kernel: &Kernel, language: Language, expansion: Expansion) {
    for node in &kernel.values {
        match node.operation {
            Operation::Call(function) if !source.contains(&format!(" f_{}(", function.name)) => {
                let steps = function.kernel(expansion);
                add_functions(source, &steps, language, expansion);
                *source += &definition(function, &steps, language);
            }
            Operation::ExpTable if !source.contains("EXP_TABLE") => *source += &exp_table(language),
            _ => {}
        }
    }
}

fn definition(function: &Function, steps: &Kernel, language: Language) -> String {
    let (name, body) = (function.name, Statements::new(steps, language, &[], &[]).returning());
    let each = function.parameters().into_iter().map(|it| match language {
        Language::Wgsl => format!("r_{it}: Real"),
        Language::Cuda => format!("Real r_{it}"),
    });
    let parameters = Vec::from_iter(each).join(", ");
    match language {
        Language::Wgsl => format!("\nfn f_{name}({parameters}) -> Real {{\n{body}}}\n"),
        Language::Cuda => format!("\n__device__ Real f_{name}({parameters}) {{\n{body}}}\n"),
    }
}

fn exp_table(language: Language) -> String {
    let rows = String::from_iter(
        EXP_TABLE.iter().map(|(entry, correction)| format!("    {entry:?}f, {correction:?}f,\n")),
    );
    match language {
        Language::Wgsl => format!("\nconst EXP_TABLE = array(\n{rows});\n"),
        Language::Cuda => format!("\n__device__ const float EXP_TABLE[] = {{\n{rows}}};\n"),
    }
}

fn has_loops(steps: &[Step]) -> bool {
    steps.iter().any(|step| match step {
        Step::If { body, .. } => has_loops(body),
        _ => matches!(step, Step::For { .. } | Step::Reduce { .. }),
    })
}

/// A tensor, and what the text calls it.
type Named<'a> = (String, &'a TensorSpec);

fn wgsl_entry(
    inputs: &[Named],
    outputs: &[Named],
    scalars: &[(String, Type)],
    body: &str,
    has_loops: bool,
) -> String {
    let mut text = "\nstruct Scalars {\n".to_owned();
    for (name, kind) in scalars {
        text += &format!("    {name}: {},\n", Language::Wgsl.type_name(*kind));
    }
    text += "}\n\n";
    let read = inputs.iter().map(|(name, _)| format!("var<storage, read> {name}: array<u32>"));
    let written = outputs
        .iter()
        .map(|(name, _)| format!("var<storage, read_write> {name}: array<atomic<u32>>"));
    for (at, variable) in
        read.chain(written).chain(["var<uniform> p: Scalars".to_owned()]).enumerate()
    {
        text += &format!("@group(0) @binding({at}) {variable};\n");
    }
    for (name, input) in inputs {
        let (kind, element) = match input.element {
            Element::Int32 => ("i32", format!("bitcast<i32>({name}[at])")),
            Element::Float32 => ("Real", format!("from_bits({name}[at])")),
            _ => ("Real", format!("load({name}[word(u32(at))], u32(at))")),
        };
        text += &format!("\nfn load_{name}(at: i32) -> {kind} {{ return {element}; }}\n");
    }
    for (name, output) in outputs {
        let (kind, store) = match output.element {
            Element::Int32 => ("i32", format!("atomicStore(&{name}[at], bitcast<u32>(value));")),
            Element::Float32 => ("Real", format!("atomicStore(&{name}[at], to_bits(value));")),
            _ => (
                "Real",
                include_str!("../../kernels/wgsl/store.wgsl").trim().replace("OUTPUT", name),
            ),
        };
        text += &format!("\nfn store_{name}(at: i32, value: {kind}) {{\n    {store}\n}}\n");
    }
    let guard = if has_loops { "    confirm_loops();\n" } else { "" };
    text + &format!(
        "\n@compute @workgroup_size({GROUP})\nfn main(@builtin(global_invocation_id) position: vec3<u32>) {{\n    \
         let id = i32(position.x);\n    if (id >= p.threads) {{ return; }}\n{body}{guard}}}\n"
    )
}

fn cuda_entry(
    inputs: &[Named],
    outputs: &[Named],
    scalars: &[(String, Type)],
    body: &str,
) -> String {
    let pointer = |(name, tensor): &Named| match tensor.element {
        Element::Int32 => format!("int* {name}"),
        Element::Float32 => format!("float* {name}"),
        _ => format!("Element* {name}"),
    };
    let tensors =
        inputs.iter().map(|it| format!("const {}", pointer(it))).chain(outputs.iter().map(pointer));
    let scalars = scalars.iter().map(|(name, kind)| {
        format!("{} {name}", if *kind == Type::Real { "float" } else { "int" })
    });
    format!(
        "\nextern \"C\" __global__ void run(\n    {}) {{\n    \
         const int id = blockIdx.x * blockDim.x + threadIdx.x;\n    if (id >= threads) return;\n{body}}}\n",
        Vec::from_iter(tensors.chain(scalars)).join(",\n    ")
    )
}

impl Language {
    fn type_name(self, kind: Type) -> &'static str {
        match (kind, self) {
            (Type::Real, _) => "Real",
            (Type::Bool, _) => "bool",
            (Type::Whole, Self::Wgsl) => "i32",
            (Type::Whole, Self::Cuda) => "int",
        }
    }
}
