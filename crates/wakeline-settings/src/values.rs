//! The types of settings, and how each is written. An error says what to write instead.

use bytesize::ByteSize;
use serde_json::Value as Json;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

/// The whole value of a setting.
pub trait Value: Sized {
    const IS_LIST: bool = false;
    /// Whether every character counts, so that `007` is not `7`.
    const IS_NAME: bool = false;
    fn parse(words: &[OsString]) -> Result<Self, String>;
    /// Parsing this gives the value again.
    fn to_json(&self) -> Json;
}

/// One value, or one member of a list.
pub trait Item: Sized {
    const IS_NAME: bool = true;
    fn from_word(word: &OsStr) -> Result<Self, String>;
    fn to_json(&self) -> Json;

    /// The members of a list of these.
    fn split(text: &str) -> Vec<&str> {
        text.split([',', ';']).flat_map(split_at_spaces).collect()
    }
}

impl<T: Item> Value for T {
    fn parse(words: &[OsString]) -> Result<Self, String> {
        match words {
            [word] => T::from_word(word),
            _ => Err("give one value, not a list".into()),
        }
    }

    fn to_json(&self) -> Json {
        Item::to_json(self)
    }
}

/// Empty text is no value, so that a flag can undo a variable or a file.
impl<T: Item> Value for Option<T> {
    const IS_NAME: bool = <T as Item>::IS_NAME;

    fn parse(words: &[OsString]) -> Result<Self, String> {
        if words.iter().all(|word| word.is_empty()) { Ok(None) } else { T::parse(words).map(Some) }
    }

    fn to_json(&self) -> Json {
        self.as_ref().map_or(Json::Null, Item::to_json)
    }
}

impl<T: Item> Value for Vec<T> {
    const IS_LIST: bool = true;

    fn parse(words: &[OsString]) -> Result<Self, String> {
        let mut items = Vec::new();
        for word in words {
            for item in T::split(text_of(word)?) {
                items.push(T::from_word(item.as_ref())?);
            }
        }
        Ok(items)
    }

    fn to_json(&self) -> Json {
        self.iter().map(Item::to_json).collect()
    }
}

/// Spaces part the members of a list, unless they are within one, as in `1 s:2 s` or `0 .. 3`.
fn split_at_spaces(text: &str) -> Vec<&str> {
    let has_inner_spaces =
        text.contains(':') || [" .", ". ", " -", "- "].iter().any(|gap| text.contains(gap));
    if has_inner_spaces { vec![text] } else { text.split_whitespace().collect() }
}

pub fn text_of(word: &OsStr) -> Result<&str, String> {
    word.to_str().ok_or_else(|| "write it in UTF-8".into())
}

macro_rules! written_as_text {
    ($($type:ty),*) => {$(
        impl Item for $type {
            const IS_NAME: bool = false;

            fn from_word(word: &OsStr) -> Result<Self, String> {
                text_of(word)?.trim().to_lowercase().parse()
            }

            fn to_json(&self) -> Json {
                self.to_string().into()
            }
        }
    )*};
}

written_as_text!(Switch, Rate, Time, Size, Period, Span, Source, GpuApi, GpuCounterMode);

impl Item for String {
    fn from_word(word: &OsStr) -> Result<Self, String> {
        text_of(word).map(Into::into)
    }

    fn to_json(&self) -> Json {
        self.as_str().into()
    }
}

impl Item for CounterName {
    fn from_word(word: &OsStr) -> Result<Self, String> {
        text_of(word).map(|name| Self(name.into()))
    }

    fn to_json(&self) -> Json {
        self.0.as_str().into()
    }

    /// Nothing parts the terms between the slashes of `cpu/event=0xc2,umask=1/`.
    fn split(text: &str) -> Vec<&str> {
        let mut in_slashes = false;
        let parts = text.split(|letter: char| {
            in_slashes ^= letter == '/';
            !in_slashes && (",;{}".contains(letter) || letter.is_whitespace())
        });
        parts.filter(|name| !name.is_empty()).collect()
    }
}

