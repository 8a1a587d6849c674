//! What a chunk has defined. Each is turned into text only when a call uses it.

use super::names::{Label, Names, path_text};
use super::objects::object_text;
use super::selection::Selection;
use super::thread::known;
use crate::samples::{is_runtime_function, is_runtime_library};
use crate::symbols::{Identity as Module, ReturnAddress, Symbolizer};
use serde::{Deserialize, Serialize};
use std::hash::{BuildHasher, Hash};
use wakeline_spool::plugin::MAX_CALLERS;
use wakeline_spool::record::{self, Record};
use wakeline_spool::{Channel, FILE_SLOTS, MODULE_SLOTS, Op, SITE_SLOTS};
use wakeline_trace::Text;
use wakeline_trace::tables::Site;
use wakeline_trace::write::{Batch, Model, PathEntry};

/// A function, and where it was called from.
#[derive(Clone, Serialize, Deserialize)]
pub struct CallSite {
    pub is_io: bool,
    /// A wait, a wake or a hold of the C library's.
    pub is_wait: bool,
    /// A GPU runtime's sync or launch.
    pub is_gpu: bool,
    pub is_launch: bool,
    /// A wait in one of the libraries that we load into the program.
    pub is_ours: bool,
    /// A sample may show the user's function that it calls for.
    pub is_runtime: bool,
    pub family: Text,
    pub name: Text,
    pub op: Text,
    pub site: Site,
    pub envelope: Option<Box<Envelope>>,
    /// Of all the above, if calls are folded.
    pub hash: u64,
}

/// What a call has if it passes messages.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Envelope {
    pub peer: Option<i64>,
    pub tag: Option<i64>,
    pub sequence: Option<i64>,
}

impl CallSite {
    #[inline(never)]
    pub fn addressed(&self, envelope: &record::Envelope, selection: &Selection) -> Box<Self> {
        let record::Envelope { peer, tag, sequence, .. } = *envelope;
        let envelope = Envelope { peer: known(peer), tag: known(tag), sequence: known(sequence) };
        let hash = hash_for_folding(selection, (self.hash, peer, tag));
        Self { envelope: Some(envelope.into()), hash, ..self.clone() }.into()
    }

    /// One of MPI's functions makes rows of several kinds.
    pub fn doing(mut self: Box<Self>, op: &Text, selection: &Selection) -> Box<Self> {
        if self.op != *op {
            (self.op, self.hash) = (op.clone(), hash_for_folding(selection, (self.hash, op)));
        }
        self
    }

    pub fn called_from(&self, site: Site, selection: &Selection) -> Self {
        let hash = hash_for_folding(selection, (self.hash, &site.site, &site.site_file, site.site_line));
        Self { site, hash, ..self.clone() }
    }
}

pub struct File {
    pub path: Text,
    pub is_kept: bool,
    /// Of the path, if calls are folded.
    pub hash: u64,
}

impl File {
    pub fn new(path: Text, selection: &Selection) -> Self {
        Self { is_kept: selection.keeps_path(&path), hash: hash_for_folding(selection, &path), path }
    }
}

/// What a file slot holds.
#[derive(Clone, Copy)]
enum Subject<'a> {
    Path(&'a [u8]),
    Object(record::Object, Option<Module<'a>>),
}

#[inline(never)]
fn enter_path(
    slot: &mut (Subject, Option<File>),
    io: &mut Batch,
    selection: &Selection,
) -> Option<PathEntry> {
    let (Subject::Path(bytes), file) = slot else { return None };
    let file = file.get_or_insert_with(|| File::new(path_text(bytes), selection));
    if file.is_kept { io.path_entry(&file.path) } else { None }
}

/// The same in a collector that takes over.
fn hash_for_folding(selection: &Selection, value: impl Hash) -> u64 {
    if selection.fold_under_ns == 0 { 0 } else { foldhash::quality::FixedState::default().hash_one(value) }
}

fn file_name((text, _): Module<'_>) -> &[u8] {
    text.rsplit(|byte| *byte == b'/').next().unwrap_or_default()
}

struct SiteSlot<'a> {
    record: record::Site,
    name: &'a [u8],
    module: Option<Module<'a>>,
    /// Those beyond the record's own.
    callers: Vec<ReturnAddress<'a>>,
    /// As the site of a call, and of a hold.
    resolved: [Option<Box<CallSite>>; 2],
    label: Option<Label>,
}

