//! The value of a step, and the operations that deal with dimensions.

use super::source::Fault;
use super::step::{Operator, Reduction, Selection, is_among};
use super::{Coordinate, Dimensions};
use std::collections::BTreeMap;

type Cell = (Dimensions, Option<f64>);

#[derive(Clone)]
pub enum Value {
    Single(Option<f64>),
    /// Sorted, and never empty.
    Many(Vec<Cell>),
}

impl Value {
    /// Of two cells in one place, the first counts.
    pub fn of(mut cells: Vec<Cell>) -> Self {
        cells.sort_by(|a, b| a.0.cmp(&b.0));
        cells.dedup_by(|a, b| a.0 == b.0);
        match cells.as_slice() {
            [(dimensions, value)] if dimensions.is_empty() => Self::Single(*value),
            _ => Self::Many(cells),
        }
    }

    pub fn map(&self, change: impl Fn(Option<f64>) -> Option<f64>) -> Self {
        match self {
            Self::Single(value) => Self::Single(change(*value)),
            Self::Many(cells) => {
                Self::Many(cells.iter().map(|(at, value)| (at.clone(), change(*value))).collect())
            }
        }
    }

    pub fn combine(&self, operator: Operator, other: &Self) -> Result<Self, Fault> {
        let with_left = |left| Ok(other.map(|right| operator.apply(left, right)));
        let with_right = |right| Ok(self.map(|left| operator.apply(left, right)));
        let (left, right) = match (self, other) {
            (Self::Single(left), _) => return with_left(*left),
            (_, Self::Single(right)) => return with_right(*right),
            (Self::Many(left), Self::Many(right)) => (left, right),
        };
        let place = |cells: &'_ [Cell], index: usize| {
            cells.get(index).map_or("no more values".into(), |cell| cell.0.to_json().unwrap_or("{}".into()))
        };
        let alike = left.iter().zip(right).take_while(|(a, b)| a.0 == b.0).count();
        if alike == left.len() && alike == right.len() {
            let cells = left.iter().zip(right).map(|(a, b)| (a.0.clone(), operator.apply(a.1, b.1)));
            Ok(Self::Many(cells.collect()))
        } else if is_lone(right) {
            with_right(right[0].1)
        } else if is_lone(left) {
            with_left(left[0].1)
        } else {
            Err(dimensions_differ(&place(left, alike), &place(right, alike)))
        }
    }

    pub fn reduce(&self, how: Reduction, over: &[String]) -> Result<Self, Fault> {
        let cells = self.cells_having(over.iter())?;
        if cells.is_empty() {
            return Ok(self.clone());
        }
        let mut groups: BTreeMap<Dimensions, Vec<Option<f64>>> = BTreeMap::new();
        for (at, value) in cells {
            groups
                .entry(at.without(|name| over.is_empty() || is_among(over, name)))
                .or_default()
                .push(*value);
        }
        Ok(Self::of(groups.into_iter().map(|(at, values)| (at, how.apply(&values))).collect()))
    }

    pub fn select(&self, selections: &[Selection]) -> Result<Self, Fault> {
        let cells = self.cells_having(selections.iter().map(|selection| &selection.dimension))?;
        let is_chosen = |at: &Dimensions| {
            selections.iter().all(|one| at.get(&one.dimension).is_some_and(|place| one.includes(place)))
        };
        let narrow = |at: &Dimensions| at.without(|name| selections.iter().any(|one| one.drops(name)));
        let chosen: Vec<Cell> =
            cells.iter().filter(|(at, _)| is_chosen(at)).map(|(at, value)| (narrow(at), *value)).collect();
        if chosen.is_empty() {
            let example = cells.first().and_then(|(at, _)| at.to_json()).unwrap_or_default();
            return Err(Fault::new(
                "select() matches no value",
                format!("choose one that is there, such as {example}"),
            ));
        }
        Ok(Self::of(chosen))
    }

    fn cells_having<'a>(&self, dimensions: impl Iterator<Item = &'a String>) -> Result<&[Cell], Fault> {
        let cells = if let Self::Many(cells) = self { cells.as_slice() } else { &[] };
        for name in dimensions {
            if let Some((at, _)) = cells.iter().find(|(at, _)| at.get(name).is_none()) {
                return Err(no_such_dimension(name, at.iter().map(|(known, _)| known)));
            }
            if cells.is_empty() {
                return Err(no_such_dimension(name, std::iter::empty()));
            }
        }
        Ok(cells)
    }
}

/// AMD gives dimensions even to a counter that a GPU has only one of, and uses it like a number.
fn is_lone(cells: &[Cell]) -> bool {
    let is_first =
        |(name, at): (&str, &Coordinate)| name.starts_with("DIMENSION_") && *at == Coordinate::Index(0);
    matches!(cells, [(at, _)] if at.iter().all(is_first))
}

pub fn dimensions_differ(left: &str, right: &str) -> Fault {
    Fault::new(
        format!("the dimensions do not match: the left side has {left} where the right has {right}"),
        "make them alike with reduce() or select(), as in reduce(COUNTER, sum)",
    )
}

pub fn no_such_dimension<'a>(name: &str, present: impl Iterator<Item = &'a str>) -> Fault {
    let hint = match present.collect::<Vec<_>>().as_slice() {
        [] => "it is a single value, so use it as it is".into(),
        names => format!("it has {}", names.join(", ")),
    };
    Fault::new(format!("the operand has no dimension {name}"), hint)
}
