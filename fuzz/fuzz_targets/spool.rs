//! Feeds the collector's decoder a series of chunks, each behind five bytes that choose its owner,
//! its length in words and where its new records start.

#![no_main]

use wakeline_settings::Settings;
use wakeline_spool::{Owner, read_head};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some(head) = input.as_chunks().0.first_chunk() {
        read_head(head.map(u64::from_le_bytes));
    }
    let mut rest = input;
    let fold_under = (input.len() % 2 == 1).then(|| "1s".parse().unwrap());
    wakeline_collect::replay(
        &Settings { fold_under, ..Settings::default() },
        std::iter::from_fn(|| {
            let (&[image, thread, pid, words, new_from], tail) = rest.split_first_chunk()?;
            let bytes;
            (bytes, rest) = tail.split_at(tail.len().min(8 * usize::from(words)));
            let [image, thread, pid] = [image, thread, pid].map(|number| u32::from(number % 4));
            Some((
                Owner { image, thread, pid, tid: pid + thread, ..Owner::default() },
                bytes,
                8 * usize::from(new_from / 64),
            ))
        }),
    );
});