impl SiteSlot<'_> {
    /// Where the call was made, and whether a sample may know better.
    fn locate(&self, symbols: &mut Symbolizer, complain: &mut dyn FnMut(String)) -> (Site, bool) {
        let record::Site { family, address, .. } = self.record;
        if family.channel() == Channel::Gpu {
            return symbols.gpu_site(self.name, (self.module, address), &self.callers, complain);
        }
        let Some(module) = self.module else { return Default::default() };
        let site = symbols.site(module, address, complain);
        let is_runtime = is_runtime_library(module.0) || is_runtime_function(&site);
        (site, is_runtime)
    }
}

/// The last is for calls that have no file.
type Files<'a> = [(Subject<'a>, Option<File>); FILE_SLOTS + 1];

/// Those that a record names. A hold shares its site's slot with the call that took the lock.
#[derive(Clone, Copy)]
pub struct SlotsUsed {
    pub site: u8,
    pub file: u8,
    pub is_hold: bool,
}

/// A row that later calls from its site may echo.
#[derive(Clone, Copy)]
pub struct Precedent {
    pub model: Model,
    /// A call that lasts longer may get another site from a sample.
    pub longest_ns: i64,
}

pub struct Slots<'a> {
    files: Files<'a>,
    sites: [Option<SiteSlot<'a>>; SITE_SLOTS],
    modules: [Option<Module<'a>>; MODULE_SLOTS],
    envelope: Option<record::Envelope>,
    /// For each site its last row of `io`, and the [`Self::likeness`] of that call.
    precedents: [Option<(Precedent, u64)>; SITE_SLOTS],
    /// For each file slot that an echo has used.
    entries: [Option<PathEntry>; FILE_SLOTS],
    /// Counts the records that may have changed what a slot means.
    pub changes: u32,
    /// The key of the image that wrote the chunk.
    process: Option<i64>,
}

impl<'a> Slots<'a> {
    pub fn new(process: Option<i64>) -> Self {
        Self {
            process,
            files: [const { (Subject::Path(&[]), None) }; FILE_SLOTS + 1],
            sites: [const { None }; SITE_SLOTS],
            modules: [None; MODULE_SLOTS],
            envelope: None,
            precedents: [None; SITE_SLOTS],
            entries: [None; FILE_SLOTS],
            changes: 0,
        }
    }

    #[inline(always)]
    fn likeness(&self, call: &record::Call) -> u64 {
        u64::from(self.changes) << 32 | u64::from(call.errno)
    }

    /// A row from which that of `call` differs only in its times, file, offset and size.
    #[inline(always)]
    pub fn precedent_of(&self, call: &record::Call) -> Option<Precedent> {
        let (precedent, likeness) = (*self.precedents.get(usize::from(call.site))?)?;
        (likeness == self.likeness(call)).then_some(precedent)
    }

    pub fn set_precedent(&mut self, call: &record::Call, precedent: Precedent) {
        self.precedents[usize::from(call.site)] = Some((precedent, self.likeness(call)));
    }

    /// `None` unless the slot has a path that is known and kept.
    #[inline(always)]
    pub fn path_entry(&mut self, slot: u8, io: &mut Batch, selection: &Selection) -> Option<PathEntry> {
        let entry = self.entries.get_mut(usize::from(slot))?;
        if entry.is_none() {
            *entry = enter_path(&mut self.files[usize::from(slot)], io, selection);
        }
        *entry
    }

    /// For when rows differ from those before, though their slots are the same.
    pub fn forget_precedents(&mut self) {
        self.changes += 1;
    }

    /// Ignores a record that is no definition. `None` means that its slot does not exist.
    #[inline(always)]
    pub fn define(&mut self, record: &Record, text: &'a [u8]) -> Option<()> {
        match *record {
            Record::File(file) => self.fill_file(file.slot, Subject::Path(text))?,
            Record::Object(object) => {
                let module = self.modules.get(usize::from(object.module)).copied().flatten();
                self.fill_file(object.slot, Subject::Object(object, module))?;
            }
            Record::Module(module) => {
                *self.modules.get_mut(usize::from(module.slot))? = Some((text, module.build_id_bytes.into()))
            }
            Record::Site(record) => {
                let module = self.modules.get(usize::from(record.module)).copied().flatten();
                *self.sites.get_mut(usize::from(record.slot))? = Some(SiteSlot {
                    record,
                    name: text,
                    module,
                    callers: Vec::new(),
                    resolved: [None, None],
                    label: None,
                });
            }
            Record::Caller(caller) => {
                let module = self.modules.get(usize::from(caller.module)).copied().flatten();
                let callers = &mut self.sites.get_mut(usize::from(caller.site))?.as_mut()?.callers;
                (callers.len() < MAX_CALLERS).then(|| callers.push((module, caller.address)))?;
            }
            Record::Envelope(envelope) => self.envelope = Some(envelope),
            _ => {}
        }
        Some(())
    }

    fn fill_file(&mut self, slot: u8, subject: Subject<'a>) -> Option<()> {
        *self.entries.get_mut(usize::from(slot))? = None;
        self.files[usize::from(slot)] = (subject, None);
        Some(())
    }

    #[inline(always)]
    pub fn envelope_of(&mut self, call: &record::Call) -> Option<record::Envelope> {
        self.envelope.take_if(|envelope| envelope.start == call.start)
    }

    /// That of a region which is named after the code at a site. `None` if it was never defined.
    pub fn label(
        &mut self,
        site: u8,
        symbols: &mut Symbolizer,
        complain: impl FnOnce(String),
    ) -> Option<&Label> {
        let slot = self.sites.get_mut(usize::from(site))?.as_mut()?;
        Some(slot.label.get_or_insert_with(|| {
            let site = slot.module.map(|module| symbols.site(module, slot.record.address, complain));
            Label::of_code(slot.name, &site.unwrap_or_default())
        }))
    }

    /// The site and path of a call. `None` means that its site was never defined.
    #[inline(always)]
    pub fn resolve(
        &mut self,
        slots: SlotsUsed,
        names: &mut Names,
        symbols: &mut Symbolizer,
        selection: &Selection,
        mut complain: impl FnMut(String),
    ) -> Option<(&CallSite, &File)> {
        let slot = self.sites.get_mut(usize::from(slots.site))?.as_mut()?;
        let role = usize::from(slots.is_hold);
        if slot.resolved[role].is_none() {
            let record::Site { family, op, .. } = slot.record;
            let op = if slots.is_hold { Op::Hold } else { op };
            let (site, is_runtime) = slot.locate(symbols, &mut complain);
            slot.resolved[role] = Some(Box::new(CallSite {
                is_io: family.is_io(),
                is_wait: family.is_wait(),
                is_gpu: family.channel() == Channel::Gpu && matches!(op, Op::Wait | Op::Launch),
                is_launch: op == Op::Launch,
                is_ours: family.is_wait()
                    && slot.module.is_some_and(|module| file_name(module).starts_with(b"libwakeline-")),
                is_runtime,
                envelope: None,
                family: names.family(family).clone(),
                name: names.label(slot.name).name,
                op: names.op(op).clone(),
                hash: hash_for_folding(
                    selection,
                    (family, slot.name, op, &site.site, &site.site_file, site.site_line),
                ),
                site,
            }));
        }
        Some((
            slot.resolved[role].as_deref()?,
            Self::resolve_file(&mut self.files, slots.file, self.process, symbols, selection, complain),
        ))
    }

    /// The descriptor that has ended a wait.
    pub fn file(&mut self, slot: u8, symbols: &mut Symbolizer, selection: &Selection) -> &File {
        Self::resolve_file(&mut self.files, slot, self.process, symbols, selection, drop)
    }

    #[inline(always)]
    fn resolve_file<'s>(
        files: &'s mut Files,
        slot: u8,
        process: Option<i64>,
        symbols: &mut Symbolizer,
        selection: &Selection,
        complain: impl FnOnce(String),
    ) -> &'s File {
        let (subject, file) = &mut files[usize::from(slot).min(FILE_SLOTS)];
        file.get_or_insert_with(|| {
            let text = match *subject {
                Subject::Path(bytes) => path_text(bytes),
                Subject::Object(object, module) => object_text(&object, module, process, symbols, complain),
            };
            File::new(text, selection)
        })
    }
}
