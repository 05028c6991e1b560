//! The built-in WGSL kernels: which files make each one, and how it is launched.

use congruence_schema::Op;

use crate::{Launch, Program};

/// The named files under `kernels/wgsl`, one after another.
macro_rules! files {
    ($($name:literal),+) => {
        concat!($(include_str!(concat!("../../kernels/wgsl/", $name, ".wgsl")), "\n",)+)
    };
}

/// The op's kernel over the platform's own arithmetic.
pub(crate) fn native(op: Op) -> Program {
    let (body, args, invocations) = body(op);
    // Every body has workgroups of 256.
    let grid = [format!("({invocations} + 255) / 256"), "1".to_owned(), "1".to_owned()];
    let args = args.split(' ').map(str::to_owned).collect();
    Program::Wgsl {
        source: [files!("native"), body].concat(),
        launch: Launch { entry: "main".to_owned(), args, grid },
    }
}

/// The text that does the op's arithmetic through a prelude's `f_` functions, its arguments, and
/// how many invocations it needs.
fn body(op: Op) -> (&'static str, &'static str, &'static str) {
    let unary = |body| (body, "x out u32:n", "n");
    let binary = |body| (body, "a b out u32:n", "n");
    let reduce = |body| (body, "x out u32:rows u32:cols", "rows");
    let norm = |body| {
        (body, "x weight bias out u32:rows u32:cols u32:weight_len u32:bias_len f32:eps", "rows")
    };
    let each_output = |body, args| (body, args, "out_len");
    match op {
        Op::Abs => unary(files!("unary", "ops/abs")),
        Op::Neg => unary(files!("unary", "ops/neg")),
        Op::Exp => unary(files!("unary", "ops/exp")),
        Op::Relu => unary(files!("unary", "ops/relu")),
        Op::Sigmoid => unary(files!("unary", "ops/sigmoid")),
        Op::Tanh => unary(files!("unary", "ops/tanh")),
        Op::Silu => unary(files!("unary", "ops/silu")),
        Op::Mish => unary(files!("unary", "ops/mish")),
        Op::GeluErf => unary(files!("unary", "ops/gelu_erf")),
        Op::GeluTanh => unary(files!("unary", "ops/gelu_tanh")),
        Op::Scale => each_output(files!("ops/scale"), "x out u32:n f32:factor"),
        Op::Add => binary(files!("binary", "ops/add")),
        Op::Mul => binary(files!("binary", "ops/mul")),
        Op::ReduceSum => reduce(files!("loop_guard", "reduce", "ops/reduce_sum")),
        Op::ReduceMean => reduce(files!("loop_guard", "reduce", "ops/reduce_mean")),
        Op::ReduceMax => reduce(files!("loop_guard", "reduce", "ops/reduce_max")),
        Op::Softmax => (
            files!("loop_guard", "ops/softmax"),
            "x mask out u32:rows u32:cols u32:mask_len",
            "rows",
        ),
        Op::CausalMask => {
            each_output(files!("ops/causal_mask"), "x out u32:out_len u32:rows u32:cols")
        }
        Op::LayerNorm => norm(files!("loop_guard", "norm", "ops/layer_norm")),
        Op::RmsNorm => norm(files!("loop_guard", "norm", "ops/rms_norm")),
        Op::Matmul => each_output(
            files!("loop_guard", "product", "ops/matmul"),
            "a b bias out u32:m u32:n u32:k u32:bias_len u32:transpose_b",
        ),
        Op::Vecmat => each_output(files!("loop_guard", "ops/vecmat"), "a b out u32:n u32:k"),
        Op::FusedMatmulBiasRelu => each_output(
            files!("loop_guard", "product", "ops/fused_matmul_bias_relu"),
            "a b bias out u32:m u32:n u32:k u32:bias_len u32:0",
        ),
        Op::Conv2d => each_output(
            files!("loop_guard", "ops/conv2d"),
            "x weight bias out u32:out_len u32:channels u32:height u32:width u32:out_channels \
             u32:out_height u32:out_width u32:kernel_height u32:kernel_width u32:stride u32:padding \
             u32:bias_len",
        ),
        Op::MaxPool2d => each_output(
            files!("loop_guard", "ops/max_pool2d"),
            "x out u32:out_len u32:height u32:width u32:out_height u32:out_width u32:kernel \
             u32:stride u32:padding",
        ),
        Op::Upsample => {
            each_output(files!("ops/upsample"), "x out u32:out_len u32:width u32:factor")
        }
        Op::Embed => each_output(files!("ops/embed"), "table ids out u32:out_len u32:dim"),
        Op::Rope => (
            files!("ops/rope"),
            "x out u32:out_len/2 u32:heads u32:dim u32:layout u32:offset f32:base",
            "out_len / 2",
        ),
        _ => unreachable!("{op} is not among the built-in ops"),
    }
}
