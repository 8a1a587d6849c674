//! Reads real interpreters that run `subject.py`, and compares with what they say themselves.

#[path = "common/pythons.rs"]
mod pythons;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use object::{Object, ObjectSegment};
use pythons::{output, pythons};
use serde_json::{Value, json};
use wakeline_cpython::{Error, Frame, Interpreter, MAX_DEPTH, Runtime, Stack, Unsupported, Version};

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");

/// Finds the one file of a process that holds the interpreter.
fn attach(pid: u32) -> (Runtime, Interpreter) {
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let mut starts = BTreeMap::new();
    for line in maps.lines() {
        let start = u64::from_str_radix(line.split('-').next().unwrap(), 16).unwrap();
        line.find('/').map(|path| starts.entry(&line[path..]).or_insert(start));
    }
    let mut found = starts.into_iter().filter_map(|(path, start)| {
        let file = File::open(path).ok()?;
        let runtime = Runtime::in_file(&file)?.unwrap();
        let data = object::ReadCache::new(file);
        let bias = start - object::File::parse(&data).unwrap().segments().next().unwrap().address();
        let interpreter = Interpreter::new(&runtime, pid, bias);
        Some((runtime, interpreter))
    });
    let first = found.next().expect("no file holds the interpreter");
    assert!(found.next().is_none(), "two files hold the interpreter");
    first
}

struct Subject {
    child: Child,
    reports: BufReader<ChildStdout>,
    interpreters: HashMap<u32, Interpreter>,
}

