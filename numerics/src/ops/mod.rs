//! Ops: what defines one, the registry of them all, and a call of one on some inputs.

mod attributes;
mod axis;
pub(crate) mod call;
pub(crate) mod catalogue;
mod declared;
mod declared_cases;
mod definition;
mod evaluate;
mod factors;
pub(crate) mod geometry;
mod lists;
mod registry;
mod retyped;
pub(crate) mod row;
mod signature;
mod stored;
mod tensors;
pub(crate) mod view;
pub(crate) mod window;

pub(crate) use self::attributes::{complete_attributes, with_axes};
pub use self::call::{Call, CallError};
pub use self::declared::{Declaration, DeclarationError, DeclaredPart};
pub(crate) use self::evaluate::MAX_WORK;
pub use self::evaluate::OUTPUT;
pub use self::registry::{Op, Registry};
pub use self::retyped::Dtypes;
pub use self::signature::{Attribute, Implied, Kind, Signature};
pub use self::view::View;
