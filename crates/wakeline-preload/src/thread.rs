//! Each thread's state, and how a hook finds it.

use crate::hooks::waits;
use crate::image::{self, Arrival};
use crate::nest::Nest;
use crate::record::Lanes;
use crate::spool::Spool;
use crate::{arch, counters, runtimes, sys, tool};
use core::cell::Cell;
use core::ffi::c_void;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32};
use wakeline_spool::counters::occasion;
use wakeline_spool::record::{ImageStart, ThreadEnd, ThreadStart};
use wakeline_spool::{Owner, Ticks};

/// All zeros is a thread that has not been seen yet.
pub struct Thread {
    /// The inverse of the image's number while [`current`] need look no further.
    shortcut: Cell<u32>,
    /// Takes its place in a process that has tools, so that every hook there goes the slow way.
    detour: Cell<u32>,
    pub owner: Cell<Owner>,
    pub lanes: Lanes,
    /// The regions of `wakeline_begin`.
    pub markers: Nest,
    pub runtimes: runtimes::State,
    /// The last loaded object when this thread called `dlopen`, and whether that was with RTLD_DEEPBIND.
    pub load_after: Cell<(usize, bool)>,
    pub waits: waits::ThreadState,
    pub counters: counters::Kept,
    pub tools: tool::ThreadState,
    /// The address and size of memory that must last until an `exec` has been made.
    scratch: Cell<(usize, usize)>,
    /// A guest is a child that runs in our memory and with a thread's own thread-local storage.
    is_guest: Cell<bool>,
    /// The first block of [`crate::descriptors`], once it is known. That spares each call a page of memory.
    pub first_descriptors: Cell<usize>,
    /// It runs a tracer's code, so its calls are not the program's.
    is_tool: Cell<bool>,
    hosting: Cell<Hosting>,
    /// The first of a host's guests, or the next of a guest's fellows.
    guests: AtomicPtr<Thread>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Hosting {
    Nobody = 0,
    /// As with `vfork`: the host sleeps until its guest has gone.
    ExpectsOne,
    HadOne,
    /// As with `clone(CLONE_VM)`: guests run beside the host, for all we know for ever.
    Always,
}

/// The calling thread, or `None` if its process is not recorded.
#[inline(always)]
pub fn current() -> Option<&'static Thread> {
    // SAFETY: zeros are a valid `Thread`, and hooks use it only on its own thread.
    let thread = unsafe { &*arch::thread_storage() };
    if thread.shortcut.get() == !image::number().load(Relaxed) { Some(thread) } else { thread.find() }
}

/// The same, but `None` also where that would have to look further.
#[inline(always)]
pub fn by_shortcut() -> Option<&'static Thread> {
    // SAFETY: as in `current`.
    let thread = unsafe { &*arch::thread_storage() };
    (thread.shortcut.get() == !image::number().load(Relaxed)).then_some(thread)
}

/// As [`current`], but also a thread that hooks leave alone.
#[inline(always)]
pub fn current_or_tool() -> Option<&'static Thread> {
    // SAFETY: as in `current`.
    current().or_else(|| Some(unsafe { &*arch::thread_storage() }).filter(|thread| thread.is_tool.get()))
}

impl Thread {
    pub fn become_tool(&self) {
        self.is_tool.set(true);
        self.forget_way();
    }

    /// Runs a tool's code in a process that has tools, where the program can tell no more than the time it takes.
    pub fn as_tool<T>(&self, work: impl FnOnce() -> T) -> T {
        unsafe extern "C" {
            safe fn pthread_setcancelstate(state: i32, before: &mut i32) -> i32;
        }
        const CANCEL_DISABLE: i32 = 1;
        sys::without_signals(|| {
            let (errno, detour, mut cancels) = (*sys::errno(), self.detour.take(), 0);
            pthread_setcancelstate(CANCEL_DISABLE, &mut cancels);
            self.is_tool.set(true);
            let result = work();
            self.is_tool.set(false);
            self.detour.set(detour);
            pthread_setcancelstate(cancels, &mut 0);
            *sys::errno() = errno;
            result
        })
    }

    fn remember_way(&self, image: u32) {
        if tool::are_wanted(self) { &self.detour } else { &self.shortcut }.set(!image);
    }

    fn forget_way(&self) {
        self.shortcut.set(0);
        self.detour.set(0);
    }

