//! Omnitrace's files of settings: text, JSON or XML.

use super::gather::{insert, without_prefix};
use crate::dialects::entries::Entries;
use crate::file;
use anyhow::{Result, anyhow, bail, ensure};
use serde_json::Value as Json;
use std::collections::HashMap;
use std::path::Path;

/// A generated file holds each setting's description and choices.
const MAX_BYTES: u64 = 4 << 20;
const MAX_XML_DEPTH: usize = 64;

#[derive(Default)]
pub struct Config {
    pub entries: Entries,
    /// What text files have set by `$env:NAME = value`.
    pub exports: Vec<(String, String)>,
}

impl Config {
    pub fn read(&mut self, path: &Path) -> Result<()> {
        let text = file::read_text(path, MAX_BYTES, "name a file of settings that you may read")?;
        let name = path.display().to_string();
        let pairs = match text.trim_start().chars().next() {
            Some('{') => from_json(&text, &name)?,
            Some('<') => from_xml(&text, &name)?,
            _ => return self.take_text(&text, &name),
        };
        ensure!(
            !pairs.is_empty(),
            "{name} holds no settings\nhint: put each under `settings`, with its `value` inside"
        );
        pairs.iter().for_each(|(key, value)| self.take(key, value, &name));
        Ok(())
    }

    fn take(&mut self, key: &str, value: &str, file: &str) {
        let name = key.to_uppercase().replace('-', "_");
        insert(&mut self.entries, without_prefix(&name).unwrap_or(&name), value, format!("{key} in {file}"));
    }

    fn take_text(&mut self, text: &str, file: &str) -> Result<()> {
        let mut variables = HashMap::<&str, String>::new();
        for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
            let line = without_comment(line).trim();
            let line = line.strip_prefix("export ").unwrap_or(line).trim_start();
            if line.is_empty() {
                continue;
            }
            let (key, value) = line.split_at(line.find(['=', ' ', '\t']).unwrap_or(line.len()));
            let is_name = key.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-$:".contains(letter));
            ensure!(
                is_name && !key.is_empty() && !key.ends_with(':') && !value.is_empty(),
                "line {number} of {file} is not a setting\nhint: write lines such as `OMNITRACE_PROFILE = ON`, and # before a comment"
            );
            let value = value.trim().trim_start_matches('=').trim();
            let value = ['"', '\'']
                .iter()
                .find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote))
                .unwrap_or(value);
            let value = match (value.strip_prefix("$env:"), variables.get(value)) {
                (Some(name), _) => {
                    let exported = self.exports.iter().rev().find(|(known, _)| known == name);
                    exported.map(|(_, value)| value.clone()).or(std::env::var(name).ok()).unwrap_or_default()
                }
                (_, Some(defined)) => defined.clone(),
                // A setting can be named like a variable. Braces are those of a placeholder.
                _ if value.starts_with('$') && !value.contains('{') => {
                    match without_prefix(&value[1..]).and_then(|name| self.entries.text(name)) {
                        Some(earlier) => earlier.into(),
                        None => bail!(
                            "line {number} of {file} uses {value}, which is not defined\nhint: define it on an earlier line, or write $env:NAME for the environment's"
                        ),
                    }
                }
                _ => value.into(),
            };
            match key.strip_prefix("$env:") {
                Some(name) if without_prefix(name).is_some() => self.take(name, &value, file),
                Some(name) => self.exports.push((name.into(), value)),
                None if key.starts_with('$') => _ = variables.insert(key, value),
                None => self.take(key, &value, file),
            }
        }
        Ok(())
    }
}

/// A `#` within a word is part of it.
fn without_comment(line: &str) -> &str {
    let mut marks = line.match_indices('#').map(|(at, _)| &line[..at]);
    marks.find(|before| before.is_empty() || before.ends_with(char::is_whitespace)).unwrap_or(line)
}

/// The sections around the settings have had several names, so any will do.
fn from_json(text: &str, file: &str) -> Result<Vec<(String, String)>> {
    let document: Json = serde_json::from_str(text).map_err(|error| {
        anyhow!("{file} is not valid JSON: {error}\nhint: check its commas and quotes there")
    })?;
    let (mut pairs, mut sections) = (Vec::new(), vec![("", &document)]);
    while let Some((section, node)) = sections.pop() {
        for (key, member) in
            node.as_object().into_iter().flatten().filter(|(key, _)| *key != "cereal_class_version")
        {
            if section == "settings" || without_prefix(key).is_some() {
                let words = file::words_of(member.get("value").unwrap_or(member)).map_err(|_| {
                    anyhow!("{key} in {file} has no value\nhint: write it as {{\"value\": true}}")
                })?;
                pairs.push((
                    key.clone(),
                    words.join(" ".as_ref() as &std::ffi::OsStr).to_string_lossy().into(),
                ));
            } else {
                sections.push((key, member));
            }
        }
    }
    Ok(pairs)
}

fn from_xml(text: &str, file: &str) -> Result<Vec<(String, String)>> {
    // The parser calls itself for each level.
    let mut depth = 0usize;
    for tag in text.split('<').skip(1).filter(|tag| !tag.starts_with(['!', '?'])) {
        let is_empty = tag.split_once('>').is_some_and(|(inside, _)| inside.ends_with('/'));
        depth = if tag.starts_with('/') { depth.saturating_sub(1) } else { depth + usize::from(!is_empty) };
        ensure!(
            depth <= MAX_XML_DEPTH,
            "{file} is nested more than {MAX_XML_DEPTH} deep\nhint: check that it is a file of settings"
        );
    }
    let document = roxmltree::Document::parse(text.trim_start())
        .map_err(|error| anyhow!("{file} is not valid XML: {error}\nhint: check its tags there"))?;
    let sections = document.descendants().filter(|node| node.has_tag_name("settings"));
    let settings = sections
        .flat_map(|section| section.children())
        .filter(|node| node.is_element() && !node.has_tag_name("cereal_class_version"));
    let pairs = settings.map(|setting| {
        let value = setting.children().find(|node| node.has_tag_name("value")).unwrap_or(setting);
        (setting.tag_name().name().into(), value.text().unwrap_or_default().into())
    });
    Ok(pairs.collect())
}
