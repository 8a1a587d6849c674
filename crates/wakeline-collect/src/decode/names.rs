//! Text for the trace, made once and shared between rows.

use crate::symbols::demangle;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use wakeline_spool::{Family, Op, Source};
use wakeline_trace::Text;
use wakeline_trace::tables::Site;

/// Past this, a cache starts again.
const MAX_CACHED_BYTES: usize = 4 << 20;

/// The name and JSON arguments of a region or kernel.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Label {
    pub name: Text,
    pub args: Text,
}

impl Label {
    /// `kind`, if there is one, and then the function. The arguments say where that is.
    pub fn of_code(kind: &[u8], site: &Site) -> Self {
        let function = site.site.get().unwrap_or("[unknown]");
        let function = if kind.is_empty() { function } else { outlined_from(function) };
        let name = format!("{} {function}", String::from_utf8_lossy(kind)).trim_start().into();
        let place = |file| serde_json::json!({ "file": file, "line": site.site_line }).to_string().into();
        Self { name, args: site.site_file.get().map(place).unwrap_or_default() }
    }
}

/// The user's function, if a compiler has made `function` out of an OpenMP construct in it.
fn outlined_from(function: &str) -> &str {
    let end = ["._omp_fn", ".omp_outlined"].iter().find_map(|suffix| function.find(suffix));
    end.filter(|end| *end > 0).map_or(function, |end| function[..end].trim_end_matches(" [clone "))
}

#[derive(Default)]
pub struct Labels {
    known: HashMap<Box<[u8]>, Label>,
    bytes: usize,
}

impl Labels {
    /// `text` is a name, and optionally a zero and arguments.
    #[inline(always)]
    pub fn get(&mut self, text: &[u8], name_of: fn(&[u8]) -> Text) -> Label {
        match self.known.get(text) {
            Some(label) => label.clone(),
            None => self.add(text, name_of),
        }
    }

    fn add(&mut self, text: &[u8], name_of: fn(&[u8]) -> Text) -> Label {
        if self.bytes > MAX_CACHED_BYTES {
            *self = Self::default();
        }
        let mut parts = text.splitn(2, |byte| *byte == 0);
        let name = name_of(parts.next().unwrap_or_default());
        // Arguments may have been cut short, and the column must hold JSON.
        let is_json = |args: &&str| serde_json::from_str::<serde::de::IgnoredAny>(args).is_ok();
        let args = parts.next().and_then(|args| std::str::from_utf8(args).ok()).filter(is_json);
        let label = Label { name, args: args.map(Text::from).unwrap_or_default() };
        self.bytes += text.len() + 128;
        self.known.insert(text.into(), label.clone());
        label
    }
}

pub struct Names {
    pub plain: Labels,
    kernels: Labels,
    families: Vec<Text>,
    ops: Vec<Text>,
    sources: Vec<Text>,
    pub level: Text,
    pub thread: Text,
}

impl Default for Names {
    fn default() -> Self {
        Self {
            plain: Labels::default(),
            kernels: Labels::default(),
            families: Family::ALL.iter().map(|family| family.name().into()).collect(),
            ops: Op::ALL.iter().map(|op| op.name().into()).collect(),
            sources: Source::ALL.iter().map(|source| source.name().into()).collect(),
            level: "level".into(),
            thread: "thread".into(),
        }
    }
}

impl Names {
    #[inline(always)]
    pub fn label(&mut self, text: &[u8]) -> Label {
        self.plain.get(text, Text::escape)
    }

    pub fn kernel(&mut self, text: &[u8]) -> Label {
        self.kernels.get(text, demangle)
    }

    pub fn family(&self, family: Family) -> &Text {
        &self.families[family as usize]
    }

    pub fn op(&self, op: Op) -> &Text {
        &self.ops[op as usize]
    }

    pub fn source(&self, source: Source) -> &Text {
        &self.sources[source as usize]
    }
}

/// Drops `.`, `..` and doubled slashes from an absolute path, without asking the file system.
pub fn path_text(path: &[u8]) -> Text {
    let is_tidy = || {
        !path.ends_with(b"/")
            && !path
                .windows(2)
                .fold(false, |found, pair| found | (pair[0] == b'/') & matches!(pair[1], b'/' | b'.'))
    };
    if path.is_empty() {
        return Text::NULL;
    }
    if !path.starts_with(b"/") || is_tidy() {
        return Text::escape(path);
    }
    let mut names = vec![&b""[..]];
    for name in path.split(|byte| *byte == b'/') {
        match name {
            b"" | b"." => {}
            b".." => names.truncate((names.len() - 1).max(1)),
            _ => names.push(name),
        }
    }
    if names.len() == 1 { "/".into() } else { Text::escape(&names.join(&b'/')) }
}

/// Arguments, each ended by a zero, as one would type them to a shell.
pub fn command_text(arguments: &[u8]) -> Text {
    let quoted = |word: &[u8]| {
        let is_plain =
            |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"%+,-./:=@_".contains(byte);
        if !word.is_empty() && word.iter().all(is_plain) {
            return word.to_vec();
        }
        [b"'", &word.split(|byte| *byte == b'\'').collect::<Vec<_>>().join(&b"'\\''"[..])[..], b"'"].concat()
    };
    if arguments.is_empty() {
        return Text::NULL;
    }
    let words = arguments.strip_suffix(b"\0").unwrap_or(arguments).split(|byte| *byte == 0);
    Text::escape(&words.map(quoted).collect::<Vec<_>>().join(&b' '))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_tidied() {
        for (given, tidy) in [
            ("/a//b/./c/", "/a/b/c"),
            ("/a/../../b", "/b"),
            ("/a/..", "/"),
            ("/a/.b", "/a/.b"),
            ("pipe:[1]", "pipe:[1]"),
        ] {
            assert_eq!(path_text(given.as_bytes()).get(), Some(tidy));
        }
    }

    #[test]
    fn commands_are_quoted() {
        assert_eq!(command_text(b"sh\0-c\0echo it's\0\0").get(), Some(r"sh -c 'echo it'\''s' ''"));
    }
}
