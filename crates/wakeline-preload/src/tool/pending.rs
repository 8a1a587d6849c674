//! Regions and GPU calls. They have no frame of ours from entry to exit, so their thread keeps a list.

use super::callbacks::{Event, Name, Visit};
use crate::sys;
use crate::thread::{self, Thread};
use core::cell::Cell;
use wakeline_spool::record::{RegionBegin, RegionEnd};
use wakeline_spool::tool::*;
use wakeline_spool::{Channel, Source};

const MAX_OPEN: usize = 256;
const LIST_BYTES: usize = MAX_OPEN * size_of::<Open>();

#[derive(Clone, Copy, PartialEq)]
enum Key {
    Region { source: Source, domain: u16, depth: u16 },
    GpuCall,
}

#[derive(Clone, Copy)]
struct Open {
    key: Key,
    visit: Visit,
    /// The end of a region has none of its own.
    name: Name,
}

/// It starts as zeros.
pub struct ThreadState {
    list: Cell<*mut Open>,
    open: Cell<u32>,
    gpu_depth: Cell<u32>,
}

impl ThreadState {
    /// For a thread that is ending.
    pub fn release(&self) {
        self.open.set(0);
        let list = self.list.replace(core::ptr::null_mut());
        if !list.is_null() {
            // SAFETY: it is ours, and now empty.
            unsafe { sys::release(list as usize, LIST_BYTES) };
        }
    }
}

fn watched_thread() -> Option<&'static Thread> {
    thread::current().filter(|thread| super::are_wanted(thread) && !thread.is_guest())
}

fn begin(thread: &Thread, key: Key, event: &Event) {
    let (state, mut visit) = (&thread.tools, Visit::choose(event));
    if !visit.is_wanted() {
        return;
    }
    thread.as_tool(|| {
        if state.list.get().is_null() {
            state.list.set(sys::allocate(LIST_BYTES).unwrap_or(0) as _);
        }
        let open = state.open.get() as usize;
        if open < MAX_OPEN && !state.list.get().is_null() {
            visit.tell(event);
            // SAFETY: the list has room, and signals are blocked.
            unsafe { state.list.get().add(open).write(Open { key, visit, name: Name::of(event.name) }) };
            state.open.set(open as u32 + 1);
        }
    });
}

fn end(thread: &Thread, key: Key, event: Event) {
    let state = &thread.tools;
    let find = || {
        // SAFETY: that many have been written.
        (0..state.open.get() as usize).rfind(|place| unsafe { (*state.list.get().add(*place)).key } == key)
    };
    if find().is_none() {
        return;
    }
    thread.as_tool(|| {
        // Again, now that no signal handler can come between.
        let Some(place) = find() else { return };
        state.open.set(state.open.get() - 1);
        // SAFETY: it and those that close the gap are in the list.
        let Open { mut visit, name, .. } = unsafe {
            let entry = state.list.get().add(place);
            let open = entry.read();
            entry.copy_from(entry.add(1), state.open.get() as usize - place);
            open
        };
        visit.tell(&Event { name: name.bytes(), ..event });
    });
}

fn region_event(source: Source, phase: u32, name: &[u8]) -> Event<'_> {
    Event {
        domain: DOMAIN_REGION,
        phase,
        api: source.name(),
        op: "",
        name,
        caller: 0,
        layout: LAYOUT_NONE,
        arguments: core::ptr::null(),
        result: None,
    }
}

pub fn region_begins(&RegionBegin { source, domain, depth, .. }: &RegionBegin, name: &[u8]) {
    if let Some(thread) = watched_thread() {
        begin(thread, Key::Region { source, domain, depth }, &region_event(source, PHASE_ENTER, name));
    }
}

pub fn region_ends(&RegionEnd { source, domain, depth, .. }: &RegionEnd) {
    if let Some(thread) = watched_thread() {
        end(thread, Key::Region { source, domain, depth }, region_event(source, PHASE_EXIT, &[]));
    }
}

/// Only the program's own call has callbacks, and not those that the runtime makes for it.
pub extern "C" fn tell_of_gpu_call(&GpuCall { function, is_entry, layout, arguments, result }: &GpuCall) {
    let Some(thread) = watched_thread() else { return };
    let event = |phase| Event { layout, arguments, result, ..Event::of(function, phase) };
    let depth = &thread.tools.gpu_depth;
    if is_entry {
        if depth.replace(depth.get() + 1) == 0 && thread.spool().records(Channel::Gpu) {
            begin(thread, Key::GpuCall, &event(PHASE_ENTER));
        }
    } else if depth.replace(depth.get().saturating_sub(1)) == 1 {
        end(thread, Key::GpuCall, event(PHASE_EXIT));
    }
}
