//! Code objects, read once and checked at every use, since another may take the address of one that is freed.

use std::sync::Arc;

use foldhash::HashMap;

use crate::layout::{Layout, NO};
use crate::lines::Lines;
use crate::memory::{Fields, Snapshot, Span};
use crate::{Error, Function};

/// Longer names are cut.
const MAX_CHARACTERS: u64 = 4096;
/// Instructions past this much of a line table have no line.
const MAX_TABLE: u64 = 1 << 20;
const MAX_CACHE_BYTES: usize = 32 << 20;
/// How much of a name or line table is compared where code objects have no serial number.
const WITNESS_BYTES: usize = 256;

/// The fields of a code object that never change.
#[derive(PartialEq)]
struct Header {
    class: u64,
    name: u64,
    file: u64,
    lines: u64,
    first_line: i32,
    serial: i32,
    /// In bytes, as is `first_traceable`. Both are 0 before 3.11.
    length: u64,
    first_traceable: i64,
}

impl Header {
    fn read(layout: &Layout, memory: &mut Snapshot, address: u64) -> Result<Self, Error> {
        let bytes = memory.get(Span::new(address, layout.code_size()))?;
        Ok(Self {
            class: bytes.word(layout.object_type),
            name: bytes.word(layout.code_name),
            file: bytes.word(layout.code_file),
            lines: bytes.word(layout.code_lines),
            first_line: bytes.int(layout.code_first_line),
            serial: bytes.int(layout.code_serial),
            length: if layout.has_data_stack() { bytes.word(layout.object_size).wrapping_mul(2) } else { 0 },
            first_traceable: 2 * i64::from(bytes.int(layout.code_first_traceable)),
        })
    }
}

/// Bytes that are as they were for as long as a code object lives.
struct Witness {
    address: u64,
    bytes: Box<[u8]>,
}

impl Witness {
    fn new(address: u64, bytes: &[u8]) -> Self {
        Self { address, bytes: bytes[..bytes.len().min(WITNESS_BYTES)].into() }
    }

    fn span(&self) -> Span {
        Span::new(self.address, self.bytes.len())
    }
}

pub struct Code {
    pub function: Arc<Function>,
    address: u64,
    header: Header,
    lines: Lines,
    /// A new code object often gets the addresses of the last one's name and line table too.
    witnesses: Vec<Witness>,
    /// The start of the copy of its instructions that was last seen to run.
    instructions: u64,
}

impl Code {
    fn read(layout: &Layout, memory: &mut Snapshot, address: u64, header: Header) -> Result<Self, Error> {
        let (name, name_witness) = read_string(layout, memory, header.name)?;
        let (file, file_witness) = read_string(layout, memory, header.file)?;
        let length = memory.word(header.lines, layout.object_size)?.min(MAX_TABLE);
        let start = header.lines.wrapping_add(layout.bytes_data);
        let table = memory.get(Span::new(start, length as usize))?;
        let witnesses = match header.serial {
            0 => vec![name_witness, file_witness, Witness::new(start, table)],
            _ => Vec::new(),
        };
        Ok(Self {
            function: Arc::new(Function::new(name, file)),
            address,
            lines: Lines::decode(layout.minor, table, header.first_line),
            header,
            witnesses,
            instructions: address.wrapping_add(layout.code_instructions),
        })
    }

    fn is_current(&self, memory: &mut Snapshot, header: &Header) -> bool {
        self.header == *header && self.witnesses.iter().all(|it| memory.get(it.span()) == Ok(&it.bytes))
    }

    fn bytes(&self) -> usize {
        let texts = self.function.name().len() + self.function.file().len();
        size_of::<Self>() + texts + self.lines.bytes() + self.witnesses.len() * WITNESS_BYTES
    }

