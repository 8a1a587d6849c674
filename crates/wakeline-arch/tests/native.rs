//! What needs no traced program, on whichever processor this is built for.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use wakeline_arch::*;

#[test]
fn cycles_go_up_with_time() {
    let before = cycles();
    std::thread::sleep(Duration::from_millis(2));
    assert!(cycles() > before + 1000);
}

#[test]
fn constants_agree_with_glibc() {
    let (program, lock) = (std::fs::read(std::env::current_exe().unwrap()).unwrap(), AtomicU32::new(7));
    assert_eq!(program[18..20], ELF_MACHINE.to_le_bytes());
    // SAFETY: the lock is a word, and the offset lies within glibc's thread block.
    unsafe {
        assert_eq!(page_size() as i64, libc::sysconf(libc::_SC_PAGESIZE));
        libc::pthread_spin_init(lock.as_ptr().cast(), 0);
        assert_eq!(lock.load(Relaxed), SPIN_LOCK_FREE);
        let tid = *((libc::pthread_self() + PTHREAD_TID) as *const i32);
        assert_eq!(tid as isize, syscall(libc::SYS_gettid, [0; 6]));
    }
}

#[test]
fn a_table_stub_passes_its_number_and_ten_arguments() {
    #[unsafe(naked)]
    unsafe extern "C" fn stubs() {
        table_stubs_code!(slots = const 4, on_call = sym on_call)
    }
    /// With the frame record between the two kinds of argument.
    extern "C" fn on_call(slot: u64, words: &[u64; 12]) -> u64 {
        let arguments = words[..REGISTER_ARGUMENTS].iter().chain(&words[REGISTER_ARGUMENTS + 2..]);
        arguments.fold(slot, |digits, argument| 10 * digits + argument)
    }
    type Ten = extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u64;
    // SAFETY: a stub takes any ten integers.
    let last =
        unsafe { std::mem::transmute::<usize, Ten>(stubs as *const () as usize + 3 * TABLE_STUB_BYTES) };
    assert_eq!(last(9, 8, 7, 6, 5, 4, 3, 2, 1, 0), 39_876_543_210);
}

#[test]
fn a_return_address_leads_to_the_function_that_was_called() {
    #[unsafe(naked)]
    extern "C" fn return_address() -> u64 {
        table_stubs_code!(slots = const 1, on_call = sym on_call)
    }
    extern "C" fn on_call(_: u64, words: &[u64; REGISTER_ARGUMENTS + 2]) -> u64 {
        words[REGISTER_ARGUMENTS + 1]
    }
    let next = unwind::without_signature(return_address());
    // SAFETY: code can be read.
    let call = unsafe { *((next as usize - unwind::CALL_BYTES) as *const [u8; unwind::CALL_BYTES]) };
    assert_eq!(unwind::direct_target(call, next), Some(return_address as *const () as u64));
}
