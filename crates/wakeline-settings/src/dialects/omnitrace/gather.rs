//! Omnitrace's settings from all their places. Flags win over variables, and those over files.

use super::config::Config;
use super::table::{BACKENDS, FLAG_IMPLIES, FLAG_VALUES, FLAGS, RENAMED, SETTINGS};
use super::{Brand, OMNITRACE, ROCPROFSYS};
use crate::dialects::entries::Entries;
use crate::dialects::{Arguments, Takes, look_up, variables_with};
use crate::values::path_of;
use anyhow::{Result, bail, ensure};
use std::path::PathBuf;

pub fn without_prefix(name: &str) -> Option<&str> {
    [OMNITRACE, ROCPROFSYS].iter().find_map(|brand| name.strip_prefix(brand.prefix))
}

pub fn insert(entries: &mut Entries, name: &str, value: &str, place: impl Into<String>) {
    let name = RENAMED.iter().find(|(older, _)| *older == name).map_or(name, |(_, present)| present);
    entries.insert(name, value, place);
}

pub fn gather(arguments: &Arguments, brand: &Brand) -> Result<Config> {
    let mut given = Entries::default();
    let other = if brand.prefix == OMNITRACE.prefix { &ROCPROFSYS } else { &OMNITRACE };
    for prefix in [other.prefix, brand.prefix] {
        for (name, value) in variables_with(prefix) {
            insert(&mut given, &name, &value, format!("{prefix}{name}"));
        }
    }
    if arguments.tool.ends_with("-sample") {
        given.insert("USE_SAMPLING", "on", arguments.tool);
    }
    for (name, values) in arguments.in_order() {
        take_flag(name, values, &mut given)?;
    }
    let (host, device) = (arguments.switch("--host"), arguments.switch("--device"));
    if host.or(device).is_some() {
        // Either flag by itself switches the other kind off.
        let (host, device) = (host == Some(true), device == Some(true));
        for (name, is_on) in
            [("CPU_FREQ_ENABLED", host), ("USE_AMD_SMI", device), ("USE_PROCESS_SAMPLING", host || device)]
        {
            given.insert(name, &is_on.to_string(), "--host");
        }
    }

    let mut config = Config::default();
    // Each is the other's opposite by default, but the tool settles that before it reads any file.
    let traces = given.switch("TRACE")?.unwrap_or(given.switch("PROFILE")? != Some(true));
    config.entries.insert("TRACE", &traces.to_string(), "TRACE");
    config.entries.insert("PROFILE", &(!traces).to_string(), "PROFILE");
    if given.switch("SUPPRESS_CONFIG")? != Some(true) {
        files(&given, brand).iter().try_for_each(|path| config.read(path))?;
    }
    config.entries.extend(given);
    Ok(config)
}

fn files(given: &Entries, brand: &Brand) -> Vec<PathBuf> {
    match given.text("CONFIG_FILE") {
        Some(list) => {
            list.split([':', ';']).map(str::trim).filter(|name| !name.is_empty()).map(path_of).collect()
        }
        None => ["cfg", "json"]
            .map(|end| path_of(format!("~/.{}.{end}", brand.command)))
            .into_iter()
            .filter(|path| path.exists())
            .collect(),
    }
}

fn take_flag(spelled: &str, values: &[String], entries: &mut Entries) -> Result<()> {
    let Some(flag) = FLAGS.iter().find(|flag| flag.names.split(' ').any(|name| name == spelled)) else {
        return take_setting(spelled, values, entries);
    };
    let is = |name: &str| flag.names.split(' ').any(|known| known == name);
    let on = ["on".to_owned()];
    let values = if values.is_empty() && flag.takes == Takes::Switch { &on } else { values };
    let words = || values.iter().flat_map(|value| value.split([',', ' ']));
    let check_choices = |choices: &[&str]| match words().find(|word| !choices.contains(word)) {
        Some(word) => bail!(
            "{spelled} cannot be {word:?}\nhint: write any of {}, and put -- before the program",
            choices.join(", ")
        ),
        None => Ok(()),
    };
    for (_, name) in FLAG_IMPLIES.iter().filter(|(flag, _)| is(flag)) {
        entries.insert(name, if flag.takes == Takes::Switch { &values[0] } else { "on" }, spelled);
    }
    if let Some((_, names)) = FLAG_VALUES.iter().find(|(flag, _)| is(flag)) {
        ensure!(
            !is("--output") || values.len() <= 2,
            "{spelled} takes a folder and a prefix\nhint: put -- before the program"
        );
        let (mut names, mut rest) = (names.split(' ').peekable(), values);
        while let Some(name) = names.next().filter(|_| !rest.is_empty()) {
            let (taken, left) = rest.split_at(if names.peek().is_some() { 1 } else { rest.len() });
            entries.insert(name, &taken.join(if is("--config") { ":" } else { " " }), spelled);
            rest = left;
        }
    } else if is("--include") || is("--exclude") {
        check_choices(&BACKENDS.iter().map(|(name, _)| *name).chain(["all"]).collect::<Vec<_>>())?;
        for (_, name) in
            BACKENDS.iter().filter(|(backend, _)| words().any(|word| word == *backend || word == "all"))
        {
            entries.insert(name, &is("--include").to_string(), spelled);
        }
    } else if is("--profile-format") {
        check_choices(&["text", "json", "console"])?;
        for (format, name) in [("text", "TEXT_OUTPUT"), ("json", "JSON_OUTPUT"), ("console", "COUT_OUTPUT")] {
            entries.insert(name, &words().any(|word| word == format).to_string(), spelled);
        }
    } else if is("--sample") {
        check_choices(&["cputime", "realtime"])?;
    }
    Ok(())
}

/// Every setting is a flag too.
fn take_setting(spelled: &str, values: &[String], entries: &mut Entries) -> Result<()> {
    let name = spelled.trim_start_matches('-').to_uppercase().replace('-', "_");
    if !RENAMED.iter().any(|(older, _)| *older == name)
        && look_up(SETTINGS, &name, spelled, &mut Vec::new()).is_none()
    {
        let as_flag = |name: &str| format!("--{}", name.to_lowercase().replace('_', "-"));
        let settings: Vec<_> =
            SETTINGS.iter().flat_map(|key| key.names.split_whitespace()).map(as_flag).collect();
        let flags = FLAGS.iter().flat_map(|flag| flag.names.split(' '));
        let guess = match crate::nearest(spelled, flags.chain(settings.iter().map(String::as_str))) {
            (likely, true) => format!("did you mean {likely}? "),
            _ => String::new(),
        };
        bail!("there is no option {}\nhint: {guess}--help lists them", spelled.escape_debug());
    }
    insert(entries, &name, &if values.is_empty() { "on".into() } else { values.join(" ") }, spelled);
    Ok(())
}
