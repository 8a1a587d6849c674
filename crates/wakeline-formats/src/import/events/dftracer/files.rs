//! DFTracer's calls on files, as rows of `io`.

use super::calls::{Amount, io_op};
use super::{Names, Outcome};
use crate::import::events::event::Event;
use crate::import::events::rows::{Io, Place, Rows};
use foldhash::HashMap;
use std::path::{Component, Path, PathBuf};
use wakeline_trace::Text;
use wakeline_trace::tables::Site;

const MOST_KNOWN: usize = 50_000;

#[derive(Default)]
pub struct Files {
    functions: HashMap<Box<str>, Function>,
    /// By process and hash. A relative name keeps the folder in which it was opened.
    paths: HashMap<(Option<i64>, u64), Text>,
    pub folders: HashMap<Option<i64>, PathBuf>,
}

#[derive(Clone)]
struct Function {
    name: Text,
    op: Text,
    amount: Amount,
}

impl Files {
    /// False, with no row, if the file's name is not known yet and `may_wait`.
    pub fn take(
        &mut self,
        event: &Event,
        layer: &Text,
        place: &Place,
        names: &Names,
        may_wait: bool,
        rows: &mut Rows,
    ) -> Outcome<bool> {
        if self.functions.len().max(self.paths.len()) > MOST_KNOWN {
            (self.functions, self.paths) = Default::default();
        }
        if !self.functions.contains_key(event.name()) {
            let (op, amount) = io_op(event.name());
            self.functions.insert(
                event.name().into(),
                Function { name: rows.sink.text(event.name()), op: op.into(), amount },
            );
        }
        let Function { name, op, amount } = &self.functions[event.name()].clone();
        // Our export renames what DFTracer's analyzer would not count.
        let name =
            &event.args.get("function").map_or_else(|| name.clone(), |real| rows.sink.text(&real.text()));
        let path =
            match self.path(event, op.get() == Some("open"), place.image.origin.process, names, rows)? {
                None if may_wait => return Ok(false),
                path => path.unwrap_or_default(),
            };

        let result = event.args.integer("ret");
        let file_offset = match op.get() {
            Some("seek") => result.filter(|_| event.name().contains("lseek")),
            _ => event.args.integer("offset"),
        };
        let file_offset = file_offset.filter(|offset| *offset >= 0);
        let least_result = result.or_else(|| event.args.integer("ret_min"));
        let (bytes, errno) = (
            amount.bytes(&event.args, place.span.count),
            event.args.integer("errno").or(least_result.filter(|result| *result >= 0).map(|_| 0)),
        );
        let (io, site) = (Io { layer, name, op, path: &path, file_offset, bytes, errno }, Site::default());
        // DFTracer names only one side of a copy.
        if ["in_fd", "fd_out"]
            .iter()
            .any(|side| *amount == Amount::Returned && event.args.get(side).is_some())
        {
            let op = &rows.sink.text(if op.get() == Some("read") { "write" } else { "read" });
            rows.io(place, &site, Io { op, path: &Text::NULL, file_offset: None, ..io })?;
        }
        rows.io(place, &site, io)?;
        Ok(true)
    }

    /// NULL if the event names no file, and `None` if its hash is not defined.
    fn path(
        &mut self,
        event: &Event,
        opens: bool,
        process: Option<i64>,
        names: &Names,
        rows: &mut Rows,
    ) -> Outcome<Option<Text>> {
        let Some(hash) = event.args.get("fhash") else {
            let name = event.args.get("fname").map(|name| self.absolute(process, &[&name.text()]));
            return Ok(Some(rows.text(name.as_deref())));
        };
        let key = (process, hash.key());
        let changes_folder = event.name() == "chdir";
        if let Some(path) = self.paths.get(&key).filter(|_| !opens && !changes_folder) {
            return Ok(Some(path.clone()));
        }
        let Some(name) = names.get(hash.bare())? else { return Ok(None) };
        // After `openat`, DFTracer gives the file's calls the hash of its folder.
        let within = event.args.get("pathname_hash").filter(|within| opens && within.bare() != hash.bare());
        let within = within.map(|within| names.get(within.bare())).transpose()?.flatten();
        let path = self.absolute(process, &[&name, within.as_deref().unwrap_or_default()]);
        if changes_folder {
            self.folders.insert(process, path.as_str().into());
        }
        let path = rows.sink.text(&path);
        self.paths.insert(key, path.clone());
        Ok(Some(path))
    }

    fn absolute(&self, process: Option<i64>, parts: &[&str]) -> String {
        let is_kernel_name = parts[0].contains(":[") && !parts[0].contains('/');
        let folder = self.folders.get(&process).filter(|_| !is_kernel_name);
        let mut path = PathBuf::new();
        for part in folder
            .map(PathBuf::as_path)
            .into_iter()
            .chain(parts.iter().map(Path::new))
            .flat_map(Path::components)
        {
            match part {
                Component::CurDir => {}
                Component::ParentDir if path.has_root() => drop(path.pop()),
                _ => path.push(part),
            }
        }
        path.to_string_lossy().into()
    }
}
