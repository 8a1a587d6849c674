//! The cells of a row, by column, and the event that they make.

use super::agents::Agents;
use super::columns::{Column, Column::*, Kind};
use super::header::Header;
use super::number::{self, Flaw};
use crate::import::Error;
use crate::import::rocprof::event::{Event, Kernel, What, interval};
use crate::import::rocprof::names;
use std::borrow::Cow;
use std::path::Path;
use wakeline_trace::Text;
use wakeline_trace::formulas::undo_inert;

pub const USE_THE_ORIGINAL: &str =
    "import the file as rocprofv3 wrote it; to edit it in a spreadsheet, load its columns as text";
const MOST_SHOWN: usize = 60;

pub enum Fault {
    /// As a row would also be if its file broke off in it, or in that cell.
    Malformed(Option<Column>, String),
    Spoilt(String),
    Elsewhere(Error),
}

type Result<T> = std::result::Result<T, Fault>;

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Elsewhere(error)
    }
}

impl Fault {
    pub fn at(self, path: &Path, line: u64) -> Error {
        match self {
            Self::Malformed(_, cause) => {
                Error::new(path, Some(line), cause, "correct that line, or delete it")
            }
            Self::Spoilt(cause) => Error::new(path, Some(line), cause, USE_THE_ORIGINAL),
            Self::Elsewhere(error) => error,
        }
    }
}

pub struct Row<'a> {
    header: &'a Header,
    cells: &'a csv::ByteRecord,
    decimal_mark: Option<char>,
}

impl<'a> Row<'a> {
    pub fn new(header: &'a Header, cells: &'a csv::ByteRecord, decimal_mark: Option<char>) -> Result<Self> {
        let filled = cells.len() - cells.iter().rev().take_while(|cell| cell.trim_ascii().is_empty()).count();
        if cells.len() <= header.last.1 || filled > header.cells.len() {
            let (own, expected) = (cells.len(), header.cells.len());
            return Err(Fault::Malformed(
                None,
                format!("the row has {own} cells, and the header {expected}"),
            ));
        }
        Ok(Self { header, cells, decimal_mark })
    }

