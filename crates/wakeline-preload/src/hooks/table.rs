//! Every function that is hooked.
//!
//! A row is `Op, shape => names;` and arguments count from zero. Each name is exported, and calls the
//! C library's function of that name. After a name, `= twin(n)` marks a variadic function with `n`
//! fixed arguments, `[twin]` one that takes a list, and `@ kind` one that may have two ABIs.

#![allow(non_snake_case)]

use super::files::{Effect::*, Flags::*, Handle, KernelCopy, Offset::*, Target::*};
use super::numbers::Change as Numbers;
use super::processes::{Change as Process, Environment, Program};
use super::streams::{Effect as Stdio, Target::*};
use super::waits::{self, Deadline, LockKind, Timeout, Watch};
use super::{Hook, Shape, Shape::File, loader, threads};
use crate::arch::{list_trampoline, trampoline, variadic_trampoline};
use wakeline_spool::plugin::Function;
use wakeline_spool::{Family, Op};

macro_rules! hooks {
    ($($family:ident { $($op:ident, $shape:expr => $($name:ident $(= $twin:ident($fixed:literal))? $([$list:ident])? $(@ $versions:ident)?)|+;)* })*) => {
        pub fn named(name: &[u8]) -> Option<&'static Hook> {
            match core::str::from_utf8(name).ok()? {
                $($($(stringify!($name) => Some(&$name::HOOK),)+)*)*
                _ => None,
            }
        }
    $($($(
        pub mod $name {
            use super::*;
            hook!($name, $family, $op, $shape $(, variadic $twin $fixed)? $(, list $list)? $(, versions $versions)?);
        }
    )+)*)*};
}

macro_rules! hook {
    (@static $item:ident, $name:ident, $family:ident, $op:ident, $shape:expr, $route:expr, $is_older:literal) => {
        pub static $item: Hook =
            Hook::new(Function { name: stringify!($name), family: Family::$family, op: Op::$op }, $shape, $route, $is_older);
    };
    (@export $name:ident, $family:ident, $op:ident, $shape:expr, $route:expr) => {
        hook!(@static HOOK, $name, $family, $op, $shape, $route, false);
        export_hook!(stringify!($name), HOOK);
    };
    ($name:ident, $family:ident, $op:ident, $shape:expr) => {
        hook!(@export $name, $family, $op, $shape, (trampoline, stringify!($name), 0));
    };
    ($name:ident, $family:ident, $op:ident, $shape:expr, variadic $twin:ident $fixed:literal) => {
        hook!(@export $name, $family, $op, $shape, (variadic_trampoline, stringify!($twin), $fixed));
    };
    ($name:ident, $family:ident, $op:ident, $shape:expr, list $twin:ident) => {
        hook!(@export $name, $family, $op, $shape, (list_trampoline, stringify!($twin), 0));
    };
    ($name:ident, $family:ident, $op:ident, $shape:expr, versions $versions:ident) => {
        hook!(@static HOOK, $name, $family, $op, $shape, (trampoline, stringify!($name), 0), false);
        hook!(@static OLDER, $name, $family, $op, $shape, (trampoline, stringify!($name), 0), true);
        export_versions!($versions $name, HOOK, OLDER);
    };
}

macro_rules! copy {
    ($name:literal, $from:expr, $to:expr) => {
        Shape::Copy(KernelCopy {
            from: $from,
            to: $to,
            write: &Function { name: $name, family: Family::Posix, op: Op::Write },
        })
    };
}

/// What a call of `fcntl` is if it takes or tests a lock.
pub static FILE_LOCK: Hook = Hook::new(
    Function { name: "fcntl", family: Family::Posix, op: Op::Meta },
    File(Fd(0), Status),
    (trampoline, "fcntl", 0),
    false,
);

const fn futex(op: Op, call: waits::Call) -> Hook {
    Hook::new(
        Function { name: "futex", family: Family::Os, op },
        Shape::Wait(call),
        (trampoline, "futex", 0),
        false,
    )
}

