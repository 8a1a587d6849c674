//! The evaluator against one that walks a tree, and works out one cell at a time.

use crate::{constants, given};
use proptest::prelude::*;
use wakeline_counters::derive::{Dimensions, Metrics, Reading};

const AXES: [&str; 2] = ["X", "Y"];
const SIZE: u64 = 3;
const COUNTERS: [(&str, Shape); 3] =
    [("a", [false, false]), ("page-faults", [true, false]), ("c", [true, true])];

/// Whether it has each axis.
type Shape = [bool; 2];
type Point = [u64; 2];

#[derive(Clone, Debug)]
enum Tree {
    Number(u8),
    Counter(usize),
    Negate(Box<Tree>),
    Binary(char, Box<Tree>, Box<Tree>),
    Reduce(Box<Tree>, &'static str, Option<usize>),
    Select(Box<Tree>, usize, u64),
    /// Written as a metric of its own.
    Named(Box<Tree>),
}

fn trees() -> impl Strategy<Value = Tree> {
    let leaf = prop_oneof![1 => (0..4_u8).prop_map(Tree::Number), 3 => (0..3_usize).prop_map(Tree::Counter)];
    leaf.prop_recursive(5, 24, 2, |inner| {
        let inner = inner.prop_map(Box::new);
        let (signs, ways) = (&['+', '-', '*', '/'][..], &["sum", "min", "max", "avr"][..]);
        prop_oneof![
            1 => inner.clone().prop_map(Tree::Negate),
            1 => inner.clone().prop_map(Tree::Named),
            5 => (prop::sample::select(signs), inner.clone(), inner.clone()).prop_map(|(sign, a, b)| Tree::Binary(sign, a, b)),
            3 => (inner.clone(), prop::sample::select(ways), prop::option::of(0..2_usize)).prop_map(|(a, how, axis)| Tree::Reduce(a, how, axis)),
            1 => (inner, 0..2_usize, 0..SIZE).prop_map(|(a, axis, index)| Tree::Select(a, axis, index)),
        ]
    })
}

fn points(shape: Shape) -> Vec<Point> {
    let along = |axis: usize| 0..if shape[axis] { SIZE } else { 1 };
    along(0).flat_map(|x| along(1).map(move |y| [x, y])).collect()
}

fn dimensions(shape: Shape, point: Point) -> Dimensions {
    (0..2).filter(|&axis| shape[axis]).map(|axis| (AXES[axis], point[axis])).collect()
}

impl Tree {
    /// With brackets only where an operator binds less tightly than `tightness`.
    fn text(&self, tightness: u8, words: &mut Vec<String>) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Counter(counter) => COUNTERS[*counter].0.into(),
            Self::Negate(a) => format!("-{}", a.text(2, words)),
            Self::Binary(sign, a, b) => {
                let own = u8::from("*/".contains(*sign));
                let text = format!("{}{sign}{}", a.text(own, words), b.text(own + 1, words));
                if own < tightness { format!("({text})") } else { text }
            }
            Self::Reduce(a, how, None) => format!("reduce({},{how})", a.text(0, words)),
            Self::Reduce(a, how, Some(axis)) => {
                format!("reduce({}, {how}, [{}])", a.text(0, words), AXES[*axis])
            }
            Self::Select(a, axis, index) => {
                format!("select({},[{}=[{index}]])", a.text(0, words), AXES[*axis])
            }
            Self::Named(a) => {
                let text = a.text(0, words);
                words.push(format!("m{}={text}", words.len()));
                format!("m{}", words.len() - 1)
            }
        }
    }

    /// None for a mismatch.
    fn shape(&self) -> Option<Shape> {
        match self {
            Self::Number(_) => Some([false; 2]),
            Self::Counter(counter) => Some(COUNTERS[*counter].1),
            Self::Negate(a) | Self::Named(a) => a.shape(),
            Self::Binary(_, a, b) => {
                let (a, b) = (a.shape()?, b.shape()?);
                (a == b || a.min(b) == [false; 2]).then_some(a.max(b))
            }
            Self::Reduce(a, _, None) => a.shape().map(|_| [false; 2]),
            Self::Reduce(a, _, Some(axis)) | Self::Select(a, axis, _) => {
                let mut shape = a.shape()?;
                std::mem::take(&mut shape[*axis]).then_some(shape)
            }
        }
    }

    fn at(&self, point: Point, readings: &[Reading]) -> Option<f64> {
        let moved = |axis: usize, index| if axis == 0 { [index, point[1]] } else { [point[0], index] };
        match self {
            Self::Number(number) => Some(f64::from(*number)),
            Self::Counter(counter) => {
                let (name, shape) = COUNTERS[*counter];
                readings
                    .iter()
                    .find(|one| &*one.name == name && one.dimensions == dimensions(shape, point))?
                    .value
            }
            Self::Negate(a) => Some(-a.at(point, readings)?),
            Self::Named(a) => a.at(point, readings),
            Self::Binary(sign, a, b) => match (a.at(point, readings)?, sign, b.at(point, readings)?) {
                (a, '+', b) => Some(a + b),
                (a, '-', b) => Some(a - b),
                (a, '*', b) => Some(a * b),
                (a, _, b) => (b != 0.0).then(|| a / b),
            },
            Self::Select(a, axis, index) => a.at(moved(*axis, *index), readings),
            Self::Reduce(a, how, axis) => {
                let over = axis
                    .map_or(points(a.shape()?), |axis| (0..SIZE).map(|index| moved(axis, index)).collect());
                let all = over.iter().map(|point| a.at(*point, readings)).collect::<Option<Vec<_>>>()?;
                match *how {
                    "min" => all.into_iter().reduce(f64::min),
                    "max" => all.into_iter().reduce(f64::max),
                    "sum" => Some(all.iter().sum()),
                    _ => Some(all.iter().sum::<f64>() / all.len() as f64),
                }
            }
        }
    }
}

