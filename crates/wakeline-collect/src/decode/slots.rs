//! What a chunk has defined. Each is turned into text only when a call uses it.

use super::names::{Label, Names, path_text};
use super::selection::Selection;
use crate::symbols::Symbolizer;
use serde::{Deserialize, Serialize};
use std::hash::{BuildHasher, Hash};
use wakeline_spool::record::{self, Record};
use wakeline_spool::{FILE_SLOTS, MODULE_SLOTS, SITE_SLOTS};
use wakeline_trace::Text;
use wakeline_trace::tables::Site;

/// A function, and where it was called from.
#[derive(Clone, Serialize, Deserialize)]
pub struct CallSite {
    pub is_io: bool,
    pub family: Text,
    pub name: Text,
    pub op: Text,
    pub site: Site,
    /// Of all the above, if calls are folded.
    pub hash: u64,
}

pub struct File {
    pub path: Text,
    pub is_kept: bool,
    /// Of the path, if calls are folded.
    pub hash: u64,
}

/// The same in a collector that takes over.
fn hash_for_folding(selection: &Selection, value: impl Hash) -> u64 {
    if selection.fold_under_ns == 0 { 0 } else { foldhash::quality::FixedState::default().hash_one(value) }
}

/// A module's build id and path, and the length of the build id.
type Module<'a> = (&'a [u8], usize);

struct SiteSlot<'a> {
    record: record::Site,
    name: &'a [u8],
    module: Option<Module<'a>>,
    resolved: Option<Box<CallSite>>,
    label: Option<Label>,
}

pub struct Slots<'a> {
    /// The last is for calls that have no file.
    files: [(&'a [u8], Option<File>); FILE_SLOTS + 1],
    sites: [Option<SiteSlot<'a>>; SITE_SLOTS],
    modules: [Option<Module<'a>>; MODULE_SLOTS],
}

impl<'a> Slots<'a> {
    pub fn new() -> Self {
        Self {
            files: [const { (&[], None) }; FILE_SLOTS + 1],
            sites: [const { None }; SITE_SLOTS],
            modules: [None; MODULE_SLOTS],
        }
    }

    /// Ignores a record that is no definition. `None` means that its slot does not exist.
    #[inline(always)]
    pub fn define(&mut self, record: &Record, text: &'a [u8]) -> Option<()> {
        match *record {
            Record::File(file) => *self.files[..FILE_SLOTS].get_mut(usize::from(file.slot))? = (text, None),
            Record::Module(module) => {
                *self.modules.get_mut(usize::from(module.slot))? = Some((text, module.build_id_bytes.into()))
            }
            Record::Site(record) => {
                let module = self.modules.get(usize::from(record.module)).copied().flatten();
                *self.sites.get_mut(usize::from(record.slot))? =
                    Some(SiteSlot { record, name: text, module, resolved: None, label: None });
            }
            _ => {}
        }
        Some(())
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
            let site = slot
                .module
                .map(|(identity, id_bytes)| symbols.site(identity, id_bytes, slot.record.address, complain));
            Label::of_code(slot.name, &site.unwrap_or_default())
        }))
    }

    /// The site and path of a call. `None` means that its site was never defined.
    #[inline(always)]
    pub fn resolve(
        &mut self,
        call: &record::Call,
        names: &mut Names,
        symbols: &mut Symbolizer,
        selection: &Selection,
        complain: impl FnOnce(String),
    ) -> Option<(&CallSite, &File)> {
        let slot = self.sites.get_mut(usize::from(call.site))?.as_mut()?;
        let site = slot.resolved.get_or_insert_with(|| {
            let record::Site { family, op, address, .. } = slot.record;
            let site = slot
                .module
                .map(|(identity, id_bytes)| symbols.site(identity, id_bytes, address, complain))
                .unwrap_or_default();
            Box::new(CallSite {
                is_io: family.is_io(),
                family: names.family(family).clone(),
                name: names.label(slot.name).name,
                op: names.op(op).clone(),
                hash: hash_for_folding(
                    selection,
                    (family, slot.name, op, &site.site, &site.site_file, site.site_line),
                ),
                site,
            })
        });
        let (bytes, file) = &mut self.files[usize::from(call.file).min(FILE_SLOTS)];
        let file = file.get_or_insert_with(|| {
            let path = path_text(bytes);
            File { is_kept: selection.keeps_path(&path), hash: hash_for_folding(selection, &path), path }
        });
        Some((site, file))
    }
}
