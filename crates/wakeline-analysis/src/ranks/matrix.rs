//! Who sent how much to whom.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// Past this, neighbouring ranks are taken together.
const CELLS: usize = 1 << 15;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Traffic {
    pub bytes: i64,
    pub count: i64,
}

impl Traffic {
    pub fn add(&mut self, other: Self) {
        self.bytes = self.bytes.wrapping_add(other.bytes);
        self.count = self.count.wrapping_add(other.count);
    }
}

/// Its blocks are the smallest that keep it within its size, in whatever order messages were added.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Listed", into = "Listed")]
pub struct Matrix {
    /// A block has 2 to the power of this many ranks.
    shift: u32,
    cells: HashMap<(i64, i64), Traffic>,
}

#[derive(Serialize, Deserialize)]
struct Listed(u32, Vec<((i64, i64), Traffic)>);

impl From<Matrix> for Listed {
    fn from(matrix: Matrix) -> Self {
        Self(matrix.shift, matrix.cells())
    }
}

impl From<Listed> for Matrix {
    fn from(Listed(shift, cells): Listed) -> Self {
        Self::in_blocks(shift.min(62), cells)
    }
}

impl Matrix {
    fn in_blocks(shift: u32, cells: Vec<((i64, i64), Traffic)>) -> Self {
        let mut matrix = Self { shift, cells: HashMap::default() };
        cells.into_iter().for_each(|((from, to), traffic)| matrix.add(from, to, traffic));
        matrix
    }

    pub(super) fn add(&mut self, from: i64, to: i64, traffic: Traffic) {
        self.cells.entry((from >> self.shift, to >> self.shift)).or_default().add(traffic);
        if self.cells.len() > CELLS {
            *self = Self::in_blocks(self.shift + 1, self.cells());
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        if other.shift > self.shift {
            *self = Self::in_blocks(other.shift, self.cells());
        }
        other.cells().into_iter().for_each(|((from, to), traffic)| self.add(from, to, traffic));
    }

    /// How many ranks a row or column stands for.
    pub fn block(&self) -> i64 {
        1 << self.shift
    }

    /// By the first ranks of the sending and the receiving block, in order.
    pub fn cells(&self) -> Vec<((i64, i64), Traffic)> {
        let cells =
            self.cells.iter().map(|(&(from, to), &sum)| ((from << self.shift, to << self.shift), sum));
        let mut cells: Vec<_> = cells.collect();
        cells.sort_unstable();
        cells
    }

    pub fn total(&self) -> Traffic {
        let mut total = Traffic::default();
        self.cells.values().for_each(|traffic| total.add(*traffic));
        total
    }
}
