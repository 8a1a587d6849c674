//! Spans and events of `tracing`, as regions and marks.

use crate::table;
use std::fmt::{Debug, Display, Write};
use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Subscriber};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

/// Records a region each time a span is entered, and a mark for each event. Fields become their `args`.
///
/// ```
/// use tracing_subscriber::prelude::*;
/// tracing_subscriber::registry().with(wakeline_markers::Layer::new()).init();
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Layer {}

impl Layer {
    /// A layer that takes every span and event. Add a filter to it as to any other.
    pub fn new() -> Self {
        Self {}
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for Layer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(span) = table::find().and_then(|_| context.span(id)) else { return };
        let mut label = Label::new(span.name(), false);
        attributes.record(&mut label);
        span.extensions_mut().replace(label);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        let Some(span) = table::find().and_then(|_| context.span(id)) else { return };
        if let Some(label) = span.extensions_mut().get_mut::<Label>() {
            values.record(label);
        }
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let Some(table) = table::find() else { return };
        let text = context.span(id).and_then(|span| span.extensions().get().map(Label::text));
        table.begin(&text.unwrap_or_default());
    }

    fn on_exit(&self, _: &Id, _: Context<'_, S>) {
        if let Some(table) = table::find() {
            (table.end)();
        }
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let Some(table) = table::find() else { return };
        let mut label = Label::new(event.metadata().name(), true);
        event.record(&mut label);
        table.mark(&label.text());
    }
}

struct Label {
    name: String,
    is_named_by_message: bool,
    /// Each with its value as JSON.
    fields: Vec<(&'static str, String)>,
}

impl Label {
    fn new(name: &str, is_named_by_message: bool) -> Self {
        Self { name: name.into(), is_named_by_message, fields: Vec::new() }
    }

    fn set(&mut self, field: &Field, json: impl Display) {
        self.fields.retain(|(name, _)| *name != field.name());
        self.fields.push((field.name(), json.to_string()));
    }

    fn text(&self) -> String {
        let mut text = table::name(&self.name).to_owned();
        for (index, (name, json)) in self.fields.iter().enumerate() {
            let _ = write!(text, "{}{}:{json}", if index == 0 { "\0{" } else { "," }, Quoted(name));
        }
        text.extend((!self.fields.is_empty()).then_some('}'));
        text
    }
}

impl Visit for Label {
    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        if value.is_finite() { self.set(field, format_args!("{value:?}")) } else { self.set(field, "null") }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        if self.is_named_by_message && field.name() == "message" {
            self.name = value.into();
        } else {
            self.set(field, Quoted(value));
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

/// As a string of JSON.
struct Quoted<'a>(&'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_char('"')?;
        for character in self.0.chars() {
            match character {
                '"' | '\\' => write!(out, "\\{character}")?,
                ..' ' => write!(out, "\\u{:04x}", u32::from(character))?,
                _ => out.write_char(character)?,
            }
        }
        out.write_char('"')
    }
}
