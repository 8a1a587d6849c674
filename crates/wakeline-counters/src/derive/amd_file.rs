//! AMD's `counter_defs.yaml`, in both of its schemas.

use super::definitions::{Definition, Entry};
use super::source::Source;
use anyhow::{Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_saphyr::Spanned;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

const MAX_BYTES: u64 = 4 << 20;
const ROOT_KEY: &str = "rocprofiler-sdk";
const SCHEMA_VERSION: &str = "1";
const FORM: &str =
    "give a counter_defs.yaml of rocprofiler-sdk; docs/derived-metrics.md shows both of its forms";

#[derive(Deserialize)]
struct NewFile {
    #[serde(rename = "rocprofiler-sdk")]
    root: NewRoot,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct NewRoot {
    counters_schema_version: Option<String>,
    counters: Vec<NewCounter>,
}

#[derive(Deserialize)]
struct NewCounter {
    name: String,
    definitions: Vec<Spanned<Body>>,
}

#[derive(Deserialize)]
struct OldCounter {
    architectures: BTreeMap<String, Spanned<Body>>,
}

#[derive(Deserialize)]
struct Body {
    #[serde(default)]
    architectures: Vec<String>,
    expression: Option<Spanned<String>>,
    block: Option<IgnoredAny>,
    event: Option<IgnoredAny>,
}

pub fn read(path: &Path) -> Result<Vec<Entry>> {
    let (file, text) = (path.display().to_string(), text_of(path)?);
    let keys: Option<BTreeMap<String, IgnoredAny>> = decode(&file, &text)?;
    let keys = keys.unwrap_or_default();
    ensure!(!keys.is_empty(), "{file} defines no counters\nhint: {FORM}");
    let counters = if keys.contains_key(ROOT_KEY) {
        let NewFile { root } = decode(&file, &text)?;
        let version = root.counters_schema_version.as_deref().unwrap_or(SCHEMA_VERSION);
        ensure!(
            version == SCHEMA_VERSION,
            "{file} has counters-schema-version {version}\nhint: give a file of version {SCHEMA_VERSION}"
        );
        root.counters
    } else {
        decode::<BTreeMap<String, OldCounter>>(&file, &text)?.into_iter().map(modernise).collect()
    };
    counters.into_iter().map(|counter| entry(&file, counter)).collect()
}

fn text_of(path: &Path) -> Result<String> {
    let (file, mut bytes) = (path.display(), Vec::new());
    File::open(path).and_then(|opened| opened.take(MAX_BYTES + 1).read_to_end(&mut bytes)).map_err(|error| {
        anyhow!("cannot read {file}: {error}\nhint: give --derive NAME=EXPRESSION, or the path of a counter_defs.yaml")
    })?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "{file} is larger than {} MiB\nhint: {FORM}", MAX_BYTES >> 20);
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_garbled && !text.contains('\0'), "{file} is not UTF-8 text\nhint: save it as UTF-8");
    Ok(text.into_owned())
}

fn decode<T: DeserializeOwned>(file: &str, text: &str) -> Result<T> {
    serde_saphyr::from_str(text).map_err(|error| {
        let cause = error.without_snippet().to_string().replace(char::is_control, " ");
        anyhow!("{file} is not a valid file of counters: {cause}\nhint: {FORM}")
    })
}

fn modernise((name, counter): (String, OldCounter)) -> NewCounter {
    let mut definitions = Vec::new();
    for (architectures, mut body) in counter.architectures {
        body.value.architectures = architectures.split('/').map(|one| one.trim().into()).collect();
        definitions.push(body);
    }
    definitions.sort_by_key(|body| (body.referenced.line(), body.referenced.column()));
    NewCounter { name, definitions }
}

fn entry(file: &str, NewCounter { name, definitions: bodies }: NewCounter) -> Result<Entry> {
    ensure!(!bodies.is_empty(), "{name:?} in {file} has no definition\nhint: give it one, or remove it");
    let mut definitions = Vec::new();
    for Spanned { value: body, referenced, .. } in bodies {
        let expression = match body.expression.filter(|text| !text.value.trim().is_empty()) {
            Some(text) => {
                let origin = Some(format!("{file}:{}", text.defined.line()));
                Some(Source { name: name.clone(), text: text.value.trim_end().into(), origin })
            }
            None if body.block.is_some() && body.event.is_some() => None,
            None => bail!(
                "the definition of {name:?} at {file}:{} is incomplete\nhint: give it an expression, or a block and an event",
                referenced.line()
            ),
        };
        definitions.push(Definition { architectures: body.architectures, expression });
    }
    Ok(Entry { name, definitions, is_given: false })
}
