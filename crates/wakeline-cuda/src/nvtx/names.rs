//! Domains, registered strings, categories and thread names.
//!
//! Equal names share one handle. So all copies of NVTX in a process agree on a domain, and a program that
//! registers a string for every range does not grow.

use super::shelf::Shelf;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use wakeline_gpu::label::JsonString;
use wakeline_gpu::spool;
use wakeline_spool::plugin::Loss;
use wakeline_spool::record::ThreadName;

pub struct Domain {
    number: u32,
    name: Box<[u8]>,
    pub name_as_json: String,
}

pub struct Registered {
    pub text: Box<[u8]>,
}

struct Category {
    domain_and_id: (u32, u32),
    name: AtomicPtr<Registered>,
}

static DOMAINS: Shelf<Domain, 64> = Shelf::new();
static STRINGS: Shelf<Registered, 4096> = Shelf::new();
static CATEGORIES: Shelf<Category, 256> = Shelf::new();

/// The default domain is number zero.
pub fn number_of(domain: Option<&Domain>) -> u32 {
    domain.map_or(0, |domain| domain.number)
}

pub fn domain(name: &[u8]) -> &'static Domain {
    static NEXT_NUMBER: AtomicU32 = AtomicU32::new(1);
    let create = || Domain {
        number: NEXT_NUMBER.fetch_add(1, Ordering::Relaxed),
        name: name.into(),
        name_as_json: JsonString(name).to_string(),
    };
    DOMAINS.find_or_add(name, |known| *known.name == *name, create)
}

pub fn register(text: &[u8]) -> &'static Registered {
    STRINGS.find_or_add(text, |known| *known.text == *text, || Registered { text: text.into() })
}

pub fn name_category(domain: Option<&Domain>, id: u32, name: &[u8]) {
    let key = (number_of(domain), id);
    let create = || Category { domain_and_id: key, name: AtomicPtr::default() };
    let category = CATEGORIES.find_or_add(key, |known| known.domain_and_id == key, create);
    category.name.store(ptr::from_ref(register(name)).cast_mut(), Ordering::Release);
}

pub fn category(domain: Option<&Domain>, id: u32) -> Option<&'static [u8]> {
    let key = (number_of(domain), id);
    let category = CATEGORIES.candidates(key).find(|known| known.domain_and_id == key)?;
    // SAFETY: it is null, or came from a static reference.
    unsafe { category.name.load(Ordering::Acquire).as_ref() }.map(|name| &*name.text)
}

pub fn name_thread(id: u32, name: &[u8]) {
    // NVTX asks for a kernel thread id, but programs often pass `pthread_self()`.
    // SAFETY: neither call can fail.
    let tid = unsafe {
        if id == libc::pthread_self() as u32 { libc::syscall(libc::SYS_gettid) as u32 } else { id }
    };
    if let Some(recorder) = spool::recorder() {
        recorder.append(&ThreadName { tid, at: (recorder.now)() }, name, Loss::Detail);
    }
}
