//! Ops: what defines one, the registry of them all, and a call of one on some inputs.

pub(crate) mod call;
mod catalogue;
mod declared;
mod declared_cases;
mod definition;
mod evaluate;
pub(crate) mod geometry;
mod registry;
pub(crate) mod row;
mod signature;
mod stored;
pub(crate) mod window;

pub use self::call::{Call, CallError};
pub use self::declared::{Declaration, DeclarationError, DeclaredPart};
pub(crate) use self::evaluate::MAX_WORK;
pub use self::evaluate::OUTPUT;
pub use self::registry::{Op, Registry};
pub use self::signature::{Attribute, Kind, Signature};
