//! A launch's readings as the text of a `GpuCounts` record, where a counter may have hundreds of instances.

use crate::Reading;
use serde::{Deserialize, Serialize};

/// The instances of a counter fill a grid, in order, so the place of the last gives those of the others.
#[derive(Serialize, Deserialize)]
struct Instances {
    #[serde(flatten)]
    last: Reading,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    earlier: Vec<Option<f64>>,
}

pub fn pack(readings: &[Reading]) -> Option<Vec<u8>> {
    let counters = readings.chunk_by(|a, b| a.name == b.name).filter_map(|instances| {
        let (last, earlier) = instances.split_last()?;
        Some(Instances { last: last.clone(), earlier: earlier.iter().map(|one| one.value).collect() })
    });
    serde_json::to_vec(&counters.collect::<Vec<_>>()).ok()
}

/// `None` if it is damaged.
pub fn unpack(text: &[u8]) -> Option<Vec<Reading>> {
    let mut readings = Vec::new();
    for Instances { last, earlier } in serde_json::from_slice::<Vec<Instances>>(text).ok()? {
        let sizes = last.dimensions.iter().map(|(name, index)| Some((name.clone(), index.checked_add(1)?)));
        let sizes: Vec<_> = sizes.collect::<Option<_>>()?;
        for (number, value) in earlier.into_iter().enumerate() {
            readings.push(Reading { value, dimensions: place_in_grid(&sizes, number), ..last.clone() });
        }
        readings.push(last);
    }
    Some(readings)
}

/// The last dimension changes fastest. No size may be zero.
pub fn place_in_grid(sizes: &[(String, u32)], mut number: usize) -> Vec<(String, u32)> {
    let mut place = sizes.to_vec();
    for (_, size) in place.iter_mut().rev() {
        (*size, number) = ((number % *size as usize) as u32, number / *size as usize);
    }
    place
}
