//! What an op takes.

use std::fmt;

use congruence_schema::{Dtype, Op, Value};

/// An op's inputs and attributes.
#[derive(Debug, Clone, Copy)]
pub struct Signature {
    /// Its tensors, in order.
    pub inputs: &'static [Input],
    /// Its scalar parameters.
    pub attributes: &'static [Attribute],
}

impl Signature {
    /// The signature of an op.
    pub fn of(op: Op) -> Self {
        let definition = crate::ops::definition(op);
        Self { inputs: definition.inputs, attributes: definition.attributes }
    }
}

/// One tensor that an op takes.
#[derive(Debug, Clone, Copy)]
pub struct Input {
    /// Its name.
    pub name: &'static str,
    /// Its element type.
    pub dtype: Dtype,
    /// Whether it may be left out.
    pub optional: bool,
}

impl Input {
    pub(crate) const fn required(name: &'static str) -> Self {
        Self { name, dtype: Dtype::Float32, optional: false }
    }

    pub(crate) const fn optional(name: &'static str) -> Self {
        Self { optional: true, ..Self::required(name) }
    }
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
    /// True or false; false by default.
    Switch,
    /// A whole number.
    Whole {
        /// The least allowed.
        least: u32,
        /// The default.
        default: u32,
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
    /// Any finite real, whose default is this formula in the call's sizes.
    RealFromSizes(&'static str),
}

impl Kind {
    pub(crate) const fn any_real(default: Option<f64>) -> Self {
        Self::Real { least: f32::MIN, default }
    }

    /// The value in its one canonical form, or what was expected in its place.
    pub(crate) fn accept(self, value: &Value) -> Result<Value, String> {
        let whole = |least: u32| match *value {
            Value::Whole(whole) if whole >= least => Ok(value.clone()),
            _ => Err(format!("a whole number of at least {least}")),
        };
        match (self, value) {
            (Self::Switch, Value::Bool(_)) => Ok(value.clone()),
            (Self::Switch, _) => Err("true or false".to_owned()),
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
            (Self::RealFromSizes(_), _) => Self::any_real(None).accept(value),
        }
    }
}

/// Its name, with `?` if it is optional.
impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name, if self.optional { "?" } else { "" })
    }
}

/// Its name, with its default if it has one.
impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        match self.kind {
            Kind::Switch => write!(f, " = false"),
            Kind::Whole { default, .. } => write!(f, " = {default}"),
            Kind::WholeLike(default) | Kind::RealFromSizes(default) => write!(f, " = {default}"),
            Kind::Real { default: Some(default), .. } if default.abs() >= f32::MAX.into() => {
                write!(f, " = none")
            }
            Kind::Real { default: Some(default), .. } => write!(f, " = {default:?}"),
            Kind::Real { default: None, .. } => Ok(()),
            Kind::Choice(words) => write!(f, " = {}", words.join(" or ")),
        }
    }
}
