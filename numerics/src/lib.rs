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

// Each module uses only those above it.
mod float;

mod tensor;

mod draw;

pub mod files;

pub mod ir;

mod ops;

mod cases;

mod compare;

mod diagnose;

mod check;

mod sweep;

pub mod zoo;

pub use cases::{Case, MAX_CASE_ELEMENTS, Shapes, Strides, Tailoring};
pub use check::{
    Check, CheckError, Checked, Dump, FileCheck, FilesChecked, Identified, Match, identify,
    read_inputs,
};
pub use compare::{Ensemble, ErrorMap, InvalidTolerance, Tolerance, plainly_agree, ulp_distance};
pub use congruence_schema::Dtype;
pub use diagnose::Expected;
pub use float::bound::Truth;
pub use float::format::{Format, Rounding};
pub use float::math;
pub use float::rules::Library;
pub use float::simd::instruction_set;
pub use float::tensor_core::Gpu;
pub use ops::{
    Attribute, Call, CallError, Declaration, DeclarationError, DeclaredPart, Dtypes, Implied, Kind,
    OUTPUT, Op, Registry, Signature, View,
};
pub use sweep::{Patterns, Stretch, Sweeping};
pub use tensor::{
    CANONICAL_NAN, MAX_ELEMENTS, POISON, STORAGE_DTYPES, Tensor, TensorError, element_count,
    element_text, element_value, parse_shape, poison_look_alikes, shape_text,
};

/// Changes whenever any output bit of the reference does.
pub const REFERENCE_VERSION: &str = "2";
