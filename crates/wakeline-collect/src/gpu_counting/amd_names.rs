//! Which of the names in a metric are AMD's. Most have no telling form, so the first GPU is asked, if there is one.

use super::{Link, Order, Reply};
use std::cell::OnceCell;
use wakeline_amd::counters::name;
use wakeline_counters::amd::has_driver;
use wakeline_counters::derive::{DURATION, Operand, is_file};

pub struct AmdNames<'a> {
    /// The words of `--derive`.
    definitions: &'a [String],
    /// The GPU's architecture, and its counters.
    heard: OnceCell<Option<(Option<String>, Vec<String>)>>,
}

impl<'a> AmdNames<'a> {
    pub fn new(definitions: &'a [String]) -> Self {
        Self { definitions, heard: OnceCell::new() }
    }

    /// Asking takes a process that starts HSA, so it waits for a name that needs it.
    fn heard(&self) -> Option<&(Option<String>, Vec<String>)> {
        let ask = || {
            let mut link = has_driver().then(Link::start)?.ok()?;
            link.order(&Order::NameAmdCounters);
            link.end_server();
            link.take().into_iter().find_map(|reply| match reply {
                Reply::AmdCounters { architecture, names } => Some((architecture, names)),
                _ => None,
            })
        };
        self.heard.get_or_init(ask).as_ref()
    }

    fn has_file(&self) -> bool {
        self.definitions.iter().any(|word| is_file(word) || !word.contains('='))
    }

    pub fn architecture(&self) -> Option<String> {
        self.has_file().then(|| self.heard()?.0.clone())?
    }

    /// Those that are known without asking again.
    pub fn known(&self) -> impl Iterator<Item = &str> {
        self.heard.get().into_iter().flatten().flat_map(|(_, names)| names).map(String::as_str)
    }

    /// For a name that is no other source's.
    pub fn operand(&self, name: &str) -> Option<Operand> {
        if name::has_papi_form(name) {
            let is_whole = !name.contains(['-', '/']);
            return is_whole.then(|| Operand { dimensions: Some(Vec::new()), ..Operand::default() });
        }
        let is_given = |word: &String| word.split_once('=').is_some_and(|(given, _)| given.trim() == name);
        if !name::is_word(name)
            || name.eq_ignore_ascii_case(DURATION)
            || self.definitions.iter().any(is_given)
        {
            return None;
        }
        let is_known = match self.heard() {
            Some(_) => self.known().any(|known| known.eq_ignore_ascii_case(name)),
            // A file says for itself which names are counters.
            None => name::is_of_block(name) && !self.has_file(),
        };
        is_known.then(|| Operand {
            can_accumulate: name::is_of_block(&name.to_uppercase()),
            ..Operand::default()
        })
    }

    /// Whether a wanted name, or a metric's input, is to be read from an AMD GPU.
    pub fn has(&self, name: &str) -> bool {
        name::has_papi_form(name)
            || name::is_of_block(name) && !self.has_file()
            || name::Name::parse(name).is_ok_and(|name| self.operand(name.counter()).is_some())
    }
}