/// What a call of `syscall` is if it waits on a futex, or wakes its waiters.
pub static FUTEX_WAIT: Hook = futex(Op::Wait, waits::Call::FutexWait);
pub static FUTEX_WAKE: Hook = futex(Op::Wake, waits::Call::FutexWake);

macro_rules! wait {
    ($($call:tt)*) => { Shape::Wait(waits::Call::$($call)*) };
}

hooks! {
    Posix {
        Open, File(Named(0), Opens(Handle::Number, Bits(1))) => open | open64 | __open | __open64 | __open_2 | __open64_2;
        Open, File(At(0), Opens(Handle::Number, Bits(2))) => openat | openat64 | __openat_2 | __openat64_2;
        Open, File(Named(0), Opens(Handle::Number, Plain)) => creat | creat64;
        Open, File(Named(0), OpensTemporary(Handle::Number))
            => mkstemp | mkstemp64 | mkostemp | mkostemp64 | mkstemps | mkstemps64 | mkostemps | mkostemps64;
        Open, File(Named(0), Opens(Handle::Directory, Plain)) => opendir;
        Close, File(Fd(0), Closes) => close | __close;
        Close, File(Listing(0), Closes) => closedir;

        Read, File(Fd(0), Transfer(Current)) => read | __read | __read_chk | readv;
        Read, File(Fd(0), Transfer(Given(3))) => pread | pread64 | __pread64 | __pread_chk | __pread64_chk | preadv | preadv64;
        Read, File(Fd(0), Transfer(GivenOrCurrent(3))) => preadv2 | preadv64v2;
        Read, File(Fd(0), Transfer(Socket)) => recv | __recv_chk | recvfrom | __recvfrom_chk;
        Read, File(Fd(0), Message) => recvmsg;
        Read, File(Fd(0), Messages) => recvmmsg;
        Write, File(Fd(0), Transfer(Current)) => write | __write | writev;
        Write, File(Fd(0), Transfer(Given(3))) => pwrite | pwrite64 | __pwrite64 | pwritev | pwritev64;
        Write, File(Fd(0), Transfer(GivenOrCurrent(3))) => pwritev2 | pwritev64v2;
        Write, File(Fd(0), Transfer(Socket)) => send | __send | sendto;
        Write, File(Fd(0), Message) => sendmsg;
        Write, File(Fd(0), Messages) => sendmmsg;
        Read, copy!("sendfile", (1, PointedOrCurrent(2)), (0, Current)) => sendfile;
        Read, copy!("sendfile64", (1, PointedOrCurrent(2)), (0, Current)) => sendfile64;
        Read, copy!("copy_file_range", (0, PointedOrCurrent(1)), (2, PointedOrCurrent(3))) => copy_file_range;
        Read, copy!("splice", (0, PointedOrCurrent(1)), (2, PointedOrCurrent(3))) => splice;

        Seek, File(Fd(0), Seek) => lseek | lseek64 | __lseek;
        Sync, File(Fd(0), Status) => fsync | fdatasync | syncfs | sync_file_range;
        Sync, File(Unnamed, Status) => msync;

        Meta, File(Fd(4), Map) => mmap | mmap64;
        Meta, File(Named(0), Status)
            => stat | stat64 | lstat | lstat64 | statfs | statfs64 | statvfs | statvfs64 | access | eaccess | euidaccess
            | mkdir | rmdir | chdir | unlink | remove | rename | link | readlink | __readlink_chk | mkfifo | mknod
            | truncate | truncate64 | chmod | lchmod | chown | lchown | utime | utimes | lutimes | scandir | scandir64
            | getxattr | lgetxattr | setxattr | lsetxattr | listxattr | llistxattr | removexattr | lremovexattr;
        Meta, File(Named(1), Status) => __xstat | __xstat64 | __lxstat | __lxstat64 | symlink;
        Meta, File(At(0), Status)
            => fstatat | fstatat64 | statx | faccessat | mkdirat | unlinkat | renameat | renameat2 | linkat | readlinkat
            | __readlinkat_chk | mkfifoat | mknodat | fchmodat | fchownat | utimensat | futimesat;
        Meta, File(At(1), Status) => __fxstatat | __fxstatat64 | symlinkat;
        Meta, File(Fd(0), Status)
            => fstat | fstat64 | fstatfs | fstatfs64 | fstatvfs | fstatvfs64 | ftruncate | ftruncate64 | fallocate
            | fallocate64 | fchmod | fchown | fchdir | futimens | futimes | flock | lockf | lockf64
            | getdents64 | readahead
            | fgetxattr | fsetxattr | flistxattr | fremovexattr;
        Meta, File(Fd(1), Status) => __fxstat | __fxstat64;
        Meta, File(Fd(0), ErrorNumber) => posix_fallocate | posix_fallocate64 | posix_fadvise | posix_fadvise64;
        Meta, File(Listing(0), Entry) => readdir | readdir64;
    }

    Stdio {
        Open, File(Named(0), Opens(Handle::Stream, Mode(1))) => fopen | fopen64;
        Open, File(Named(0), Reopens) => freopen | freopen64;
        Open, File(Unnamed, OpensTemporary(Handle::Stream)) => tmpfile | tmpfile64;
        Close, Shape::Stream(Stream(0), Stdio::Close) => fclose;
        Close, Shape::Stream(Stream(0), Stdio::ClosePipe) => pclose;

        Read, Shape::Stream(Stream(3), Stdio::Items(1)) => fread | fread_unlocked;
        Read, Shape::Stream(Stream(4), Stdio::Items(2)) => __fread_chk | __fread_unlocked_chk;
        Read, Shape::Stream(Stream(2), Stdio::Line) => fgets | fgets_unlocked;
        Read, Shape::Stream(Stream(3), Stdio::Line) => __fgets_chk | __fgets_unlocked_chk;
        Read, Shape::Stream(Stream(0), Stdio::Character) => fgetc | getc | _IO_getc | fgetc_unlocked | getc_unlocked | __uflow;
        Read, Shape::Stream(StandardInput, Stdio::Character) => getchar | getchar_unlocked;
        Read, Shape::Stream(Stream(2), Stdio::LongCount) => getline;
        Read, Shape::Stream(Stream(3), Stdio::LongCount) => getdelim | __getdelim;
        Read, Shape::Stream(Stream(0), Stdio::Scan)
            => vfscanf | __isoc99_vfscanf | __isoc23_vfscanf
            | fscanf = vfscanf(2) | __isoc99_fscanf = __isoc99_vfscanf(2) | __isoc23_fscanf = __isoc23_vfscanf(2);
        Read, Shape::Stream(StandardInput, Stdio::Scan)
            => vscanf | __isoc99_vscanf | __isoc23_vscanf
            | scanf = vscanf(1) | __isoc99_scanf = __isoc99_vscanf(1) | __isoc23_scanf = __isoc23_vscanf(1);
        Read, Shape::Stream(Stream(1), Stdio::GiveBack) => ungetc;

        Write, Shape::Stream(Stream(3), Stdio::Items(1)) => fwrite | fwrite_unlocked;
        Write, Shape::Stream(Stream(1), Stdio::Text(0)) => fputs | fputs_unlocked;
        Write, Shape::Stream(StandardOutput, Stdio::Text(1)) => puts;
        Write, Shape::Stream(Stream(1), Stdio::Character) => fputc | putc | _IO_putc | fputc_unlocked | putc_unlocked;
        Write, Shape::Stream(Stream(0), Stdio::Character) => __overflow;
        Write, Shape::Stream(StandardOutput, Stdio::Character) => putchar | putchar_unlocked;
        Write, Shape::Stream(Stream(0), Stdio::Count)
            => vfprintf | __vfprintf_chk | fprintf = vfprintf(2) | __fprintf_chk = __vfprintf_chk(3);
        Write, Shape::Stream(StandardOutput, Stdio::Count)
            => vprintf | __vprintf_chk | printf = vprintf(1) | __printf_chk = __vprintf_chk(2);
        Write, File(Fd(0), Printed) => vdprintf | __vdprintf_chk | dprintf = vdprintf(2) | __dprintf_chk = __vdprintf_chk(3);

        Seek, Shape::Stream(Stream(0), Stdio::Reposition) => fseek | fseeko | fseeko64 | fsetpos | fsetpos64;
        Seek, Shape::Stream(Stream(0), Stdio::Rewind) => rewind;
        Sync, Shape::Stream(Stream(0), Stdio::Flush) => fflush | fflush_unlocked;
    }

    Pthread {
        Wait, wait!(Lock(LockKind::Mutex, Deadline::None)) => pthread_mutex_lock | mtx_lock;
        Wait, wait!(Lock(LockKind::Mutex, Deadline::Realtime)) => pthread_mutex_timedlock | mtx_timedlock;
        Wait, wait!(Lock(LockKind::Mutex, Deadline::OnClock)) => pthread_mutex_clocklock;
        Wait, wait!(TryLock(LockKind::Mutex)) => pthread_mutex_trylock | mtx_trylock;
        Hold, wait!(Unlock(LockKind::Mutex)) => pthread_mutex_unlock | mtx_unlock;
        Wait, wait!(Lock(LockKind::Read, Deadline::None)) => pthread_rwlock_rdlock;
        Wait, wait!(Lock(LockKind::Read, Deadline::Realtime)) => pthread_rwlock_timedrdlock;
        Wait, wait!(Lock(LockKind::Read, Deadline::OnClock)) => pthread_rwlock_clockrdlock;
        Wait, wait!(TryLock(LockKind::Read)) => pthread_rwlock_tryrdlock;
        Wait, wait!(Lock(LockKind::Write, Deadline::None)) => pthread_rwlock_wrlock;
        Wait, wait!(Lock(LockKind::Write, Deadline::Realtime)) => pthread_rwlock_timedwrlock;
        Wait, wait!(Lock(LockKind::Write, Deadline::OnClock)) => pthread_rwlock_clockwrlock;
        Wait, wait!(TryLock(LockKind::Write)) => pthread_rwlock_trywrlock;
        Hold, wait!(Unlock(LockKind::Write)) => pthread_rwlock_unlock;
        Wait, wait!(Lock(LockKind::Spin, Deadline::None)) => pthread_spin_lock;
        Wait, wait!(TryLock(LockKind::Spin)) => pthread_spin_trylock;
        Hold, wait!(Unlock(LockKind::Spin)) => pthread_spin_unlock;

        Wait, wait!(ConditionWait)
            => pthread_cond_wait @ condition | pthread_cond_timedwait @ condition
            | pthread_cond_clockwait | cnd_wait | cnd_timedwait;
        Wake, wait!(ConditionWake { all: false }) => pthread_cond_signal @ condition | cnd_signal;
        Wake, wait!(ConditionWake { all: true }) => pthread_cond_broadcast @ condition | cnd_broadcast;
        Wait, wait!(SemaphoreWait(Deadline::None)) => sem_wait;
        Wait, wait!(SemaphoreWait(Deadline::Realtime)) => sem_timedwait;
        Wait, wait!(SemaphoreWait(Deadline::OnClock)) => sem_clockwait;
        Wake, wait!(SemaphorePost) => sem_post;

        Wait, wait!(Barrier) => pthread_barrier_wait;
        Wait, wait!(Join { blocks: true }) => pthread_join | pthread_timedjoin_np | pthread_clockjoin_np | thrd_join;
        Wait, wait!(Join { blocks: false }) => pthread_tryjoin_np;
    }

    Os {
        Wait, wait!(Sleep) => sleep | usleep | nanosleep | clock_nanosleep | thrd_sleep | pause | sigsuspend | sigwait | sigwaitinfo;

        Wait, wait!(Poll(Watch::List, Timeout::Milliseconds(2))) => poll | __poll_chk;
        Wait, wait!(Poll(Watch::List, Timeout::Pointed(2))) => ppoll | __ppoll_chk;
        Wait, wait!(Poll(Watch::Sets, Timeout::Pointed(4))) => select | pselect;
        Wait, wait!(Poll(Watch::Epoll, Timeout::Milliseconds(3))) => epoll_wait | epoll_pwait;
        Wait, wait!(Poll(Watch::Epoll, Timeout::Pointed(3))) => epoll_pwait2;
        Wait, wait!(Accept) => accept | accept4;
        Wake, wait!(Connect) => connect;

        Wait, Shape::Process(Process::Wait { status: 0, options: None }) => wait;
        Wait, Shape::Process(Process::Wait { status: 0, options: Some(1) }) => wait3;
        Wait, Shape::Process(Process::Wait { status: 1, options: Some(2) }) => waitpid | wait4;
        Wait, Shape::Process(Process::WaitForInfo) => waitid;
    }

    // These make no row.
    Posix {
        Other, wait!(EpollControl) => epoll_ctl;
        Other, wait!(MapsShared { bytes: crate::arch::PAGE }) => sem_open;
        Other, wait!(MapsShared { bytes: usize::MAX }) => shmat;
        Other, wait!(Cancel) => pthread_cancel;

        Other, Shape::Numbers(Numbers::Creates)
            => socket | eventfd | memfd_create | shm_open | signalfd | timerfd_create | inotify_init
            | inotify_init1 | posix_openpt;
        Other, Shape::Numbers(Numbers::CreatesPair(0)) => pipe | pipe2;
        Other, Shape::Numbers(Numbers::CreatesPair(3)) => socketpair;
        Other, Shape::Numbers(Numbers::Duplicates) => dup;
        Other, Shape::Numbers(Numbers::Replaces) => dup2 | __dup2 | dup3;
        Other, Shape::Numbers(Numbers::Controls) => fcntl | fcntl64 | __fcntl;
        Other, Shape::Numbers(Numbers::ClosesRange { has_end: true }) => close_range;
        Other, Shape::Numbers(Numbers::ClosesRange { has_end: false }) => closefrom;
        Other, Shape::Numbers(Numbers::ClosesUnknown) => fcloseall | login_tty | endmntent;
        Other, Shape::Numbers(Numbers::Unshares) => unshare;
        Other, Shape::Numbers(Numbers::StartsAsyncIo) => aio_read | aio_read64 | aio_write | aio_write64;

        Other, Shape::Process(Process::Fork) => fork | _Fork;
        Other, Shape::Process(Process::ForkAndRedirect) => daemon | forkpty;
        Other, Shape::Process(Process::Vfork) => vfork | __vfork;
        Other, Shape::Process(Process::Clone(2)) => clone | __clone;
        Other, Shape::Process(Process::Exec(Program::Exact, Environment::Given)) => execve;
        Other, Shape::Process(Process::Exec(Program::Exact, Environment::Own)) => execv | execl[execv];
        Other, Shape::Process(Process::Exec(Program::Exact, Environment::AfterList)) => execle[execve];
        Other, Shape::Process(Process::Exec(Program::Searched, Environment::Given)) => execvpe;
        Other, Shape::Process(Process::Exec(Program::Searched, Environment::Own)) => execvp | execlp[execvp];
        Other, Shape::Process(Process::Exec(Program::Open, Environment::Given)) => fexecve;
        Other, Shape::Process(Process::Exec(Program::InDirectory, Environment::Given)) => execveat;
        Other, Shape::Process(Process::Spawn { searches: false }) => posix_spawn @ spawn;
        Other, Shape::Process(Process::Spawn { searches: true }) => posix_spawnp @ spawn;
        Other, Shape::Process(Process::System) => system;
        Other, Shape::Process(Process::Popen) => popen;
        Other, Shape::Process(Process::Exit) => _exit | _Exit;

        Other, Shape::Thread(threads::Change::Create(2)) => pthread_create;
        Other, Shape::Thread(threads::Change::Create(1)) => thrd_create;
        Other, Shape::Thread(threads::Change::SwitchesStacks) => swapcontext | setcontext;
        Other, Shape::Thread(threads::Change::Name) => pthread_setname_np;
        Other, Shape::Thread(threads::Change::Control) => prctl;

        Other, Shape::Loader(loader::Change::Open) => dlopen;
        Other, Shape::Loader(loader::Change::OpenInNamespace) => dlmopen;
        Other, Shape::Loader(loader::Change::Lookup) => dlsym;
        Other, Shape::Loader(loader::Change::Close) => dlclose;

        Other, Shape::SystemCall => syscall;
    }
}
