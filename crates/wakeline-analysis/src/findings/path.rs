//! The critical path, and what tracing added to it.

use super::{Inquiry, Stint};
use crate::graph::{ActorId, Leg};
use foldhash::HashMap;

/// A leg that is shorter than this share of the job is drawn as part of the one before.
const MOST_LEGS: i64 = 4000;

pub(super) fn critical(inquiry: &Inquiry) -> (Vec<Stint>, i64) {
    let graph = inquiry.graph;
    let shortest = inquiry.wall_ns / MOST_LEGS;
    let (mut legs, mut on_path) = (Vec::<Leg>::new(), HashMap::<ActorId, i64>::default());
    for setter in inquiry.pace_setters.iter().rev() {
        graph.follow(setter.actor, setter.span.clone(), |leg| {
            *on_path.entry(leg.actor).or_default() += if leg.pause.is_none() { leg.length() } else { 0 };
            match legs.last_mut().filter(|later| later.span.start == leg.span.end) {
                Some(later) if later.actor == leg.actor || later.length() < shortest => {
                    later.actor = if leg.length() > later.length() { leg.actor } else { later.actor };
                    later.span.start = leg.span.start;
                }
                _ => legs.push(leg),
            }
        });
    }
    let overhead = on_path.into_iter().map(|(id, ns)| {
        let share = ns as f64 / graph.own_ns(id, graph.extent_of(id)).max(ns).max(1) as f64;
        (graph.actor(id).overhead_ns as f64 * share) as i64
    });
    (legs.into_iter().rev().map(|leg| inquiry.stint(leg.actor, leg.span)).collect(), overhead.sum())
}
