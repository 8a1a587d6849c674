//! An expression's text, and errors that point into it.

use serde::{Deserialize, Serialize};

/// How many characters are shown on each side of the caret.
const CONTEXT: usize = 60;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    /// Of the metric that it defines.
    pub name: String,
    pub text: String,
    /// `FILE:LINE`
    pub origin: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Place {
    pub source: usize,
    pub offset: usize,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub cause: String,
    pub hint: String,
}

impl Fault {
    pub fn new(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { cause: cause.into(), hint: hint.into() }
    }
}

impl Source {
    pub fn explain(&self, offset: usize, fault: &Fault) -> String {
        let (before, after) = self.text.split_at(offset);
        let before: Vec<char> = before.rsplit('\n').next().unwrap_or_default().chars().collect();
        let after: Vec<char> = after.lines().next().unwrap_or_default().chars().collect();
        let dots = |side: &[char]| if side.len() > CONTEXT { "..." } else { "" };
        let plain = |side: &[char]| -> String {
            side.iter().map(|&letter| if letter.is_control() { ' ' } else { letter }).collect()
        };
        let left = format!("{}{}", dots(&before), plain(&before[before.len().saturating_sub(CONTEXT)..]));
        let right = format!("{}{}", plain(&after[..after.len().min(CONTEXT)]), dots(&after));
        let origin = self.origin.as_ref().map(|origin| format!(" ({origin})")).unwrap_or_default();
        let indent = " ".repeat(left.chars().count());
        let Fault { cause, hint } = fault;
        format!("in the metric {}{origin}: {cause}\n  {left}{right}\n  {indent}^\nhint: {hint}", self.name)
    }

    pub fn error(&self, offset: usize, fault: Fault) -> anyhow::Error {
        anyhow::Error::msg(self.explain(offset, &fault))
    }
}
