//! Our own `chrome` export, whose categories are tables and whose arguments are columns.

use super::event::Event;
use super::frames::Fault;
use super::rows::{Io, Rows};
use crate::import::sink::UNKNOWN_HOST;
use wakeline_trace::Text;
use wakeline_trace::tables::{CallRow, GpuRow, Site};

pub fn take(event: &Event, rows: &mut Rows) -> Result<bool, Fault> {
    let text =
        |key: &str, rows: &mut Rows| rows.text(event.args.get(key).map(|value| value.text()).as_deref());
    let number = |key| event.args.integer(key);
    match (event.ph.bare(), event.name()) {
        ("M", "process_name") => {
            let (key, host) = (rows.id(event.pid)?, text("host", rows));
            let image =
                rows.sink.new_image(host.get().unwrap_or(UNKNOWN_HOST), number("pid"), number("rank"));
            rows.sink.facts(&image).command = text("command", rows);
            rows.images.insert(key, image);
            return Ok(true);
        }
        ("X" | "i", _) => {}
        _ => return Ok(false),
    }

    let mut place = rows.place(event)?;
    place.span.tid = event.args.get("tid").map_or(place.span.tid, |tid| tid.integer());
    place.span.count = number("count").unwrap_or(1);
    place.span.finished = event.args.get("finished").is_none_or(|finished| finished.bare() != "false");
    let (origin, span, name) =
        (&place.image.origin, place.span, &rows.text(event.name.as_ref().map(|_| event.name())));
    let site = &Site {
        site: text("site", rows),
        site_file: text("site_file", rows),
        site_line: number("site_line"),
    };
    let args = event.args.get("args").map(|args| args.json());
    let [bytes, correlation] = ["bytes", "correlation"].map(number);
    match event.category() {
        "io" => {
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
        "calls" => {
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
        "regions" => {
            let source = text("source", rows);
            rows.region(&place, [source.get().unwrap_or("wakeline"), event.name()], number("depth"), args)?;
        }
        "gpu" => {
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
