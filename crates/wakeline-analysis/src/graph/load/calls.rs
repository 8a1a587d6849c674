//! What each row of `calls` waits for, and whose wait it may end.

use super::{Batch, Loader, Meanings, ORIGIN, SITE, cost};
use crate::graph::keys::{self, Flow};
use crate::graph::timeline::{Alias, Need, Signal, Wait};
use wakeline_trace::messages::{message_id, mix, text_id};
use wakeline_trace::read::Rows;
use wakeline_trace::waits::GIL;
use wakeline_trace::{Result, Table};

/// A send or a copy that is over sooner has waited for nobody.
const LEAST_BLOCKED_NS: i64 = 20_000;

/// One row, and the keys that its object can have.
struct Call<'a> {
    api: &'a str,
    op: &'a str,
    name: &'a str,
    object: &'a str,
    /// Of the object's text alone.
    object_id: u64,
    /// Of the object, within its process or its host.
    local_key: u64,
    host: i64,
    request: Option<u64>,
    message: Option<u64>,
    sequence: Option<i64>,
    is_long: bool,
}

#[derive(Default)]
struct Roles {
    waits: Option<(Need, u64)>,
    signals: Option<u64>,
    /// Its request will wait for this.
    promises: Option<(Need, u64)>,
}

impl Roles {
    fn waits(need: Need, key: u64) -> Self {
        Self { waits: Some((need, key)), ..Self::default() }
    }

    fn signals(key: u64) -> Self {
        Self { signals: Some(key), ..Self::default() }
    }

    fn meets(need: Need, key: u64) -> Self {
        Self { signals: Some(key), ..Self::waits(need, key) }
    }
}

impl Call<'_> {
    fn roles(&self) -> Roles {
        match (self.api, self.op) {
            ("mpi", _) => self.in_mpi(),
            ("nccl", "collective") => {
                Roles { promises: self.round().map(|key| (Need::Collective, key)), ..Roles::default() }
            }
            ("cuda" | "hip" | "hsa", "launch") => {
                let may_block = self.is_long && self.name.contains("Memcpy");
                let waits = self.request.filter(|_| may_block).map(|key| (Need::Copy, key));
                Roles { waits, signals: self.request, promises: None }
            }
            ("cuda" | "hip" | "hsa", "wait") => Roles::waits(Need::Device, 0),
            ("openmp", "wait") => match self.request {
                Some(key) if self.name.ends_with("barrier") => Roles::meets(Need::Barrier, key),
                _ if self.object.is_empty() => Roles::waits(Need::Runtime, 0),
                // It has no row for the holder, but the last to get the lock must have been that.
                _ => Roles::waits(Need::Lock, self.local_key),
            },
            // Those of the GIL's inner mutex say nothing of who has it.
            (_, "hold") if self.object == GIL => Roles::default(),
            (_, "wake") if self.name == "connect" => {
                Roles::signals(keys::flowing(keys::connections(self.host), Flow::Written))
            }
            (_, "hold" | "wake") => Roles::signals(self.local_key),
            (_, "wait") => self.in_libc(),
            _ => Roles::default(),
        }
    }

    fn round(&self) -> Option<u64> {
        self.sequence.map(|sequence| mix(self.object_id, sequence))
    }

    fn in_mpi(&self) -> Roles {
        let (need, key, signals) = match (self.op, self.message, self.round()) {
            ("send", Some(key), _) => (Need::Receiver, keys::flowing(key, Flow::Read), key),
            ("receive", Some(key), _) => (Need::Message, key, keys::flowing(key, Flow::Read)),
            ("collective", _, Some(key)) => (Need::Collective, key, key),
            ("other", ..) if self.name == "MPI_Finalize" => {
                return Roles::meets(Need::Barrier, text_id(self.name));
            }
            ("other", ..) => return Roles::waits(Need::Runtime, 0),
            ("wait", ..) => return Roles::waits(Need::Request, self.request.unwrap_or(0)),
            _ => return Roles::waits(Need::Request, 0),
        };
        let is_immediate = self.request.is_some();
        let waits = (!is_immediate && (self.is_long || need != Need::Receiver)).then_some((need, key));
        Roles { waits, signals: Some(signals), promises: is_immediate.then_some((need, key)) }
    }

    fn in_libc(&self) -> Roles {
        let numbered = |prefix| self.object.strip_prefix(prefix).and_then(|number: &str| number.parse().ok());
        let has = |parts: &[&str]| parts.iter().any(|part| self.name.contains(part));
        let need = match () {
            _ if self.object == GIL => Need::Gil,
            _ if has(&["barrier"]) => {
                return Roles::meets(Need::Barrier, mix(self.local_key, self.sequence.unwrap_or(-1)));
            }
            _ if has(&["join"]) => return Roles::waits(Need::Thread, numbered("thread:").unwrap_or(0)),
            _ if self.name.starts_with("wait") => {
                return Roles::waits(Need::Child, numbered("pid:").unwrap_or(0));
            }
            _ if has(&["cond_", "cnd_"]) => Need::Condition,
            _ if has(&["sem_", "futex"]) => Need::Semaphore,
            _ if has(&["poll", "select", "pause", "sig"]) => Need::Readiness,
            _ if has(&["accept"]) => Need::Data,
            _ if has(&["sleep"]) => Need::Sleep,
            _ => Need::Lock,
        };
        Roles::waits(need, if self.object.is_empty() { 0 } else { self.local_key })
    }
}

