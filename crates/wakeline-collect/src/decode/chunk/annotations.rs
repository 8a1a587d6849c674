//! The records of other tools' annotations.

use super::{Reading, increase};
use crate::clock::EpochNs;
use crate::counting::Counts;
use crate::decode::annotations::Args;
use crate::decode::thread::OpenRegion;
use wakeline_spool::Source;
use wakeline_spool::record::{AnnotationLogged, AnnotationRead, Record};

/// How the path of pydftracer's main module goes on, as source or compiled.
const PYDFTRACER: [&[u8]; 2] = [b"/dftracer/python", b"/dftracer/python/__pycache__"];

fn is_pydftracer(path: &[u8]) -> bool {
    let mut parts = path.rsplitn(2, |byte| *byte == b'/');
    parts.next().is_some_and(|name| name.starts_with(b"logger."))
        && parts.next().is_some_and(|folder| PYDFTRACER.iter().any(|end| folder.ends_with(end)))
}

impl Reading<'_> {
    #[inline(never)]
    pub(super) fn annotation(&mut self, record: &Record, text: &[u8]) -> Option<()> {
        let tid = self.thread.tid;
        match *record {
            Record::AnnotationBegin(begin) => {
                let (name, args) = Args::split(text);
                let region = self.region(begin.source, name, None, begin.at);
                self.image.annotations.begin(begin.id, region, args, self.rows, &self.image.origin);
            }
            Record::AnnotationValues(values) => {
                let ((_, args), now) = (Args::split(text), self.thread.last_seen);
                self.image.annotations.update(values.id, args, self.rows, &self.image.origin, now);
            }
            Record::AnnotationBaseline(baseline) => {
                self.image.annotations.own(baseline.id, tid)?.baseline =
                    Some(Counts::from_bytes(text).into());
            }
            Record::AnnotationEnd(end) => {
                let at = self.time(end.at);
                let region = self.image.annotations.end(end.id, tid, at, self.rows, &self.image.origin)?;
                let counts = increase(region.baseline.as_ref()?, Counts::from_bytes(text));
                self.push_counts(&region.label.name, region.start..at, &counts);
            }
            Record::AnnotationMark(mark) => {
                let ((name, args), at) = (Args::split(text), self.time(mark.at));
                self.push_whole(mark.source, name, &args, at, at);
            }
            Record::AnnotationRead(read) => self.papi_read(read, text)?,
            Record::AnnotationMoment(moment) => {
                self.thread.moments.note(EpochNs(moment.time_ns), Counts::from_bytes(text));
            }
            Record::AnnotationLogged(logged) => self.logged(logged, text)?,
            Record::PydftracerLoaded(_) => self.image.annotations.has_enabled_pydftracer = true,
            Record::File(_) if is_pydftracer(text) => self.image.annotations.has_imported_pydftracer = true,
            _ => {}
        }
        Some(())
    }

    fn push_whole(
        &mut self,
        source: Source,
        name: &[u8],
        args: &Args,
        start: EpochNs,
        end: EpochNs,
    ) -> OpenRegion {
        let (source, mut label) = (self.names.source(source).clone(), self.names.label(name));
        label.args = args.text();
        let region = OpenRegion { tid: self.thread.tid, source, label, depth: None, start, baseline: None };
        region.push(self.rows, &self.image.origin, end, true);
        region
    }

    /// As rows of `counters`, its values would count a part of the region twice.
    fn papi_read(&mut self, read: AnnotationRead, text: &[u8]) -> Option<()> {
        let (at, mut args) = (self.time(read.at), Args::default());
        let region = self.image.annotations.own(read.id, self.thread.tid)?;
        args.set("region".into(), region.label.name.get().into());
        if let Some(baseline) = &region.baseline {
            for reading in self.census.formulas.readings(&increase(baseline, Counts::from_bytes(text))) {
                args.set(reading.name.to_string(), reading.value.into());
            }
        }
        self.push_whole(Source::Papi, b"PAPI_hl_read", &args, at, at);
        Some(())
    }

    fn logged(&mut self, logged: AnnotationLogged, text: &[u8]) -> Option<()> {
        let end = EpochNs(logged.start_ns.saturating_add(logged.dur_ns.max(0)));
        // pydftracer's clock stands at zero until it is initialized.
        let is_early = logged.start_ns == 0 && end >= self.thread.start;
        let start = if is_early { self.thread.start } else { EpochNs(logged.start_ns) };
        let (name, args) = Args::split(text);
        let region = self.push_whole(logged.source, name, &args, start, end);
        let [baseline, counts] = self.thread.moments.take(start, end)?;
        self.push_counts(&region.label.name, start..end, &increase(&baseline, counts));
        Some(())
    }
}
