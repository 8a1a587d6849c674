//! The files of `-i`. A job is one run of the program, and its keys are options by other names.

use super::{DIALECT, flags::FLAGS};
use crate::dialects::Arguments;
use crate::file::{MAX_BYTES, members, read_text};
use crate::nearest;
use anyhow::{Result, anyhow, bail, ensure};
use serde_json::{Map, Value as Json};
use std::ffi::OsString;
use std::path::Path;

pub const MAX_RUNS: usize = 1000;

/// The first rocprof reads such files too.
pub struct InputFile {
    /// In lower case.
    pub ending: String,
    pub text: String,
}

impl InputFile {
    pub fn read(path: &str) -> Result<Self> {
        let text = read_text(Path::new(path), MAX_BYTES, "give -i a file that you may read")?;
        let ending = Path::new(path).extension().unwrap_or_default().to_string_lossy().to_lowercase();
        Ok(Self { ending, text: text.replace("\r\n", "\n").replace('\r', "\n") })
    }

    /// The number, key and value of each line such as `pmc: A B`, without comments.
    pub fn entries<'a>(&'a self, path: &str) -> Result<Vec<(usize, String, &'a str)>> {
        let lines =
            (1..).zip(self.text.lines().map(|line| line.split('#').next().unwrap_or_default().trim()));
        let entry = |(number, line): (usize, &'a str)| match line.split_once(':') {
            Some((key, value)) => Ok((number, key.trim().to_lowercase(), value.trim())),
            None => bail!(
                "line {number} of {path} has no key\nhint: write lines such as `pmc: SQ_WAVES GRBM_COUNT`"
            ),
        };
        lines.filter(|(_, line)| !line.is_empty()).map(entry).collect()
    }
}

/// The jobs, and how the names of their folders begin.
pub fn jobs(path: &str, warnings: &mut Vec<String>) -> Result<(Vec<Arguments>, &'static str)> {
    let file = InputFile::read(path)?;
    let invalid = |format: &str, cause: String| {
        anyhow!(
            "{path} is not valid {format}: {}\nhint: it needs the key `jobs`, with a list of each run's options",
            cause.escape_debug()
        )
    };
    let (jobs, folder) = match file.ending.as_str() {
        "txt" => (passes(&file, path, warnings)?, "pmc_"),
        "json" => (
            listed(serde_json::from_str(&file.text).map_err(|error| invalid("JSON", error.to_string()))?),
            "pass_",
        ),
        "yaml" | "yml" => {
            let document = serde_saphyr::from_str(&file.text);
            (listed(document.map_err(|error| invalid("YAML", error.without_snippet().to_string()))?), "pass_")
        }
        _ => bail!("the format of {path} is not known\nhint: end its name in .txt, .yaml, .yml or .json"),
    };
    ensure!(
        (1..=MAX_RUNS).contains(&jobs.len()),
        "{path} asks for {} runs\nhint: give it 1 to {MAX_RUNS} lines such as `pmc: SQ_WAVES`, or in YAML and JSON as many `jobs`",
        jobs.len()
    );
    let mut parse = |(number, job): (usize, Json)| {
        let place = format!("job {number} of {path}");
        let Json::Object(keys) = job else {
            bail!("{place} has no keys\nhint: write options such as `kernel_trace: true`")
        };
        let parsed =
            words_of(keys, &place, warnings).and_then(|words| Arguments::parse("rocprofv3", &DIALECT, words));
        let mut job = parsed.map_err(|error| anyhow!("in {place}, {error}"))?;
        warnings.append(&mut job.warnings);
        Ok(job)
    };
    Ok(((1..).zip(jobs).map(&mut parse).collect::<Result<_>>()?, folder))
}

fn passes(file: &InputFile, path: &str, warnings: &mut Vec<String>) -> Result<Vec<Json>> {
    let mut jobs = Vec::new();
    for (number, key, value) in file.entries(path)? {
        match key.as_str() {
            "pmc" if value.is_empty() => {
                bail!("line {number} of {path} names no counter\nhint: write them on the line of `pmc:`")
            }
            "pmc" => jobs.push(serde_json::json!({"pmc": value})),
            _ => warnings.push(format!(
                "{key:?} in line {number} of {path} is ignored: rocprofv3 reads only `pmc:` there"
            )),
        }
    }
    Ok(jobs)
}

fn listed(document: Json) -> Vec<Json> {
    document["jobs"].as_array().cloned().unwrap_or_default()
}

/// Each member of a list becomes one use of the option.
fn words_of(keys: Map<String, Json>, place: &str, warnings: &mut Vec<String>) -> Result<Vec<OsString>> {
    let is_of_job = |name: &&str| name.starts_with("--") && !["--input", "--version"].contains(name);
    let names = || FLAGS.iter().flat_map(|flag| flag.names.split(' ')).filter(is_of_job);
    let mut words = Vec::new();
    for (key, value) in keys {
        let option = format!("--{}", key.trim().to_lowercase().replace('_', "-"));
        let (likely, is_close) = nearest(&option, names());
        if likely != option {
            let guess = if is_close {
                format!("; did you mean {}?", likely[2..].replace('-', "_"))
            } else {
                String::new()
            };
            warnings.push(format!("{key:?} in {place} is unknown and is ignored{guess}"));
            continue;
        }
        for member in members(&value) {
            match member {
                Json::Null => {}
                Json::String(text) => words.push(format!("{option}={text}").into()),
                Json::Array(_) if ["--kernel-iteration-range", "--pmc-groups"].contains(&likely) => {
                    words.push(format!("{option}={}", member.to_string().replace('"', "")).into());
                }
                Json::Array(_) | Json::Object(_) => {
                    bail!("{key} is nested\nhint: give it a value or a plain list")
                }
                _ => words.push(format!("{option}={member}").into()),
            }
        }
    }
    Ok(words)
}
