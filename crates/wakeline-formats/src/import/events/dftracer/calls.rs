//! What each function that DFTracer intercepts does, and how many bytes its arguments say it moved.

use crate::import::events::event::Args;

#[derive(Clone, Copy, PartialEq)]
pub enum Amount {
    Nothing,
    Returned,
    /// The result counts items of `size`.
    Items,
    Character,
    /// Under the name of a length.
    Length,
}

/// The `op` of a function on files.
pub fn io_op(name: &str) -> (&'static str, Amount) {
    let name = name
        .trim_start_matches('_')
        .trim_end_matches("_chk")
        .trim_end_matches("_unlocked")
        .trim_end_matches("v2");
    match name.trim_end_matches("64") {
        "read" | "pread" | "readv" | "preadv" | "recv" | "recvfrom" | "recvmsg" | "getline" | "getdelim" => {
            ("read", Amount::Returned)
        }
        "copy_file_range" | "splice" => ("read", Amount::Returned),
        "write" | "pwrite" | "writev" | "pwritev" | "send" | "sendto" | "sendmsg" | "sendfile" => {
            ("write", Amount::Returned)
        }
        "fprintf" | "vfprintf" | "printf" | "vprintf" | "dprintf" => ("write", Amount::Returned),
        "fread" => ("read", Amount::Items),
        "fwrite" => ("write", Amount::Items),
        "fgetc" | "getc" | "getchar" => ("read", Amount::Character),
        "fputc" | "putc" | "putchar" => ("write", Amount::Character),
        "fgets" | "fscanf" | "vfscanf" | "getw" => ("read", Amount::Length),
        "fputs" | "puts" | "putw" => ("write", Amount::Length),
        "open" | "openat" | "creat" | "opendir" | "fopen" | "freopen" | "tmpfile" | "mkstemp" => {
            ("open", Amount::Nothing)
        }
        "close" | "closedir" | "fclose" | "pclose" => ("close", Amount::Nothing),
        "fsync" | "fdatasync" | "msync" | "fflush" => ("sync", Amount::Nothing),
        "lseek" | "fseek" | "fseeko" | "fsetpos" | "rewind" => ("seek", Amount::Nothing),
        name => (
            mpi_io_op(name).unwrap_or("meta"),
            if name.contains("_read") || name.contains("_write") { Amount::Length } else { Amount::Nothing },
        ),
    }
}

fn mpi_io_op(name: &str) -> Option<&'static str> {
    let verb = name.strip_prefix("MPI_File_")?.trim_start_matches('i');
    ["read", "write", "open", "close", "sync", "seek"].into_iter().find(|op| verb.starts_with(op))
}

/// The `op` of those that are not about a file.
pub fn process_op(name: &str) -> Option<&'static str> {
    match name {
        "wait" | "waitpid" => Some("wait"),
        "fork" | "exit" | "_exit" | "umask" => Some("other"),
        _ => name.starts_with("exec").then_some("other"),
    }
}

pub fn mpi_op(name: &str) -> &'static str {
    let verb = name.trim_start_matches("MPI_").to_ascii_lowercase();
    let has = |parts: &[&str]| parts.iter().any(|part| verb.contains(part));
    match () {
        _ if verb.ends_with("_init") => "other",
        _ if has(&["barrier", "bcast", "reduce", "gather", "scatter", "alltoall", "scan"]) => "collective",
        _ if has(&["send"]) => "send",
        _ if has(&["recv"]) => "receive",
        _ if has(&["wait", "test", "probe"]) => "wait",
        _ => "other",
    }
}

/// An aggregated record has `X_sum`, `X_min` and `X_max`, unless only one of its calls had an `X`.
fn sum(args: &Args, key: &str) -> Option<i64> {
    args.integer(key).or_else(|| args.integer(&format!("{key}_sum")))
}

fn item_size(args: &Args) -> Option<i64> {
    args.integer("size")
        .or_else(|| args.integer("size_min").filter(|least| args.integer("size_max") == Some(*least)))
}

impl Amount {
    pub fn bytes(self, args: &Args, count: i64) -> Option<i64> {
        // Among several calls, a -1 spoils the sum.
        let returned = || {
            sum(args, "ret").filter(|_| count == 1 || args.integer("ret_min").is_none_or(|least| least >= 0))
        };
        match self {
            Self::Nothing => None,
            Self::Returned => returned().map(|bytes| bytes.max(0)),
            Self::Items => returned()?.max(0).checked_mul(item_size(args)?.max(0)),
            Self::Character => returned().map(|result| if result < 0 { 0 } else { count }),
            // It gives 0 for a line that it has read.
            Self::Length => ["ret_len", "s_len", "str_len"]
                .iter()
                .find_map(|key| sum(args, key))
                .filter(|bytes| *bytes > 0),
        }
    }
}
