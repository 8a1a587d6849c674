//! A binary's unwinding tables: `.eh_frame`, and `.debug_frame` for code that has no other.

use super::Registers;
use foldhash::HashMap;
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, Encoding, EndianSlice, EvaluationResult,
    Expression, LittleEndian, Location, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value,
    Vendor,
};
use object::{Object, ObjectSection, ReadCache};
use std::fs::File;
use wakeline_arch::unwind::{
    HAS_LINK_REGISTER, INSTRUCTION_POINTER, REGISTERS, RETURN_ADDRESS, STACK_POINTER, without_signature,
};

/// Past this, the cache of rules starts again.
const MAX_RULES: usize = 1 << 16;
const MAX_EXPRESSION_STEPS: u32 = 256;
/// It only adds an instruction, which says that a return address is signed.
const VENDOR: Vendor = Vendor::AArch64;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Default)]
pub struct CallFrames {
    eh_frame: Section,
    debug_frame: Section,
    bases: BaseAddresses,
    rules: HashMap<u64, Option<Rule>>,
}

#[derive(Default)]
struct Section {
    bytes: Vec<u8>,
    /// Each function's first address and the offset of its entry, sorted.
    functions: Vec<(u64, usize)>,
}

/// How to get from the registers at one address to the caller's.
pub struct Rule {
    pub function: u64,
    /// The caller was interrupted, and did not call.
    pub is_signal_frame: bool,
    frame_address: Source,
    /// `true` if the register's value is stored at that address, and is not the address itself.
    registers: Vec<(usize, Source, bool)>,
}

enum Source {
    Undefined,
    Register(usize, i64),
    FrameAddress(i64),
    Expression(Box<[u8]>),
}

impl CallFrames {
    pub fn read(file: File) -> Option<Self> {
        let data = ReadCache::new(file);
        let elf = object::File::parse(&data).ok()?;
        let address = |name| elf.section_by_name(name).map_or(0, |section| section.address());
        let bytes = |name| Some(elf.section_by_name(name)?.uncompressed_data().ok()?.into_owned());
        let bases = BaseAddresses::default().set_eh_frame(address(".eh_frame")).set_text(address(".text"));
        let [eh_frame, debug_frame] =
            [".eh_frame", ".debug_frame"].map(|name| bytes(name).unwrap_or_default());
        Some(Self {
            eh_frame: Section {
                functions: index(&EhFrame::new(&eh_frame, LittleEndian), &bases),
                bytes: eh_frame,
            },
            debug_frame: Section {
                functions: index(&DebugFrame::new(&debug_frame, LittleEndian), &bases),
                bytes: debug_frame,
            },
            bases,
            rules: HashMap::default(),
        })
    }

    pub fn rule_at(&mut self, address: u64) -> Option<&Rule> {
        if self.rules.len() == MAX_RULES {
            self.rules.clear();
        }
        let Self { eh_frame, debug_frame, bases, rules } = self;
        let find = || {
            let mut tables = EhFrame::new(&eh_frame.bytes, LittleEndian);
            tables.set_vendor(VENDOR);
            eh_frame.rule_at(&tables, bases, address).or_else(|| {
                let mut tables = DebugFrame::new(&debug_frame.bytes, LittleEndian);
                tables.set_vendor(VENDOR);
                debug_frame.rule_at(&tables, bases, address)
            })
        };
        rules.entry(address).or_insert_with(find).as_ref()
    }
}

