//! The files of `-i`: lines such as `pmc: A B`, or the same as the attributes of XML.

use crate::dialects::rocprofv3::input::{InputFile, MAX_RUNS};
use crate::dialects::rocprofv3::options::names_in;
use anyhow::{Result, anyhow, bail, ensure};
use regex::Regex;
use std::ops::Range;

#[derive(Default)]
pub struct Input {
    /// The counters of each run.
    pub passes: Vec<Vec<String>>,
    /// Numbered from 0.
    pub dispatches: Option<Range<i64>>,
    pub gpus: Vec<i64>,
    /// Parts of names.
    pub kernels: Vec<String>,
    /// The only calls of each runtime to keep, if there are any.
    pub hip: Vec<String>,
    pub hsa: Vec<String>,
}

impl Input {
    pub fn read(path: &str, warnings: &mut Vec<String>) -> Result<Self> {
        let file = InputFile::read(path)?;
        let entries = match file.ending.as_str() {
            "txt" => file.entries(path)?,
            "xml" => attributes(&file.text)?,
            _ => bail!("the format of {path} is not known\nhint: end its name in .txt or .xml"),
        };
        ensure!(
            !entries.is_empty(),
            "{path} asks for nothing\nhint: write `pmc: SQ_WAVES`, or in XML <metric name=SQ_WAVES></metric>"
        );
        let mut input = Self::default();
        for (line, key, value) in entries {
            let bad =
                |hint: &str| anyhow!("{key} in line {line} of {path} cannot be {value:?}\nhint: {hint}");
            let names = names_in([value]);
            match key.as_str() {
                "pmc" if names.is_empty() => return Err(bad("name a counter on that line")),
                "pmc" => input.passes.push(names),
                "range" | "gpu" | "gpu_index" | "kernel" | "hip" | "hsa" if names.is_empty() => {}
                "range" => input.dispatches = Some(range_of(value).ok_or_else(|| bad("write 3:9, 3: or 3"))?),
                "gpu" | "gpu_index" => {
                    let numbers = names.iter().map(|number| number.parse()).collect::<Result<_, _>>();
                    input.gpus = numbers.map_err(|_| bad("write numbers, such as 0 1"))?;
                }
                "kernel" => input.kernels = names,
                "hip" => input.hip.extend(names),
                "hsa" => input.hsa.extend(names),
                _ => warnings.push(format!("{key:?} in line {line} of {path} is unknown and is ignored")),
            }
        }
        if file.ending == "xml" && !input.passes.is_empty() {
            input.passes = vec![names_in(input.passes.iter().flatten().map(String::as_str))];
        }
        ensure!(
            input.passes.len() <= MAX_RUNS,
            "{path} asks for over {MAX_RUNS} runs\nhint: put more counters on each line"
        );
        Ok(input)
    }
}

/// The end is not part of it.
fn range_of(text: &str) -> Option<Range<i64>> {
    let number = |text: &str| text.trim().parse::<u32>().ok().map(i64::from);
    let range = match text.split_once(':') {
        Some((first, "")) => number(first)?..i64::MAX,
        Some((first, end)) => number(first)?..number(end)?,
        None => number(text)?..number(text)? + 1,
    };
    (!range.is_empty()).then_some(range)
}

/// With the keys of a text file. No parser of XML would do: values need no quotes, and `#` begins a comment.
fn attributes(text: &str) -> Result<Vec<(usize, String, &str)>> {
    let token = Regex::new(
        r#"#.*|<!--(?s:.*?)-->|<\?.*?\?>|<(\w+)|(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s<>/]+))"#,
    )?;
    let (mut entries, mut element, mut runtime) = (Vec::new(), "", String::new());
    let (mut line, mut counted) = (1, 0);
    for found in token.captures_iter(text) {
        element = found.get(1).map_or(element, |name| name.as_str());
        let (Some(key), Some(value)) = (found.get(2), (3..=5).find_map(|group| found.get(group))) else {
            continue;
        };
        line += text[counted..key.start()].matches('\n').count();
        counted = key.start();
        match (element, key.as_str()) {
            ("trace", "name") => runtime = value.as_str().to_lowercase(),
            ("metric", "name") => entries.push((line, "pmc".into(), value.as_str())),
            ("parameters", "list" | "api") => entries.push((line, runtime.clone(), value.as_str())),
            (_, key) => entries.push((line, key.into(), value.as_str().trim())),
        }
    }
    Ok(entries)
}
