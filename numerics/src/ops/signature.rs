//! What an op takes.

use std::fmt;

use congruence_schema::{Dtype, Value};
use itertools::Itertools;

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
    /// False by default, true, or one of these words, which count on from 2.
    SwitchOr(&'static [&'static str]),
    /// An axis of the first input. A negative one counts from the end.
    Axis {
        /// The default.
        default: i32,
    },
    /// A whole number for each of some axes, written like `2,1`. A shorter list repeats.
    PerAxis {
        /// What sizes and launches call each.
        parts: &'static [&'static str],
        /// The least allowed.
        least: u32,
        /// The default.
        default: Implied,
    },
    /// Any value, which must be given. Only an op with no formula has such attributes.
    Any,
}

/// The default of a list.
#[derive(Debug, Clone, Copy)]
pub enum Implied {
    /// It must be given.
    Nothing,
    /// It must be given, and what a shorter list lacks is zero.
    ZerosAfter,
    /// This, along every axis.
    Each(u32),
    /// The value of an earlier attribute.
    Like(&'static str),
}

impl Attribute {
    pub(crate) const fn switch(name: &'static str, default: bool) -> Self {
        Self { name, kind: Kind::Switch { default } }
    }

    pub(crate) const fn real(name: &'static str, default: f64) -> Self {
        Self { name, kind: Kind::any_real(Some(default)) }
    }

    /// A real that is not negative.
    pub(crate) const fn size(name: &'static str, default: f64) -> Self {
        Self { name, kind: Kind::Real { least: 0.0, default: Some(default) } }
    }

    pub(crate) const fn whole(name: &'static str, least: u32, default: u32) -> Self {
        Self { name, kind: Kind::whole(least, default) }
    }

    /// A count of at least 1, which has no default.
    pub(crate) const fn required(name: &'static str) -> Self {
        Self { name, kind: Kind::Whole { least: 1, default: None } }
    }

    pub(crate) const fn choice(name: &'static str, words: &'static [&'static str]) -> Self {
        Self { name, kind: Kind::Choice(words) }
    }

    pub(crate) const fn axis(name: &'static str, default: i32) -> Self {
        Self { name, kind: Kind::Axis { default } }
    }

    pub(crate) const fn per_axis(
        name: &'static str,
        parts: &'static [&'static str],
        least: u32,
        default: Implied,
    ) -> Self {
        Self { name, kind: Kind::PerAxis { parts, least, default } }
    }

    /// Its name, and those of its parts.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        let parts = if let Kind::PerAxis { parts, .. } = self.kind { parts } else { &[] };
        [self.name].into_iter().chain(parts.iter().copied())
    }

    /// What each of those names stands for in a size. A switch is 0 or 1, a choice is its place in the
    /// list, and a real or an uneven list is no number.
    pub(super) fn numbers(&self, value: Option<&Value>) -> Vec<Option<usize>> {
        let place = |words: &[&str], word| words.iter().position(|it| it == word);
        let own = match (value, self.kind) {
            (Some(&Value::Bool(on)), _) => Some(on.into()),
            (Some(&Value::Whole(whole)), _) => Some(whole as usize),
            (Some(Value::Text(word)), Kind::Choice(words)) => place(words, word),
            (Some(Value::Text(word)), Kind::SwitchOr(words)) => place(words, word).map(|at| at + 2),
            _ => None,
        };
        let parts = value.and_then(|value| self.kind.list(value)).unwrap_or_default();
        [own].into_iter().chain(parts.into_iter().map(|it| Some(it as usize))).collect()
    }
}

impl Kind {
    /// A value for each part of a list.
    fn list(self, value: &Value) -> Option<Vec<u32>> {
        let Self::PerAxis { parts, least, default } = self else { return None };
        let given = crate::parse_shape(&value.to_string()).ok()?.into_iter();
        let mut all: Vec<u32> = given.map(u32::try_from).collect::<Result<_, _>>().ok()?;
        match default {
            Implied::ZerosAfter
                if (2..=parts.len()).contains(&all.len()) && all.len().is_multiple_of(2) =>
            {
                all.resize(parts.len(), 0);
            }
            Implied::ZerosAfter => return None,
            // Two values cannot be meant for three axes.
            _ if [1, parts.len()].contains(&all.len()) || 2 * all.len() == parts.len() => {
                all = all.repeat(parts.len() / all.len());
            }
            _ => return None,
        }
        all.iter().all(|&it| it >= least).then_some(all)
    }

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
            || matches!(self, PerAxis { default: Implied::Nothing | Implied::ZerosAfter, .. })
    }

    /// What it is in a formula.
    pub(super) fn in_formulas(self) -> Type {
        match self {
            Self::Switch { .. } => Type::Bool,
            Self::Real { .. } | Self::InverseRoot(_) | Self::Any => Type::Real,
            _ => Type::Whole,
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
            (Self::SwitchOr(_), Value::Bool(_)) => Ok(value.clone()),
            (Self::SwitchOr(words), _) => {
                Self::Choice(words).accept(value).map_err(|words| format!("true, false or {words}"))
            }
            (Self::Axis { .. }, &Value::Real(real)) if real.fract() == 0.0 => Ok(value.clone()),
            (Self::Axis { .. }, _) => whole(0).or(Err("a whole number".to_owned())),
            (Self::PerAxis { parts, least, default }, _) => {
                let Some(mut all) = self.list(value) else {
                    let form = match default {
                        Implied::ZerosAfter => "one or more pairs of whole numbers".to_owned(),
                        _ => format!("a whole number of at least {least}, or a list of them"),
                    };
                    return Err(format!("{form}, as in {}", parts.join(",")));
                };
                let repeats = !matches!(default, Implied::ZerosAfter);
                if repeats && all.iter().all_equal() {
                    return Ok(all[0].into());
                }
                let (first, second) = all.split_at(all.len() / 2);
                if repeats && first == second {
                    all.truncate(all.len() / 2);
                }
                Ok(Value::Text(all.iter().join(",")))
            }
            (Self::Real { .. }, &Value::Whole(whole)) => self.accept(&Value::Real(whole.into())),
            (Self::Real { least, .. }, &Value::Real(real))
                if (least..=f32::MAX).contains(&(real as f32)) =>
            {
                Ok(value.clone())
            }
            (Self::Real { least, .. }, _) => Err(format!("a finite f32 of at least {least:?}")),
            (Self::Choice(words), _) => {
                // A dtype has several spellings, and ggml's formats are written in either case.
                let text = value.to_string().to_lowercase();
                let text = text.parse::<Dtype>().map_or(&*text, |dtype| dtype.as_str());
                let word = words.iter().find(|&&word| word == text);
                word.map(|&word| word.into()).ok_or(words.join(" or "))
            }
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
            Kind::PerAxis { default: Implied::Like(default), .. } => write!(f, " = {default}"),
            Kind::PerAxis { default: Implied::Each(default), .. } => write!(f, " = {default}"),
            Kind::PerAxis { .. } => Ok(()),
            Kind::Axis { default } => write!(f, " = {default}"),
            Kind::SwitchOr(words) => write!(f, " = false or true or {}", words.join(" or ")),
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