impl Subject {
    fn start(python: &str, scene: &str) -> Self {
        let mut command = Command::new(python);
        command.args(["-Wignore", &format!("{TESTS}/subject.py"), scene]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let reports = BufReader::new(child.stdout.take().unwrap());
        Self { child, reports, interpreters: HashMap::new() }
    }

    /// None once the subject has ended well.
    fn report(&mut self) -> Option<Value> {
        let line = (&mut self.reports).lines().next();
        assert!(line.is_some() || self.child.wait().unwrap().success());
        Some(serde_json::from_str(&line?.unwrap()).unwrap())
    }

    fn read(&mut self, report: &Value, frames: &mut Vec<Frame>) -> Result<Stack, Error> {
        let [pid, tid] = ["pid", "tid"].map(|id| report[id].as_u64().unwrap() as u32);
        self.interpreters.entry(pid).or_insert_with(|| attach(pid).1).stack(tid, frames)
    }

    fn resume(&mut self) {
        self.child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

/// Compares every stack of a scene, and returns how many there were.
fn compare(python: &str, scene: &str) -> usize {
    let mut subject = Subject::start(python, scene);
    let (mut frames, mut count) = (Vec::new(), 0);
    while let Some(report) = subject.report() {
        // Let the thread reach its wait, and the list of threads grow old enough to be read again.
        let stat = format!("/proc/{}/task/{}/stat", report["pid"], report["tid"]);
        while !fs::read_to_string(&stat).unwrap().contains(") S ") {
            std::thread::yield_now();
        }
        std::thread::sleep(Duration::from_millis(1));

        let all = report["stack"].as_array().unwrap();
        let expected = &all[all.len().saturating_sub(MAX_DEPTH)..];
        let kind = match all.len() {
            0 => Stack::Empty,
            1..=MAX_DEPTH => Stack::Whole,
            _ => Stack::Cut,
        };
        for cache in ["cold", "warm"] {
            let context = format!("{python} {scene} {count} {cache}");
            assert_eq!(subject.read(&report, &mut frames), Ok(kind), "{context}: {:?}", all.last());
            let read = frames.iter().map(|it| json!([it.function.name(), it.function.file(), it.line]));
            assert_eq!(read.collect::<Vec<_>>(), expected, "{context}");
            assert!(kind != Stack::Whole || frames[0].is_entry, "{context}");
            if let Some(entries) = report["entries"].as_array() {
                let innermost = frames[frames.len() - entries.len()..].iter().map(|frame| frame.is_entry);
                assert_eq!(*entries, innermost.collect::<Vec<_>>(), "{context}");
            }
        }
        subject.resume();
        count += 1;
    }
    count
}

const WAITING_STACKS: usize = 46;

#[test]
fn a_waiting_thread_has_the_stack_that_it_reports() {
    for python in pythons() {
        assert_eq!(compare(&python.0, "waiting"), WAITING_STACKS);
    }
}

#[test]
fn many_threads_have_the_stacks_of_current_frames() {
    for python in pythons() {
        assert_eq!(compare(&python.0, "others"), 20);
    }
}

#[test]
fn a_subinterpreter_continues_its_callers_stack() {
    for python in pythons() {
        assert_eq!(compare(&python.0, "nested"), 1);
    }
}

#[test]
fn libpython_is_read_when_the_program_has_copies_of_its_variables() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("embed").display().to_string();
    let python = &pythons()[0];
    let library = python.config("LIBDIR");
    output(Command::new("cc").args([
        &format!("{TESTS}/embed.c"),
        &format!("-L{library}"),
        &format!("-Wl,-rpath,{library}"),
        &format!("-lpython{}", python.config("LDVERSION")),
        &format!("-o{program}"),
        "-fno-pic",
        "-no-pie",
    ]));
    assert_eq!(compare(&program, "waiting"), WAITING_STACKS);
}

#[test]
fn the_version_is_told_and_an_ended_process_is_gone() {
    for python in pythons() {
        let mut subject = Subject::start(&python.0, "waiting");
        subject.report().unwrap();
        let pid = subject.child.id();
        let (runtime, mut interpreter) = attach(pid);
        assert_eq!(
            runtime.version(),
            Version { minor: python.minor(), free_threaded: python.is_free_threaded() }
        );
        drop(subject);
        assert_eq!(interpreter.stack(pid, &mut Vec::new()), Err(Error::Gone));
    }
}

#[test]
fn a_process_that_is_not_dumpable_is_refused() {
    let mut subject = Subject::start("python3", "private");
    subject.report().unwrap();
    let pid = subject.child.id();
    let (_, mut interpreter) = attach(pid);
    subject.resume();
    subject.report().unwrap();
    let reader = std::thread::spawn(move || {
        const NOBODY: libc::uid_t = 65534;
        // Root may read anything. The raw call changes this thread alone, and fails for other users.
        // SAFETY: it takes only numbers.
        unsafe { libc::syscall(libc::SYS_setresuid, NOBODY, NOBODY, NOBODY) };
        interpreter.stack(pid, &mut Vec::new())
    });
    assert_eq!(reader.join().unwrap(), Err(Error::Refused));
}

#[test]
fn other_versions_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (source, library) = (folder.path().join("python.c"), folder.path().join("libpython.so"));
    for (definitions, hash_style, refusal) in [
        ("", "sysv", Unsupported::Old),
        ("long Py_Version = 0x036300f0, _PyRuntime[9] = {1};", "gnu", Unsupported::New(99)),
        ("long Py_Version = 0x030c00f0;", "gnu", Unsupported::Hidden),
    ] {
        fs::write(&source, format!("void Py_GetVersion(void) {{}} {definitions}")).unwrap();
        let style = format!("-Wl,--hash-style={hash_style}");
        output(Command::new("cc").args(["-shared", &style, "-o"]).args([&library, &source]));
        assert_eq!(Runtime::in_file(&File::open(&library).unwrap()).unwrap().unwrap_err(), refusal);
    }
    assert!(Runtime::in_file(&File::open(&source).unwrap()).is_none());
}

#[test]
fn damaged_memory_gives_a_bounded_stack_or_none() {
    // Before 3.11 a thread is found through glibc, which forgets the other threads at a fork.
    for python in pythons().into_iter().filter(|python| python.minor() >= 11) {
        let mut subject = Subject::start(&python.0, "damaged");
        let (mut frames, mut results) = (Vec::new(), Vec::new());
        while let Some(report) = subject.report() {
            let result = subject.read(&report, &mut frames);
            assert!(frames.len() < 10 && (result.is_ok() || frames.is_empty()), "{python:?}: {frames:?}");
            results.push(result);
            subject.resume();
        }
        for expected in [Ok(Stack::Whole), Ok(Stack::Callers), Err(Error::Torn)] {
            assert!(results.contains(&expected), "{python:?}: never {expected:?}");
        }
    }
}

#[test]
fn a_running_thread_has_only_possible_stacks() {
    const READS: usize = 2000;
    let deepest = [
        "<module> busy left left_leaf spin ",
        "<module> busy right right_leaf ",
        "<module> busy numbers left_leaf spin ",
        "<module> busy numbers right_leaf ",
        "<module> busy failing ",
    ];
    for python in pythons() {
        let mut subject = Subject::start(&python.0, "busy");
        let report = subject.report().unwrap();
        let (mut frames, mut seen, mut reads) = (Vec::new(), BTreeSet::new(), 0);
        let deadline = Instant::now() + Duration::from_secs(120);
        while reads < READS || !deepest[..4].iter().all(|&stack| seen.contains(stack)) {
            assert!(Instant::now() < deadline, "{python:?} showed only {seen:?}");
            if subject.read(&report, &mut frames) == Err(Error::Torn) {
                continue;
            }
            let names: String = frames.iter().flat_map(|frame| [frame.function.name(), " "]).collect();
            assert!(!frames.is_empty(), "{python:?}");
            assert!(deepest.iter().any(|stack| stack.starts_with(&names)), "{python:?}: {names}");
            seen.insert(names);
            reads += 1;
        }
    }
}