/// As it was typed. Whether it is known is for the counters crate to say.
#[derive(Clone, Debug)]
pub struct CounterName(pub String);

/// Expressions hold commas and spaces, so nothing parts them but semicolons and line ends.
#[derive(Clone, Debug)]
pub struct Derivations(pub Vec<String>);

impl Value for Derivations {
    const IS_LIST: bool = true;

    fn parse(words: &[OsString]) -> Result<Self, String> {
        let texts = words.iter().map(|word| text_of(word)).collect::<Result<Vec<_>, _>>()?;
        let each = texts.into_iter().flat_map(split_definitions).map(str::trim);
        Ok(Self(each.filter(|text| !text.is_empty() && !text.starts_with("// ")).map(Into::into).collect()))
    }

    fn to_json(&self) -> Json {
        self.0.as_slice().into()
    }
}

/// Brackets, quotes and comments keep an expression together. Before any `=` it may be a path.
fn split_definitions(text: &str) -> Vec<&str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    let (mut depth, mut awaited, mut is_expression) = (0, None, false);
    for (at, letter) in text.char_indices() {
        if awaited.is_some() && letter != '\n' {
            awaited = awaited.filter(|end| *end != letter);
            continue;
        }
        awaited = None;
        match letter {
            '=' => is_expression = true,
            '"' | '\'' if is_expression => awaited = Some(letter),
            '(' if is_expression => depth += 1,
            ')' if is_expression => depth -= 1,
            // With no space before them, two slashes may be those of `msr/tsc//2` or of a path.
            '/' if text[at..].starts_with("//") && !text[..at].ends_with(|c: char| !c.is_whitespace()) => {
                awaited = Some('\n')
            }
            ';' | '\n' if depth <= 0 => {
                parts.push(&text[start..at]);
                (start, depth, is_expression) = (at + 1, 0, false);
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    parts
}

impl Item for PathBuf {
    fn from_word(word: &OsStr) -> Result<Self, String> {
        // No shell has seen a path from a file, or one after `=`.
        let in_home =
            Self::from(word).strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        Ok(in_home.unwrap_or_else(|| word.into()))
    }

    fn to_json(&self) -> Json {
        self.to_string_lossy().into()
    }

    /// A path may have spaces in it.
    fn split(text: &str) -> Vec<&str> {
        text.split(',').map(str::trim).filter(|path| !path.is_empty()).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Switch(pub bool);

impl FromStr for Switch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "on" | "true" | "yes" | "1" => Ok(Self(true)),
            "off" | "false" | "no" | "0" => Ok(Self(false)),
            _ => Err("write on or off (true, yes, 1 and their opposites work too)".into()),
        }
    }
}

impl fmt::Display for Switch {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(if self.0 { "on" } else { "off" })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Time(pub Duration);

impl Time {
    /// Far from overflowing when added to a time of day.
    const MAX: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

    pub fn nanoseconds(self) -> u64 {
        self.0.as_nanos() as u64
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The second is the Greek letter, which looks the same as the micro sign.
        let text = text.replace(['µ', 'μ'], "u");
        match humantime::parse_duration(&if text.starts_with('.') { format!("0{text}") } else { text }) {
            Ok(duration) if duration <= Self::MAX => Ok(Self(duration)),
            Ok(_) => Err("the most is ten years".into()),
            Err(_) => Err("write a number and a unit, such as 250ms, 1.5s or 10min".into()),
        }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&humantime::format_duration(self.0).to_string().replace(' ', ""))
    }
}

/// Bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse()
            .map(|size: ByteSize| Self(size.0))
            .map_err(|_| "write a number and a unit, such as 500MB or 2GiB".into())
    }
}

impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let units =
            [(1 << 30, "GiB"), (1_000_000_000, "GB"), (1 << 20, "MiB"), (1_000_000, "MB"), (1 << 10, "KiB")];
        let (unit, name) =
            units.into_iter().find(|(unit, _)| self.0.is_multiple_of(*unit)).unwrap_or((1, "B"));
        write!(formatter, "{}{name}", self.0 / unit)
    }
}

