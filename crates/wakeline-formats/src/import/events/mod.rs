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

use super::{Result, Sink};
use chrome::Chrome;
use dftracer::{DfTracer, Names};
use event::Event;
use frames::{Fault, Header};
use kineto::Kineto;
use rows::{MadeUpIds, Rows};
use std::path::Path;
use text::JsonText;

/// Each path comes with its [`first_time`].
pub(super) fn import(mut paths: Vec<(Option<u64>, &Path)>, sink: &mut Sink) -> Result<()> {
    // A forked process uses the names that its parent's file defines.
    paths.sort();
    let (mut names, mut ids) = (Names::default(), MadeUpIds::default());
    for (_, path) in paths {
        names.begin_file();
        import_file(path, &mut names, &mut ids, sink)?;
    }
    Ok(())
}

pub(super) fn first_time(head: &[u8]) -> Option<u64> {
    let head = String::from_utf8_lossy(head);
    let after = head.split_once("\"ts\":")?.1.trim_start_matches([' ', '"']);
    after.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}

fn import_file(path: &Path, names: &mut Names, ids: &mut MadeUpIds, sink: &mut Sink) -> Result<()> {
    let mut text = JsonText::open(path)?;
    let (is_document, mut header) = (frames::is_document(&mut text)?, Header::default());
    if is_document {
        header = frames::read_header(&mut text)?;
        text = JsonText::open(path)?;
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
    if outcome.is_err() || text.cut.is_set() || is_empty || lacks_its_end {
        sink.note_cut(path);
    }
    Ok(())
}
