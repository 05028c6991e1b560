//! JSON: an array, an object of named arrays, or an object that describes one.

use congruence_schema::{Dtype, NON_FINITE_WORDS, quote_non_finite};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::brackets::{Nest, ragged};
use super::layout::check_shape;
use super::printed::{Array, Span, line_of, span_of};
use super::{Contents, Element, Members, Number, Refusal, Result, printed, quoted};

pub(super) const MAX_JSON_BYTES: u64 = 256 << 20;
const MAX_DEPTH: usize = 32;
const MAX_VALUES: usize = 500_000;
const MAX_NAME_BYTES: usize = 1024;

/// Keys beside `data` that would change where its elements go.
const LAYOUT_KEYS: &[&str] = &["stride", "strides", "offset", "order", "fortran_order"];

pub(super) fn open(mut text: String) -> Result<Contents> {
    text = quote_non_finite(&text);
    let mut walk = Walk { text: &text, arrays: Vec::new(), left_out: Vec::new() };
    walk.visit(parse(&text)?, None, 0)?;
    let Walk { arrays, left_out, .. } = walk;
    Ok(Contents { left_out, ..printed::contents(text, arrays) })
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        Refusal::new(
            format!("is not valid JSON: {error}"),
            "write it with json.dump or JSON.stringify; if it is plain text, rename it to .txt",
        )
    })
}

/// The dtype of one bare number. A string or a null has none.
fn spelled_as(json: &str) -> Option<Dtype> {
    Some(match json {
        "true" | "false" => Dtype::Bool,
        "-0" => Dtype::Float64,
        _ if NON_FINITE_WORDS.contains(&json.trim_matches('"')) => Dtype::Float64,
        _ if json.starts_with(['"', 'n']) => return None,
        _ if json.parse::<i64>().is_ok() => Dtype::Int64,
        _ if json.parse::<u64>().is_ok() => Dtype::Uint64,
        _ if json.contains(['.', 'e', 'E']) => Dtype::Float64,
        // As floats, two integers of over 64 bits could be one.
        _ => return None,
    })
}

