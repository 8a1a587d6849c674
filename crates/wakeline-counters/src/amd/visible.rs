//! Which GPUs the environment shows to a job. HSA chooses first, and HIP chooses among those.

use super::Gpu;
use std::env;

/// Places in `gpus`.
pub fn visible(gpus: &[Gpu]) -> Vec<usize> {
    let mut shown: Vec<_> = (0..gpus.len()).filter(|place| !gpus[*place].is_hidden()).collect();
    let uuids = |shown: &[usize]| -> Vec<String> {
        let uuid = |place: &usize| gpus[*place].unique_id.map(|id| format!("GPU-{id:016x}"));
        shown.iter().map(|place| uuid(place).unwrap_or_default()).collect()
    };
    if let Ok(list) = env::var("ROCR_VISIBLE_DEVICES") {
        shown = chosen_by_hsa(&list, &uuids(&shown)).into_iter().map(|place| shown[place]).collect();
    }
    let mut lists = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"].into_iter().flat_map(env::var);
    if let Some(list) = lists.find(|list| !list.is_empty()) {
        shown = chosen_by_hip(&list, &uuids(&shown)).into_iter().map(|place| shown[place]).collect();
    }
    shown
}

/// It stops at an entry that names no GPU, several, or one that was named before.
fn chosen_by_hsa(list: &str, uuids: &[String]) -> Vec<usize> {
    let place_of = |entry: &str| match entry.strip_prefix("GPU-") {
        Some("") => None,
        Some(_) => {
            let mut places = (0..uuids.len()).filter(|place| uuids[*place].to_uppercase().starts_with(entry));
            places.next().filter(|_| places.next().is_none())
        }
        None => entry.parse().ok().filter(|place| *place < uuids.len()),
    };
    let mut chosen = Vec::new();
    for entry in list.to_uppercase().split(',') {
        match place_of(entry.trim()) {
            Some(place) if !chosen.contains(&place) => chosen.push(place),
            _ => break,
        }
    }
    chosen
}

/// It stops at an entry that names no GPU, and is strict about spelling.
fn chosen_by_hip(list: &str, uuids: &[String]) -> Vec<usize> {
    let names = |entry: &str, place: usize| {
        entry == place.to_string() || entry.starts_with("GPU-") && uuids[place].starts_with(entry)
    };
    list.split(',').map_while(|entry| (0..uuids.len()).find(|place| names(entry, *place))).collect()
}
