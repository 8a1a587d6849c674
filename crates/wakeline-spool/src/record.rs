//! The records in a chunk.
//!
//! A record is a head word, its full-word fields, and then its text, padded to a whole word. The
//! head holds the kind (8 bits), the text's length (16) and the record's small fields (40).

use crate::{Condition, Family, GpuKind, MonotonicNs, ObjectKind, Op, Source, Ticks, Trouble, WaitOutcome};

/// Longer text is cut.
pub const MAX_TEXT_BYTES: usize = 32 << 10;

/// Stands for NULL in an `i64` field.
pub const UNKNOWN: i64 = -1;

/// A value that fits in part of a word.
pub trait Bits: Sized {
    const WIDTH: u32;
    fn to_bits(self) -> u64;
    /// Ignores bits past `WIDTH`.
    fn from_bits(bits: u64) -> Option<Self>;
}

macro_rules! bits {
    ($($type:ty: |$value:ident| $to:expr, |$bits:ident| $from:expr;)*) => {$(
        impl Bits for $type {
            const WIDTH: u32 = 8 * size_of::<Self>() as u32;

            #[inline(always)]
            fn to_bits(self) -> u64 {
                let $value = self;
                $to
            }

            #[inline(always)]
            fn from_bits($bits: u64) -> Option<Self> {
                Some($from)
            }
        }
    )*};
}

bits! {
    u8: |value| value.into(), |bits| bits as u8;
    u16: |value| value.into(), |bits| bits as u16;
    u32: |value| value.into(), |bits| bits as u32;
    u64: |value| value, |bits| bits;
    i64: |value| value as u64, |bits| bits as i64;
    f64: |value| value.to_bits(), |bits| f64::from_bits(bits);
    Ticks: |value| value.0, |bits| Ticks(bits);
    MonotonicNs: |value| value.0, |bits| MonotonicNs(bits);
    Address: |value| u64::from(value.peer as u32) | u64::from(value.tag as u32) << 32,
        |bits| Address { peer: bits as i32, tag: (bits >> 32) as i32 };
}

/// A message's other end, as a world rank, and its tag. A negative one is unknown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Address {
    pub peer: i32,
    pub tag: i32,
}

impl Address {
    pub const UNKNOWN: Self = Self { peer: -1, tag: -1 };
}

/// The part of a record that comes before its text.
pub trait Fixed {
    /// Its first byte.
    const KIND: u8;
    const WORDS: usize;
    type Words: AsRef<[u64]>;
    fn words(&self) -> Self::Words;
}

const SMALL_FIELDS: u32 = 24;

#[inline(always)]
pub(crate) fn text_length_bits(bytes: usize) -> u64 {
    (bytes as u64) << 8
}

/// `Name { small fields; full-word fields }`
macro_rules! records {
    ($($(#[$meta:meta])* $kind:literal $name:ident {
        $($small:ident: $small_type:ty),*; $($full:ident: $full_type:ty),*
    })*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Record { $($name($name),)* }

        $(
            $(#[$meta])*
            #[derive(Clone, Copy, Debug, PartialEq)]
            #[repr(C)]
            pub struct $name { $(pub $small: $small_type,)* $(pub $full: $full_type,)* }

            const _: () = assert!(SMALL_FIELDS $(+ <$small_type>::WIDTH)* <= 64);

            impl Fixed for $name {
                const KIND: u8 = $kind;
                const WORDS: usize = ["head", $(stringify!($full)),*].len();
                type Words = [u64; Self::WORDS];

                #[inline(always)]
                #[allow(unused)]
                fn words(&self) -> Self::Words {
                    let (mut head, mut shift) = ($kind, SMALL_FIELDS);
                    $(
                        head |= self.$small.to_bits() << shift;
                        shift += <$small_type>::WIDTH;
                    )*
                    [head, $(self.$full.to_bits()),*]
                }
            }
        )*

        impl Record {
            /// Takes the next record and its text off `bytes`. `None` means that they hold none.
            #[inline(always)]
            #[allow(unused)]
            pub fn take<'a>(bytes: &mut &'a [u8]) -> Option<(Self, &'a [u8])> {
                let mut rest = *bytes;
                let mut next_word = || {
                    let (word, tail) = rest.split_first_chunk()?;
                    rest = tail;
                    Some(u64::from_le_bytes(*word))
                };
                let head = next_word()?;
                let mut small = head >> SMALL_FIELDS;
                let record = match head as u8 {
                    $($kind => Self::$name($name {
                        $($small: {
                            let value = <$small_type as Bits>::from_bits(small)?;
                            small >>= <$small_type>::WIDTH;
                            value
                        },)*
                        $($full: <$full_type as Bits>::from_bits(next_word()?)?,)*
                    }),)*
                    _ => return None,
                };
                let length = usize::from((head >> 8) as u16);
                let (text, rest) = rest.split_at_checked(length.next_multiple_of(8))?;
                *bytes = rest;
                Some((record, &text[..length]))
            }
        }
    };
}

