//! What a thread waits for, other than a descriptor.

use super::definitions::key_of;
use super::mappings::{Place, shared_place};
use crate::arch::PAGE;
use crate::elf;
use crate::hash::{mix, slot_of};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use wakeline_spool::{NO_SLOT, ObjectKind, record};

#[derive(Clone, Copy)]
pub enum Object {
    Private {
        address: usize,
        is_condition: bool,
    },
    Shared(Place),
    Thread(u32),
    Process(u32),
    /// By a number that all of its members share.
    Communicator(u64),
    Window(u64),
}

/// A number for a communicator, from what all of its members know.
#[inline(always)]
pub fn identity_of(words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(1, |hash, word| {
        let product = mix(hash ^ word);
        product ^ product >> 29
    })
}

impl Object {
    /// Finding out whether memory is shared is slow, so the caller says whether it may be.
    pub fn at(address: usize, may_be_shared: bool) -> Self {
        let place = may_be_shared.then(|| shared_place(address)).flatten();
        place.map_or(Self::Private { address, is_condition: false }, Self::Shared)
    }

    pub fn as_condition(self) -> Self {
        if let Self::Private { address, .. } = self {
            Self::Private { address, is_condition: true }
        } else {
            self
        }
    }

    /// Its definition, unless it is global.
    #[inline(always)]
    pub(super) fn record(self) -> record::Object {
        let (kind, number, device, inode) = match self {
            Self::Private { address, .. } => (ObjectKind::Private, address as u64, 0, 0),
            Self::Shared(Place { device, inode, offset }) => (ObjectKind::Shared, offset, device, inode),
            Self::Thread(tid) => (ObjectKind::Thread, tid.into(), 0, 0),
            Self::Process(pid) => (ObjectKind::Process, pid.into(), 0, 0),
            Self::Communicator(identity) => (ObjectKind::Communicator, identity, 0, 0),
            Self::Window(identity) => (ObjectKind::Window, identity, 0, 0),
        };
        record::Object { slot: 0, kind, module: NO_SLOT, number, device, inode }
    }

    /// Stands for it in a chunk, and is above the serial of any file.
    #[inline(always)]
    pub(super) fn serial(self) -> u64 {
        if let Self::Communicator(hash) | Self::Window(hash) = self {
            return hash | 1 << 63;
        }
        let record::Object { kind, number, device, inode, .. } = self.record();
        let scope = key_of(inode as usize, (device << 8 | kind as u64) as usize);
        key_of(number as usize, scope as usize) >> 1 | 1 << 63
    }

    /// Its kind and address, if it is a variable of the program or of a library.
    pub(super) fn global(self) -> Option<(ObjectKind, usize)> {
        let Self::Private { address, is_condition } = self else { return None };
        let kind = if is_condition { ObjectKind::GlobalCondition } else { ObjectKind::Global };
        is_in_module(address).then_some((kind, address))
    }
}

/// Has a cache of its own: the heap's many pages would push the call sites out of the modules' cache.
#[inline]
pub fn is_in_module(address: usize) -> bool {
    /// A page's key, with the answer as its lowest bit.
    static PAGES: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];
    let key = key_of(address / PAGE, 0);
    let entry = &PAGES[slot_of(key, PAGES.len())];
    let mut known = entry.load(Relaxed);
    if known | 1 != key {
        known = key & !1 | u64::from(elf::Object::containing(address).is_some());
        entry.store(known, Relaxed);
    }
    known & 1 != 0
}
