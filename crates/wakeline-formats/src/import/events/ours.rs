//! Our own exports, whose events have a row's columns for arguments.

use super::event::Event;
use super::frames::Fault;
use super::rows::{Io, Place, Rows};
use crate::import::sink::UNKNOWN_HOST;
use wakeline_trace::tables::{CallRow, GpuRow, Site};
use wakeline_trace::{Table, Text};

/// For the `chrome` export, of which all is ours.
pub fn take(event: &Event, rows: &mut Rows) -> Result<bool, Fault> {
    match (event.ph.bare(), event.name(), Table::ALL.iter().find(|table| table.name() == event.category())) {
        ("M", "process_name", _) => {
            let (key, host) = (rows.id(event.pid)?, text(event, "host", rows));
            let [pid, rank] = ["pid", "rank"].map(|key| event.args.integer(key));
            let image = rows.sink.new_image(host.get().unwrap_or(UNKNOWN_HOST), pid, rank);
            rows.sink.facts(&image).command = text(event, "command", rows);
            rows.images.insert(key, image);
            Ok(true)
        }
        ("X" | "i", _, Some(table)) => row(event, *table, rows.place(event)?, rows),
        _ => Ok(false),
    }
}

/// `kineto` and `pfw` write this way the rows that those tools have no form for.
pub fn foreign_table(event: &Event, rows: &Rows) -> Option<Table> {
    let has = |key| event.args.get(key).is_some();
    match event.category() {
        _ if !rows.is_ours => None,
        "io" if has("layer") && has("op") => Some(Table::Io),
        "cpu_op" | "user_annotation" if has("source") => Some(Table::Regions),
        "GPU" if has("kind") && has("shift_ns") => Some(Table::Gpu),
        category => {
            let api = event.args.get("api")?;
            (has("op") && (category == "calls" || category.eq_ignore_ascii_case(api.bare())))
                .then_some(Table::Calls)
        }
    }
}

fn text(event: &Event, key: &str, rows: &mut Rows) -> Text {
    rows.text(event.args.get(key).map(|value| value.text()).as_deref())
}

pub fn row(event: &Event, table: Table, mut place: Place, rows: &mut Rows) -> Result<bool, Fault> {
    let (text, number) = (|key, rows: &mut Rows| text(event, key, rows), |key| event.args.integer(key));
    place.span.count = number("count").unwrap_or(place.span.count);
    let (origin, span, name) =
        (&place.image.origin, place.span, &rows.text(event.name.as_ref().map(|_| event.name())));
    let site = &Site {
        site: text("site", rows),
        site_file: text("site_file", rows),
        site_line: number("site_line"),
    };
    let args = event.args.get("args").map(|args| args.json());
    let [bytes, correlation] = ["bytes", "correlation"].map(number);
    match table {
        Table::Io => {
            let [layer, op, path] = &["layer", "op", "path"].map(|key| text(key, rows));
            rows.io(
                &place,
                site,
                Io {
                    layer,
                    name,
                    op,
                    path,
                    file_offset: number("file_offset"),
                    bytes,
                    errno: number("errno"),
                },
            )?;
        }
        Table::Calls => {
            let [api, op, object] = &["api", "op", "object"].map(|key| text(key, rows));
            let [peer, tag, sequence] = ["peer", "tag", "sequence"].map(number);
            let row = CallRow {
                origin,
                span,
                site,
                api,
                name,
                op,
                object,
                peer,
                tag,
                sequence,
                bytes,
                correlation,
            };
            rows.sink.push(&place.image, span.tid, place.during(), &row)?;
        }
        Table::Regions => {
            let source = text("source", rows);
            rows.region(&place, [source.get().unwrap_or("wakeline"), event.name()], number("depth"), args)?;
        }
        Table::Gpu => {
            let [kind, region] = &["kind", "region"].map(|key| text(key, rows));
            let ([device, stream], args): (_, &Text) = (["device", "stream"].map(number), &rows.text(args));
            let shift_ns = number("shift_ns").unwrap_or(0);
            let row = GpuRow {
                origin,
                span,
                device,
                stream,
                kind,
                name,
                bytes,
                correlation,
                shift_ns,
                args,
                region,
                site,
            };
            rows.sink.push(&place.image, None, place.during(), &row)?;
        }
        _ => return Ok(false),
    }
    Ok(true)
}
