//! A short cut for events as DFTracer writes nearly all of them: no spaces, escapes, fractions or nesting.
//! It takes a third of the time of the full parser, which gets whatever this does not take.

use super::event::{Args, Event, Name, Value};

/// The event at the start of `text`, and its length.
pub fn event(text: &str) -> Option<(Event<'_>, usize)> {
    let mut cursor = Cursor { text, at: 0 };
    let (mut ph, mut name, mut cat, mut args) = (None, None, None, Vec::with_capacity(8));
    let [mut pid, mut tid, mut ts, mut dur, mut id, mut writer] = [None; 6];
    cursor.members(|cursor, key| {
        match key {
            "name" => fill(&mut name, Name(cursor.string()?.into()))?,
            "cat" => fill(&mut cat, Name(cursor.string()?.into()))?,
            "ph" => fill(&mut ph, cursor.value()?)?,
            "pid" => fill(&mut pid, cursor.value()?)?,
            "tid" => fill(&mut tid, cursor.value()?)?,
            "ts" => fill(&mut ts, cursor.value()?)?,
            "dur" => fill(&mut dur, cursor.value()?)?,
            "id" => fill(&mut id, cursor.value()?)?,
            "type" => fill(&mut writer, cursor.value()?)?,
            "args" => cursor
                .members(|cursor, key| cursor.value().map(|value| args.push((Name(key.into()), value))))?,
            _ => return None,
        }
        Some(())
    })?;
    Some((
        Event {
            ph: ph?,
            name,
            cat,
            pid,
            tid,
            ts,
            dur,
            id,
            id2: None,
            bind_id: None,
            writer,
            args: Args(args),
        },
        cursor.at,
    ))
}

/// `None` if a key comes twice.
fn fill<T>(slot: &mut Option<T>, value: T) -> Option<()> {
    slot.replace(value).is_none().then_some(())
}

struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn pass(&mut self, byte: u8) -> Option<()> {
        (*self.rest().first()? == byte).then(|| self.at += 1)
    }

    #[inline(always)]
    fn members(&mut self, mut read_value: impl FnMut(&mut Self, &'a str) -> Option<()>) -> Option<()> {
        self.pass(b'{')?;
        loop {
            let key = self.string()?;
            self.pass(b':')?;
            read_value(self, key)?;
            if self.pass(b',').is_none() {
                return self.pass(b'}');
            }
        }
    }

    #[inline(always)]
    fn string(&mut self) -> Option<&'a str> {
        self.pass(b'"')?;
        let start = self.at;
        self.at += self.rest().iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
        self.pass(b'"')?;
        self.text.get(start..self.at - 1)
    }

    #[inline(always)]
    fn value(&mut self) -> Option<Value<'a>> {
        let start = self.at;
        if *self.rest().first()? == b'"' {
            self.string()?;
        } else {
            self.pass(b'-');
            let digits = self.rest().iter().position(|byte| !byte.is_ascii_digit())?;
            let is_json = digits == 1 || (digits > 1 && self.rest()[0] != b'0');
            self.at += is_json.then_some(digits)?;
        }
        self.text.get(start..self.at).map(Value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts<'a>(event: &'a Event) -> impl std::fmt::Debug + 'a {
        let values = [Some(event.ph), event.pid, event.tid, event.ts, event.dur, event.id, event.writer]
            .map(|value| value.map(Value::json));
        (event.name(), event.category(), values, event.args.pairs().collect::<Vec<_>>())
    }

    #[test]
    fn it_takes_nothing_that_the_full_parser_reads_otherwise() {
        let line = r#"{"id":2,"name":"ré","cat":"P","type":3,"pid":"5","tid":6,"ts":20,"dur":0,"ph":1,"args":{"ret":-1,"f":"b"}}"#;
        assert_eq!(event(line).map(|(_, length)| length), Some(line.len()));
        for (place, original) in line.char_indices() {
            for other in ["", " ", "0", "-", "\"", "\\", ",", "}", ".", "\n"] {
                let changed = [&line[..place], other, &line[place + original.len_utf8()..]].concat();
                if let Some((short, length)) = event(&changed) {
                    let full = serde_json::from_str(&changed[..length]).unwrap();
                    assert_eq!(format!("{:?}", parts(&short)), format!("{:?}", parts(&full)));
                }
            }
        }
    }
}
