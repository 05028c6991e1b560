//! From an op's compiled formula to the text of a GPU kernel.
//!
//! A text is a prelude from `kernels/`, the math functions that the formula needs, and the formula. All
//! arithmetic is on the prelude's `Real`, so the same steps make both variants.

mod statements;
mod tensors;

use congruence_numerics::Op;
use congruence_numerics::ir::{Expansion, Function, Kernel, Operation, Parameter, Step, Type};
use congruence_numerics::math::constants::EXP_TABLE;
use congruence_schema::{Dtype, Variant};

use self::statements::{Statements, TILE, parameter_name};
use self::tensors::Buffer;
use crate::Launch;
use crate::launch::PASS;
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
        let (passes, signature) = (op.device_passes()?, op.signature());
        let inputs = Vec::from_iter(signature.inputs.iter().map(|it| Buffer::of("in", it)));
        let outputs = Vec::from_iter(signature.outputs.iter().map(|it| Buffer::of("out", it)));
        let scratch = Vec::from_iter(op.scratch().iter().map(Buffer::scratch));
        let tensors = || inputs.iter().chain(&outputs).chain(scratch.first());

        let mut source = prelude(language, variant);
        let converts = |pass: &Kernel| {
            pass.has(|it| matches!(it, Operation::Encode(_) | Operation::Decode(_)))
        };
        if passes.iter().any(converts) || tensors().any(|it| it.code(language).is_some()) {
            source += "\n";
            source += match language {
                Language::Wgsl => include_str!("../../kernels/wgsl/dtypes.wgsl"),
                Language::Cuda => include_str!("../../kernels/cuda/dtypes.cu"),
            };
        }
        let expansion =
            if variant == Variant::Strict { Expansion::Strict } else { Expansion::Textbook };
        passes.iter().for_each(|pass| add_functions(&mut source, pass, language, expansion));

        let whole = |text: String| Parameter { text, kind: Type::Whole };
        let own = tensors()
            .filter_map(Buffer::code_size)
            .chain((passes.len() > 1).then(|| PASS.to_owned()));
        let mut parameters = Vec::new();
        for parameter in passes.iter().flat_map(|it| it.parameters.clone()).chain(own.map(whole)) {
            parameters.extend((!parameters.contains(&parameter)).then_some(parameter));
        }
        let (read, written) = ([&inputs[..], &scratch].concat(), [&scratch[..], &outputs].concat());
        let (body, threads) = match passes {
            [only] => (
                Statements::new(only, language, &parameters, &read, &written).body(0),
                threads_of(only),
            ),
            _ => {
                let pass = |(at, kernel)| {
                    let body =
                        Statements::new(kernel, language, &parameters, &read, &written[at..])
                            .body(1);
                    let prefix = if language == Language::Wgsl { "p." } else { "" };
                    (
                        format!("    if ({prefix}n_{PASS} == {at}) {{\n{body}    }}\n"),
                        format!("({PASS} == {at}) * {}", threads_of(kernel)),
                    )
                };
                let (bodies, threads): (String, Vec<String>) =
                    passes.iter().enumerate().map(pass).unzip();
                (bodies, threads.join(" + "))
            }
        };

        // The launch's arguments, and what the text calls the scalars among them.
        let mut args = Vec::from_iter(tensors().map(|it| it.argument.to_owned()));
        let mut scalars = vec![("threads".to_owned(), Type::Whole)];
        args.push(format!("i32:{threads}"));
        for it in &parameters {
            args.push(format!("{}:{}", if it.kind == Type::Real { "f32" } else { "i32" }, it.text));
            scalars.push((parameter_name(&parameters, it), it.kind));
        }
        let formula = op.formula()?.lines().map(|line| format!("//   {}\n", comment(line)));
        source += &format!("\n// {op}:\n{}", String::from_iter(formula));
        let buffers = [&inputs[..], &outputs, &scratch[..scratch.len().min(1)]];
        source += &match language {
            Language::Wgsl => {
                wgsl_entry(buffers, &scalars, &body, passes.iter().any(|it| has_loops(&it.steps)))
            }
            Language::Cuda => cuda_entry(buffers, &scalars, &body),
        };
        let launch = Launch {
            entry: if language == Language::Wgsl { "main" } else { "run" }.to_owned(),
            args: args.into_iter().map(crate::Arg::One).collect(),
            grid: [format!("ceil_div({threads}, {GROUP})"), "1".to_owned(), "1".to_owned()],
            ..Launch::default()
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
    let (name, body) =
        (function.name, Statements::new(steps, language, &steps.parameters, &[], &[]).returning());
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
        // A `const` is copied at each lookup, and Mesa then takes three times as long to compile.
        Language::Wgsl => format!("\nvar<private> EXP_TABLE = array(\n{rows});\n"),
        Language::Cuda => format!("\n__device__ const float EXP_TABLE[] = {{\n{rows}}};\n"),
    }
}

