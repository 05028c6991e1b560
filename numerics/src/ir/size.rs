//! Expressions over sizes, as shapes and launch descriptions have them.

use super::syntax::{Expression, Parsed, Term, expression, mistake};

/// The value of a name, or a clause that says why it has none.
type Lookup<'a> = &'a dyn Fn(&str) -> Result<i64, String>;

/// Evaluates whole numbers, names, `+ - * / %`, comparisons, `ceil_div`, `min` and `max`. Division
/// rounds toward zero, and a comparison gives 0 or 1.
pub(crate) fn size(text: &str, lookup: Lookup) -> Parsed<i64> {
    evaluate(&expression(text)?, lookup)
}

fn evaluate(Expression { at, term, operands, .. }: &Expression, lookup: Lookup) -> Parsed<i64> {
    let values = operands.iter().map(|it| evaluate(it, lookup)).collect::<Parsed<Vec<i64>>>();
    let value = match (*term, &values?[..]) {
        (Term::Whole(whole), _) => Some(whole),
        (Term::Name(name), _) => return lookup(name).or_else(|why| mistake(*at, why)),
        (Term::Operator("-"), &[a]) => a.checked_neg(),
        (Term::Operator("+"), &[a, b]) => a.checked_add(b),
        (Term::Operator("-"), &[a, b]) => a.checked_sub(b),
        (Term::Operator("*"), &[a, b]) => a.checked_mul(b),
        (Term::Operator("/" | "//"), &[a, b]) => a.checked_div(b),
        (Term::Operator("%"), &[a, b]) => a.checked_rem(b),
        (Term::Operator("<="), &[a, b]) => Some((a <= b).into()),
        (Term::Operator("=="), &[a, b]) => Some((a == b).into()),
        (Term::Operator("and"), &[a, b]) => Some((a != 0 && b != 0).into()),
        (Term::Call("min"), &[a, b]) => Some(a.min(b)),
        (Term::Call("max"), &[a, b]) => Some(a.max(b)),
        (Term::Call("ceil_div" | "cdiv"), &[a, b]) => {
            a.checked_add(b).and_then(|sum| sum.checked_sub(1)?.checked_div(b))
        }
        (Term::Call(name), _) => {
            return mistake(*at, format!("`{name}` is not ceil_div, min or max of two sizes"));
        }
        _ => return mistake(*at, "a size is made of whole numbers, names and + - * / %"),
    };
    value.map_or_else(|| mistake(*at, "it overflows or divides by zero"), Ok)
}

#[cfg(test)]
mod tests {
    fn evaluate(text: &str) -> Result<i64, String> {
        let lookup = |name: &str| (name == "n").then_some(257).ok_or(format!("no {name}"));
        super::size(text, &lookup).map_err(|error| error.problem)
    }

    #[test]
    fn follows_the_usual_precedence() {
        for (text, value) in [
            ("(n + 255) / 256", 2),
            ("1+2*3", 7),
            (" n - 7 - 50 ", 200),
            ("8/4/2", 1),
            ("-n + 1", -256),
            ("min(ceil_div(n, 128), max(2, 5))", 3),
        ] {
            assert_eq!(evaluate(text), Ok(value));
        }
    }

    #[test]
    fn names_each_mistake() {
        for (text, why) in [
            ("rows", "no rows"),
            ("n / 0", "divides by zero"),
            ("(n", "`)` is missing"),
            ("n × 2", "'×' has no meaning"),
            ("n 2", "`2` is left over"),
            ("ceil(n / 2)", "`ceil` is not ceil_div"),
            ("ceil_div(n, 0)", "divides by zero"),
            ("n +", "is missing"),
            (&"(".repeat(1_000), "nests deeper"),
            (&"(".repeat(100_000), "characters long"),
        ] {
            assert!(evaluate(text).unwrap_err().contains(why), "{why}");
        }
    }
}
