//! The placeholders that rocprofv3 and Omnitrace take in the names of their files.

use super::processes::Process;
use std::ffi::CString;

const SIZE_VARIABLES: [&str; 6] =
    ["OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE", "MPI_NRANKS", "MPI_SIZE", "SLURM_NTASKS"];
const RANK_VARIABLES: [&str; 3] = ["MPI_RANKID", "MPI_LOCALRANKID", "MPI_RANK"];
const LETTERS: [(char, &str); 5] =
    [('h', "hostname"), ('p', "pid"), ('j', "job"), ('r', "rank"), ('s', "size")];

pub struct Placeholders<'a> {
    pub process: &'a Process,
    /// When the job began, in nanoseconds since the epoch.
    pub launch_ns: i64,
    /// For `strftime`.
    pub time_format: &'a str,
}

impl Placeholders<'_> {
    /// What is no placeholder stands for itself.
    pub fn expand(&self, mut rest: &str) -> String {
        let mut name = String::new();
        while let Some(first) = rest.chars().next() {
            let (value, after) =
                self.leading(rest).unwrap_or_else(|| (first.into(), &rest[first.len_utf8()..]));
            name += &value;
            // An unset variable must not turn a relative name into one from the root.
            if name.is_empty() && after.starts_with('/') {
                name.push('.');
            }
            rest = after;
        }
        name
    }

    /// The value of the placeholder that `text` begins with, and what follows it.
    fn leading<'t>(&self, text: &'t str) -> Option<(String, &'t str)> {
        let between = |start: &str, end: &str| text.strip_prefix(start)?.split_once(end);
        let forms = [("%env{", "}%"), ("%ENV{", "}%"), ("$env{", "}"), ("$ENV{", "}"), ("%q{", "}")];
        if let Some((name, after)) = forms.iter().find_map(|(start, end)| between(start, end)) {
            let value = variable(name).unwrap_or_default();
            return Some((value.trim_start_matches(['\t', ' ', '/']).replace(['\t', ' ', '/'], "_"), after));
        }
        if let Some((key, after)) = between("%", "%").or_else(|| between("{", "}")) {
            if let Some(index) = key.strip_prefix("arg").and_then(|digits| digits.parse::<usize>().ok()) {
                // One that is absent takes its separator with it.
                let absent = (String::new(), after.trim_start_matches(['-', '/', '_']));
                return Some(self.words().nth(index).map_or(absent, |word| (word, after)));
            }
            if let Some(value) = self.value_of(key) {
                return Some((value, after));
            }
        }
        let text = text.strip_prefix('%')?;
        LETTERS.iter().find_map(|(letter, key)| Some((self.value_of(key)?, text.strip_prefix(*letter)?)))
    }

    /// The command's words, made fit for a file's name.
    fn words(&self) -> impl Iterator<Item = String> {
        let fit = |word: &String| {
            word.trim().replace('/', "_").trim_start_matches('.').trim_start_matches('_').into()
        };
        self.process.command.iter().map(fit)
    }

    fn value_of(&self, key: &str) -> Option<String> {
        let Process { host, pid, parent_pid, .. } = self.process;
        let tag = self.process.program().unwrap_or_default();
        let arguments = || self.words().skip(1).collect::<Vec<_>>().join("_");
        let first_of = |names: &[&str]| names.iter().find_map(|name| variable(name));
        let rank = || self.process.rank.map(|rank| rank.to_string()).or_else(|| first_of(&RANK_VARIABLES));
        Some(match key {
            "argv" => self.words().collect::<Vec<_>>().join("_"),
            "argt" => format!("{tag}{}", arguments()),
            "args" => arguments(),
            "tag" => tag.into(),
            "hostname" => host.clone(),
            "pid" => pid.to_string(),
            "ppid" => parent_pid.to_string(),
            // SAFETY: only reads a number.
            "pgid" => unsafe { libc::getpgrp() }.to_string(),
            // SAFETY: only reads a number.
            "psid" => unsafe { libc::getsid(0) }.to_string(),
            "psize" => siblings().to_string(),
            "job" => variable("SLURM_JOB_ID").unwrap_or("0".into()),
            "rank" => rank().unwrap_or("0".into()),
            "size" => first_of(&SIZE_VARIABLES).unwrap_or("1".into()),
            "nid" => rank().unwrap_or(pid.to_string()),
            "cwd" => std::env::current_dir().unwrap_or(".".into()).to_string_lossy().into(),
            "launch_date" => {
                local_time(self.launch_ns, &variable("ROCPROF_DATE_FORMAT").unwrap_or("%F".into()))
            }
            "launch_time" => local_time(self.launch_ns, self.time_format),
            _ => return None,
        })
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into())
}

/// Those of this process, which stands where the program would.
fn siblings() -> usize {
    let parent = std::os::unix::process::parent_id();
    let children = std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children"));
    children.unwrap_or_default().split_whitespace().count().max(1)
}

pub fn local_time(unix_ns: i64, format: &str) -> String {
    let (format, mut text) = (CString::new(format).unwrap_or_default(), [0u8; 512]);
    // SAFETY: `time` is filled before it is read, and `strftime` keeps within the length given.
    let length = unsafe {
        let mut time = std::mem::zeroed();
        libc::localtime_r(&(unix_ns / 1_000_000_000), &mut time);
        libc::strftime(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), &time)
    };
    String::from_utf8_lossy(&text[..length]).into()
}
