//! Non-blocking receives, whose rows wait for their real source and size.

use super::slots::{CallSite, Envelope};
use super::thread::{Outcome, known, push_call};
use crate::output::Rows;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use wakeline_spool::record::Delivery;
use wakeline_trace::Text;
use wakeline_trace::tables::Origin;

/// Past this, the waiting rows are written with what was asked for.
const MAX_WAITING: usize = 1 << 17;

#[derive(Serialize, Deserialize)]
pub struct Posted {
    pub site: Box<CallSite>,
    pub object: Text,
    pub outcome: Outcome,
}

/// An envelope and a size.
type Delivered = (Envelope, i64);

impl Posted {
    fn push(&self, rows: &mut Rows, origin: &Origin) {
        push_call(rows, origin, &self.site, &self.object, self.outcome);
    }

    fn push_with(mut self, (envelope, bytes): Delivered, rows: &mut Rows, origin: &Origin) {
        **self.site.envelope.get_or_insert_default() = envelope;
        self.outcome.bytes = bytes;
        self.push(rows, origin);
    }
}

/// By correlation. One thread may post what another completes, and chunks are read in any order.
#[derive(Default, Serialize, Deserialize)]
pub struct Receives {
    posted: HashMap<i64, Posted>,
    delivered: HashMap<i64, Delivered>,
}

impl Receives {
    pub fn post(&mut self, receive: Posted, rows: &mut Rows, origin: &Origin) {
        let correlation = receive.outcome.position;
        if let Some(delivered) = self.delivered.remove(&correlation) {
            return receive.push_with(delivered, rows, origin);
        }
        if self.posted.len() == MAX_WAITING {
            self.push_rows(rows, origin);
            self.posted.clear();
        }
        self.posted.insert(correlation, receive);
    }

    pub fn deliver(&mut self, delivery: &Delivery, rows: &mut Rows, origin: &Origin) {
        let Delivery { correlation, address, sequence, bytes } = *delivery;
        let (peer, tag) = (known(address.peer.into()), known(address.tag.into()));
        let delivered = (Envelope { peer, tag, sequence: known(sequence) }, bytes);
        if let Some(receive) = self.posted.remove(&correlation) {
            return receive.push_with(delivered, rows, origin);
        }
        if self.delivered.len() == MAX_WAITING {
            self.delivered.clear();
        }
        self.delivered.insert(correlation, delivered);
    }

    pub fn push_rows(&self, rows: &mut Rows, origin: &Origin) {
        self.posted.values().for_each(|receive| receive.push(rows, origin));
    }
}
