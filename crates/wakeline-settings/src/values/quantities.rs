//! Numbers with units, and ranges of them.

use bytesize::ByteSize;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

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
