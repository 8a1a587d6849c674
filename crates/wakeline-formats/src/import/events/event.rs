//! One trace event. Writers differ on whether a number is quoted, so values stay text until they are asked for.

use foldhash::quality::FixedState;
use serde::Deserialize;
use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Unexpected, Visitor};
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::fmt;
use std::hash::BuildHasher;

#[derive(Deserialize)]
#[serde(expecting = "an object")]
pub struct Event<'a> {
    #[serde(borrow)]
    pub ph: Value<'a>,
    #[serde(borrow)]
    pub name: Option<Name<'a>>,
    #[serde(borrow)]
    pub cat: Option<Name<'a>>,
    pub pid: Option<Value<'a>>,
    pub tid: Option<Value<'a>>,
    pub ts: Option<Value<'a>>,
    pub dur: Option<Value<'a>>,
    pub id: Option<Value<'a>>,
    pub id2: Option<Value<'a>>,
    /// Of an arrow that begins or ends at it.
    pub bind_id: Option<Value<'a>>,
    /// Which part of DFTracer wrote it.
    #[serde(rename = "type")]
    pub writer: Option<Value<'a>>,
    #[serde(borrow, default)]
    pub args: Args<'a>,
}

impl Event<'_> {
    pub fn name(&self) -> &str {
        self.name.as_ref().map_or("", |name| &name.0)
    }

    pub fn category(&self) -> &str {
        self.cat.as_ref().map_or("", |name| &name.0)
    }
}

#[derive(Deserialize)]
pub struct Name<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Its JSON text.
#[derive(Clone, Copy)]
pub struct Value<'a>(pub &'a str);

impl<'de: 'a, 'a> Deserialize<'de> for Value<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|raw| Self(raw.get()))
    }
}

impl<'a> Value<'a> {
    pub fn json(self) -> &'a str {
        self.0
    }

    /// Without its quotes, and with its escapes as they are.
    pub fn bare(self) -> &'a str {
        self.json().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(self.json())
    }

    pub fn text(self) -> Cow<'a, str> {
        let unescaped = self.json().contains('\\').then(|| serde_json::from_str::<String>(self.json()).ok());
        unescaped.flatten().map_or(self.bare().into(), Cow::Owned)
    }

    /// Tells it from other values, within this run.
    pub fn key(self) -> u64 {
        FixedState::default().hash_one(self.bare())
    }

    pub fn integer(self) -> Option<i64> {
        let whole =
            || self.real().filter(|real| real.fract() == 0.0 && real.abs() < 9e15).map(|real| real as i64);
        self.bare().parse().ok().filter(|number| *number != i64::MIN).or_else(whole)
    }

    pub fn real(self) -> Option<f64> {
        self.bare().parse().ok().filter(|real: &f64| real.is_finite())
    }

    /// Exactly, since a double cannot hold the nanoseconds since 1970.
    pub fn nanoseconds(self, unit_ns: i64) -> Option<i64> {
        let text = self.bare();
        if let Ok(whole) = text.parse::<i64>() {
            return whole.checked_mul(unit_ns);
        }
        let exact = text.split_once('.').and_then(|(whole, fraction)| {
            let fraction: f64 = fraction
                .bytes()
                .all(|byte| byte.is_ascii_digit())
                .then(|| text[whole.len()..].parse().ok())??;
            let part = (fraction * unit_ns as f64).round() as i64;
            whole.parse::<i64>().ok()?.checked_mul(unit_ns)?.checked_add(if whole.starts_with('-') {
                -part
            } else {
                part
            })
        });
        exact.or_else(|| Some((self.real()? * unit_ns as f64).round() as i64))
    }
}

#[derive(Default)]
pub struct Args<'a>(pub Vec<(Name<'a>, Value<'a>)>);

impl<'a> Args<'a> {
    pub fn get(&self, key: &str) -> Option<Value<'a>> {
        self.0
            .iter()
            .find(|(name, _)| name.0 == key)
            .map(|(_, value)| *value)
            .filter(|value| value.json() != "null")
    }

    pub fn integer(&self, key: &str) -> Option<i64> {
        self.get(key)?.integer()
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&*name.0, value.json()))
    }
}

/// A JSON object of keys and JSON values, unless there are none.
pub fn object<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Option<String> {
    let mut json = String::new();
    for (key, value) in pairs {
        json.extend([if json.is_empty() { "{" } else { "," }, &quoted(key), ":", value]);
    }
    (!json.is_empty()).then(|| json + "}")
}

pub fn quoted(text: &str) -> String {
    serde_json::to_string(text).expect("any text is JSON")
}

impl<'de: 'a, 'a> Deserialize<'de> for Args<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Pairs;

        impl<'de> Visitor<'de> for Pairs {
            type Value = Args<'de>;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("an object of arguments")
            }

            fn visit_unit<E>(self) -> Result<Self::Value, E> {
                Ok(Args::default())
            }

            // Lua and PHP write an empty object so.
            fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
                match items.next_element()? {
                    None => Ok(Args::default()),
                    Some(IgnoredAny) => Err(Error::invalid_type(Unexpected::Seq, &self)),
                }
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut pairs = Vec::with_capacity(8);
                while let Some(pair) = map.next_entry()? {
                    pairs.push(pair);
                }
                Ok(Args(pairs))
            }
        }
        deserializer.deserialize_any(Pairs)
    }
}
