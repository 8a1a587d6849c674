//! The variables that load Wakeline, and keeping them in the environment of each new program.

use crate::memory::{Reader, TextBuffer, strings};
use crate::sys::syscall;
use crate::thread::Thread;
use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char};
use wakeline_spool::{SPOOL_VARIABLE, VARIABLES_BYTES};

const PRELOAD: &[u8] = b"LD_PRELOAD=";
/// The kernel's limit on one argument or variable.
const MAX_STRING_BYTES: usize = 128 << 10;
const WORD: usize = size_of::<usize>();

unsafe extern "C" {
    static __libc_stack_end: *const usize;
    static mut environ: *mut *mut c_char;
}

/// A private copy, so that damage to the spool cannot reach a child's environment.
struct Variables(UnsafeCell<[u8; VARIABLES_BYTES]>);
// SAFETY: written once while attaching, before anything reads it.
unsafe impl Sync for Variables {}
static VARIABLES: Variables = Variables(UnsafeCell::new([0; VARIABLES_BYTES]));

pub fn current() -> usize {
    // SAFETY: copies a pointer.
    unsafe { environ as usize }
}

/// Reads the environment where the kernel left it: `environ` is not set for the earliest calls.
pub fn initial(name: &[u8]) -> Option<&'static CStr> {
    // SAFETY: the first stack holds argc, then argv and the environment, each ended by a null.
    unsafe {
        let first = __libc_stack_end.add(*__libc_stack_end + 2).cast::<*const c_char>();
        let variables = (0..).map(|index| *first.add(index)).take_while(|variable| !variable.is_null());
        let mut likely = variables.filter(|variable| name.first() == Some(&*variable.cast::<u8>()));
        likely.find_map(|variable| value_in(CStr::from_ptr(variable), name))
    }
}

fn value_in<'a>(variable: &'a CStr, name: &[u8]) -> Option<&'a CStr> {
    CStr::from_bytes_with_nul(variable.to_bytes_with_nul().strip_prefix(name)?.strip_prefix(b"=")?).ok()
}

pub fn remember(variables: &[u8; VARIABLES_BYTES]) -> Option<()> {
    // SAFETY: see `Variables`. The last byte stays zero.
    unsafe { VARIABLES.0.get().cast::<u8>().copy_from(variables.as_ptr(), VARIABLES_BYTES - 1) };
    ours().next()?.to_bytes().starts_with(PRELOAD).then_some(())
}

/// Each as `NAME=value`, with `LD_PRELOAD` first.
fn ours() -> impl Iterator<Item = &'static CStr> {
    // SAFETY: see `Variables`.
    let mut rest: &[u8] = unsafe { &*VARIABLES.0.get() };
    core::iter::from_fn(move || {
        let variable = CStr::from_bytes_until_nul(rest).ok().filter(|variable| !variable.is_empty())?;
        rest = rest.get(variable.count_bytes() + 1..)?;
        Some(variable)
    })
}

pub fn our_value(name: &[u8]) -> Option<&'static CStr> {
    ours().find_map(|variable| value_in(variable, name))
}

pub fn spool_path() -> &'static CStr {
    our_value(SPOOL_VARIABLE.to_bytes()).unwrap_or_default()
}

/// Followed by a zero.
pub fn library() -> &'static [u8] {
    ours().next().and_then(|variable| variable.to_bytes().strip_prefix(PRELOAD)).unwrap_or_default()
}

/// With its `=`.
fn name_of(variable: &[u8]) -> &[u8] {
    variable.split_inclusive(|byte| *byte == b'=').next().unwrap_or_default()
}

fn preload_entries(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| b": ".contains(byte)).filter(|entry| !entry.is_empty())
}

/// Takes this library out of the program's own `LD_PRELOAD`, in place.
pub fn leave_preload_list() {
    let Some((index, variable)) =
        strings(current(), MAX_STRING_BYTES).enumerate().find(|(_, variable)| variable.starts_with(PRELOAD))
    else {
        return;
    };
    // The launcher put it first.
    let Some(rest) = variable.get(PRELOAD.len()..).and_then(|list| list.strip_prefix(library())) else {
        return;
    };
    // SAFETY: the variable and the array only shrink, before the program has a second thread.
    unsafe {
        if let Some((b':', others)) = rest.split_first() {
            (*environ.add(index)).add(PRELOAD.len()).copy_from(others.as_ptr().cast(), others.len() + 1);
        } else if rest.is_empty() {
            let mut slot = environ.add(index);
            while !(*slot).is_null() {
                *slot = *slot.add(1);
                slot = slot.add(1);
            }
        }
    }
}

