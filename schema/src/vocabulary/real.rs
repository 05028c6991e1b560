//! A figure that survives JSON even when it is not finite.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A JSON number, or one of the strings `"Infinity"`, `"-Infinity"` and `"NaN"`.
///
/// A plain `f64` would be written as `null`, and an infinite error would read as no error.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, JsonSchema)]
pub struct Real(#[schemars(with = "Written")] pub f64);

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Written {
    Number(f64),
    Text(String),
}

/// Three significant digits.
impl fmt::Display for Real {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.0;
        if value == 0.0 {
            f.write_str("0")
        } else if (0.01..100.0).contains(&value.abs()) {
            let decimals = (2.0 - value.abs().log10().floor()) as usize;
            write!(f, "{value:.decimals$}")
        } else {
            write!(f, "{value:.2e}")
        }
    }
}

impl Serialize for Real {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            f64::INFINITY => serializer.serialize_str("Infinity"),
            f64::NEG_INFINITY => serializer.serialize_str("-Infinity"),
            value if value.is_nan() => serializer.serialize_str("NaN"),
            value => serializer.serialize_f64(value),
        }
    }
}

impl<'de> Deserialize<'de> for Real {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Written::deserialize(deserializer)? {
            Written::Number(value) => Ok(Self(value)),
            Written::Text(text) => text.parse().map(Self).map_err(serde::de::Error::custom),
        }
    }
}