fn has_loops(steps: &[Step]) -> bool {
    steps.iter().any(|step| match step {
        Step::If { body, .. } => has_loops(body),
        _ => matches!(step, Step::For { .. } | Step::Reduce { .. }),
    })
}

/// How many threads run a pass, as an expression.
fn threads_of(kernel: &Kernel) -> String {
    let length = |&size: &usize| format!("({})", kernel.parameters[size].text);
    let tiles = kernel.tiled_axis.map(|size| format!("ceil_div({}, {TILE})", length(&size)));
    let threads = Vec::from_iter(kernel.thread_axes.iter().map(length).chain(tiles));
    if threads.is_empty() { "1".to_owned() } else { threads.join(" * ") }
}

fn wgsl_entry(
    [inputs, outputs, scratch]: [&[Buffer]; 3],
    scalars: &[(String, Type)],
    body: &str,
    has_loops: bool,
) -> String {
    let mut text = "\nstruct Scalars {\n".to_owned();
    for (name, kind) in scalars {
        text += &format!("    {name}: {},\n", Language::Wgsl.type_name(*kind));
    }
    text += "}\n\n";
    let read = inputs.iter().map(|it| format!("var<storage, read> {}: array<u32>", it.name));
    let written = outputs
        .iter()
        .map(|it| format!("var<storage, read_write> {}: array<atomic<u32>>", it.name));
    let both = scratch.iter().map(|it| format!("var<storage, read_write> {}: array<u32>", it.name));
    for (at, variable) in
        read.chain(written).chain(both).chain(["var<uniform> p: Scalars".to_owned()]).enumerate()
    {
        text += &format!("@group(0) @binding({at}) {variable};\n");
    }
    text.extend(inputs.iter().chain(scratch).map(Buffer::wgsl_loader));
    text.extend(outputs.iter().chain(scratch).map(Buffer::wgsl_storer));
    let guard = if has_loops { "    confirm_loops();\n" } else { "" };
    text + &format!(
        "\n@compute @workgroup_size({GROUP})\nfn main(@builtin(global_invocation_id) position: vec3<u32>) {{\n    \
         let id = i32(position.x);\n    if (id >= p.threads) {{ return; }}\n{body}{guard}}}\n"
    )
}

fn cuda_entry(
    [inputs, outputs, scratch]: [&[Buffer]; 3],
    scalars: &[(String, Type)],
    body: &str,
) -> String {
    let read = inputs.iter().map(|it| format!("const {}", it.cuda_pointer()));
    let tensors = read.chain(outputs.iter().chain(scratch).map(Buffer::cuda_pointer));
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
    /// A 64-bit integer is two words.
    fn type_name(self, kind: Type) -> &'static str {
        match (kind, self) {
            (Type::Real, _) => "Real",
            (Type::Bool, _) => "bool",
            (Type::Whole, Self::Wgsl) => "i32",
            (Type::Whole, Self::Cuda) => "int",
            (_, Self::Wgsl) => "u32",
            (_, Self::Cuda) => "unsigned",
        }
    }
}
