//! What metrics are worked out from, and what they give.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub name: Arc<str>,
    pub dimensions: Dimensions,
    pub value: Option<f64>,
    /// The share of the time that it was counted.
    pub coverage: f64,
    pub tid: Option<i64>,
    pub device: Option<i64>,
    pub correlation: Option<i64>,
}

impl Reading {
    /// A single value, counted all the time, of no thread or device.
    pub fn new(name: impl Into<Arc<str>>, value: Option<f64>) -> Self {
        let (name, dimensions) = (name.into(), Dimensions::default());
        Self { name, dimensions, value, coverage: 1.0, tid: None, device: None, correlation: None }
    }
}

/// A place along one dimension.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Coordinate {
    Index(u64),
    Text(Arc<str>),
}

impl From<u64> for Coordinate {
    fn from(index: u64) -> Self {
        Self::Index(index)
    }
}

impl From<&str> for Coordinate {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// What tells apart the values of one counter. It is collected from (name, coordinate) pairs, in any order.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Dimensions(Vec<(Arc<str>, Coordinate)>);

impl<N: Into<Arc<str>>, C: Into<Coordinate>> FromIterator<(N, C)> for Dimensions {
    fn from_iter<I: IntoIterator<Item = (N, C)>>(pairs: I) -> Self {
        let mut pairs: Vec<_> = pairs.into_iter().map(|(name, at)| (name.into(), at.into())).collect();
        pairs.sort();
        Self(pairs)
    }
}

impl Dimensions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Coordinate)> {
        self.0.iter().map(|(name, at)| (&**name, at))
    }

    pub fn get(&self, name: &str) -> Option<&Coordinate> {
        self.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, at)| at)
    }

    /// The text of the `dimensions` column.
    pub fn to_json(&self) -> Option<String> {
        let json = |at: &Coordinate| match at {
            Coordinate::Index(index) => Json::from(*index),
            Coordinate::Text(text) => Json::from(&**text),
        };
        (!self.is_empty())
            .then(|| self.iter().map(|(name, at)| (name, json(at))).collect::<Json>().to_string())
    }

    pub(super) fn without(&self, is_dropped: impl Fn(&str) -> bool) -> Self {
        Self(self.0.iter().filter(|(name, _)| !is_dropped(name)).cloned().collect())
    }
}
