//! The arithmetic of launch descriptions: whole numbers, names, `+ - * /` and parentheses.

/// Far more than any launch needs, and little enough that nesting cannot exhaust the stack.
const MAX_LENGTH: usize = 256;

/// Evaluates `text`, with division rounding down.
pub(crate) fn evaluate(text: &str, lookup: &dyn Fn(&str) -> Option<usize>) -> Result<u32, String> {
    if text.len() > MAX_LENGTH {
        return Err(format!("it is over {MAX_LENGTH} characters long"));
    }
    let mut parser = Parser { rest: text, lookup };
    let value = parser.sum()?;
    if !parser.rest.trim().is_empty() {
        return Err(format!("`{}` is left over", parser.rest.trim()));
    }
    value.try_into().map_err(|_| format!("{value} does not fit in a u32"))
}

struct Parser<'a> {
    rest: &'a str,
    lookup: &'a dyn Fn(&str) -> Option<usize>,
}

impl Parser<'_> {
    fn sum(&mut self) -> Result<i64, String> {
        let mut value = self.product()?;
        while let Some(sign) = self.take(['+', '-']) {
            let apply = if sign == '+' { i64::checked_add } else { i64::checked_sub };
            value = apply(value, self.product()?).ok_or("it overflows")?;
        }
        Ok(value)
    }

    fn product(&mut self) -> Result<i64, String> {
        let mut value = self.operand()?;
        while let Some(sign) = self.take(['*', '/']) {
            let apply = if sign == '*' { i64::checked_mul } else { i64::checked_div };
            value = apply(value, self.operand()?).ok_or("it overflows or divides by zero")?;
        }
        Ok(value)
    }

    fn operand(&mut self) -> Result<i64, String> {
        if self.take(['(']).is_some() {
            let value = self.sum()?;
            return self.take([')']).map(|_| value).ok_or("a `)` is missing".to_owned());
        }
        let end = self.rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let word;
        (word, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        let value = word.parse().ok().or_else(|| (self.lookup)(word)?.try_into().ok());
        value.ok_or(format!("`{word}` is not a number or a size of this op"))
    }

    /// Skips spaces, and then one of these characters if it comes next.
    fn take<const N: usize>(&mut self, options: [char; N]) -> Option<char> {
        self.rest = self.rest.trim_start();
        let next = self.rest.chars().next()?;
        self.rest = self.rest.strip_prefix(options)?;
        Some(next)
    }
}

#[cfg(test)]
mod tests {
    fn evaluate(text: &str) -> Result<u32, String> {
        super::evaluate(text, &|name| (name == "n").then_some(257))
    }

    #[test]
    fn follows_the_usual_precedence() {
        for (text, value) in
            [("(n + 255) / 256", 2), ("1+2*3", 7), (" n - 7 - 50 ", 200), ("8/4/2", 1)]
        {
            assert_eq!(evaluate(text), Ok(value));
        }
    }

    #[test]
    fn names_each_mistake() {
        for (text, why) in [
            ("rows", "`rows` is not a number or a size"),
            ("n / 0", "divides by zero"),
            ("(n", "`)` is missing"),
            ("n × 2", "`× 2` is left over"),
            ("1 - n", "does not fit"),
            (&"(".repeat(100_000), "characters long"),
        ] {
            assert!(evaluate(text).unwrap_err().contains(why), "{why}");
        }
    }
}