/// Every cell of every counter, for one thread, device and correlation.
fn readings_of(tid: i64, device: i64, correlation: i64) -> impl Strategy<Value = Vec<Reading>> {
    prop::collection::vec((prop::option::weighted(0.95, -3..9), 1..=8), 13).prop_map(move |drawn| {
        let cells = COUNTERS.iter().flat_map(|&(name, shape)| {
            points(shape).into_iter().map(move |at| (name, dimensions(shape, at)))
        });
        let readings = cells.zip(drawn).map(|((name, dimensions), (value, eighths))| Reading {
            dimensions,
            coverage: f64::from(eighths) / 8.0,
            tid: Some(tid),
            device: Some(device),
            correlation: Some(correlation),
            ..Reading::new(name, value.map(f64::from))
        });
        readings.collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn results_are_those_of_a_naive_evaluator(
        tree in trees(),
        sets in [readings_of(1, 0, 7), readings_of(1, 0, 8), readings_of(1, 1, 7), readings_of(2, 0, 7)],
        order in Just((0..4 * 13).collect::<Vec<usize>>()).prop_shuffle(),
    ) {
        let mut words = Vec::new();
        let text = tree.text(0, &mut words);
        words.push(format!("result={text}"));
        let Ok(metrics) = given(&words) else {
            prop_assert_eq!(tree.shape(), None, "{:?}", words);
            return Ok(());
        };
        let metrics: Metrics = serde_json::from_str(&serde_json::to_string(&metrics).unwrap()).unwrap();

        let is_used = |reading: &&Reading| {
            let counter = COUNTERS.iter().position(|(name, _)| **name == *reading.name).unwrap();
            format!("{tree:?}").contains(&format!("Counter({counter})"))
        };
        let mut expected = Vec::new();
        for set in &sets {
            let coverage = set.iter().filter(is_used).map(|reading| reading.coverage).fold(1.0, f64::min);
            let shape = tree.shape().unwrap_or_default();
            expected.extend(points(shape).into_iter().map(|point| Reading {
                name: "result".into(),
                dimensions: dimensions(shape, point),
                value: tree.shape().and_then(|_| tree.at(point, set)),
                coverage,
                ..set[0].clone()
            }));
        }

        let mixed: Vec<Reading> = order.iter().map(|index| sets[index / 13][index % 13].clone()).collect();
        let mut is_reported = false;
        let mut results = metrics.evaluate_reporting(&mixed, &constants, &mut |one| is_reported |= one.metric == "result");
        results.retain(|result| &*result.name == "result");
        prop_assert_eq!(is_reported, tree.shape().is_none(), "{:?}", words);
        prop_assert_eq!(results, expected, "{:?}", words);
    }

    #[test]
    fn any_text_is_a_metric_or_an_error_with_a_hint(
        pieces in prop::collection::vec(prop::sample::select(
            "a|é|1|.|e|-|/|*|(|)|[|]|,|:|=|'|\"| |\n|reduce(|select(|accumulate(|,sum|,[X=|msr/tsc/".split('|').collect::<Vec<_>>()
        ), 0..12),
    ) {
        if let Err(error) = given(&[format!("x={}", pieces.concat())]) {
            prop_assert!(error.contains("^\nhint: "), "{}", error);
        }
    }
}