fn index<'a, S: UnwindSection<Bytes<'a>>>(section: &S, bases: &BaseAddresses) -> Vec<(u64, usize)> {
    let (mut entries, mut functions) = (section.entries(bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(S::cie_from_offset)
            && function.len() > 0
        {
            functions.push((function.initial_address(), function.offset()));
        }
    }
    functions.sort_unstable();
    functions
}

impl Section {
    fn rule_at<'a, S>(&self, section: &S, bases: &BaseAddresses, address: u64) -> Option<Rule>
    where
        S: UnwindSection<Bytes<'a>>,
    {
        let after = self.functions.partition_point(|(start, _)| *start <= address);
        let (function, offset) = *self.functions.get(after.checked_sub(1)?)?;
        let entry = section.fde_from_offset(bases, offset.into(), S::cie_from_offset).ok()?;
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(section, bases, &mut context, address).ok()?;
        let expression = |place: &UnwindExpression<usize>| {
            place.get(section).map_or(Source::Undefined, |code| Source::Expression(code.0.slice().into()))
        };
        let registers = row.registers().filter_map(|(register, rule)| {
            let (source, is_stored) = match rule {
                RegisterRule::SameValue => return None,
                RegisterRule::Offset(offset) => (Source::FrameAddress(*offset), true),
                RegisterRule::ValOffset(offset) => (Source::FrameAddress(*offset), false),
                RegisterRule::Register(other) => (Source::Register(other.0.into(), 0), false),
                RegisterRule::Expression(place) => (expression(place), true),
                RegisterRule::ValExpression(place) => (expression(place), false),
                _ => (Source::Undefined, false),
            };
            Some((register.0.into(), source, is_stored)).filter(|(register, ..)| *register < REGISTERS)
        });
        let frame_address = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Source::Register(register.0.into(), *offset),
            CfaRule::Expression(place) => expression(place),
        };
        let is_signal_frame = entry.is_signal_trampoline();
        Some(Rule { function, is_signal_frame, frame_address, registers: registers.collect() })
    }
}

impl Rule {
    /// A thread's first function says that it has no return address. One that says nothing has left it
    /// in the link register, if there is one.
    pub fn is_root(&self) -> bool {
        let rule = self.registers.iter().find(|(register, ..)| *register == RETURN_ADDRESS);
        rule.map_or(!HAS_LINK_REGISTER, |(_, source, _)| matches!(source, Source::Undefined))
    }

    pub fn caller(&self, callee: &Registers, read: &mut impl FnMut(u64) -> Option<u64>) -> Option<Registers> {
        let frame_address = self.frame_address.value(callee, None, read)?;
        let mut caller = *callee;
        caller.set(STACK_POINTER, Some(frame_address));
        for (register, source, is_stored) in &self.registers {
            let value = match source.value(callee, Some(frame_address), read) {
                // An epilogue has popped it, and the table need not say so.
                Some(place) if *is_stored && callee.has_popped(place) => callee.get(*register),
                Some(place) if *is_stored => read(place),
                value => value,
            };
            caller.set(*register, value);
        }
        if HAS_LINK_REGISTER {
            caller.set(INSTRUCTION_POINTER, caller.get(RETURN_ADDRESS).map(without_signature));
            // The call has overwritten the caller's own.
            caller.set(RETURN_ADDRESS, None);
        }
        Some(caller)
    }
}

impl Source {
    #[inline(always)]
    fn value(
        &self,
        registers: &Registers,
        frame_address: Option<u64>,
        read: &mut impl FnMut(u64) -> Option<u64>,
    ) -> Option<u64> {
        match self {
            Self::Undefined => None,
            Self::Register(register, offset) => Some(registers.get(*register)?.wrapping_add_signed(*offset)),
            Self::FrameAddress(offset) => Some(frame_address?.wrapping_add_signed(*offset)),
            Self::Expression(code) => evaluate(code, registers, frame_address, read),
        }
    }
}

/// Signal frames, realigned stacks and the PLT are described this way.
fn evaluate(
    code: &[u8],
    registers: &Registers,
    frame_address: Option<u64>,
    read: &mut impl FnMut(u64) -> Option<u64>,
) -> Option<u64> {
    let encoding = Encoding { format: gimli::Format::Dwarf32, version: 4, address_size: 8 };
    let mut evaluation = Expression(Bytes::new(code, LittleEndian)).evaluation(encoding);
    evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
    frame_address.into_iter().for_each(|address| evaluation.set_initial_value(address));
    let mut state = evaluation.evaluate();
    loop {
        state = match state.ok()? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(registers.get(register.0.into())?))
            }
            EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                evaluation.resume_with_memory(Value::Generic(read(address)?))
            }
            _ => return None,
        };
    }
    match evaluation.as_result().last()?.location {
        Location::Address { address } => Some(address),
        _ => None,
    }
}