/// A value, one level deep. Numbers stay text, so that they are rounded only once.
enum Value<'a> {
    /// An array, or the `{"0": ...}` that JavaScript makes of a typed array.
    Items(Vec<&'a RawValue>),
    Object(Vec<(String, &'a RawValue)>),
    /// Without its quotes, if it is a string.
    Scalar(&'a str),
}

impl<'a> Value<'a> {
    fn of(raw: &'a RawValue) -> Result<Self> {
        let json = raw.get();
        if json.starts_with('[') {
            return Ok(Self::Items(parse(json)?));
        }
        if !json.starts_with('{') {
            return Ok(Self::Scalar(json.trim_matches('"')));
        }
        let Members(mut members) = parse(json)?;
        let is_element = |(key, value): &(String, &RawValue)| {
            key.parse::<usize>().is_ok() && !value.get().starts_with(['[', '{'])
        };
        if members.is_empty() || !members.iter().all(is_element) {
            return Ok(Self::Object(members));
        }
        members.sort_by_cached_key(|(key, _)| key.parse::<usize>().ok());
        match members.iter().enumerate().find(|(index, (key, _))| key.parse() != Ok(*index)) {
            None => Ok(Self::Items(members.into_iter().map(|(_, value)| value).collect())),
            Some((index, (key, _))) => Err(Refusal::new(
                format!("has a typed array with the key {} where {index} is due", quoted(key)),
                "save all of it, as Array.from(values)",
            )),
        }
    }

    /// Whether this is an array with a number in it, or with nothing, and not of names or records.
    fn is_numeric(&self, depth: usize) -> Result<bool> {
        match self {
            Self::Items(items) => {
                for item in items {
                    if depth >= MAX_DEPTH || Self::of(item)?.is_numeric(depth + 1)? {
                        return Ok(true);
                    }
                }
                Ok(items.is_empty())
            }
            Self::Object(_) => Ok(false),
            Self::Scalar(word) => {
                // Such a string is more often an address or a name.
                Ok(*word == "null" || Number::parse(word).is_some_and(|it| !it.is_hex_integer()))
            }
        }
    }
}

/// A search for the arrays in nested objects.
struct Walk<'a> {
    text: &'a str,
    arrays: Vec<Array>,
    /// The names of strings and nulls.
    left_out: Vec<String>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, raw: &'a RawValue, name: Option<String>, depth: usize) -> Result<()> {
        let long = name.as_ref().is_some_and(|name| name.len() > MAX_NAME_BYTES);
        if depth > MAX_DEPTH || long || self.arrays.len() + self.left_out.len() > MAX_VALUES {
            return Err(Refusal::too_large(format!(
                "it has over {MAX_VALUES} named values, {MAX_DEPTH} levels or \
                 {MAX_NAME_BYTES} bytes in a name"
            )));
        }
        let value = Value::of(raw)?;
        let numeric = value.is_numeric(0)?;
        let members = match value {
            Value::Scalar(_) if name.is_some() => {
                match spelled_as(raw.get()) {
                    None => self.left_out.extend(name),
                    spelled_as => {
                        let number = self.array(value)?;
                        self.arrays.push(Array { name, spelled_as, ..number });
                    }
                }
                return Ok(());
            }
            Value::Items(items) if !numeric && items.iter().all(|it| it.get().starts_with('"')) => {
                self.left_out.extend(name);
                return Ok(());
            }
            Value::Object(members) => self.take_described(members, &name)?,
            Value::Items(items) if !numeric => {
                items.into_iter().enumerate().map(|(at, item)| (at.to_string(), item)).collect()
            }
            value => {
                let array = self.array(value)?;
                self.arrays.push(Array { name, ..array });
                return Ok(());
            }
        };
        members.into_iter().try_for_each(|(key, member)| {
            let inner = name.as_ref().map_or(key.clone(), |name| format!("{name}.{key}"));
            self.visit(member, Some(inner), depth + 1)
        })
    }

    /// Reads `data` with its `shape` or `dtype`, if the object has them, and returns the rest.
    fn take_described(
        &mut self,
        mut members: Vec<(String, &'a RawValue)>,
        name: &Option<String>,
    ) -> Result<Vec<(String, &'a RawValue)>> {
        let has = |wanted: &str| members.iter().any(|(key, _)| key == wanted);
        if !(has("data") && (has("shape") || has("dtype"))) {
            return Ok(members);
        }
        if let Some(key) = LAYOUT_KEYS.iter().find(|key| has(key)) {
            return Err(Refusal::new(
                format!("describes an array with `{key}`, which is not understood"),
                "save the data in row-major order, with only shape and dtype beside it",
            ));
        }
        let mut take = |wanted: &str| {
            let mut found = members.extract_if(.., |(key, _)| key == wanted);
            match (found.next(), found.next()) {
                (first, None) => Ok(first.map(|(_, value)| value)),
                _ => Err(Refusal::damaged(format!("an object has `{wanted}` twice"))),
            }
        };
        let (Some(data), shape, dtype) = (take("data")?, take("shape")?, take("dtype")?) else {
            return Ok(members);
        };
        let mut array = Array { name: name.clone(), ..self.array(Value::of(data)?)? };
        array.element = dtype.map(|dtype| {
            let dtype = dtype.get().trim_matches('"');
            match dtype.trim_start_matches("torch.").to_lowercase().parse() {
                Ok(dtype) => Element::Stated(dtype),
                Err(_) => Element::Unsupported(format!("elements of type {}", quoted(dtype))),
            }
        });
        if let Some(stated) = shape {
            let fits = |shape: &Vec<usize>| {
                check_shape(shape).is_ok()
                    && shape.iter().product::<usize>() == array.numbers.len()
                    && (array.shape.len() <= 1 || array.shape == *shape)
            };
            array.shape = parse(stated.get()).ok().filter(fits).ok_or_else(|| {
                let stated = quoted(&stated.get().split_whitespace().collect::<String>());
                Refusal::new(
                    format!("states the shape {stated} for data of shape {:?}", array.shape),
                    "make the two agree",
                )
            })?;
            array.shape_is_stated = true;
        }
        self.arrays.push(array);
        Ok(members)
    }

    fn array(&self, value: Value<'a>) -> Result<Array> {
        let (mut nest, mut numbers) = (Nest::default(), Vec::new());
        if !self.flatten(value, &mut nest, &mut numbers)? {
            let last = numbers.last().map_or(0, |span: &Span| span.end as usize);
            let (count, line) = (numbers.len(), line_of(self.text, &self.text[last..]));
            return Err(ragged(&format!("after value {count}, on line {line}")));
        }
        Ok(Array { shape: nest.shape(), numbers, ..Array::default() })
    }

    /// Whether the arrays are regular.
    fn flatten(&self, value: Value<'a>, nest: &mut Nest, numbers: &mut Vec<Span>) -> Result<bool> {
        match value {
            Value::Scalar(word) => {
                numbers.push(span_of(self.text, word));
                Ok(nest.number())
            }
            Value::Items(items) if nest.open() => {
                for item in items {
                    if !self.flatten(Value::of(item)?, nest, numbers)? {
                        return Ok(false);
                    }
                }
                Ok(nest.close())
            }
            _ => Ok(false),
        }
    }
}
