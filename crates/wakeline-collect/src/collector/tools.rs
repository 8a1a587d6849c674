//! The collector's dealings with the tools that take records.

use super::Collector;
use crate::tool::{Note, Tools};

impl Collector {
    pub(crate) fn start_tools(&mut self, tools: Tools) {
        self.tools = tools;
        self.tools.start();
    }

    pub(super) fn restart_tools(&mut self) {
        let (tools, notes) = Tools::reopen(&self.job.tools);
        self.start_tools(tools);
        self.note_tools(notes);
    }

    pub(super) fn attend_tools(&mut self) {
        let notes = self.tools.attend();
        self.note_tools(notes);
    }

    /// For a collector that ends before its job does.
    pub(crate) fn seal_and_leave(&mut self) {
        self.seal();
        self.finish_tools();
        if self.rows.count() > 0 {
            self.seal();
        }
    }

    /// Only after a seal: it may wait, and the trace must not.
    pub(super) fn finish_tools(&mut self) {
        let notes = self.tools.finish();
        self.note_tools(notes);
    }

    fn note_tools(&mut self, notes: Vec<Note>) {
        notes
            .into_iter()
            .for_each(|(diagnostic, count, cause)| self.diagnose_count(diagnostic, count, &cause));
    }
}
