//! The formula language, in which every op is defined once. `docs/formulas.md` describes it.
//!
//! ```text
//! text ──syntax──► statements ──lower──► graph ──schedule──► Kernel ─┬─ interpret ─► reference, truth, replay, CPU
//!                                                                    └─ render ────► WGSL, CUDA
//! ```

mod bounded;
mod calls;
mod double;
mod functions;
mod graph;
mod in_place;
mod interpret;
mod kernel;
mod lanes;
mod library;
mod lower;
mod names;
mod operators;
mod schedule;
mod single;
mod size;
mod syntax;
mod tensors;
mod words;

pub(crate) use self::bounded::{Bounded, Bounds, Estimate};
pub(crate) use self::calls::is_built_in_function;
pub(crate) use self::double::Double;
pub use self::functions::Function;
pub(crate) use self::interpret::{Arguments, Arithmetic, Interpreter};
pub use self::kernel::{Id, Kernel, Node, Operation, Parameter, Reduction, Step, Type, Variable};
pub(crate) use self::lanes::{each, each_pair};
pub use self::lower::Expansion;
pub(crate) use self::lower::{Callee, Interface, Pass, compile};
pub(crate) use self::single::Single;
pub(crate) use self::size::size;
pub(crate) use self::syntax::is_name;
pub use self::syntax::{FormulaError, names_in};
pub(crate) use self::tensors::WRONG_DTYPE;
pub use self::tensors::{Axis, Element, KERNEL_DTYPES, TensorSpec, dtype_code};
