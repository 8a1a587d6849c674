//! Trace events in JSON: Chrome's format, and what DFTracer, torch.profiler and our own export make of it.

mod chrome;
mod compact;
mod dftracer;
mod event;
mod frames;
mod kineto;
mod ours;
mod rows;
mod text;

use super::{Input, Result, Sink};
use chrome::Chrome;
use dftracer::{DfTracer, Names};
use event::Event;
use frames::{Fault, Header};
use kineto::Kineto;
use rows::{MadeUpIds, Rows};
use std::path::Path;
use text::JsonText;

pub(super) fn import(paths: &[&Path], sink: &mut Sink) -> Result<()> {
    // A forked process uses the names that its parent's file defines.
    let mut paths: Vec<_> = paths.iter().map(|path| Ok((first_time(path)?, *path))).collect::<Result<_>>()?;
    paths.sort();
    let (mut names, mut ids) = (Names::default(), MadeUpIds::default());
    for (_, path) in paths {
        names.begin_file();
        import_file(path, &mut names, &mut ids, sink)?;
    }
    Ok(())
}

fn first_time(path: &Path) -> Result<Option<u64>> {
    let head = Input::head(path)?;
    let head = String::from_utf8_lossy(&head);
    let after = head.split_once("\"ts\":").map_or("", |parts| parts.1).trim_start_matches([' ', '"']);
    Ok(after
        .split(|character: char| !character.is_ascii_digit())
        .next()
        .and_then(|digits| digits.parse().ok()))
}

fn import_file(path: &Path, names: &mut Names, ids: &mut MadeUpIds, sink: &mut Sink) -> Result<()> {
    let mut input = Input::open(path)?;
    let mut is_cut = input.watch_cut();
    let mut text = JsonText::new(path, input);
    let (is_document, mut header) = (frames::is_document(&mut text)?, Header::default());
    if is_document {
        header = frames::read_header(&mut text)?;
        input = Input::open(path)?;
        is_cut = input.watch_cut();
        text = JsonText::new(path, input);
    }
    let is_empty = text.peek_past(b"")?.is_none();

    let mut rows = Rows::new(sink, &header, ids);
    let (mut chrome, mut kineto, mut dftracer) = (Chrome::default(), Kineto::default(), DfTracer::new(names));
    let take = |event: &Event, json: &str| -> std::result::Result<(), Fault> {
        let is_taken = match header.is_ours && !header.is_kinetos {
            true => ours::take(event, &mut rows)?,
            false => dftracer.take(event, json, &mut rows)? || kineto.take(event, &mut rows)?,
        };
        if !is_taken {
            chrome.take(event, &mut rows)?;
        }
        Ok(rows.sink.check_size()?)
    };
    let outcome = if is_document {
        frames::read_document(&mut text, take)
    } else {
        frames::read_bare(&mut text, take)
    }?;

    let lacks_its_end = dftracer.finish(path, &mut rows)?;
    kineto.finish(&mut rows)?;
    chrome.finish(path, &mut rows)?;
    if outcome.is_err() || is_cut() || is_empty || lacks_its_end {
        sink.note_cut(path);
    }
    Ok(())
}
