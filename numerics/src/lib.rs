//! The arithmetic of Congruence: tensors and their files, each op's reference, truth and error bound,
//! the seeded cases, and the comparison and diagnosis of two outputs. It needs no GPU, database or
//! network.
//!
//! A test of your own asserts on a [`Check`]:
//!
//! ```
//! use congruence_numerics::{Check, Tensor};
//!
//! let reference = Tensor::from_f32(&[3], vec![0.1, 0.2, 0.3])?;
//! let mine = Tensor::from_f32(&[3], vec![0.1, 0.2, 0.1 + 0.2])?;
//!
//! let checked = Check::new(&reference, &mine).run()?;
//! assert!(checked.agrees(), "{checked}");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bound;
mod call;
mod case;
mod check;
mod diagnosis;
mod draw;
pub mod files;
mod format;
mod judge;
mod layout;
pub mod math;
mod noise;
mod ops;
mod places;
mod regions;
mod row;
mod rules;
mod signature;
mod simd;
mod store;
mod stored;
mod sum;
mod sweep;
mod tailor;
mod tensor;
mod wide;
pub mod zoo;

pub use bound::Truth;
pub use call::{Call, CallError};
pub use case::Case;
pub use check::{Check, CheckError, Checked, Dump, FileCheck, FilesChecked, read_inputs};
pub use congruence_schema::{Dtype, Op};
pub use format::{Format, Rounding};
pub use judge::{ErrorMap, Expected, InvalidTolerance, Tolerance, ulp_distance};
pub use rules::Library;
pub use signature::{Attribute, Input, Kind, Signature};
pub use sweep::{Patterns, Sweeping};
pub use tailor::{MAX_CASE_ELEMENTS, Shapes, Tailoring};
pub use tensor::{
    CANONICAL_NAN, MAX_ELEMENTS, POISON, Tensor, TensorError, element_count, element_text,
    element_value, parse_shape, poison_look_alikes, shape_text,
};

/// Changes whenever any output bit of the reference does.
pub const REFERENCE_VERSION: &str = "2";
