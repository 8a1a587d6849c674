use serde_json::{Value as Json, json};
use wakeline_gpu::counters::{Entry, Mode, Refusal, portable};

/// The portable names, and with `with_every_name` the thousands of the GPU's own.
pub fn describe(with_every_name: bool) -> Vec<Json> {
    let survey = wakeline_collect::survey_gpu_counters(with_every_name);
    let row = |name: &str, family, unit: Option<&str>, description: &str, entry: Option<&Entry>| {
        let lack =
            entry.is_none().then(|| "this GPU lacks it; see `wakeline list counters --gpu`".to_owned());
        let problem =
            survey.problem.as_ref().map(|Refusal { cause, hint }| format!("{cause}; {hint}")).or(lack);
        let modes = entry.iter().flat_map(|entry| &entry.modes);
        json!({
            "name": name,
            "aliases": [],
            "family": family,
            "available": problem.is_none(),
            "unit": unit,
            "user_space_only": problem.is_none().then_some(false),
            "problem": problem,
            "description": description,
            "modes": modes.map(|mode| if *mode == Mode::Device { "device" } else { "kernel" }).collect::<Vec<_>>(),
        })
    };
    let shared = portable::ALL.iter().map(|counter| {
        let entry = survey.entries.iter().find(|entry| entry.name == counter.name);
        row(counter.name, "gpu", Some(counter.unit), counter.description, entry)
    });
    let own = survey.entries.iter().filter(|entry| portable::find(&entry.name).is_none());
    let own = own
        .map(|entry| row(&entry.name, "gpu-native", entry.unit.as_deref(), &entry.description, Some(entry)));
    shared.chain(own).collect()
}

/// The names are worth seeing even while another profiler has the counters.
pub fn text(rows: Vec<Json>) -> String {
    let problem = rows.iter().map(|row| row["problem"].as_str()).collect::<Option<Vec<_>>>();
    let problem = problem.and_then(|all| Some(format!("\nNone can be counted now: {}.\n", all.first()?)));
    super::table(&rows, &["name", "modes", "unit", "description"]) + &problem.unwrap_or_default()
}
