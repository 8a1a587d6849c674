//! The critical path, and what tracing added to it.

use super::{Activity, Inquiry, Stint};
use crate::graph::{ActorId, Host, Leg};
use foldhash::HashMap;

/// A leg that is shorter than this share of the job is drawn as part of the one before.
const MOST_LEGS: i64 = 4000;
/// Threads that keep in step all lose what one does, and others share the loss.
const DELAYING_SHARE: f64 = 0.7;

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
    let overhead_ns = overhead.sum::<i64>() + taken_by_collector(inquiry);
    (legs.into_iter().rev().map(|leg| inquiry.stint(leg.actor, leg.span)).collect(), overhead_ns)
}

/// A collector costs the job nothing while its host has a CPU to spare.
fn taken_by_collector(inquiry: &Inquiry) -> i64 {
    let graph = inquiry.graph;
    let mut wanted = HashMap::<&str, i64>::default();
    for doing in graph.doings.iter().filter(|doing| doing.activity != Activity::Blocked) {
        let actor = graph.actor(doing.actor);
        *wanted.entry(&actor.party.host).or_default() += if actor.is_device() { 0 } else { doing.ns };
    }
    let taken = |host: &Host| {
        let cpus_wanted = *wanted.get(&*host.name)? as f64 / inquiry.wall_ns.max(1) as f64;
        let fullness = (cpus_wanted + 1.0 - f64::from(host.cpus?)).clamp(0.0, 1.0);
        Some((host.collector_cpu_ns as f64 * fullness * DELAYING_SHARE) as i64)
    };
    graph.hosts.iter().filter_map(taken).max().unwrap_or(0)
}
