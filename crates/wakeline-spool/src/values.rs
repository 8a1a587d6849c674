//! The keys and values of other tools' annotations, packed into a record's text.
//!
//! Each is a letter for its type, the key and a zero, and then a word, or text and a zero.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Address(u64),
    Text(&'a [u8]),
}

fn up_to_zero(text: &[u8]) -> &[u8] {
    text.split(|byte| *byte == 0).next().unwrap_or_default()
}

fn take_text<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let text = up_to_zero(bytes);
    *bytes = bytes.get(text.len() + 1..)?;
    Some(text)
}

impl<'a> Value<'a> {
    pub fn pack(self, key: &[u8], push: &mut dyn FnMut(&[u8])) {
        let (letter, word) = match self {
            Self::Signed(number) => (b"i", number as u64),
            Self::Unsigned(number) => (b"u", number),
            Self::Float(number) => (b"f", number.to_bits()),
            Self::Address(address) => (b"a", address),
            Self::Text(_) => (b"t", 0),
        };
        [letter, up_to_zero(key), b"\0"].into_iter().for_each(&mut *push);
        match self {
            Self::Text(text) => [up_to_zero(text), b"\0"].into_iter().for_each(push),
            _ => push(&word.to_le_bytes()),
        }
    }

    /// Takes the next key and value off `bytes`. `None` at their end, or where they were cut.
    pub fn take(bytes: &mut &'a [u8]) -> Option<(&'a [u8], Self)> {
        let (letter, key) = (*bytes.split_off_first()?, take_text(bytes)?);
        if letter == b't' {
            return Some((key, Self::Text(take_text(bytes)?)));
        }
        let word = u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?);
        let value = match letter {
            b'i' => Self::Signed(word as i64),
            b'u' => Self::Unsigned(word),
            b'f' => Self::Float(f64::from_bits(word)),
            b'a' => Self::Address(word),
            _ => return None,
        };
        Some((key, value))
    }
}