impl Loader<'_> {
    pub(super) fn calls(&mut self) -> Result<()> {
        let span: &[&str] = &["start_ns", "dur_ns", "finished", "count", "api", "name", "op", "object"];
        let details: &[&str] = &["peer", "tag", "sequence", "bytes", "correlation"];
        self.read(Table::Calls, &[ORIGIN, SITE, span, details], Self::add_calls)
    }

    fn add_calls(&mut self, rows: &Rows) {
        let mut batch = Batch::new(rows);
        let [apis, ops, names, objects] = ["api", "op", "name", "object"].map(|name| rows.texts(name));
        let [ranks, counts, peers, tags, sequences, bytes, correlations] =
            ["rank", "count", "peer", "tag", "sequence", "bytes", "correlation"]
                .map(|name| rows.integers(name));
        let finished = rows.booleans("finished");
        let (mut hosts, mut object_ids) = (Meanings::of(rows, "host"), Meanings::of(rows, "object"));
        let (mut name_texts, mut object_texts) = (Meanings::of(rows, "name"), Meanings::of(rows, "object"));
        let mut costs = Meanings::of(rows, "op");
        for row in rows.indices() {
            let Some((start, end)) = batch.span(row) else { continue };
            let (actor, count) = (batch.thread(self, row), counts.get(row).unwrap_or(1));
            let is_long = end - start >= LEAST_BLOCKED_NS;
            let cost = costs.get(row, |op| if op == Some("launch") { cost::LAUNCH } else { cost::CALL });
            self.saw(
                actor,
                start,
                end,
                cost.saturating_mul(count).saturating_add(cost::SWITCH * i64::from(is_long)),
            );
            let is_finished = finished(row);
            if is_finished && !self.timeline.windows.touches(start, end) {
                continue;
            }

            let [api, op, name, object] =
                [apis, ops, names, objects].map(|texts| texts.get(row).unwrap_or_default());
            let (object_id, is_of_host) =
                object_ids.get(row, |_| (text_id(object), keys::is_shared_on_host(object)));
            let (host, process) = (hosts.get(row, keys::host), batch.processes.get(row).unwrap_or(0));
            let message = || {
                let (own, peer) = (ranks.get(row)?, peers.get(row)?);
                let (sender, receiver) = if op == "send" { (own, peer) } else { (peer, own) };
                Some(message_id(object_id, sender, receiver, tags.get(row)?, sequences.get(row)?))
            };
            let call = Call {
                api,
                op,
                name,
                object,
                object_id,
                local_key: mix(object_id, if is_of_host { host } else { process }),
                host,
                request: correlations.get(row).map(|correlation| keys::request(process, correlation)),
                message: message(),
                sequence: sequences.get(row),
                is_long,
            };
            let Roles { waits, signals, promises } = call.roles();
            if let Some(key) = signals {
                let (at, is_held) = if op == "hold" { (end, !is_finished) } else { (start, false) };
                self.timeline.signals.push(Signal { key, at, actor, is_held });
            }
            if let Some((need, key)) = promises {
                let request = call.request.filter(|_| api == "mpi").unwrap_or(keys::NEXT_NCCL_KERNEL);
                self.timeline.aliases.push(Alias { request, key, need, actor, start, end });
            }
            if let Some((need, key)) = waits {
                let wait = Wait {
                    actor,
                    start,
                    end,
                    need,
                    key,
                    site: batch.site(self, row),
                    call: name_texts.get(row, |name| self.text(name)),
                    object: object_texts.get(row, |object| self.text(object)),
                    peer: peers.get(row).and_then(|peer| peer.try_into().ok()).unwrap_or(-1),
                    bytes: bytes.get(row).unwrap_or(0).clamp(0, u32::MAX.into()) as u32,
                    is_finished,
                    is_folded: count > 1,
                };
                self.timeline.waits.push(wait);
            }
        }
    }
}
