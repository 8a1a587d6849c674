//! Arrows from each send to the moment at which its message had arrived.
//!
//! An arrow cannot end on the receive itself, which may have begun before the send: Perfetto would
//! draw it backwards. So it ends on an instant at the end of the call that completed the receive.

use super::Exporter;
use super::packets::{Flow, Slice};
use super::tracks::Place;
use crate::Result;
use crate::lanes::Placing;
use crate::spans::Further;
use foldhash::HashMap;
use wakeline_trace::messages::{message_id, text_id};
use wakeline_trace::read::Value;

/// Launches' flows have this bit clear.
const OF_MESSAGE: u64 = 1 << 63;

/// Non-blocking receives that have not completed yet, by process and correlation: their flow and sender.
pub type Posted = HashMap<(Option<i64>, i64), (u64, i64)>;

pub fn flow([object, sender, receiver, tag, sequence]: [Value; 5]) -> Option<u64> {
    let object = text_id(object.text()?);
    Some(
        message_id(object, sender.integer()?, receiver.integer()?, tag.integer()?, sequence.integer()?)
            | OF_MESSAGE,
    )
}

impl Exporter<'_> {
    /// Receives, and the waits that may complete them. Those before the window come too, since a
    /// receive posted there may end inside it.
    pub(super) fn arrivals(&self, number: i64) -> Further {
        Further {
            keys: format!(
                "start_ns + iif(op = 'receive' and correlation is not null, 0, ifnull(dur_ns, 0)), 0, op = 'wait', {number}, 2"
            ),
            columns: &[
                "host",
                "pid",
                "process",
                "tid",
                "correlation",
                "object",
                "peer",
                "rank",
                "tag",
                "sequence",
            ],
            from: format!(
                "calls where api = 'mpi' and finished and start_ns <= {}
                and (op = 'receive' and sequence is not null and coalesce(bytes, correlation) is not null
                    or op = 'wait' and correlation is not null)",
                self.window.to,
            ),
        }
    }

    pub(super) fn arrival(&mut self, row: &[Value], posted: &mut Posted) -> Result<()> {
        let &[time, _, is_wait, _, _, host, pid, image, tid, correlation, ref columns @ ..] = row else {
            unreachable!("the query has these columns")
        };
        let request = correlation.integer().map(|correlation| (image.integer(), correlation));
        let own = columns.first_chunk().copied().and_then(flow).zip(columns[1].integer());
        let arrived = match request {
            Some(request) if is_wait == Value::Integer(1) => posted.remove(&request),
            Some(request) => {
                posted.extend(own.map(|own| (request, own)));
                None
            }
            None => own,
        };
        let time_ns = time.integer().filter(|time_ns| (self.window.from..=self.window.to).contains(time_ns));
        let thread = self.tracks.process(host.text(), pid.integer()).zip(tid.integer());
        let (Some((flow, sender)), Some(start_ns), Some((process, tid))) = (arrived, time_ns, thread) else {
            return Ok(());
        };
        let instant = Slice {
            start_ns,
            dur_ns: 0,
            category: "message",
            name: "message arrived",
            flow: Some(Flow::Ends(flow)),
            arguments: &[("peer", Value::Integer(sender))],
        };
        let lanes = self.tracks.lanes(&mut self.packets, Place::Thread(process, tid))?;
        lanes.write(&mut self.packets, &instant, Placing::Nested)
    }
}
