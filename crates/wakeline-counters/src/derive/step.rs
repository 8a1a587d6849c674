//! An expression as a list of steps, in which a `usize` is the number of an earlier step.

use super::Coordinate;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step<Leaf> {
    Leaf(Leaf),
    /// The bits of a double, which any format stores exactly.
    Number(u64),
    Negate(usize),
    Binary(Operator, usize, usize),
    /// Over these dimensions, or over all if there are none.
    Reduce(usize, Reduction, Vec<String>),
    Select(usize, Vec<Selection>),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Reduction {
    Sum,
    Min,
    Max,
    Mean,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Selection {
    pub dimension: String,
    /// Both ends are included.
    pub ranges: Vec<(Coordinate, Coordinate)>,
}

impl Operator {
    pub fn apply(self, left: Option<f64>, right: Option<f64>) -> Option<f64> {
        let (left, right) = (left?, right?);
        finite(match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
        })
    }
}

impl Reduction {
    pub fn apply(self, values: &[Option<f64>]) -> Option<f64> {
        let (first, rest) = values.split_first()?;
        let folded = rest.iter().try_fold((*first)?, |so_far, value| {
            value.map(|value| match self {
                Self::Sum | Self::Mean => so_far + value,
                Self::Min => so_far.min(value),
                Self::Max => so_far.max(value),
            })
        })?;
        finite(if matches!(self, Self::Mean) { folded / values.len() as f64 } else { folded })
    }
}

impl Selection {
    pub fn includes(&self, at: &Coordinate) -> bool {
        self.ranges.iter().any(|(first, last)| (first..=last).contains(&at))
    }

    /// Choosing one place leaves nothing for the dimension to tell apart.
    pub fn drops(&self, dimension: &str) -> bool {
        self.dimension.eq_ignore_ascii_case(dimension)
            && matches!(self.ranges.as_slice(), [(first, last)] if first == last)
    }
}

pub fn finite(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}

pub fn is_among(names: &[String], name: &str) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}
