//! Comparing JSON that another program may have read and written again.

use serde_json::Value;

/// The path of the first thing in `shown` that `truth` does not have, such as `worst[2].ulp`. Fields
/// may be left out, and `1.0` is `1`.
pub(crate) fn first_untrue(shown: &Value, truth: &Value) -> Option<String> {
    let under = |step: String, path: String| match path.starts_with('[') || path.is_empty() {
        true => step + &path,
        false => format!("{step}.{path}"),
    };
    match (shown, truth) {
        (Value::Object(shown), Value::Object(truth)) => shown.iter().find_map(|(name, value)| {
            let path = truth.get(name).map_or(Some(String::new()), |it| first_untrue(value, it));
            Some(under(name.clone(), path?))
        }),
        (Value::Array(shown), Value::Array(truth)) if shown.len() == truth.len() => {
            let mut pairs = shown.iter().zip(truth).enumerate();
            pairs.find_map(|(at, (a, b))| Some(under(format!("[{at}]"), first_untrue(a, b)?)))
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            (a.as_f64() != b.as_f64()).then(String::new)
        }
        _ => (shown != truth).then(String::new),
    }
}
