//! The grammar. Steps come out in the order in which they can be run, the result last.

use super::Coordinate;
use super::names::{Names, is_word, longest_known, misspelled, start_of};
use super::source::{Fault, Source};
use super::step::{Operator, Reduction, Selection, Step};
use anyhow::Result;

const MAX_BYTES: usize = 16 << 10;
const MAX_NESTING: usize = 64;
const REDUCE: &str =
    "write reduce(EXPRESSION, sum|min|max|avr), or reduce(EXPRESSION, sum, [DIMENSION, ...])";
const SELECT: &str =
    "write select(EXPRESSION, [DIMENSION=[0], ...]); a place is an index, FIRST:LAST or a text";
const ACCUMULATE: &str = "write accumulate(COUNTER, HIGH_RES|LOW_RES|NONE)";

#[derive(Clone, Debug)]
pub struct Reference {
    pub name: String,
    /// The resolution: whether the hardware adds up a level in every cycle, or in every fourth.
    pub accumulate: Option<&'static str>,
}

/// Each step with its offset in the text.
pub type Parsed = Vec<(Step<Reference>, usize)>;

pub fn parse(source: &Source, names: &dyn Names) -> Result<Parsed> {
    let mut parser = Parser { source, names, offset: 0, depth: 0, steps: Vec::new() };
    if source.text.len() > MAX_BYTES {
        let cause = format!("the expression is longer than {} KiB", MAX_BYTES >> 10);
        return parser.fail(cause, "split it into several metrics");
    }
    parser.sum()?;
    match parser.peek() {
        None => Ok(parser.steps),
        Some(')') => parser.fail("this ) closes nothing", "remove it, or add its ("),
        Some(_) => parser.expected("an operator", "use + - * or /, and put quotes around an unusual name"),
    }
}

struct Parser<'a> {
    source: &'a Source,
    names: &'a dyn Names,
    offset: usize,
    depth: usize,
    steps: Parsed,
}

impl<'a> Parser<'a> {
    fn sum(&mut self) -> Result<usize> {
        self.chain([('+', Operator::Add), ('-', Operator::Subtract)], Self::product)
    }

    fn product(&mut self) -> Result<usize> {
        self.chain([('*', Operator::Multiply), ('/', Operator::Divide)], Self::signed)
    }

    fn chain(&mut self, signs: [(char, Operator); 2], part: fn(&mut Self) -> Result<usize>) -> Result<usize> {
        let mut left = part(self)?;
        while let Some((_, operator)) = signs.into_iter().find(|(sign, _)| self.take(*sign)) {
            let offset = self.offset - 1;
            let right = part(self)?;
            left = self.push(Step::Binary(operator, left, right), offset);
        }
        Ok(left)
    }

    fn signed(&mut self) -> Result<usize> {
        let (offset, mut is_negative) = (self.offset, false);
        while let Some(sign) = ['-', '+'].into_iter().find(|sign| self.take(*sign)) {
            is_negative ^= sign == '-';
        }
        let operand = self.operand()?;
        Ok(if is_negative { self.push(Step::Negate(operand), offset) } else { operand })
    }

    fn operand(&mut self) -> Result<usize> {
        if self.take('(') {
            let inner = self.nested()?;
            self.expect(')', "close every ( and put an operator between operands")?;
            return Ok(inner);
        }
        let offset = self.offset;
        let step = if let Some(number) = self.number()? {
            Step::Number(number.to_bits())
        } else if let Some(call) = self.call()? {
            call
        } else {
            Step::Leaf(Reference { name: self.name()?.into(), accumulate: None })
        };
        Ok(self.push(step, offset))
    }

    /// What follows a `(` that was just taken.
    fn nested(&mut self) -> Result<usize> {
        if self.depth == MAX_NESTING {
            self.offset -= 1;
            let cause = format!("brackets nest more than {MAX_NESTING} deep");
            return self.fail(cause, "make the inner part a metric of its own");
        }
        self.depth += 1;
        let inner = self.sum();
        self.depth -= 1;
        inner
    }

