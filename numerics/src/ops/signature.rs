//! What an op takes.

use std::fmt;

use congruence_schema::Value;

use crate::ir::{TensorSpec, Type};

/// An op's tensors and attributes.
#[derive(Debug, Clone, Copy)]
pub struct Signature {
    /// The tensors that it takes, in order.
    pub inputs: &'static [TensorSpec],
    /// Those that it gives.
    pub outputs: &'static [TensorSpec],
    /// Its scalar parameters.
    pub attributes: &'static [Attribute],
}

/// One scalar parameter of an op.
#[derive(Debug, Clone, Copy)]
pub struct Attribute {
    /// Its name.
    pub name: &'static str,
    /// The values that it takes, and its default.
    pub kind: Kind,
}

/// The values that an attribute takes.
#[derive(Debug, Clone, Copy)]
pub enum Kind {
    /// True or false.
    Switch {
        /// The default.
        default: bool,
    },
    /// A whole number.
    Whole {
        /// The least allowed.
        least: u32,
        /// The default, unless it must be given.
        default: Option<u32>,
    },
    /// A positive whole number that defaults to the value of an earlier attribute.
    WholeLike(&'static str),
    /// A number, which is rounded to f32 before the kernel, the reference or truth sees it.
    Real {
        /// The least allowed.
        least: f32,
        /// The default, unless it must be given.
        default: Option<f64>,
    },
    /// One of these words; the first by default.
    Choice(&'static [&'static str]),
    /// Any finite real, whose default is one over the square root of this size.
    InverseRoot(&'static str),
    /// Any value, which must be given. Only an op with no formula has such attributes.
    Any,
}

impl Kind {
    pub(crate) const fn any_real(default: Option<f64>) -> Self {
        Self::Real { least: f32::MIN, default }
    }

    pub(crate) const fn whole(least: u32, default: u32) -> Self {
        Self::Whole { least, default: Some(default) }
    }

    /// Whether it has no default.
    pub fn is_required(self) -> bool {
        use Kind::*;
        matches!(self, Real { default: None, .. } | Whole { default: None, .. } | Any)
    }

    /// What it is in a formula.
    pub(super) fn in_formulas(self) -> Type {
        match self {
            Self::Switch { .. } => Type::Bool,
            Self::Whole { .. } | Self::WholeLike(_) | Self::Choice(_) => Type::Whole,
            Self::Real { .. } | Self::InverseRoot(_) | Self::Any => Type::Real,
        }
    }

    /// The value in its one canonical form, or what was expected in its place.
    pub(crate) fn accept(self, value: &Value) -> Result<Value, String> {
        let whole = |least: u32| match *value {
            Value::Whole(whole) if whole >= least => Ok(value.clone()),
            _ => Err(format!("a whole number of at least {least}")),
        };
        match (self, value) {
            (Self::Any, _) | (Self::Switch { .. }, Value::Bool(_)) => Ok(value.clone()),
            (Self::Switch { .. }, _) => Err("true or false".to_owned()),
            (Self::Whole { least, .. }, _) => whole(least),
            (Self::WholeLike(_), _) => whole(1),
            (Self::Real { .. }, &Value::Whole(whole)) => self.accept(&Value::Real(whole.into())),
            (Self::Real { least, .. }, &Value::Real(real))
                if (least..=f32::MAX).contains(&(real as f32)) =>
            {
                Ok(value.clone())
            }
            (Self::Real { least, .. }, _) => Err(format!("a finite f32 of at least {least:?}")),
            (Self::Choice(words), Value::Text(word)) if words.contains(&word.as_str()) => {
                Ok(value.clone())
            }
            (Self::Choice(words), _) => Err(words.join(" or ")),
            (Self::InverseRoot(_), _) => Self::any_real(None).accept(value),
        }
    }
}

/// Its name, with its default if it has one.
impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        match self.kind {
            Kind::Switch { default } => write!(f, " = {default}"),
            Kind::Whole { default: Some(default), .. } => write!(f, " = {default}"),
            Kind::WholeLike(default) => write!(f, " = {default}"),
            Kind::InverseRoot(size) => write!(f, " = 1/sqrt({size})"),
            Kind::Real { default: Some(default), .. } if default.abs() >= f32::MAX.into() => {
                write!(f, " = none")
            }
            Kind::Real { default: Some(default), .. } => write!(f, " = {default:?}"),
            Kind::Real { default: None, .. } | Kind::Whole { default: None, .. } | Kind::Any => {
                Ok(())
            }
            Kind::Choice(words) => write!(f, " = {}", words.join(" or ")),
        }
    }
}
