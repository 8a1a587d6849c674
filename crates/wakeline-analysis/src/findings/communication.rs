//! The time that messages take once all parties are there, and in which nothing is computed.

use super::blame::heaviest;
use super::{Cause, Finding, FindingKind, Inquiry};

pub(super) fn exposed(inquiry: &Inquiry) -> Vec<Finding> {
    let graph = inquiry.graph;
    let wait = |place: usize| &graph.pauses[place].wait;
    let transfer = |place: usize| {
        let ready = graph.release(&graph.pauses[place]).map_or(wait(place).start, |source| source.at);
        ready.min(wait(place).end)..wait(place).end
    };
    let length = |place: usize| transfer(place).end - transfer(place).start;
    let places: Vec<_> =
        (0..graph.pauses.len()).filter(|&place| wait(place).need.is_communication()).collect();
    let Some((slowest, transfer_ns)) =
        heaviest(places.iter().map(|&place| (wait(place).actor, length(place) as f64)))
    else {
        return Vec::new();
    };
    if !inquiry.may_matter(transfer_ns as i64) {
        return Vec::new();
    }
    let own = || places.iter().copied().filter(|&place| wait(place).actor == slowest);
    let call = heaviest(own().map(|place| (wait(place).call, length(place) as f64)));
    let cause = Cause::Exposed {
        call: call.and_then(|call| inquiry.text(call.0)),
        calls: inquiry.whole(own().count() as i64),
        bytes: inquiry.whole(own().map(|place| i64::from(wait(place).bytes)).sum()),
        transfer_ns: inquiry.whole(transfer_ns as i64),
        slowest: inquiry.party(slowest),
    };
    vec![Finding {
        kind: FindingKind::ExposedCommunication,
        saving_ns: inquiry.saving(|fix| places.iter().for_each(|&place| fix.remove_lag(place))),
        culprit: inquiry.blame_sites(places.iter().map(|&place| (wait(place).site, length(place)))).site,
        cause,
        examples: inquiry.examples(places.iter().map(|&place| (wait(place).actor, transfer(place)))),
    }]
}
