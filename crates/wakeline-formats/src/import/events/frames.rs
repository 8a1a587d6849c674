//! Finds the events in a file: one after another, in an array, or under a document's `traceEvents`.

use super::compact;
use super::event::Event;
use super::text::{Cut, JsonText, is_too_deep, too_deep};
use crate::import::{Error, FORMATS, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

type Outcome<T = ()> = Result<std::result::Result<T, Cut>>;

/// Why an event cannot be taken. The line is added to a cause.
pub enum Fault {
    Cause(String),
    Other(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

pub trait Take: FnMut(&Event, &str) -> std::result::Result<(), Fault> {}
impl<F: FnMut(&Event, &str) -> std::result::Result<(), Fault>> Take for F {}

/// What a document says beside its events, which may come before or after them.
#[derive(Default)]
pub struct Header {
    pub base_ns: i64,
    pub rank: Option<i64>,
    pub host: Option<String>,
    pub is_document: bool,
    pub is_kinetos: bool,
    pub is_ours: bool,
}

/// Returns from a function that gives an [`Outcome`] if the file is cut.
macro_rules! whole {
    ($outcome:expr) => {
        match $outcome? {
            Ok(value) => value,
            Err(Cut) => return Ok(Err(Cut)),
        }
    };
}

pub fn is_document(text: &mut JsonText) -> Result<bool> {
    #[derive(serde::Deserialize)]
    struct Either {
        ph: Option<serde::de::IgnoredAny>,
    }
    if text.peek_past(b"")? != Some(b'{') {
        return Ok(false);
    }
    let opening = text.rest()[1..].trim_start();
    let opens_as_event =
        ["\"id\"", "\"name\"", "\"ph\"", "\"args\""].iter().any(|key| opening.starts_with(key));
    Ok(match text.parse::<Either>() {
        Ok(Some((first, _))) => first.ph.is_none(),
        _ => !opens_as_event || text.rest().contains("\"traceEvents\""),
    })
}

pub fn read_header(text: &mut JsonText) -> Result<Header> {
    let (mut header, mut has_events) = (Header { is_document: true, ..Header::default() }, false);
    let outcome = members(text, |text, key| match key {
        "baseTimeNanoseconds" | "beginningOfTime" | "distributedInfo" | "host_name" | "otherData" => {
            let value: Value = whole!(owned(text));
            match key {
                "baseTimeNanoseconds" => header.base_ns = number(&value).unwrap_or(0),
                // Clang's, in microseconds.
                "beginningOfTime" => header.base_ns = number(&value).unwrap_or(0).saturating_mul(1000),
                "distributedInfo" => header.rank = number(&value["rank"]).filter(|rank| *rank >= 0),
                "host_name" => header.host = value.as_str().map(String::from),
                _ => header.is_ours = value["exporter"] == "wakeline",
            }
            Ok(Ok(()))
        }
        _ => {
            header.is_kinetos |= matches!(key, "schemaVersion" | "deviceProperties");
            has_events |= key == "traceEvents";
            text.skip_value()
        }
    });
    match outcome {
        Ok(Ok(())) if !has_events => {
            Err(Error::new(text.path, None, "it is JSON, but has no traceEvents", FORMATS))
        }
        // A fault among the events is told better by the pass that reads them.
        Err(error) if !has_events => Err(error),
        _ => Ok(header),
    }
}

fn number(value: &Value) -> Option<i64> {
    super::event::Value(&value.to_string()).nanoseconds(1)
}

pub fn read_document(text: &mut JsonText, mut take: impl Take) -> Outcome {
    whole!(members(text, |text, key| match (key, text.peek_past(b"")?) {
        ("traceEvents", Some(b'[')) => {
            text.advance(1);
            if whole!(events(text, b",", &mut take)).is_none() {
                return Ok(Err(Cut));
            }
            text.advance(1);
            Ok(Ok(()))
        }
        ("traceEvents", Some(_)) => Err(text.refuse("traceEvents is not an array")),
        _ => text.skip_value(),
    }));
    match text.peek_past(b"")? {
        None => Ok(Ok(())),
        Some(_) => Err(text.refuse("there is more after the end of the trace")),
    }
}

/// Brackets and commas are optional here, and files may have been joined.
pub fn read_bare(text: &mut JsonText, mut take: impl Take) -> Outcome {
    Ok(events(text, b",[]", &mut take)?.map(drop))
}

/// Gives the closing bracket, unless the file ends first.
fn events(text: &mut JsonText, separators: &[u8], take: &mut impl Take) -> Outcome<Option<u8>> {
    loop {
        match text.peek_past(separators)? {
            end @ (None | Some(b']')) => return Ok(Ok(end)),
            // Some writers end the array with an empty object, to use up the last comma.
            _ if text.rest().starts_with("{}") => text.advance(2),
            _ => match compact::event(text.rest()).map_or_else(|| text.parse(), |found| Ok(Some(found)))? {
                None => whole!(text.widen()),
                Some((event, length)) => {
                    if event.args.pairs().any(|(_, value)| is_too_deep(value)) {
                        return Err(text.refuse(too_deep()));
                    }
                    take(&event, &text.rest()[..length]).map_err(|fault| match fault {
                        Fault::Cause(cause) => text.refuse(cause),
                        Fault::Other(error) => error,
                    })?;
                    text.advance(length);
                }
            },
        }
    }
}

fn members(text: &mut JsonText, mut read_value: impl FnMut(&mut JsonText, &str) -> Outcome) -> Outcome {
    text.peek_past(b"")?;
    text.advance(1.min(text.rest().len()));
    while text.peek_past(b",")? != Some(b'}') {
        let key: String = whole!(owned(text));
        text.peek_past(b":")?;
        whole!(read_value(text, &key));
    }
    text.advance(1);
    Ok(Ok(()))
}

fn owned<T: DeserializeOwned>(text: &mut JsonText) -> Outcome<T> {
    loop {
        // A number that fills the window may go on.
        match text.parse()?.filter(|(_, length)| *length < text.rest().len()) {
            Some((value, length)) => {
                text.advance(length);
                return Ok(Ok(value));
            }
            None => whole!(text.widen()),
        }
    }
}