    #[inline(always)]
    pub fn spool(&self) -> &'static Spool {
        // SAFETY: a `Thread` is handed out only in an attached image.
        unsafe { image::spool() }
    }

    #[inline(always)]
    pub fn now(&self) -> Ticks {
        self.spool().now()
    }

    /// A guest must not change what the host knows of its own descriptors.
    #[inline(always)]
    pub fn is_guest(&self) -> bool {
        self.is_guest.get()
    }

    /// Until further notice, each hook on this thread's storage asks the kernel who is calling.
    pub fn expect_guests(&self, hosting: Hosting) {
        if self.hosting.get() != Hosting::Always {
            self.hosting.set(hosting);
        }
        self.forget_way();
    }

    /// Memory that lasts until the next call of this, or until this guest has gone.
    pub fn replace_scratch(&self, bytes: usize) -> Option<usize> {
        let (old, old_bytes) = self.scratch.take();
        if old != 0 {
            // SAFETY: the call that used it has returned.
            unsafe { sys::release(old, old_bytes) };
        }
        let address = (bytes > 0).then(|| sys::allocate(bytes)).flatten()?;
        self.scratch.set((address, bytes));
        Some(address)
    }

    #[cold]
    fn find(&'static self) -> Option<&'static Self> {
        if self.detour.get() == !image::number().load(Relaxed) {
            return Some(self);
        }
        if image::is_off() || self.is_tool.get() {
            return None;
        }
        let owner = self.owner.get();
        if owner.image == 0 || owner.image != image::number().load(Relaxed) {
            return sys::without_signals(|| self.arrive());
        }
        let tid = sys::tid();
        if tid != owner.tid {
            return sys::without_signals(|| self.guest(tid));
        }
        if self.hosting.get() == Hosting::HadOne {
            sys::without_signals(|| self.dismiss_guests());
        }
        Some(self)
    }

    /// The thread's first hook, or its first since it forked.
    fn arrive(&'static self) -> Option<&'static Self> {
        let arrival = image::identify()?;
        let image = image::number().load(Relaxed);
        if self.owner.get().image != image {
            self.lanes.forget_chunks();
            self.counters.forget();
            self.hosting.set(Hosting::Nobody);
            self.guests.store(core::ptr::null_mut(), Relaxed);
            self.remember_way(image);
            self.introduce(image, arrival);
            self.waits.start(self.owner.get().tid);
        }
        Some(self)
    }

    fn introduce(&self, image: u32, arrival: Arrival) {
        static THREADS: AtomicU32 = AtomicU32::new(0);
        static NAMESPACE: AtomicU32 = AtomicU32::new(0);
        let at = self.now();
        let namespace = match arrival {
            Arrival::Known => NAMESPACE.load(Relaxed),
            Arrival::New { .. } => sys::inode_of(c"/proc/self/ns/pid").unwrap_or(0) as u32,
        };
        if !self.is_guest() {
            NAMESPACE.store(namespace, Relaxed);
        }
        let (opener, rank_plus_one) =
            (image::OPENER.load(Relaxed), self.spool().rank.map_or(0, |rank| rank.wrapping_add(1)));
        let thread = THREADS.fetch_add(1, Relaxed);
        self.owner.set(Owner {
            image,
            thread,
            pid: sys::pid(),
            tid: sys::tid(),
            lane: 0,
            sequence: 0,
            opener,
            namespace,
            rank_plus_one,
        });
        if let Arrival::New { forked_from } = arrival {
            self.append_detail(&ImageStart { parent_pid: sys::parent_pid(), forked_from, at }, &[]);
        }
        self.append_detail(&ThreadStart { at }, sys::thread_name(&mut [0; 16]));
        let is_exec = matches!(arrival, Arrival::New { forked_from: 0 });
        counters::start(self, if is_exec { occasion::EXEC } else { occasion::NEW_THREAD });
    }

    fn guest(&self, tid: u32) -> Option<&'static Self> {
        if self.hosting.get() != Hosting::Always {
            self.hosting.set(Hosting::HadOne);
        }
        let mut next = self.guests.load(Acquire);
        // SAFETY: guests are freed only by their host, when all of them have gone.
        while let Some(guest) = unsafe { next.as_ref() } {
            if guest.owner.get().tid == tid {
                return Some(guest);
            }
            next = guest.guests.load(Relaxed);
        }
        let host = self.owner.get();
        let is_thread = sys::pid() == host.pid;
        if !is_thread && !self.spool().follows_children() {
            return None;
        }
        let address = sys::allocate(size_of::<Self>())? as *mut Self;
        // SAFETY: zeros are a valid `Thread`.
        let guest = unsafe { &*address };
        guest.is_guest.set(true);
        if is_thread {
            guest.introduce(host.image, Arrival::Known);
        } else {
            guest.introduce(self.spool().next_image(), Arrival::New { forked_from: host.image });
        }
        let _ = self.guests.fetch_update(Release, Relaxed, |first| {
            guest.guests.store(first, Relaxed);
            Some(address)
        });
        Some(guest)
    }

    fn dismiss_guests(&self) {
        let mut next = self.guests.swap(core::ptr::null_mut(), Acquire);
        // SAFETY: the host runs again, so its guest has exited or has memory of its own.
        while let Some(guest) = unsafe { next.as_ref() } {
            guest.runtimes.release(guest);
            guest.close_lanes();
            guest.replace_scratch(0);
            let gone = core::mem::replace(&mut next, guest.guests.load(Relaxed));
            // SAFETY: it is off the list.
            unsafe { sys::release(gone as usize, size_of::<Self>()) };
        }
        self.hosting.set(Hosting::Nobody);
        self.remember_way(self.owner.get().image);
    }

    /// Has [`exiting`] called when this thread ends, or again if it is ending already.
    pub fn watch_exit(&self) {
        let key = EXIT_KEY.load(Relaxed);
        if key < KEYS_WITHOUT_MALLOC && !self.is_guest() {
            // SAFETY: the key is ours.
            unsafe { libc::pthread_setspecific(key, (self as *const Self).cast()) };
        }
    }
}

/// glibc allocates room for the values of later keys.
const KEYS_WITHOUT_MALLOC: u32 = 32;
static EXIT_KEY: AtomicU32 = AtomicU32::new(u32::MAX);

pub fn watch_exits() {
    // SAFETY: the pointer is valid, and a preloaded library is never unloaded.
    unsafe { libc::pthread_key_create(EXIT_KEY.as_ptr(), Some(exiting)) };
}

extern "C" fn exiting(_: *mut c_void) {
    if let Some(thread) = current_or_tool() {
        thread.markers.abandon(thread);
        thread.runtimes.release(thread);
        thread.waits.end();
        thread.tools.release();
        thread.append_detail(&ThreadEnd { at: thread.now() }, sys::thread_name(&mut [0; 16]));
        sys::without_signals(|| {
            thread.counters.release(thread.owner.get().tid);
            thread.close_lanes();
        });
    }
}
