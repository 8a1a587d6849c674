use serde_json::{Value as Json, json};
use wakeline_settings::{Origin, Resolved, SETTINGS, Settings};

pub fn describe(resolved: &Resolved) -> Vec<Json> {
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
