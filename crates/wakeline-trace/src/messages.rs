//! What names a message at both of its ends. The hashes are the same on every machine.

pub fn mix(hash: u64, value: i64) -> u64 {
    let fold = |value: u64, factor: u64| {
        let product = u128::from(value) * u128::from(factor);
        product as u64 ^ (product >> 64) as u64
    };
    let spread = fold(value as u64 ^ 0x243f_6a88_85a3_08d3, 0x9e37_79b9_7f4a_7c15);
    fold(hash.rotate_left(23).wrapping_add(spread), 0xb7e1_5162_8aed_2a6b)
}

pub fn text_id(text: &str) -> u64 {
    let (words, rest) = text.as_bytes().as_chunks();
    let last = rest.iter().fold(text.len() as i64 & 0xff, |word, byte| word << 8 | i64::from(*byte));
    words.iter().copied().map(i64::from_le_bytes).chain([last]).fold(0, mix)
}

/// `object` is the [`text_id`] of the communicator.
pub fn message_id(object: u64, sender: i64, receiver: i64, tag: i64, sequence: i64) -> u64 {
    [sender, receiver, tag, sequence].into_iter().fold(object, mix)
}