/// How an environment must change for a new program.
pub struct Repair<'a> {
    environment: usize,
    count: usize,
    preload_list: &'a [u8],
    /// False after `chroot` or in another mount namespace, where the dynamic linker would complain
    /// of our library on the program's standard error.
    library_is_there: bool,
}

impl Repair<'_> {
    /// `None` if it is fine as it is, or if it is not ours to touch since the call will fail.
    pub fn of(environment: usize) -> Option<Self> {
        let (mut count, mut preload_list) = (0, &[][..]);
        for variable in strings(environment, MAX_STRING_BYTES) {
            count += 1;
            preload_list = variable.strip_prefix(PRELOAD).unwrap_or(preload_list);
        }
        if environment != 0 && Reader::default().value(environment + count * WORD) != Some(0usize) {
            return None;
        }
        // SAFETY: the path ends with a zero.
        let library_is_there =
            unsafe { syscall!(SYS_faccessat, libc::AT_FDCWD, library().as_ptr(), libc::R_OK) }.is_ok();
        let repair = Self { environment, count, preload_list, library_is_there };
        (repair.lists_library() != library_is_there || repair.missing().next().is_some()).then_some(repair)
    }

    fn lists_library(&self) -> bool {
        preload_entries(self.preload_list).any(|entry| entry == library())
    }

    /// Our variables other than `LD_PRELOAD` that it lacks.
    fn missing(&self) -> impl Iterator<Item = &'static CStr> {
        ours().skip(1).filter(|wanted| {
            let name = name_of(wanted.to_bytes());
            self.library_is_there && !strings(self.environment, name.len()).any(|start| start == name)
        })
    }

    fn preload_entries(&self) -> impl Iterator<Item = &[u8]> {
        let others = preload_entries(self.preload_list).filter(|entry| *entry != library());
        self.library_is_there.then(library).into_iter().chain(others)
    }

    /// The changed environment, in the thread's scratch memory.
    pub fn environment(&self, thread: &Thread) -> Option<usize> {
        let array_bytes = (self.count + ours().count() + 1) * WORD;
        let text_bytes = PRELOAD.len() + library().len() + self.preload_list.len() + 2;
        let array = thread.replace_scratch(array_bytes + text_bytes)?;
        // SAFETY: it lies in the scratch memory, whose zeros end both the text and the array.
        let mut preload = unsafe { TextBuffer::new((array + array_bytes) as _, text_bytes - 1) };
        for entry in self.preload_entries() {
            preload.push(if preload.length() == 0 { PRELOAD } else { b":" });
            preload.push(entry);
        }
        let kept =
            strings(self.environment, PRELOAD.len()).take(self.count).filter(|start| *start != PRELOAD);
        let added =
            self.missing().map(CStr::to_bytes).chain(Some(preload.bytes()).filter(|text| !text.is_empty()));
        for (index, variable) in kept.chain(added).enumerate() {
            // SAFETY: the array has room for all of theirs and all of ours.
            unsafe { *(array as *mut *const u8).add(index) = variable.as_ptr() };
        }
        Some(array)
    }

    /// A shell command that makes the change and then runs `command`. `system` and `popen` take no
    /// environment, and swapping `environ` would show to the program's other threads.
    pub fn shell_command(&self, thread: &Thread, command: usize) -> Option<usize> {
        let command = Reader::default().string(command, MAX_STRING_BYTES)?;
        let capacity = 4 * (command.len() + self.preload_list.len() + VARIABLES_BYTES) + 256;
        let address = thread.replace_scratch(capacity + 1).filter(|_| self.library_is_there)?;
        // SAFETY: it lies in the scratch memory, which has a zero after it.
        let mut text = unsafe { TextBuffer::new(address as _, capacity) };
        let quote = |text: &mut TextBuffer, words: &[u8]| {
            text.push(b"'");
            words.iter().for_each(|byte| {
                text.push(if *byte == b'\'' { b"'\\''" } else { core::slice::from_ref(byte) })
            });
            text.push(b"'");
        };
        text.push(b"export LD_PRELOAD");
        for (index, entry) in self.preload_entries().enumerate() {
            text.push(if index == 0 { b"=" } else { b":" });
            quote(&mut text, entry);
        }
        for variable in self.missing() {
            text.push(b" ");
            quote(&mut text, variable.to_bytes());
        }
        text.push(b"; exec /bin/sh -c ");
        quote(&mut text, command);
        text.push(b" sh");
        (text.length() < MAX_STRING_BYTES).then_some(address)
    }
}
