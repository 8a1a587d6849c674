//! Files of settings, in TOML or YAML.

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::{Map, Value as Json};
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;

pub const MAX_BYTES: u64 = 256 << 10;

/// `hint` is for a file that cannot be read.
pub fn read_text(path: &Path, max_bytes: u64, hint: &str) -> Result<String> {
    let name = path.display();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
        .map_err(|error| anyhow!("cannot read {name}: {error}\nhint: {hint}"))?;
    ensure!(
        bytes.len() as u64 <= max_bytes,
        "{name} is larger than {} KiB\nhint: check that it is a file of settings",
        max_bytes >> 10
    );
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_garbled && !text.contains('\0'), "{name} is not UTF-8 text\nhint: save it as UTF-8");
    Ok(text.into())
}

/// Its keys and values, as they are written.
pub fn read(path: &Path) -> Result<Map<String, Json>> {
    let name = path.display();
    let text = read_text(path, MAX_BYTES, "give --config a TOML or YAML file that you may read")?;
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
        Json::Object(mut entries) => {
            for (_, value) in entries.iter_mut().filter(|(key, _)| key.eq_ignore_ascii_case("derive")) {
                *value = listed_metrics(value).map_err(|metric| {
                    anyhow!("the metric {metric:?} in {name} is not an expression\nhint: give it a text such as \"a/b\". In TOML, quote a name that has a dot, and put other settings above [derive]")
                })?;
            }
            Ok(entries)
        }
        Json::Null => Ok(Map::new()),
        _ => bail!("{name} holds no keys\nhint: write lines such as `delay: 2s`"),
    }
}

/// Tables of metrics, alone or in a list, become `NAME=EXPRESSION`. An error is the name of a metric.
fn listed_metrics(value: &Json) -> Result<Json, String> {
    let mut words = Vec::new();
    for member in members(value) {
        let Json::Object(table) = member else {
            words.push(member.clone());
            continue;
        };
        for (metric, expression) in table {
            words.push(Json::String(match expression {
                // The brackets keep its lines together.
                Json::String(text) if text.trim().contains('\n') => format!("{metric}=(\n{text}\n)"),
                Json::String(text) => format!("{metric}={text}"),
                Json::Number(number) => format!("{metric}={number}"),
                _ => return Err(metric.clone()),
            }));
        }
    }
    Ok(words.into())
}

/// Those of a list, or else the value itself.
pub fn members(value: &Json) -> &[Json] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// A value as a command line would give it.
pub fn words_of(value: &Json) -> Result<Vec<OsString>, String> {
    let word = |value: &Json| match value {
        Json::String(text) => Ok(text.into()),
        Json::Null => Ok(OsString::new()),
        Json::Bool(_) | Json::Number(_) => Ok(value.to_string().into()),
        Json::Array(_) | Json::Object(_) => Err("give a value or a plain list of values".into()),
    };
    members(value).iter().map(word).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::values::{Derivations, Value};

    fn metrics(file: &str, text: &str) -> Result<Vec<String>> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join(file);
        std::fs::write(&path, text)?;
        Ok(Derivations::parse(&words_of(&read(&path)?["derive"]).unwrap()).unwrap().0)
    }

    #[test]
    fn metrics_come_as_a_table_a_list_or_lines() {
        for (file, text) in [
            ("a.toml", "[derive]\nipc = 'a/b'\nline = 64"),
            ("a.toml", "derive = ['ipc=a/b', {line = 64}]"),
            ("a.toml", "derive = 'ipc=a/b; line=64'"),
            ("a.yaml", "derive:\n  ipc: a/b\n  line: 64"),
            ("a.yaml", "derive:\n- ipc: a/b\n- line=64"),
            ("a.yaml", "derive: |\n  // it's (so; on\n  ipc=a/b\n  line=64"),
        ] {
            assert_eq!(metrics(file, text).unwrap(), ["ipc=a/b", "line=64"], "{text}");
        }
        let error = metrics("a.toml", "[derive]\nl1.rate = 'a/b'").unwrap_err().to_string();
        assert!(error.starts_with("the metric \"l1\" in"), "{error}");
    }

    #[test]
    fn brackets_quotes_and_comments_keep_an_expression_whole() {
        let lines = metrics("a.yaml", "derive:\n  x: |\n    a // one; (two\n    + 'b;c'\n").unwrap();
        assert_eq!(lines, ["x=(\na // one; (two\n+ 'b;c'\n\n)"]);
        let slashes = metrics("a.yaml", "derive: x=msr/tsc//2;it's//a.yaml;y=1 // a; b").unwrap();
        assert_eq!(slashes, ["x=msr/tsc//2", "it's//a.yaml", "y=1 // a; b"]);
    }
}
