//! This process's view of the spool's file.

use crate::arch;
use crate::elf::glibc_function;
use crate::sys::{self, syscall};
use core::ffi::CStr;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use wakeline_spool::plugin::Loss;
use wakeline_spool::{
    CHUNK_BYTES, CONTROL_BYTES, Channel, HEADER_BYTES, Header, MAGIC, MAX_CHUNKS, Now, Plan, Pool, Ticks,
    chunk_offset,
};

const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;
/// Linux 5.14 and later.
const MADV_POPULATE_WRITE: i32 = 23;

/// What must not change under us is copied out of the header.
pub struct Spool {
    pub header: &'static Header,
    pub pool: Pool<'static>,
    pub rank: Option<u32>,
    /// As in the plan, or none if this rank is not recorded.
    channels: u32,
    /// Counters are read or tools are called at their ends.
    pub observes_regions: bool,
    pub plan: Plan,
}

impl Spool {
    /// Maps the spool into `place`, which may be larger than the stack has room for, and takes a
    /// number for this image.
    pub fn open(path: &CStr, rank: Option<u32>, place: &mut MaybeUninit<Self>) -> Option<u32> {
        with_file(path, |fd| {
            // SAFETY: `magic` has room for the bytes asked for; the mapping is new, and once the
            // magic is right, it holds a header and the states for as long as the process lives.
            unsafe {
                let mut magic = 0u64;
                syscall!(SYS_pread64, fd, &raw mut magic, 8, 0).ok().filter(|_| magic == MAGIC)?;
                let control =
                    syscall!(SYS_mmap, 0, CONTROL_BYTES, READ_WRITE, libc::MAP_SHARED, fd, 0).ok()?;
                let header = &*(control as *const Header);
                let fields = place.as_mut_ptr();
                (&raw mut (*fields).plan).copy_from(&raw const header.plan, 1);
                let plan = &(*fields).plan;
                let states = core::slice::from_raw_parts(
                    (control + HEADER_BYTES) as _,
                    (plan.chunks as usize).min(MAX_CHUNKS),
                );
                (&raw mut (*fields).channels).write(if plan.records_rank(rank) { plan.channels } else { 0 });
                (&raw mut (*fields).observes_regions).write(plan.counts_regions | plan.tool_count != 0);
                (&raw mut (*fields).header).write(header);
                (&raw mut (*fields).pool).write(Pool(states));
                (&raw mut (*fields).rank).write(rank);
                let image = place.assume_init_ref().next_image();
                hold_presence_lock(fd, image);
                // The job's first look at the gate begins its schedule.
                header.gate.is_open(&Clock);
                Some(image)
            }
        })
    }

    pub fn next_image(&self) -> u32 {
        self.header.images.fetch_add(1, Relaxed).wrapping_add(1).clamp(1, u32::MAX - 1)
    }

    #[inline(always)]
    pub fn records(&self, channel: Channel) -> bool {
        self.is_enabled(channel) && self.header.gate.is_open(&Clock)
    }

    /// Whether it is recorded while the gate is open.
    #[inline(always)]
    pub fn is_enabled(&self, channel: Channel) -> bool {
        self.channels & channel.bits_needed() == channel.bits_needed()
    }

    pub fn records_our_rank(&self) -> bool {
        self.plan.records_rank(self.rank)
    }

    pub fn follows_children(&self) -> bool {
        self.plan.follows_children != 0
    }

    #[inline(always)]
    pub fn now(&self) -> Ticks {
        Ticks(if self.plan.counts_cycles != 0 { arch::cycles() } else { Clock.exact() })
    }

    #[cold]
    pub fn count_loss(&self, loss: Loss) {
        let counter = if loss == Loss::Event { &self.header.lost_events } else { &self.header.lost_details };
        counter.fetch_add(1, Relaxed);
    }

