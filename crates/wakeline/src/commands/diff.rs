use super::reading::open;
use super::streams::print;
use anyhow::{Result, anyhow, bail};
use std::path::PathBuf;
use wakeline_analysis::Summary;
use wakeline_analysis::diff::{self, Run};
use wakeline_report::diff::{json, refusal, text};

const REGRESSED: i32 = 1;

/// Says what changed between two runs of a job
#[derive(clap::Args)]
pub struct Diff {
    /// The earlier trace's folder
    before: PathBuf,

    /// The later trace's folder
    after: PathBuf,

    /// Exit with 1 if AFTER is slower by more than this, such as 5 or 5%, and not by noise
    #[arg(long, value_name = "PERCENT", allow_hyphen_values = true)]
    fail_above: Option<String>,

    /// Write JSON for programs
    #[arg(long)]
    json: bool,
}

impl Diff {
    pub fn execute(self) -> Result<()> {
        let limit = self.fail_above.as_deref().map(parse_percent).transpose()?;
        let traces = [open(&self.before)?, open(&self.after)?];
        let summaries = [Summary::of(&traces[0])?, Summary::of(&traces[1])?];
        let diff = diff::Diff::of([0, 1].map(|run| Run::new(&traces[run], &summaries[run])), limit)?;
        let view = if self.json { json(&diff) } else { text(&diff) };
        print(|out| Ok(out.write_all(view.as_bytes())?))?;
        if let Some(refusal) = refusal(&diff) {
            bail!(refusal);
        }
        if diff.regression().is_some() {
            crate::progress::stop();
            std::process::exit(REGRESSED);
        }
        Ok(())
    }
}

fn parse_percent(text: &str) -> Result<f64> {
    let number = text.trim().strip_suffix('%').unwrap_or(text).trim().parse::<f64>();
    number.ok().filter(|percent| percent.is_finite() && percent.is_sign_positive()).ok_or_else(|| {
        anyhow!(
            "--fail-above {text:?} is not a percentage\nhint: give a number from 0 up, such as 5, 5% or 2.5"
        )
    })
}