    /// The offset in bytes of a frame's instruction. It is negative before the first.
    pub fn offset(
        &mut self,
        layout: &Layout,
        memory: &mut Snapshot,
        instruction: u64,
        copy: u32,
    ) -> Result<i64, Error> {
        /// The offset of `entries` in `_PyCodeArray`.
        const FIRST_COPY: u64 = 8;
        match layout.minor {
            9 => return Ok((instruction as i32).into()),
            10 => return Ok(2 * i64::from(instruction as i32)),
            _ => {}
        }
        let length = self.header.length as i64;
        let from =
            |start: u64| Some(instruction.wrapping_sub(start) as i64).filter(|it| (-2..length).contains(it));
        if layout.code_copies != NO && from(self.instructions).is_none() {
            let copies = memory.word(self.address, layout.code_copies)?;
            self.instructions = memory.word(copies, FIRST_COPY + 8 * u64::from(copy))?;
        }
        from(self.instructions).ok_or(Error::Torn)
    }

    /// Whether a frame at `offset` is past the prologue, in which Python itself hides it.
    pub fn has_started(&self, layout: &Layout, offset: i64) -> bool {
        !layout.has_data_stack() || offset >= self.header.first_traceable
    }

    pub fn line(&self, offset: i64) -> Option<u32> {
        match u32::try_from(offset) {
            Ok(offset) => self.lines.at(offset),
            Err(_) => self.header.first_line.try_into().ok(),
        }
    }
}

fn read_string(layout: &Layout, memory: &mut Snapshot, address: u64) -> Result<(String, Witness), Error> {
    let header = memory.get(Span::new(address, layout.string_ascii_data as usize))?;
    let length = header.word(layout.object_size).min(MAX_CHARACTERS) as usize;
    let state = header.int(layout.string_state) >> layout.string_kind_bit;
    let (width, is_compact, is_ascii) = (state as usize & 7, state & 8 != 0, state & 16 != 0);
    if ![1, 2, 4].contains(&width) {
        return Err(Error::Torn);
    }
    let start = match (is_compact, is_ascii) {
        (true, true) => address.wrapping_add(layout.string_ascii_data),
        (true, false) => address.wrapping_add(layout.string_data),
        (false, _) => memory.word(address, layout.string_data)?,
    };
    // The terminator tells a string from a longer one that starts the same.
    let bytes = memory.get(Span::new(start, (length + 1) * width))?;
    let character = |unit: &[u8]| {
        let point = unit.iter().rfold(0, |point, &byte| point << 8 | u32::from(byte));
        char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER)
    };
    Ok((bytes.chunks_exact(width).take(length).map(character).collect(), Witness::new(start, bytes)))
}

#[derive(Default)]
pub struct Codes {
    by_address: HashMap<u64, Code>,
    bytes: usize,
    /// The address of `PyCode_Type`. Its symbol would not do, as the program may have its own copy.
    class: Option<u64>,
}

impl Codes {
    /// Adds what `get` will look at.
    pub fn plan(&self, layout: &Layout, address: u64, plan: &mut Vec<Span>) {
        plan.push(Span::new(address, layout.code_size()));
        if let Some(code) = self.by_address.get(&address) {
            plan.extend(code.witnesses.iter().map(Witness::span));
        }
    }

    /// The code object at `address`, and whether it had to be read anew.
    pub fn get(
        &mut self,
        layout: &Layout,
        memory: &mut Snapshot,
        address: u64,
    ) -> Result<(&mut Code, bool), Error> {
        let header = Header::read(layout, memory, address)?;
        let is_new = !self.by_address.get(&address).is_some_and(|code| code.is_current(memory, &header));
        if is_new {
            self.check_class(layout, memory, header.class)?;
            let code = Code::read(layout, memory, address, header)?;
            if self.bytes > MAX_CACHE_BYTES {
                self.by_address.clear();
                self.bytes = 0;
            }
            self.bytes += code.bytes();
            self.bytes -= self.by_address.insert(address, code).map_or(0, |old| old.bytes());
        }
        Ok((self.by_address.get_mut(&address).ok_or(Error::Torn)?, is_new))
    }

    fn check_class(&mut self, layout: &Layout, memory: &mut Snapshot, class: u64) -> Result<(), Error> {
        const NAME: &[u8] = b"code\0";
        if self.class != Some(class) {
            let name = memory.word(class, layout.type_name)?;
            if memory.get(Span::new(name, NAME.len()))? != NAME {
                return Err(Error::Torn);
            }
            self.class = Some(class);
        }
        Ok(())
    }
}
