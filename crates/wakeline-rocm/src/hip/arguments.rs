//! Reads a HIP call's arguments, which a tracer gets as a structure with a field for each.

use super::Api;
use crate::work::Shape;
use wakeline_spool::Op;

/// A letter for each of a function's first parameters. `tests/test_hip_abi.py` checks them.
///
/// | Eight bytes | Four | Twelve |
/// |---|---|---|
/// | `h` handle or address, `s` stream, `n` bytes, `2` and `4` count of such units | `d` device, `f` flags | `g` grid in blocks |
/// | `M` shared memory, `o` place for the answer, `*` other such pointer, `.` any other | `m` shared memory, `i` any other | `t` grid in threads, `b` block |
const SIGNATURES: &[(&str, &str)] = &[
    ("hipLaunchKernel hipExtLaunchKernel", ".gb*Ms"),
    ("hipLaunchCooperativeKernel", ".gb*ms"),
    ("hipModuleLaunchKernel hipModuleLaunchCooperativeKernel", ".gbms"),
    ("hipExtModuleLaunchKernel hipHccModuleLaunchKernel", ".tbMs"),
    ("hipGraphLaunch", ".s"),
    ("hipMemcpy hipMemcpyDtoD hipMemcpyDtoH hipMemcpyHtoD hipMemcpyFromSymbol hipMemcpyToSymbol", "..n"),
    ("hipMemcpyAsync hipMemcpyWithStream", "..nis"),
    ("hipMemcpyDtoDAsync hipMemcpyDtoHAsync hipMemcpyHtoDAsync", "..ns"),
    ("hipMemcpyFromSymbolAsync hipMemcpyToSymbolAsync", "..n.is"),
    ("hipMemcpyPeer", ".i.in"),
    ("hipMemcpyPeerAsync", ".i.ins"),
    ("hipMemcpy2DAsync", "......is"),
    ("hipMemset hipMemsetD8", ".in"),
    ("hipMemsetAsync hipMemsetD8Async", ".ins"),
    ("hipMemset2DAsync", "..i..s"),
    ("hipMemsetD16", ".i2"),
    ("hipMemsetD16Async", ".i2s"),
    ("hipMemsetD32", ".i4"),
    ("hipMemsetD32Async", ".i4s"),
    ("hipMemPrefetchAsync", ".nis"),
    ("hipMalloc hipMallocManaged hipExtMallocWithFlags", "on"),
    ("hipMallocAsync", "ons"),
    ("hipMallocFromPoolAsync", "on.s"),
    ("hipHostMalloc hipHostAlloc hipMallocHost", "on"),
    ("hipMemMap hipMemUnmap hipHostRegister", "hn"),
    ("hipFree hipFreeAsync hipEventSynchronize", "h"),
    ("hipEventRecord hipEventRecordWithFlags", "hs"),
    ("hipSetDevice", "d"),
    ("hipStreamCreate hipExtStreamCreateWithCUMask", "o"),
    ("hipStreamCreateWithFlags hipStreamCreateWithPriority", "of"),
    ("hipStreamSynchronize hipStreamDestroy hipStreamEndCapture", "s"),
    ("hipStreamBeginCapture hipStreamBeginCaptureToGraph", "s"),
];

pub type Signature = &'static [u8];

pub fn signature_of(function: &str) -> Signature {
    let found = SIGNATURES.iter().find(|(names, _)| names.split(' ').any(|name| name == function));
    found.map_or(b"", |(_, letters)| letters.as_bytes())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// `hip_api_data_t`, in which room for a copy follows each pointer to a value.
    WithCopies,
    /// `rocprofiler_hip_api_args_t`.
    Plain,
}

#[derive(Clone, Copy, Default)]
pub struct Arguments {
    /// Zero is the null stream.
    pub stream: Option<u64>,
    /// An event, an address, a device, or the place for the call's answer.
    pub handle: u64,
    pub flags: u32,
    pub bytes: Option<u64>,
    pub shape: Option<Shape>,
}

impl Arguments {
    /// `fields` must be those of a call to `api`, in that layout.
    pub unsafe fn read(api: &Api, fields: *const u32, layout: Layout) -> Self {
        let (mut found, mut place) = (Self::default(), 0_usize);
        let (mut grid, mut block, mut shared_memory, mut is_in_threads) = (None, [1; 3], 0, false);
        for &letter in api.signature {
            let (words, alignment) = match letter {
                b'd' | b'f' | b'm' | b'i' => (1, 1),
                b'g' | b't' | b'b' => (3, 1),
                b'o' | b'*' if layout == Layout::WithCopies => (4, 2),
                _ => (2, 2),
            };
            place = place.next_multiple_of(alignment);
            // SAFETY: the signature says that this field is there, and of the type that is read below.
            unsafe {
                let field = fields.add(place);
                let wide = || field.cast::<u64>().read();
                match letter {
                    b'h' | b'o' => found.handle = wide(),
                    b'd' => found.handle = field.read().into(),
                    b'f' => found.flags = field.read(),
                    b's' => found.stream = Some(wide()),
                    b'n' => found.bytes = Some(wide()),
                    b'2' | b'4' => found.bytes = Some(wide().wrapping_mul((letter - b'0').into())),
                    b'g' | b't' => {
                        (grid, is_in_threads) = (Some(field.cast::<[u32; 3]>().read()), letter == b't')
                    }
                    b'b' => block = field.cast::<[u32; 3]>().read(),
                    b'm' => shared_memory = field.read().into(),
                    b'M' => shared_memory = wide(),
                    _ => {}
                }
            }
            place += words;
        }
        found.shape = grid.map(|grid| match is_in_threads {
            true => Shape::of_threads(grid, block, shared_memory),
            false => Shape { grid, block, shared_memory },
        });
        // A copy or a fill that names no stream takes the null one.
        let is_transfer = api.function.op == Op::Launch && found.bytes.is_some();
        found.stream = found.stream.or(is_transfer.then_some(0));
        found
    }

    /// The call must have a place for an answer, and be about to return.
    pub unsafe fn answer(&self) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { (self.handle as *const u64).as_ref() }.copied().unwrap_or(0)
    }
}
