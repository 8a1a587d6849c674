//! Records the spans and events of a program that uses `tracing`.
//!
//!     wakeline run -- cargo run -p wakeline-markers --features tracing --example spans

use tracing::{field, info, info_span};
use tracing_subscriber::prelude::*;

fn main() {
    tracing_subscriber::registry().with(wakeline_markers::Layer::new()).init();
    let text = "to \"be\"\nor not";
    let count = info_span!("count", text, words = field::Empty);
    let words = count.in_scope(|| info_span!("split").in_scope(|| text.split_whitespace().count()));
    count.record("words", words);
    count.in_scope(|| info!(mean = text.len() as f64 / words as f64, "counted"));
}
