//! Fibonacci hashing, which all of this library's fixed tables use.

pub const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Every bit of `word` bears on the top bits of the result.
#[inline(always)]
pub fn mix(word: u64) -> u64 {
    word.wrapping_mul(MULTIPLIER)
}

/// The place of a mixed `key` among `slots`, which is a power of two.
#[inline(always)]
pub fn slot_of(key: u64, slots: usize) -> usize {
    (key >> (u64::BITS - slots.ilog2())) as usize
}