    fn number(&mut self) -> Result<Option<f64>> {
        let rest = self.rest();
        if !rest.starts_with(|first: char| first.is_ascii_digit() || first == '.') {
            return Ok(None);
        }
        let is_part = |&(at, letter): &(usize, char)| {
            is_word(letter) || letter == '.' || "+-".contains(letter) && rest[..at].ends_with(['e', 'E'])
        };
        let length = rest.char_indices().find(|letter| !is_part(letter)).map_or(rest.len(), |(at, _)| at);
        match rest[..length].parse::<f64>() {
            Ok(number) if number.is_finite() => {
                self.offset += length;
                Ok(Some(number))
            }
            Ok(_) => self.fail("the number is too large", "stay below 1e308"),
            Err(_) if longest_known(rest, self.names).is_some() => Ok(None),
            Err(_) => {
                let cause = format!("{} is not a number", start_of(&rest[..length]));
                self.fail(cause, "write one as 64, 0.5 or 1e9, and a product with *")
            }
        }
    }

    fn call(&mut self) -> Result<Option<Step<Reference>>> {
        let start = self.offset;
        let function = self.word().to_ascii_lowercase();
        if function.is_empty() || !self.take('(') {
            self.offset = start;
            return Ok(None);
        }
        let (step, usage) = match function.as_str() {
            "reduce" => (self.reduce()?, REDUCE),
            "select" => (self.select()?, SELECT),
            "accumulate" => (self.accumulate()?, ACCUMULATE),
            _ => {
                self.offset = start;
                let cause = format!("{} is not a function", start_of(&function));
                return self
                    .fail(cause, "there are reduce, select and accumulate, as in reduce(COUNTER, max)");
            }
        };
        self.expect(')', usage)?;
        Ok(Some(step))
    }

    fn reduce(&mut self) -> Result<Step<Reference>> {
        use Reduction::{Max, Mean, Min, Sum};
        let inner = self.nested()?;
        self.expect(',', REDUCE)?;
        let how =
            self.keyword(&[("sum", Sum), ("min", Min), ("max", Max), ("avr", Mean), ("avg", Mean)], REDUCE)?;
        let over = match self.take(',') {
            true => self.list(REDUCE, |parser| parser.dimension(REDUCE))?,
            false => Vec::new(),
        };
        Ok(Step::Reduce(inner, how, over))
    }

    fn select(&mut self) -> Result<Step<Reference>> {
        let inner = self.nested()?;
        self.expect(',', SELECT)?;
        let selections = self.list(SELECT, |parser| {
            let dimension = parser.dimension(SELECT)?;
            parser.expect('=', SELECT)?;
            let ranges = match parser.peek() {
                Some('[') => parser.list(SELECT, Self::range)?,
                _ => vec![parser.range()?],
            };
            Ok(Selection { dimension, ranges })
        })?;
        Ok(Step::Select(inner, selections))
    }

    fn accumulate(&mut self) -> Result<Step<Reference>> {
        let name = self.name()?.into();
        self.expect(',', ACCUMULATE)?;
        let choices = [("HIGH_RES", Some("HIGH_RES")), ("LOW_RES", Some("LOW_RES")), ("NONE", None)];
        Ok(Step::Leaf(Reference { name, accumulate: self.keyword(&choices, ACCUMULATE)? }))
    }

    fn range(&mut self) -> Result<(Coordinate, Coordinate)> {
        if let Some(text) = self.quoted()? {
            return Ok((text.into(), text.into()));
        }
        let start = self.offset;
        let word = self.span(|letter| is_word(letter) || "-.".contains(letter));
        let first = match word.parse::<u64>() {
            Ok(index) => index,
            Err(_) if word.starts_with(is_word) => return Ok((word.into(), word.into())),
            Err(_) => {
                self.offset = start;
                return self.expected("an index or a text", SELECT);
            }
        };
        let last = if self.take(':') { self.word().parse().ok() } else { Some(first) };
        match last {
            Some(last) if first <= last => Ok((first.into(), last.into())),
            _ => {
                self.offset = start;
                self.fail("this is not a range", "write FIRST:LAST with the smaller first, as in 0:3")
            }
        }
    }

