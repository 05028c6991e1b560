//! The scalar parameters of an op.

use std::collections::BTreeMap;

use derive_more::{Display, From};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Attribute values by name.
pub type Attributes = BTreeMap<String, Value>;

/// Among a cell's attributes, the one that names the files that its inputs were read from.
pub const FILES: &str = "files";

/// One attribute's value.
#[derive(Debug, Display, From, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Value {
    /// A switch, such as `transpose_b`.
    Bool(bool),
    /// A count, such as `stride`.
    Whole(u32),
    /// A number, such as `eps`.
    #[display("{_0:?}")]
    Real(f64),
    /// A choice, such as `layout`.
    #[from(skip)]
    Text(String),
}

/// Reads a value as it is typed on a command line. What is no switch and no number is a word.
impl std::str::FromStr for Value {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let switch = text.to_lowercase().parse().map(Self::Bool).ok();
        let number = || text.parse().map(Self::Whole).or(text.parse().map(Self::Real)).ok();
        Ok(switch.or_else(number).unwrap_or_else(|| text.into()))
    }
}

impl From<&str> for Value {
    fn from(value: &str) -> Self {
        Self::Text(value.to_owned())
    }
}
