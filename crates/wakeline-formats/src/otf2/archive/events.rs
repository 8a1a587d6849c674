//! The events of a location.

use super::{Archive, Location, Outcome};
use crate::Result;
use crate::otf2::abi::{self, UNDEFINED};

#[derive(Clone, Copy)]
pub struct Message {
    pub peer: u32,
    pub communicator: u32,
    pub tag: u32,
    pub bytes: u64,
}

#[derive(Clone, Copy)]
pub struct Collective {
    pub operation: u8,
    pub communicator: u32,
    pub root: Option<u32>,
    pub bytes: u64,
}

/// The `u64` of a non-blocking operation is its request.
#[derive(Clone, Copy)]
pub enum Event {
    Enter(u32),
    Leave(u32),
    Send(Message),
    Isend(Message, u64),
    IsendComplete(u64),
    Receive(Message),
    IreceiveRequest(u64),
    Ireceive(Message, u64),
    CollectiveBegin,
    CollectiveEnd(Collective),
    CollectiveRequest(u64),
    CollectiveComplete(Collective, u64),
    Metric(u32, f64),
}

impl Archive {
    pub fn write(&mut self, location: &Location, time_ns: i64, event: Event) -> Result<()> {
        let (to, list, time) = (location.writer, self.attribute_list, time_ns.max(0) as u64);
        let times = self.times.get_or_insert(time..time);
        *times = times.start.min(time)..times.end.max(time);
        match event {
            Event::Enter(region) => call!(self.EvtWriter_Enter(to, list, time, region)),
            Event::Leave(region) => call!(self.EvtWriter_Leave(to, list, time, region)),
            Event::Send(Message { peer, communicator, tag, bytes }) => {
                call!(self.EvtWriter_MpiSend(to, list, time, peer, communicator, tag, bytes))
            }
            Event::Isend(Message { peer, communicator, tag, bytes }, request) => {
                call!(self.EvtWriter_MpiIsend(to, list, time, peer, communicator, tag, bytes, request))
            }
            Event::IsendComplete(request) => call!(self.EvtWriter_MpiIsendComplete(to, list, time, request)),
            Event::Receive(Message { peer, communicator, tag, bytes }) => {
                call!(self.EvtWriter_MpiRecv(to, list, time, peer, communicator, tag, bytes))
            }
            Event::IreceiveRequest(request) => call!(self.EvtWriter_MpiIrecvRequest(to, list, time, request)),
            Event::Ireceive(Message { peer, communicator, tag, bytes }, request) => {
                call!(self.EvtWriter_MpiIrecv(to, list, time, peer, communicator, tag, bytes, request))
            }
            Event::CollectiveBegin => call!(self.EvtWriter_MpiCollectiveBegin(to, list, time)),
            Event::CollectiveEnd(Collective { operation, communicator, root, bytes }) => {
                let root = root.unwrap_or(UNDEFINED);
                call!(self.EvtWriter_MpiCollectiveEnd(
                    to,
                    list,
                    time,
                    operation,
                    communicator,
                    root,
                    bytes,
                    0
                ))
            }
            Event::CollectiveRequest(request) => {
                call!(self.EvtWriter_NonBlockingCollectiveRequest(to, list, time, request))
            }
            Event::CollectiveComplete(Collective { operation, communicator, root, bytes }, request) => {
                let root = root.unwrap_or(UNDEFINED);
                call!(self.EvtWriter_NonBlockingCollectiveComplete(
                    to,
                    list,
                    time,
                    operation,
                    communicator,
                    root,
                    bytes,
                    0,
                    request
                ))
            }
            Event::Metric(metric, value) => {
                call!(self.EvtWriter_Metric(to, list, time, metric, 1, &abi::TYPE_DOUBLE, &value))
            }
        }
        .map(drop)
    }
}
