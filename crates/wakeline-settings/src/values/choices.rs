//! Values that are one of a few words.

use std::fmt;
use std::str::FromStr;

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
        if let Some(name) = NAMES.into_iter().find(|name| *name == text) {
            return Ok(Self(name));
        }
        match crate::nearest(text, NAMES) {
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
