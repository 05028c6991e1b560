//! From bytes to a JSON value.

use std::collections::HashSet;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::{StatusFile, StatusFileError};
use crate::{quote_non_finite, without_bom};

pub(super) fn parse(bytes: &[u8]) -> Result<Value, StatusFileError> {
    if bytes.len() > StatusFile::MAX_BYTES {
        // An audit export names its format first, and splitting it would not help.
        let audit = String::from_utf8_lossy(&bytes[..64]).contains(super::AUDIT);
        return Err(if audit { StatusFileError::Audit } else { StatusFileError::TooLarge });
    }
    let text = std::str::from_utf8(bytes).map_err(|error| match error.error_len() {
        Some(_) => StatusFileError::NotText(error),
        None => StatusFileError::CutShort(bytes.split(|&byte| byte == b'\n').count()),
    })?;
    let text = quote_non_finite(without_bom(text));
    if text.trim().is_empty() {
        return Err(StatusFileError::Empty);
    }
    let value = serde_json::from_str(&text).and_then(|Unique| serde_json::from_str(&text));
    value.map_err(|error| match error.is_eof() {
        true => StatusFileError::CutShort(error.line()),
        false => StatusFileError::Invalid(error),
    })
}

/// The value as every JSON writer would agree on it: `0.0` is `0`, and a null field is no field.
pub(super) fn canonical(value: &Value) -> Value {
    match value {
        Value::Number(_) => whole(value).map_or_else(|| value.clone(), Value::from),
        Value::Array(items) => items.iter().map(canonical).collect(),
        Value::Object(fields) => {
            let fields = fields.iter().filter(|(_, value)| !value.is_null());
            let mut fields: Vec<_> = fields.map(|(name, it)| (name, canonical(it))).collect();
            fields.sort_unstable_by_key(|&(name, _)| name);
            fields.into_iter().collect()
        }
        _ => value.clone(),
    }
}

/// A count, also where it is written as `4096.0`.
pub(super) fn whole(value: &Value) -> Option<u64> {
    let exact = |real: &f64| real.fract() == 0.0 && (0.0..u64::MAX as f64).contains(real);
    value.as_u64().or_else(|| value.as_f64().filter(exact).map(|real| real as u64))
}

/// Any JSON in which no object has a field twice. `Value` would keep the last, and so lose a list
/// of rows, or a `FAIL`.
struct Unique;

impl<'de> Deserialize<'de> for Unique {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! scalars {
    ($($visit:ident($($kind:ty)?)),+) => {
        $(fn $visit<E>(self $(, _: $kind)?) -> Result<Self, E> { Ok(self) })+
    };
}

impl<'de> Visitor<'de> for Unique {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars! {
        visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64),
        visit_str(&str)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while let Some(Self) = items.next_element()? {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        let mut names = HashSet::<String>::new();
        while let Some(name) = fields.next_key()? {
            if let Some(name) = names.replace(name) {
                let name = super::fields::brief(&name.into());
                return Err(A::Error::custom(format!("the field {name} comes twice")));
            }
            fields.next_value::<Self>()?;
        }
        Ok(self)
    }
}