/// In hertz.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate(pub u32);

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.strip_suffix("hz").unwrap_or(text);
        let (number, unit) = number.strip_suffix('k').map_or((number, 1.0), |number| (number, 1000.0));
        let hertz = number.trim().parse::<f64>().ok().map(|number| number * unit);
        let hertz = hertz.filter(|hertz| *hertz == 0.0 || (1.0..=10_000.0).contains(hertz));
        hertz
            .map(|hertz| Self(hertz.round() as u32))
            .ok_or("write a rate from 1 to 10000, such as 200 or 1kHz, or 0 for none".into())
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    pub delay: Time,
    pub length: Time,
    /// Zero is for ever.
    pub repeat: u32,
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (delay, length, repeat) =
            match text.split(':').map(str::trim).collect::<Vec<_>>()[..] {
                [delay, length] => (delay, length, "1"),
                [delay, length, repeat] => (delay, length, repeat),
                _ => return Err(
                    "write DELAY:LENGTH or DELAY:LENGTH:REPEAT, such as 9s:1s:5, with commas between periods"
                        .into(),
                ),
            };
        let repeat =
            repeat.parse().map_err(|_| "REPEAT is a count, such as the 5 in 9s:1s:5, or 0 for ever")?;
        let period = Self { delay: delay.parse()?, length: length.parse()?, repeat };
        if period.length.0.is_zero() { Err("give it a LENGTH above zero".into()) } else { Ok(period) }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}:{}", self.delay, self.length, self.repeat)
    }
}

/// Whole numbers, with both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub first: u64,
    pub last: u64,
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let ends = text
            .split_once("..=")
            .or(text.split_once(".."))
            .or(text.split_once('-').filter(|(first, _)| !first.is_empty()));
        let (first, last) = ends.unwrap_or((text, text));
        let number = |text: &str, open: u64| match text.trim() {
            "" if ends.is_some() => Ok(open),
            digits => {
                digits.parse().map_err(|_| "write a whole number or a range, such as 3, 10..20 or 10..")
            }
        };
        let span = Self { first: number(first, 0)?, last: number(last, u64::MAX)? };
        if span.first <= span.last { Ok(span) } else { Err("write the lower number first".into()) }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self { first, last } if first == last => write!(formatter, "{first}"),
            Self { first, last: u64::MAX } => write!(formatter, "{first}.."),
            Self { first, last } => write!(formatter, "{first}..{last}"),
        }
    }
}

/// Something that can be recorded, by its name in `--disable`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source(pub &'static str);

impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const NAMES: [&str; 11] = [
            "io",
            "regions",
            "gpu",
            "mpi",
            "openmp",
            "samples",
            "telemetry",
            "waits",
            "locks",
            "barriers",
            "joins",
        ];
        match crate::nearest(text, NAMES) {
            (name, _) if name == text => Ok(Self(name)),
            (name, true) => Err(format!("did you mean {name} for {text:?}?")),
            _ => Err(format!("{text:?} is none of {}", NAMES.join(", "))),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.0)
    }
}

macro_rules! either {
    ($($name:ident: $first:ident = $first_text:literal | $second:ident = $second_text:literal;)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $first, $second }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text {
                    $first_text => Ok(Self::$first),
                    $second_text => Ok(Self::$second),
                    _ => Err(concat!("write ", $first_text, " or ", $second_text).into()),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str(if *self == Self::$first { $first_text } else { $second_text })
            }
        }
    )*};
}

either! {
    GpuApi: Main = "main" | All = "all";
    GpuCounterMode: Device = "device" | Kernel = "kernel";
}

#[derive(Clone, Debug)]
pub struct Pattern(regex::Regex);

impl Pattern {
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub fn is_found_in(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

impl Item for Pattern {
    fn from_word(word: &OsStr) -> Result<Self, String> {
        regex::Regex::new(text_of(word)?).map(Self).map_err(|error| {
            let cause = error.to_string();
            let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("write a regular expression, such as 'gemm|conv', with a backslash before a literal ( or * ({cause})")
        })
    }

    fn to_json(&self) -> Json {
        self.0.as_str().into()
    }
}