    /// Makes `window` show chunk `index`; if it is zero, makes one first.
    ///
    /// Copying the header's mapping and pointing the copy elsewhere needs no descriptor and no
    /// path, so it works at the descriptor limit, after `chroot` and after `setuid`.
    pub fn show_chunk(&self, window: &mut usize, index: usize, path: &CStr) -> Option<()> {
        let offset = chunk_offset(index) as usize;
        // SAFETY: only our own window is made or replaced.
        unsafe {
            if *window == 0 {
                *window =
                    syscall!(SYS_mremap, self.header as *const Header, 0, CHUNK_BYTES, libc::MREMAP_MAYMOVE)
                        .unwrap_or(0);
            }
            if *window != 0
                && syscall!(
                    SYS_remap_file_pages,
                    *window,
                    CHUNK_BYTES,
                    0,
                    offset / arch::page_size(),
                    libc::MAP_NONBLOCK
                )
                .is_ok()
            {
                return Some(());
            }
            // Sandboxes and Valgrind refuse one or the other.
            let flags = libc::MAP_SHARED | if *window == 0 { 0 } else { libc::MAP_FIXED };
            *window = with_file(path, |fd| {
                syscall!(SYS_mmap, *window, CHUNK_BYTES, READ_WRITE, flags, fd, offset).ok()
            })?;
        }
        Some(())
    }

    /// Gives up the spool for good, and with it this process's presence lock.
    ///
    /// # Safety
    /// Nothing uses it afterwards.
    pub unsafe fn close(&self) {
        // SAFETY: the caller's promise.
        unsafe {
            crate::record::near::release();
            sys::release(self.header as *const Header as usize, CONTROL_BYTES);
        }
    }
}

/// Gets storage for unused pages of a window. On a full disk this fails, where a store would raise
/// SIGBUS.
pub fn back_pages(address: usize, bytes: usize) -> bool {
    // SAFETY: the pages are in a chunk that the caller holds, past all that it has written.
    unsafe {
        match syscall!(SYS_madvise, address, bytes, MADV_POPULATE_WRITE) {
            Ok(_) => true,
            Err(libc::EFAULT | libc::ENOMEM) => false,
            // Any system call that writes to a page does the same, one page at a time.
            Err(_) => (address..address + bytes)
                .step_by(arch::page_size())
                .all(|page| syscall!(SYS_clock_gettime, libc::CLOCK_MONOTONIC, page).is_ok()),
        }
    }
}

fn with_file<T>(path: &CStr, work: impl FnOnce(usize) -> Option<T>) -> Option<T> {
    // SAFETY: the descriptor is ours from open to close.
    unsafe {
        let fd = syscall!(
            SYS_openat,
            libc::AT_FDCWD,
            path.as_ptr(),
            libc::O_RDWR | libc::O_CLOEXEC | libc::O_NOFOLLOW
        )
        .ok()?;
        let mut status = core::mem::zeroed::<libc::stat>();
        let _ = syscall!(SYS_fstat, fd, &raw mut status);
        // Once a job's spool is gone, another user could make a file of the same name.
        let is_ours = syscall!(SYS_geteuid) == Ok(status.st_uid as usize);
        let result = if is_ours { work(fd) } else { None };
        sys::close(fd as i32);
        result
    }
}

/// Locks the byte with this image's number. The lock belongs to the open file, which our mappings
/// keep alive after the descriptor is closed. So it lasts exactly until this image and its forks
/// are gone, and the collector can tell from any pid namespace.
fn hold_presence_lock(fd: usize, image: u32) {
    let lock =
        libc::flock { l_type: libc::F_RDLCK as _, l_whence: 0, l_start: image.into(), l_len: 1, l_pid: 0 };
    // SAFETY: the kernel only reads `lock`.
    let _ = unsafe { syscall!(SYS_fcntl, fd, libc::F_OFD_SETLK, &raw const lock) };
}

pub struct Clock;

impl Now for Clock {
    fn coarse(&self) -> u64 {
        read_clock(libc::CLOCK_MONOTONIC_COARSE)
    }

    fn exact(&self) -> u64 {
        read_clock(libc::CLOCK_MONOTONIC)
    }
}

pub fn read_clock(clock: libc::clockid_t) -> u64 {
    type ClockGettime = unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> i32;
    /// glibc's own: a sanitizer's wrapper may not be ready, and libfaketime's would lie.
    static FUNCTION: AtomicUsize = AtomicUsize::new(0);
    if FUNCTION.load(Relaxed) == 0 {
        let found = glibc_function(b"clock_gettime");
        FUNCTION.store(found.unwrap_or(libc::clock_gettime as *const () as usize), Relaxed);
    }
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: that is its type, `time` is writable, and these clocks cannot fail and set errno.
    unsafe { core::mem::transmute::<usize, ClockGettime>(FUNCTION.load(Relaxed))(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
