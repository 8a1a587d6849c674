//! The two Parquet encodings that carry nearly all of a trace.
//!
//! The `parquet` crate's writers hash or compare every value of every column. Most of ours are
//! constant for thousands of rows or are dictionary indices already, and the collector's CPU time
//! is part of what tracing costs, so we fill the pages and leave the file's structure to the crate.

const BLOCK: usize = 128;
const MINIBLOCK: usize = 32;

fn put_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn put_zigzag(value: i64, out: &mut Vec<u8>) {
    put_varint(((value << 1) ^ (value >> 63)) as u64, out);
}

/// Bits for values up to `largest`, rounded up to whole bytes past a nibble: zstd models bytes, so
/// it squeezes padded values better than values that straddle them.
pub(super) fn width_for(largest: u64) -> usize {
    match u64::BITS - largest.leading_zeros() {
        0 => 0,
        bits @ 1..=4 => bits.next_power_of_two() as usize,
        bits => bits.next_multiple_of(8) as usize,
    }
}

/// Packs `values`, lowest bit first, as if padded with zeros to `count` values.
pub(super) fn pack(values: &[i64], count: usize, width: usize, out: &mut Vec<u8>) {
    fn whole_bytes<const BYTES: usize>(values: &[i64], out: &mut [u8]) {
        for (value, bytes) in values.iter().zip(out.chunks_exact_mut(BYTES)) {
            bytes.copy_from_slice(&value.to_le_bytes()[..BYTES]);
        }
    }

    let start = out.len();
    out.resize(start + (count * width).div_ceil(8), 0);
    let out = &mut out[start..];
    match width {
        0 => {}
        1 | 2 | 4 => {
            for (group, byte) in values.chunks(8 / width).zip(out) {
                *byte = group.iter().rev().fold(0, |byte, value| byte << width | *value as u8);
            }
        }
        8 => whole_bytes::<1>(values, out),
        16 => whole_bytes::<2>(values, out),
        24 => whole_bytes::<3>(values, out),
        32 => whole_bytes::<4>(values, out),
        40 => whole_bytes::<5>(values, out),
        48 => whole_bytes::<6>(values, out),
        56 => whole_bytes::<7>(values, out),
        _ => whole_bytes::<8>(values, out),
    }
}

pub(super) fn put_run(value: i64, count: usize, width: usize, out: &mut Vec<u8>) {
    put_varint((count as u64) << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8)]);
}

/// The hybrid of runs and bit packing, for definition levels and dictionary indices.
pub(super) fn put_hybrid(mut values: &[i64], width: usize, out: &mut Vec<u8>) {
    while let Some(&first) = values.first() {
        let run = values.iter().take_while(|value| **value == first).count();
        let taken = if run >= MINIBLOCK {
            put_run(first, run, width, out);
            run
        } else {
            let taken = values.len().min(2 * BLOCK);
            put_varint((taken.div_ceil(8) as u64) << 1 | 1, out);
            pack(&values[..taken], taken.next_multiple_of(8), width, out);
            taken
        };
        values = &values[taken..];
    }
}

fn put_delta_header(first: i64, count: usize, out: &mut Vec<u8>) {
    put_varint(BLOCK as u64, out);
    put_varint((BLOCK / MINIBLOCK) as u64, out);
    put_varint(count as u64, out);
    put_zigzag(first, out);
}

/// Each block has a least delta of zero, and no width.
pub(super) fn put_same_deltas(value: i64, count: usize, out: &mut Vec<u8>) {
    put_delta_header(value, count, out);
    out.resize(out.len() + (count - 1).div_ceil(BLOCK) * (1 + BLOCK / MINIBLOCK), 0);
}

/// DELTA_BINARY_PACKED.
pub(super) fn put_deltas(values: &[i64], out: &mut Vec<u8>) {
    put_delta_header(values.first().copied().unwrap_or(0), values.len(), out);
    let later = values.get(1..).unwrap_or_default();
    let mut buffer = [0; BLOCK];
    for (block, before) in later.chunks(BLOCK).zip(values.chunks(BLOCK)) {
        let deltas = &mut buffer[..block.len()];
        let mut varies = 0;
        let first = block[0].wrapping_sub(before[0]);
        for ((delta, value), previous) in deltas.iter_mut().zip(block).zip(before) {
            *delta = value.wrapping_sub(*previous);
            varies |= *delta ^ first;
        }
        let least = if varies == 0 { first } else { deltas.iter().copied().fold(first, i64::min) };
        put_zigzag(least, out);
        let widths = out.len();
        out.extend_from_slice(&[0; BLOCK / MINIBLOCK]);
        if varies == 0 {
            continue;
        }
        for (number, miniblock) in deltas.chunks_mut(MINIBLOCK).enumerate() {
            let mut all_bits = 0;
            for delta in miniblock.iter_mut() {
                *delta = delta.wrapping_sub(least);
                all_bits |= *delta as u64;
            }
            let width = width_for(all_bits);
            out[widths + number] = width as u8;
            pack(miniblock, MINIBLOCK, width, out);
        }
    }
}
