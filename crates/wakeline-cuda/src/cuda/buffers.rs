//! Lends CUPTI the buffers that it fills with activity records, and accounts for what does not come back.

use super::abi::{CUPTI_ERROR_MAX_LIMIT_REACHED, CUPTI_SUCCESS};
use super::activity::Decoder;
use super::cupti::Cupti;
use super::overdue::{Overdue, RecordSizes};
use super::{report_loss, session};
use std::ptr;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, MutexGuard};
use wakeline_gpu::{errno, lock, spool};
use wakeline_spool::record::UNKNOWN;

/// Over a thousand records. Each change of buffer holds up the launching thread.
const BUFFER_BYTES: usize = 256 << 10;

/// After this many flushes, we read what a buffer holds so far.
const OVERDUE_FLUSHES: u32 = 3;

struct Loan {
    address: usize,
    flushes: u32,
    overdue: Overdue,
}

static LOANS: Mutex<Vec<Loan>> = Mutex::new(Vec::new());
/// Unlike a loan, it lasts until the records are in the spool.
static BUFFERS_OUT: AtomicI64 = AtomicI64::new(0);
/// CUPTI has one receiver of buffers, and does not tell it when another client takes its place.
static KERNELS_SINCE_LAST_BUFFER: AtomicI64 = AtomicI64::new(0);

fn loans() -> MutexGuard<'static, Vec<Loan>> {
    lock(&LOANS)
}

pub unsafe extern "C" fn lend(buffer: *mut *mut u8, bytes: *mut usize, max_records: *mut usize) {
    let _errno = errno::Preserved::new();
    // SAFETY: CUPTI passes places for the answers. Given no memory, it counts the records as dropped.
    unsafe {
        *buffer = libc::calloc(1, BUFFER_BYTES).cast();
        let is_lent = !(*buffer).is_null();
        *bytes = if is_lent { BUFFER_BYTES } else { 0 };
        *max_records = 0;
        if is_lent {
            BUFFERS_OUT.fetch_add(1, Relaxed);
            loans().push(Loan {
                address: (*buffer).expose_provenance(),
                flushes: 0,
                overdue: Overdue::default(),
            });
        }
    }
}

pub unsafe extern "C" fn take_back(context: usize, stream: u32, buffer: *mut u8, _: usize, filled: usize) {
    let _errno = errno::Preserved::new();
    let (Some(cupti), Some(recorder)) = (session::cupti(), spool::recorder()) else { return };
    if buffer.is_null() || session::is_inherited() {
        return;
    }
    let mut decoder = Decoder::new(recorder);
    let loan = loans().extract_if(.., |loan| loan.address == buffer.addr()).next();
    let taken = loan.map(|loan| loan.overdue.taken).unwrap_or_default();
    let (mut activity, mut untimed) = (ptr::null(), 0);
    // SAFETY: this is a buffer from `lend`, which is ours again, and CUPTI finds whole records in it.
    unsafe {
        let result = loop {
            match (cupti.next_record)(buffer, filled, &mut activity) {
                CUPTI_SUCCESS if taken.contains(&((activity.addr() - buffer.addr()) / 8)) => {}
                CUPTI_SUCCESS => untimed += i64::from(!decoder.record(activity)),
                result => break result,
            }
        };
        if filled > 0 && result != CUPTI_ERROR_MAX_LIMIT_REACHED {
            report_loss(
                UNKNOWN,
                &format!("CUPTI could not read its own buffer: {}", cupti.base.describe(result)),
            );
        }
        libc::free(buffer.cast());
        report_dropped(cupti, context, stream);
    }
    report_loss(untimed, "the work had not finished when recording ended, or CUPTI could not time it");
    KERNELS_SINCE_LAST_BUFFER.store(0, Relaxed);
    BUFFERS_OUT.fetch_sub(1, Release);
}

/// Call after each flush.
pub fn read_overdue(sizes: &RecordSizes) {
    let Some(mut decoder) = spool::recorder().map(Decoder::new) else { return };
    for loan in loans().iter_mut() {
        loan.flushes = loan.flushes.saturating_add(1);
        if loan.flushes >= OVERDUE_FLUSHES {
            let buffer = ptr::with_exposed_provenance::<u64>(loan.address);
            // SAFETY: the buffer is not freed while it is among the loans. CUPTI may be writing to it.
            let words = (0..BUFFER_BYTES / 8).map(|word| unsafe { buffer.add(word).read_volatile() });
            loan.overdue.look(words.collect(), sizes, &mut decoder);
        }
    }
}

pub fn are_all_back() -> bool {
    BUFFERS_OUT.load(Acquire) <= 0
}

pub fn expect_kernel() {
    KERNELS_SINCE_LAST_BUFFER.fetch_add(1, Relaxed);
}

pub fn expect_one_kernel_less() {
    KERNELS_SINCE_LAST_BUFFER.fetch_sub(1, Relaxed);
}

/// Call after the last flush.
pub fn report_missing(cupti: &Cupti) {
    // SAFETY: no context stands for the whole process.
    unsafe { report_dropped(cupti, 0, 0) };
    report_loss(
        KERNELS_SINCE_LAST_BUFFER.load(Relaxed).max(0),
        "CUPTI gave no records for the last kernel launches: another profiler took them",
    );
}

unsafe fn report_dropped(cupti: &Cupti, context: usize, stream: u32) {
    let mut dropped = 0;
    // SAFETY: the caller passes no context, or one from CUPTI.
    unsafe { (cupti.dropped_records)(context, stream, &mut dropped) };
    report_loss(dropped as i64, "CUPTI ran out of buffer space");
}