    fn name(&mut self) -> Result<&'a str> {
        let first = self.peek();
        let (start, rest) = (self.offset, self.rest());
        let (name, nearest) = match self.quoted()? {
            Some(name) if self.names.knows(name) => return Ok(name),
            Some(name) => (name, self.names.nearest(start_of(name))),
            None if !first.is_some_and(is_word) => {
                return self.expected("a counter, a number or (", "complete the expression, as in a/(b+1)");
            }
            None => match longest_known(rest, self.names) {
                Some(name) => {
                    self.offset += name.len();
                    return Ok(name);
                }
                None => misspelled(rest, self.names),
            },
        };
        self.offset = start;
        let guess = nearest.map(|near| format!("did you mean {near}? ")).unwrap_or_default();
        let cause = format!("{:?} is not a known counter, metric or constant", start_of(name));
        self.fail(cause, format!("{guess}`wakeline list counters` shows the counters"))
    }

    fn dimension(&mut self, usage: &str) -> Result<String> {
        match self.quoted()?.unwrap_or_else(|| self.word()) {
            "" => self.expected("the name of a dimension", usage),
            name => Ok(name.into()),
        }
    }

    fn keyword<T: Copy>(&mut self, choices: &[(&str, T)], usage: &str) -> Result<T> {
        let word = self.word();
        if let Some((_, choice)) = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)) {
            return Ok(*choice);
        }
        self.offset -= word.len();
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        self.expected(&format!("one of {}", names.join(", ")), usage)
    }

    fn list<T>(&mut self, usage: &str, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect('[', usage)?;
        let mut items = vec![item(self)?];
        while self.take(',') {
            items.push(item(self)?);
        }
        self.expect(']', usage)?;
        Ok(items)
    }

    fn quoted(&mut self) -> Result<Option<&'a str>> {
        let Some(quote @ ('"' | '\'')) = self.peek() else { return Ok(None) };
        let Some((text, _)) = self.rest()[1..].split_once(quote) else {
            return self.fail("this quote is not closed", format!("add {quote} after the name"));
        };
        self.offset += text.len() + 2;
        Ok(Some(text))
    }

    fn word(&mut self) -> &'a str {
        self.span(is_word)
    }

    fn span(&mut self, is_part: fn(char) -> bool) -> &'a str {
        self.peek();
        let text = self.rest().split(|letter| !is_part(letter)).next().unwrap_or_default();
        self.offset += text.len();
        text
    }

    fn rest(&self) -> &'a str {
        &self.source.text[self.offset..]
    }

    /// Moves past spaces and comments.
    fn peek(&mut self) -> Option<char> {
        let mut rest = self.rest().trim_start();
        while rest.starts_with("//") {
            rest = rest.split_once('\n').map_or("", |(_, next)| next.trim_start());
        }
        self.offset = self.source.text.len() - rest.len();
        rest.chars().next()
    }

    fn take(&mut self, sign: char) -> bool {
        let is_next = self.peek() == Some(sign);
        self.offset += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, sign: char, hint: &str) -> Result<()> {
        if self.take(sign) { Ok(()) } else { self.expected(&format!("'{sign}'"), hint) }
    }

    fn expected<T>(&self, what: &str, hint: &str) -> Result<T> {
        let found = self.rest().chars().next().map_or("the end".into(), |next| format!("{next:?}"));
        self.fail(format!("expected {what}, but found {found}"), hint)
    }

    fn fail<T>(&self, cause: impl Into<String>, hint: impl Into<String>) -> Result<T> {
        Err(self.source.error(self.offset, Fault::new(cause, hint)))
    }

    fn push(&mut self, step: Step<Reference>, offset: usize) -> usize {
        self.steps.push((step, offset));
        self.steps.len() - 1
    }
}
