use bytesize::ByteSize;
use serde_json::Value as Json;

pub fn describe() -> serde_json::Result<Vec<Json>> {
    wakeline_counters::devices::all().iter().map(serde_json::to_value).collect()
}

pub fn text(mut rows: Vec<Json>) -> String {
    for row in &mut rows {
        let cpus: Vec<u64> = row["cpus"].as_array().into_iter().flatten().filter_map(Json::as_u64).collect();
        let range = |run: &[u64]| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        };
        row["cpus"] = cpus.chunk_by(|a, b| a + 1 == *b).map(range).collect();
        row["memory"] = row["memory_bytes"].as_u64().map(|bytes| ByteSize(bytes).to_string()).into();
    }
    super::table(&rows, &["kind", "index", "vendor", "name", "cpus", "memory", "problem"])
}
