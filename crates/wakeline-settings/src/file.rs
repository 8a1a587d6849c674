//! Files of settings, in TOML or YAML.

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::{Map, Value as Json};
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;

const MAX_BYTES: u64 = 256 << 10;

/// Its keys and values, as they are written.
pub fn read(path: &Path) -> Result<Map<String, Json>> {
    let name = path.display();
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)).map_err(|error| {
        anyhow!("cannot read {name}: {error}\nhint: give --config a TOML or YAML file that you may read")
    })?;
    ensure!(
        bytes.len() as u64 <= MAX_BYTES,
        "{name} is larger than {} KiB\nhint: check that it is a file of settings",
        MAX_BYTES >> 10
    );
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_garbled && !text.contains('\0'), "{name} is not UTF-8 text\nhint: save it as UTF-8");

    let is_yaml = path
        .extension()
        .is_some_and(|end| end.eq_ignore_ascii_case("yaml") || end.eq_ignore_ascii_case("yml"));
    let document: Json = if is_yaml {
        serde_saphyr::from_str(&text).map_err(|error| {
            let cause = error.without_snippet().to_string();
            anyhow!("{name} is not valid YAML: {}\nhint: write lines such as `delay: 2s`, and quote a value that starts with * or %", cause.escape_debug())
        })?
    } else {
        toml::from_str(&text).map_err(|error| {
            let line = error.span().map_or(1, |span| text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1);
            anyhow!(
                "{name} is not valid TOML at line {line}: {}\nhint: write lines such as `delay = \"2s\"`, with the quotes; a YAML file's name must end in .yaml",
                error.message().trim()
            )
        })?
    };
    match document {
        Json::Object(entries) => Ok(entries),
        Json::Null => Ok(Map::new()),
        _ => bail!("{name} holds no keys\nhint: write lines such as `delay: 2s`"),
    }
}

/// A value as a command line would give it.
pub fn words_of(value: &Json) -> Result<Vec<OsString>, String> {
    let word = |value: &Json| match value {
        Json::String(text) => Ok(text.into()),
        Json::Null => Ok(OsString::new()),
        Json::Bool(_) | Json::Number(_) => Ok(value.to_string().into()),
        Json::Array(_) | Json::Object(_) => Err("give a value or a plain list of values".into()),
    };
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(word).collect()
}