records! {
    /// Fills a file slot. Text: the path.
    1 File { slot: u8; }
    /// Fills a module slot. Text: the build id, then the path.
    2 Module { slot: u8, build_id_bytes: u8; }
    /// Fills a site slot: one function, called from `address` in a module. Text: the function.
    3 Site { slot: u8, module: u8, family: Family, op: Op; address: u64 }
    /// Adds the next return address outwards to a site slot whose own may not be in the user's code.
    40 Caller { site: u8, module: u8; address: u64 }
    /// Whom the `Call` of that `start`, which comes next, talks to. `sequence` counts on its communicator.
    41 Envelope { ; start: Ticks, peer: i64, tag: i64, sequence: i64 }

    /// `position` is a file offset or a correlation id. `end` is zero until the call returns.
    4 Call { site: u8, file: u8, errno: u16; start: Ticks, position: i64, bytes: i64, end: Ticks }
    /// Completes the call of that `start` and `site`, if other records came after it.
    5 Return { site: u8, errno: u16; start: Ticks, position: i64, bytes: i64, end: Ticks }

    /// A row of MPI's that is over. A revision takes the place of the thread's unfinished one.
    42 Message {
        site: u8, file: u8, op: Op, is_revision: u8;
        start: Ticks, end: Ticks, address: Address, sequence: i64, correlation: i64, bytes: i64
    }
    /// One that is not. A thread is in one of MPI's calls at a time.
    47 MessageBegin { site: u8, file: u8, op: Op; start: Ticks, address: Address, sequence: i64, correlation: i64 }
    /// Completes it. `size` is one more than its bytes, so that zero is unknown.
    43 MessageEnd { size: u32; end: Ticks }
    /// What a non-blocking receive has got. Any thread of the process may write it.
    44 Delivery { ; correlation: i64, address: Address, sequence: i64, bytes: i64 }
    /// Polls that found nothing, and together took `ticks`.
    45 Polls { site: u8; start: Ticks, ticks: u64, count: u32 }
    /// The image's place in `MPI_COMM_WORLD`.
    46 World { rank: u32; size: u32 }

    /// Opens a nested region. Each source and domain has its own stack in a thread. Text, here and
    /// in the other regions: the name, and optionally a zero and JSON arguments.
    6 RegionBegin { source: Source, domain: u16, depth: u16; at: Ticks }
    7 RegionEnd { source: Source, domain: u16, depth: u16; at: Ticks }
    /// Opens a region that any thread of the process may end. No `id` is used twice.
    8 RangeBegin { source: Source; id: u64, at: Ticks }
    9 RangeEnd { source: Source; id: u64, at: Ticks }
    10 Mark { source: Source; at: Ticks }
    11 Step { ; number: u64, at: Ticks }
    /// Text: the counter's name.
    12 Counter { ; value: f64, at: Ticks }

    /// Opens a region of another tool's API, which may overlap others and end in any thread. No `id` is used
    /// twice. Text, here and in the next three: a name, a zero and packed [`crate::Value`]s.
    48 AnnotationBegin { source: Source; id: u64, at: Ticks }
    49 AnnotationValues { ; id: u64 }
    50 AnnotationMark { source: Source; at: Ticks }
    /// A region that is over, with the program's own times since the Unix epoch.
    51 AnnotationLogged { source: Source; start_ns: i64, dur_ns: i64 }
    /// Text, here and in the next three: nothing, or the counters as in `RegionBaseline`.
    52 AnnotationBaseline { ; id: u64 }
    /// `PAPI_hl_read`
    53 AnnotationRead { ; id: u64, at: Ticks }
    54 AnnotationEnd { ; id: u64, at: Ticks }
    /// The program has been told this time, at which an `AnnotationLogged` may begin or end.
    55 AnnotationMoment { ; time_ns: i64 }
    /// pydftracer has loaded its native module, and so is switched on.
    56 PydftracerLoaded { ; }

    /// Work on a device, launched by thread `tid` (zero if unknown). Text: its name, mangled or
    /// not, and optionally a zero and JSON arguments. Whatever the device's clock says, the work began
    /// after `launched` (zero if unknown) and was over by `observed`.
    13 Gpu {
        kind: GpuKind, tid: u32;
        start: MonotonicNs, end: MonotonicNs, device: i64, stream: i64, correlation: i64, bytes: i64,
        launched: Ticks, observed: Ticks
    }
    /// The counters of one kernel, which thread `tid` launched. Text: its readings, as JSON.
    35 GpuCounts { tid: u32; device: i64, correlation: i64, start: MonotonicNs, dur_ns: i64 }

    /// The samples of one instruction that stalled for one reason. A `line` of zero is unknown. Text: the
    /// kernel, the function that holds the instruction, its source file and the reason, parted by zeros.
    36 GpuSample { line: u32; device: i64, correlation: i64, at: Ticks, weight_ns: u64, samples: u64 }

    /// The bytes that this process now has allocated on a device.
    37 GpuMemory { ; device: i64, bytes: i64, at: Ticks }

    /// An image's first record. `forked_from` is an image, or zero after an exec.
    14 ImageStart { parent_pid: u32; forked_from: u32, at: Ticks }
    /// Text: the executable's path and then each argument, all ended by zeros.
    15 Command { ; }
    /// The image is about to be replaced. Text: as for `Command`.
    16 Exec { ; at: Ticks }
    17 ExecFailed { ; at: Ticks }
    18 Exit { code: u8, has_run_handlers: u8; at: Ticks }
    /// The image has started a child that runs another program. Text: as for `Command`.
    19 Spawned { pid: u32; at: Ticks }
    /// A child has ended with a wait status. A `pid` of zero is the shell that `system`
    /// started just after `since`.
    20 Reaped { pid: u32; status: u32, since: Ticks, at: Ticks }

    /// The process's totals, as `getrusage` has them. `voluntary` and `involuntary` are switches.
    32 Usage {
        is_exit: u8;
        at: MonotonicNs, user_ns: u64, system_ns: u64, minor_faults: u64, major_faults: u64,
        voluntary: u64, involuntary: u64, read_bytes: u64, written_bytes: u64
    }

    /// Text, here and in the next two: the thread's name.
    21 ThreadStart { ; at: Ticks }
    22 ThreadName { tid: u32; at: Ticks }
    23 ThreadEnd { ; at: Ticks }

    /// Becomes a row of `diagnostics`. Text: the cause.
    24 Notice { trouble: Trouble; count: i64, at: Ticks }
    /// The image is one of Wakeline's own commands, and records nothing more.
    25 Detached { ; at: Ticks }
    /// The image has changed the count of a condition's holders.
    26 Holding { condition: Condition; change: i64 }

    /// A `RegionBegin` of domain zero that is named after the code at a site: the site's text, if it
    /// has any, and then the function there.
    27 CodeBegin { source: Source, site: u8, depth: u16; at: Ticks }

    /// Fills a file slot with what is waited for. `number` is an address, an offset or an id.
    28 Object { slot: u8, kind: ObjectKind, module: u8; number: u64, device: u64, inode: u64 }
    /// Completes a wait or a wake. Its `Call` is never completed in place, so that the collector can
    /// read it while it lasts.
    29 WaitEnd { site: u8, file: u8, outcome: WaitOutcome; start: Ticks, end: Ticks }
    /// This thread lets go of a lock that others wait for, and that it took at `site`.
    30 Hold { site: u8, file: u8; start: Ticks, end: Ticks }
    /// Thread `tid` was seen `at` that time to hold such a lock. It becomes a row only if the lock is
    /// never let go. `is_foreign` is nonzero if the thread is another process's.
    31 Holder { site: u8, file: u8, is_foreign: u8; tid: u32, start: Ticks, at: Ticks }

    /// The counters just inside a nested region's start. Text, here and in the next: each group as the
    /// kernel reads it. The first word instead counts the thread's openings of its counters.
    33 RegionBaseline { source: Source, domain: u16, depth: u16; }
    /// A `RegionEnd` with the counters.
    34 RegionCounts { source: Source, domain: u16, depth: u16; at: Ticks }
}
