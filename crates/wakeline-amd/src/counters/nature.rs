//! Whether a metric of the SDK's can be added up over time, which only its expression tells.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nature {
    /// A property of the GPU, or a number.
    Constant,
    /// Its value over two periods is the sum of its values over each.
    Count,
    /// Anything else, such as a ratio.
    Level,
}

/// `of_name` gives `None` for the language's own words. When in doubt, it is a level.
pub fn of_expression(expression: &str, of_name: &dyn Fn(&str) -> Option<Nature>) -> Nature {
    let is_word = |letter: char| letter.is_ascii_alphanumeric() || "_.".contains(letter);
    // For each open bracket: the sum of its finished terms, and the term and operator in hand.
    let mut open = vec![Bracket::default()];
    let mut rest = expression;
    while let Some(letter) = rest.chars().next() {
        let length = rest.find(|letter| !is_word(letter)).unwrap_or(rest.len()).max(letter.len_utf8());
        let token;
        (token, rest) = rest.split_at(length);
        let operand = match token {
            "min" | "max" => Some(Nature::Level),
            "(" => {
                open.push(Bracket::default());
                None
            }
            ")" => open.pop().and_then(Bracket::finish),
            "[" => {
                rest = rest.find(')').map_or("", |end| &rest[end..]);
                None
            }
            _ if letter.is_ascii_digit() => Some(Nature::Constant),
            _ => of_name(token),
        };
        let Some(bracket) = open.last_mut() else { return Nature::Level };
        match (operand, token) {
            (Some(operand), _) => bracket.take(operand),
            (None, "+" | "-" | ",") => *bracket = Bracket { sum: bracket.finish(), ..Bracket::default() },
            (None, "*" | "/") => bracket.divides = token == "/",
            _ => {}
        }
    }
    open.pop().and_then(Bracket::finish).unwrap_or(Nature::Level)
}

#[derive(Clone, Copy, Default)]
struct Bracket {
    sum: Option<Nature>,
    term: Option<Nature>,
    divides: bool,
}

impl Bracket {
    fn take(&mut self, operand: Nature) {
        self.term = Some(match (self.term, operand) {
            (None, _) => operand,
            (Some(term), Nature::Constant) => term,
            (Some(Nature::Constant), Nature::Count) if !self.divides => Nature::Count,
            _ => Nature::Level,
        });
    }

    fn finish(self) -> Option<Nature> {
        [self.sum, self.term].into_iter().flatten().reduce(|a, b| if a == b { a } else { Nature::Level })
    }
}

#[cfg(test)]
mod tests {
    use super::Nature::*;

    #[test]
    fn only_what_is_linear_in_counts_is_a_count() {
        let names = [("A", Count), ("B", Count), ("CUS", Constant), ("RATIO", Level)];
        let of_name = |name: &str| names.iter().find(|known| known.0 == name).map(|known| known.1);
        for (expression, nature) in [
            ("(A*32+(B-A)*64)/1024", Count),
            ("reduce(accumulate(A, HIGH_RES),sum)/CUS", Count),
            ("select(A,[DIMENSION_XCC=[0,1]])*0.5", Count),
            ("CUS/4", Constant),
            ("100*reduce(A,sum)/reduce(B,sum)", Level),
            ("reduce(A,max)", Level),
            ("1/A", Level),
            ("A*B", Level),
            ("A+1", Level),
            ("2*RATIO", Level),
            ("A))", Level),
        ] {
            assert_eq!(super::of_expression(expression, &of_name), nature, "{expression}");
        }
    }
}