    fn bytes(&self, column: Column) -> &'a [u8] {
        self.header.places[column as usize].map_or(&[], |place| &self.cells[place])
    }

    /// A cell that is not the user's own text. It is empty if the table has no such column.
    pub fn word(&self, column: Column) -> &'a str {
        number::bare(str::from_utf8(self.bytes(column)).unwrap_or("\u{fffd}"))
    }

    /// The user's own text, less the apostrophe that keeps a spreadsheet from taking it for a formula.
    fn text(&self, column: Column) -> Cow<'a, str> {
        let cell = self.bytes(column);
        let from_windows = self.header.line_end == b"\r\n" && cell.contains(&b'\r');
        match str::from_utf8(cell) {
            Ok(text) if from_windows => undo_inert(text).replace("\r\n", "\n").into(),
            Ok(text) => undo_inert(text),
            Err(_) => undo_inert(Text::escape(cell).get().unwrap_or_default()).into_owned().into(),
        }
    }

    /// Text that cannot start with an apostrophe or a space.
    fn symbol(&self, column: Column) -> Cow<'a, str> {
        match self.text(column) {
            Cow::Borrowed(text) => text.trim().trim_start_matches('\'').into(),
            owned => owned,
        }
    }

    fn shown(&self, column: Column) -> String {
        format!("{} is \"{:.MOST_SHOWN$}\"", column.name(), self.word(column))
    }

    fn fault(&self, column: Column, flaw: Flaw) -> Fault {
        let start = self.shown(column);
        match flaw {
            Flaw::NoNumber => {
                Fault::Malformed(Some(column), format!("{start}, which is not a number that it can have"))
            }
            Flaw::Rounded => {
                Fault::Spoilt(format!("{start}: a spreadsheet has rounded it, and its digits are lost"))
            }
            Flaw::Ambiguous => Fault::Spoilt(format!("{start}, which may have decimals or thousands")),
        }
    }

    pub fn integer(&self, column: Column) -> Result<Option<i64>> {
        let word = Some(self.word(column)).filter(|word| !word.is_empty());
        word.map(|word| number::integer(word, self.decimal_mark).map_err(|flaw| self.fault(column, flaw)))
            .transpose()
    }

    pub fn needed(&self, column: Column) -> Result<i64> {
        self.integer(column)?
            .ok_or_else(|| Fault::Malformed(Some(column), format!("{} is empty", column.name())))
    }

    fn either(&self, column: Column, older: Column) -> Result<Option<i64>> {
        self.integer(column)?.map_or_else(|| self.integer(older), |number| Ok(Some(number)))
    }

    pub fn guid(&self) -> &'a str {
        [Guid, CountersGuid]
            .map(|column| self.word(column))
            .into_iter()
            .find(|guid| !guid.is_empty())
            .unwrap_or("")
    }

    /// Of `Agent 4`, `GPU 0`, `CPU 0` or `4`.
    fn device(&self, column: Column, agents: &Agents) -> Result<Option<i64>> {
        let word = self.word(column);
        let (label, index) =
            word.split_at(word.find(|letter: char| !letter.is_ascii_alphabetic()).unwrap_or(word.len()));
        let index =
            || number::integer(index.trim(), self.decimal_mark).map_err(|flaw| self.fault(column, flaw));
        Ok(match label {
            _ if word.is_empty() || label.eq_ignore_ascii_case("CPU") => None,
            _ if label.eq_ignore_ascii_case("GPU") => Some(index()?),
            _ => agents.device(index()?, self.header.kind == Kind::Memory),
        })
    }

    fn kernel(&self, agents: &Agents) -> Result<Kernel<'a>> {
        Ok(Kernel {
            name: self.symbol(KernelName),
            dispatch: self.integer(Dispatch)?,
            device: self.device(Agent, agents)?,
            stream: self.either(Stream, Queue)?,
            threads: [self.integer(GridX)?, self.integer(GridY)?, self.integer(GridZ)?],
            block: [self.integer(BlockX)?, self.integer(BlockY)?, self.integer(BlockZ)?],
            shared_memory: self.either(SharedMemory, OldSharedMemory)?,
            scratch_memory: self.either(ScratchMemory, OldScratchMemory)?,
            registers: self.integer(Registers)?,
        })
    }

    fn address(&self) -> Result<Option<i64>> {
        let Some(digits) = self.word(Address).strip_prefix("0x") else { return self.integer(Address) };
        let address = u64::from_str_radix(digits, 16).map_err(|_| self.fault(Address, Flaw::NoNumber))?;
        Ok(Some(address.cast_signed()))
    }

    fn stall(&self) -> Result<Option<String>> {
        let reason = self.word(Stall).rsplit("REASON_").next().unwrap_or_default().to_ascii_lowercase();
        Ok(match self.integer(Issued)? {
            Some(1..) => Some("issued".into()),
            _ => Some(reason).filter(|reason| !reason.is_empty() && reason != "none"),
        })
    }

    /// A row that someone has added, such as one of totals, may have numbers in all the right places.
    fn check_labels(&self) -> Result<()> {
        let is_foreign = |&column: &Column| {
            self.header.places[column as usize].is_some() && !self.word(column).contains('_')
        };
        [Label, Domain, Direction, Operation].into_iter().find(is_foreign).map_or(Ok(()), |column| {
            Err(Fault::Malformed(
                Some(column),
                format!("{}, which rocprofv3 does not write", self.shown(column)),
            ))
        })
    }

    /// `None` in a table that has no events.
    pub fn event(&self, agents: &Agents) -> Result<Option<Event<'a>>> {
        if self.header.kind != Kind::Agents {
            self.check_labels()?;
        }
        let what = match self.header.kind {
            Kind::Agents | Kind::Stats => return Ok(None),
            Kind::Calls => match names::on_host(self.word(Domain), self.symbol(Function), true, None) {
                What::Region { source, may_nest, .. } => {
                    What::Region { source, name: self.text(Function), may_nest }
                }
                call => call,
            },
            Kind::Kernels => What::Kernel(self.kernel(agents)?),
            Kind::Counters => {
                let value = Some(self.word(CounterValue)).filter(|word| !word.is_empty());
                let value = value.map(|word| number::real(word, self.decimal_mark)).transpose();
                let value = value.map_err(|flaw| self.fault(CounterValue, flaw))?;
                What::Counter { name: self.symbol(CounterName), value, kernel: self.kernel(agents)? }
            }
            Kind::Copies => What::Copy {
                direction: self.word(Direction).into(),
                from: self.device(Source, agents)?,
                to: self.device(Destination, agents)?,
                stream: self.integer(Stream)?,
                bytes: self.integer(Bytes)?,
            },
            Kind::Memory => {
                let operation = self.word(Operation).to_ascii_lowercase();
                What::Memory {
                    operation: operation
                        .replace("memory_allocation_", "")
                        .replace("scratch_memory", "scratch")
                        .into(),
                    device: self.device(Agent, agents)?,
                    address: self.address()?,
                    bytes: self.integer(AllocationSize)?,
                }
            }
            Kind::Samples => What::Sample {
                dispatch: self.integer(Dispatch)?,
                instruction: self.symbol(Instruction),
                place: self.symbol(Comment),
                stall: self.stall()?,
            },
        };
        let (start, end) = match what {
            What::Sample { .. } => self.needed(SampleTime).map(|time| (time, time))?,
            What::Counter { .. } if self.word(Start).is_empty() && self.word(End).is_empty() => (0, 0),
            _ => (self.needed(Start)?, self.needed(End)?),
        };
        let during = interval(start, end).map_err(|cause| Fault::Malformed(None, cause))?;
        Ok(Some(Event { tid: self.integer(Thread)?, during, correlation: self.integer(Correlation)?, what }))
    }
}
