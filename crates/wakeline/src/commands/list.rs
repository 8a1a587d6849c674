use super::reading::print;
use super::settings::SettingFlags;
use serde_json::{Value as Json, json};
use wakeline_settings::{Origin, Resolved, SETTINGS, Settings};

/// Lists what can be set
#[derive(clap::Args)]
pub struct List {
    #[command(subcommand)]
    topic: Topic,

    /// Write JSON for programs
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Topic {
    /// Every setting, with the value that a run would have here and where that comes from
    Settings(SettingFlags),
}

impl List {
    pub fn execute(self) -> anyhow::Result<()> {
        let Topic::Settings(flags) = self.topic;
        let rows = describe(&flags.resolve()?);
        let text = if self.json { serde_json::to_string_pretty(&rows)? + "\n" } else { table(&rows) };
        print(|out| Ok(out.write_all(text.as_bytes())?))
    }
}

fn describe(resolved: &Resolved) -> Vec<Json> {
    let defaults = Settings::default();
    let rows = SETTINGS.iter().zip(&resolved.origins).map(|(setting, origin)| {
        json!({
            "name": setting.name(),
            "flag": format!("--{}", setting.name()),
            "variable": setting.variable(),
            "takes": setting.value_name,
            "default": (setting.get)(&defaults),
            "value": (setting.get)(&resolved.settings),
            "source": match origin {
                Origin::Default => "default",
                Origin::File(_) => "file",
                Origin::Variable => "variable",
                Origin::Flag => "flag",
            },
            "help": setting.help,
        })
    });
    rows.collect()
}

fn table(rows: &[Json]) -> String {
    const COLUMNS: [&str; 5] = ["name", "variable", "value", "source", "help"];
    fn cell(value: &Json) -> String {
        match value {
            Json::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(","),
            other => wakeline_report::printable(other.as_str().unwrap_or_default()).into_owned(),
        }
    }
    let cells = rows.iter().map(|row| COLUMNS.iter().map(|column| cell(&row[column])).collect());
    wakeline_report::grid(&COLUMNS, cells.collect(), |_| false)
}
