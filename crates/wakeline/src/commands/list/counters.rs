use serde_json::{Value as Json, json};
use wakeline_counters::{cpu, telemetry};

pub fn describe() -> Vec<Json> {
    let counters = cpu::catalogue().into_iter().map(|entry| {
        let verdict = cpu::check(&entry.name);
        json!({
            "name": entry.name,
            "aliases": entry.aliases,
            "family": entry.family,
            "available": verdict.is_ok(),
            "unit": verdict.as_ref().ok().map(|(unit, _)| unit),
            "user_space_only": verdict.as_ref().ok().map(|(_, is_user_only)| is_user_only),
            "problem": verdict.as_ref().err().map(ToString::to_string),
            "description": entry.description,
        })
    });
    let measured = telemetry::probe().into_iter().map(|(name, unit, scope, verdict)| {
        json!({
            "name": name,
            "aliases": [],
            "family": "telemetry",
            "available": verdict.is_ok(),
            "unit": Some(unit).filter(|unit| !unit.is_empty()),
            "user_space_only": verdict.is_ok().then_some(false),
            "problem": verdict.err(),
            "description": format!("Recorded for each {scope} without asking"),
        })
    });
    counters.chain(measured).collect()
}

pub fn text(rows: Vec<Json>, all: bool) -> String {
    let (mut working, absent): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row["available"] == true);
    for row in working.iter_mut().filter(|row| row["user_space_only"] == true) {
        row["description"] =
            format!("{} (user space only)", row["description"].as_str().unwrap_or_default()).into();
    }
    let rest = match all {
        true => super::table(&absent, &["name", "family", "problem"]),
        false => {
            format!("{} more do not work here. `wakeline list counters --all` says why.\n", absent.len())
        }
    };
    let has_gpu = working.iter().any(|row| row["family"] == "gpu");
    let gpu = if has_gpu { "`wakeline list counters --gpu` shows the GPU's own names.\n" } else { "" };
    format!("{}\n{gpu}{rest}", super::table(&working, &["name", "family", "unit", "description"]))
}
