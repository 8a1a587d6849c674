//! Tells a program's own functions from those of the libraries beneath it. A stack holds only
//! names, so this is a guess, and it decides only where time is listed, never how much.

use wakeline_trace::stack::Frame;

/// The later ones say more to the program's author.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Owner {
    NativeRuntime,
    /// Under Python, most of these are the interpreter's.
    Native,
    PythonRuntime,
    PythonPackage,
    PythonProgram,
}

/// C reserves a leading underscore for the implementation.
const RUNTIME_PREFIXES: &str = "_ pthread_ sem_ futex lll_ epoll_ clock_ cnd_ mtx_ thrd_ posix_ std:: \
    core:: alloc:: gomp_ GOMP_ omp_ kmp_ MPI PMPI_ ompi_ opal_ mca_ ucp_ ucs_ uct_ cuda cuCtx cuEvent \
    cuMem cuStream Py wakeline_";

/// The C library's functions that start threads or block, and its own helpers on the way.
const RUNTIME_NAMES: &str = "accept accept4 clone clone3 close connect copy_file_range do_futex_wait \
    do_spin do_system do_wait execute_native_thread_routine fclose fcntl fcntl64 fdatasync fflush fgetc \
    fgets flock fopen fopen64 fork fprintf fputs fread fscanf fsync fwrite getc getchar getdelim getline \
    ioctl lockf msync nanosleep new_do_write open open64 openat openat64 pause pclose poll ppoll pread \
    pread64 preadv printf pselect puts pwrite pwrite64 pwritev read readv recv recvfrom recvmsg select \
    semop semtimedop send sendfile sendmsg sendto sigsuspend sigtimedwait sigwait sigwaitinfo sleep splice \
    start_thread syscall system usleep vfork wait wait3 wait4 waitid waitpid write writev";

impl Owner {
    pub fn of(frame: &Frame) -> Self {
        match frame.file {
            Some(file) if file.contains("-packages/") => Self::PythonPackage,
            Some(file)
                if ["/lib/python3", "/lib64/python3", "<frozen "].iter().any(|part| file.contains(part)) =>
            {
                Self::PythonRuntime
            }
            Some(_) => Self::PythonProgram,
            None if frame.is_pseudo() || is_native_runtime(frame.name) => Self::NativeRuntime,
            None => Self::Native,
        }
    }
}

fn is_native_runtime(name: &str) -> bool {
    let is_unnamed_in_library = name.contains(".so") && name.contains("+0x");
    // Rust writes `<Type as Trait>::method`, and C++ puts a template's return type first.
    let head = name.trim_start_matches(['<', '&']).split(['<', '(', '@']).next().unwrap_or(name);
    let head = head.split(" as ").next().and_then(|head| head.rsplit(' ').next()).unwrap_or(head);
    is_unnamed_in_library
        || RUNTIME_PREFIXES.split(' ').any(|prefix| head.starts_with(prefix))
        || RUNTIME_NAMES.split(' ').any(|known| known == head)
}
