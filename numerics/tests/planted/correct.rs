//! One seed's correct cell: two kernels as libraries ship them, on inputs as models have them.

use congruence_numerics::Op;
use congruence_numerics::{Check, Checked, Dtype, Format, Tensor};
use congruence_schema::Flag;

use crate::arithmetic::{Kernel, Library, Order, Step, Stores};
use crate::plant::{CONVS, FUSING, PRODUCTS, ROUNDING, SUMMING};
use crate::problem::Problem;
use crate::random::Random;
use crate::trial::{among, describe};

pub struct Cell {
    pub differs: bool,
    /// What was said against it with its op and inputs, and without them.
    pub with_op: Option<String>,
    pub bare: Option<String>,
}

pub fn run(seed: u64) -> Cell {
    let mut random = Random(Random(seed).next());
    let family = random.pick(ROUNDING);
    let op = random.pick(family);
    let dtype = random.pick(&[Dtype::Float32, Dtype::Float16, Dtype::Bfloat16]);
    let mut problem = Problem::draw(op, dtype, &mut random);
    if random.chance(0.03) {
        problem.lengthen(&mut random);
    }
    let data = feed(&mut problem, &mut random);

    let call = problem.call();
    let [ours, theirs] = [(); 2].map(|()| kernel(&problem, &mut random));
    let output = |kernel: Kernel| problem.store(call.output_shape(), &kernel.run(&problem));
    let (reference, against) = match random.between(0, 2) {
        0 => (call.reference(), "built-in".to_owned()),
        1 => {
            let wide = Kernel::plain(Format::F64).run(&problem);
            (Tensor::from_f64(call.output_shape(), wide).unwrap(), "f64".to_owned())
        }
        _ => (output(theirs), describe(theirs)),
    };
    let candidate = output(ours);

    let alarm = |checked: Checked| {
        let blames_the_reference = checked.verdict().flags.contains(&Flag::OracleOutsideBound);
        (!checked.agrees() || blames_the_reference).then(|| {
            format!(
                "seed {seed}: {op}, {data} data, {} against {against}\n{checked}",
                describe(ours)
            )
        })
    };
    let check = Check::new(&reference, &candidate);
    Cell {
        differs: reference.cast(dtype) != candidate,
        with_op: alarm(check.of(&call).run().unwrap()),
        bare: alarm(check.run().unwrap()),
    }
}

/// Reshapes the distribution of the first operand, and names it.
fn feed(problem: &mut Problem, random: &mut Random) -> &'static str {
    let names = [
        "normal",
        "normal",
        "small",
        "large",
        "shifted",
        "outlying",
        "positive",
        "sparse",
        "nearly equal",
    ];
    let data = random.pick(&names);
    let (operand, op) = (problem.operands()[0], problem.op);
    problem.edit(operand, |_, x| match data {
        "small" => x / 50.0,
        "large" => 3.0 * x,
        "shifted" => x + 2.0,
        "outlying" if random.chance(0.01) => 8.0 * x,
        "positive" => x.abs(),
        "sparse" if !matches!(op, Op::Log | Op::Sqrt) => x.max(0.0),
        // Rounding such a mean to 16 bits would be a fault.
        "nearly equal" if !matches!(op, Op::LayerNorm | Op::GroupNorm) => 0.1 + x / 1024.0,
        _ => x,
    });
    data
}

fn kernel(problem: &Problem, random: &mut Random) -> Kernel {
    let (op, format) = (problem.op, problem.format());
    let mut kernel = Kernel::plain(Format::F32);
    kernel.fma = among(FUSING, op) && random.chance(0.5);
    kernel.library =
        random.pick(&[Library::Libm, Library::RoundedOnce, Library::Reciprocal, Library::Fast]);
    if among(SUMMING, op) && random.chance(0.8) {
        kernel.order = Order::any(random);
    }
    if op == Op::Attention && random.chance(0.6) {
        kernel.order = Order::Streaming(random.pick(&[4, 16, 64, 128]));
    }
    if format == Format::F32 {
        return kernel;
    }
    if among(&[PRODUCTS, CONVS], op) && random.chance(0.4) {
        kernel.order = Order::TensorCore(random.pick(&[4, 8, 16]));
    }
    if random.chance(0.7) {
        let mut steps = random.next() % 64;
        // The square of a small value underflows in f16, so no library stores one.
        if format == Format::F16 && matches!(op, Op::LayerNorm | Op::RmsNorm | Op::GroupNorm) {
            steps &= !(1 << Step::Term as u8);
        }
        kernel.stores = Stores(format, steps);
    }
    kernel
}
