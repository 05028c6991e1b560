//! The arithmetic of Congruence: each op's reference, truth and error bound, the seeded cases, and
//! the comparison that turns an output into a verdict. It needs no GPU, database or network.
//!
//! ```
//! use congruence_numerics::{Case, Expected, Library, Op, Tensor, Tolerance};
//! use congruence_schema::Status;
//!
//! let call = Case::quick(Op::Exp, 0)[0].call();
//! let mine: Vec<f32> = call.floats("x").iter().map(|x| 1.0 + x).collect();
//! let mine = Tensor::from_f32(call.output_shape(), mine)?;
//!
//! let verdict = Expected::of_reference(&call).judge(&mine, Tolerance::Bound(Library::Standard));
//! assert_eq!(verdict.status, Status::Fail);
//! # Ok::<(), congruence_numerics::TensorError>(())
//! ```

mod bound;
mod call;
mod case;
mod draw;
pub mod files;
mod format;
mod judge;
pub mod math;
mod ops;
mod signature;
mod sum;
mod tensor;

pub use bound::{Library, Truth};
pub use call::{Call, CallError};
pub use case::Case;
pub use congruence_schema::{Dtype, Op};
pub use format::{Format, Rounding};
pub use judge::{Expected, Tolerance, ulp_distance};
pub use signature::{Attribute, Input, Kind, Signature};
pub use tensor::{
    CANONICAL_NAN, MAX_ELEMENTS, POISON, Tensor, TensorError, element_count, element_text,
    shape_text,
};

/// Changes whenever any output bit of the reference does.
pub const REFERENCE_VERSION: &str = "1";
