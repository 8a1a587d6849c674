use serde::{Deserialize, Serialize};
use std::fmt::Write;
use std::sync::Arc;

/// The value of a text column, or NULL. Clones share their bytes, and the writer recognises a
/// clone by its address, so a name that is kept and reused is never hashed again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Text(pub(crate) Option<Arc<str>>);

impl Text {
    pub const NULL: Self = Self(None);

    /// Writes each byte that is not UTF-8 as `\xNN`. A backslash that would read as the start of
    /// such an escape becomes `\x5c`, so the original bytes can always be restored.
    pub fn escape(bytes: &[u8]) -> Self {
        if let Ok(clean) = std::str::from_utf8(bytes)
            && !bytes.contains(&b'\\')
        {
            return clean.into();
        }
        let mut escaped = String::new();
        for chunk in bytes.utf8_chunks() {
            let valid = chunk.valid();
            for (at, character) in valid.char_indices() {
                match valid.as_bytes()[at..] {
                    [b'\\', b'x', high, low, ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => {
                        escaped.push_str("\\x5c");
                    }
                    _ => escaped.push(character),
                }
            }
            for byte in chunk.invalid() {
                let _ = write!(escaped, "\\x{byte:02x}");
            }
        }
        escaped.into()
    }

    pub fn shared(&self) -> Option<Arc<str>> {
        self.0.clone()
    }

    pub fn get(&self) -> Option<&str> {
        self.0.as_deref()
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(Some(text.into()))
    }
}

impl From<Arc<str>> for Text {
    fn from(text: Arc<str>) -> Self {
        Self(Some(text))
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self(Some(text.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn restore(text: &str) -> Vec<u8> {
        let (mut rest, mut bytes) = (text.as_bytes(), Vec::new());
        loop {
            match rest {
                [b'\\', b'x', high, low, tail @ ..]
                    if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() =>
                {
                    bytes.push(u8::from_str_radix(std::str::from_utf8(&rest[2..4]).unwrap(), 16).unwrap());
                    rest = tail;
                }
                [byte, tail @ ..] => {
                    bytes.push(*byte);
                    rest = tail;
                }
                [] => return bytes,
            }
        }
    }

    #[test]
    fn only_ambiguous_backslashes_are_escaped() {
        assert_eq!(Text::escape(b"a\\b \\x41 \xe9").get(), Some("a\\b \\x5cx41 \\xe9"));
    }

    proptest! {
        #[test]
        fn escaping_is_reversible(bytes in prop::collection::vec(prop::sample::select(b"\\x5cA\xc3\xa9\xff".to_vec()), 0..24)) {
            prop_assert_eq!(restore(Text::escape(&bytes).get().unwrap()), bytes);
        }
    }
}
