//! The communication matrix: numbers for a few ranks, and a picture for more.

use crate::grid::grid;
use crate::units::{bytes, count, counted};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use wakeline_analysis::{Matrix, Ranks, Traffic};

/// Up to this many ranks, the cells are numbers.
const IN_NUMBERS: i64 = 8;
/// The most rows and columns of a picture.
const SIDE: u64 = 32;
const SHADES: [char; 4] = ['░', '▒', '▓', '█'];
const HEAVIEST: usize = 5;

type Cells = BTreeMap<(i64, i64), Traffic>;
type Measure = (fn(&Traffic) -> i64, fn(i64) -> String);

const COUNT: Measure = (|traffic| traffic.count, count);
const BYTES: Measure = (|traffic| traffic.bytes, bytes);

pub fn text(Ranks { all, matrix }: &Ranks) -> Option<String> {
    let cells: Cells = matrix.cells().into_iter().collect();
    let last =
        cells.keys().map(|&(from, to)| from.max(to)).max()?.max(all.last().map_or(0, |rank| rank.rank));
    let total = matrix.total();
    let heading = format!("{}, {}\n", counted(total.count, "message", "messages"), bytes(total.bytes));
    let body = if last < IN_NUMBERS && matrix.block() == 1 {
        [numbers("messages", &cells, last, COUNT), numbers("bytes", &cells, last, BYTES)]
    } else {
        [pictures(&cells, last, matrix.block()), heaviest(&cells, last, matrix.block())]
    };
    Some(heading + &body.join("\n"))
}

fn numbers(title: &str, cells: &Cells, last: i64, (of, show): Measure) -> String {
    let header: Vec<_> = [title.into()].into_iter().chain((0..=last).map(|to| format!("to {to}"))).collect();
    let row = |from| {
        let cells = (0..=last).map(|to| cells.get(&(from, to)).map_or("-".into(), |cell| show(of(cell))));
        [format!("from {from}")].into_iter().chain(cells).collect()
    };
    grid(&header, (0..=last).map(row).collect(), |_| true)
}

fn pictures(cells: &Cells, last: i64, block: i64) -> String {
    let block = block.max((last as u64 / SIDE + 1).next_power_of_two() as i64);
    let (mut blocks, side) = (Cells::new(), last / block + 1);
    for (&(from, to), &traffic) in cells {
        blocks.entry((from / block, to / block)).or_default().add(traffic);
    }
    let [counts, sizes] = [COUNT, BYTES].map(|(of, show)| {
        let most = blocks.values().map(of).max().unwrap_or(0).max(1);
        let shade = |traffic| {
            let quarters = (of(traffic) as f64 / most as f64 * 4.0).ceil() as usize;
            SHADES[quarters.clamp(1, 4) - 1]
        };
        let row = |from| (0..side).map(|to| blocks.get(&(from, to)).map_or('·', shade)).collect();
        ((0..side).map(row).collect::<Vec<String>>(), show(most))
    });
    let rows = counts.0.into_iter().zip(sizes.0).zip(0..);
    let rows = rows.map(|((counts, sizes), from)| vec![(from * block).to_string(), counts, sizes]).collect();
    let header = ["from".into(), format!("messages to 0-{last}"), format!("bytes to 0-{last}")];
    format!(
        "{}A cell is {} each way. ░▒▓█ are quarters of the fullest: {} messages, {}.\n",
        grid(&header, rows, |column| column == 0),
        counted(block, "rank", "ranks"),
        counts.1,
        sizes.1,
    )
}

fn heaviest(cells: &Cells, last: i64, block: i64) -> String {
    let mut cells: Vec<_> = cells.iter().collect();
    cells.sort_by_key(|(_, traffic)| std::cmp::Reverse(**traffic));
    let ranks = |first: i64| match block {
        1 => first.to_string(),
        _ => format!("{first}-{}", first.saturating_add(block - 1).min(last)),
    };
    let row = |&(&(from, to), traffic): &(&(i64, i64), &Traffic)| {
        vec![bytes(traffic.bytes), count(traffic.count), format!("{} → {}", ranks(from), ranks(to))]
    };
    grid(&["bytes", "messages", "most between"], cells.iter().take(HEAVIEST).map(row).collect(), |column| {
        column < 2
    })
}

pub fn json(matrix: &Matrix) -> Value {
    let cell = |((from, to), Traffic { count, bytes })| json!({ "from": from, "to": to, "count": count, "bytes": bytes });
    let cells: Value = matrix.cells().into_iter().map(cell).collect();
    json!({ "total": matrix.total(), "block": matrix.block(), "matrix": cells })
}
