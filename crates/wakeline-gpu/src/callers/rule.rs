//! How to get from a frame to its caller's, by the unwind tables of the loaded objects.

use super::Owner;
use crate::loader::{self, LoadedObject};
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, Register, RegisterRule, UnwindContext,
    UnwindSection, Vendor,
};
use std::os::unix::ffi::OsStrExt;
use std::slice;
use wakeline_arch::unwind::{self, FRAME_POINTER, HAS_LINK_REGISTER, RETURN_ADDRESS, STACK_POINTER};

const WORD: usize = size_of::<usize>();

#[derive(Clone, Copy)]
pub struct Registers {
    pub return_address: usize,
    pub stack_pointer: usize,
    frame_pointer: usize,
}

impl Registers {
    /// Those of the function that this is inlined into.
    #[inline(always)]
    pub fn here() -> Self {
        let [return_address, stack_pointer, frame_pointer] = unwind::here();
        Self { return_address, stack_pointer, frame_pointer }
    }
}

/// What is known of a return address.
#[derive(Clone, Copy)]
pub struct Rule {
    pub owner: Owner,
    /// `None` in the outermost frame, and where the tables are missing or need more registers than we follow.
    pub step: Option<Step>,
}

#[derive(Clone, Copy)]
pub struct Step {
    is_from_frame_pointer: bool,
    /// From that register to the caller's stack pointer.
    offset: i32,
    /// From the caller's stack pointer to its frame pointer, if that has been saved.
    saved_frame_pointer: Option<i16>,
    /// And to the return address.
    saved_return_address: i16,
}

impl Rule {
    #[cold]
    pub fn at(return_address: usize) -> Self {
        // A call may be the last instruction of its function.
        let address = return_address.wrapping_sub(1);
        let mut rule = Self { owner: Owner::Library, step: None };
        loader::for_each_object(|object| {
            if mapped_from(&object, address).is_some() {
                let name = object.path.file_name().unwrap_or_default().as_bytes();
                rule = Self { owner: Owner::of(name), step: Step::at(&object, address) };
            }
        });
        rule
    }
}

/// The rest of the readable segment that holds `address`.
fn mapped_from<'a>(object: &LoadedObject<'a>, address: usize) -> Option<&'a [u8]> {
    let is_readable =
        |segment: &&libc::Elf64_Phdr| segment.p_type == libc::PT_LOAD && segment.p_flags & libc::PF_R != 0;
    object.segments.iter().filter(is_readable).find_map(|segment| {
        let offset = address.wrapping_sub(object.base).wrapping_sub(segment.p_vaddr as usize);
        let bytes = (segment.p_memsz as usize).checked_sub(offset).filter(|&bytes| bytes > 0)?;
        // SAFETY: it is mapped for as long as the object is loaded.
        Some(unsafe { slice::from_raw_parts(address as *const u8, bytes) })
    })
}

impl Step {
    fn at(object: &LoadedObject, address: usize) -> Option<Self> {
        let index = object.segments.iter().find(|segment| segment.p_type == libc::PT_GNU_EH_FRAME)?;
        let index = object.base.wrapping_add(index.p_vaddr as usize);
        let bases = BaseAddresses::default().set_eh_frame_hdr(index as u64);
        let index =
            EhFrameHdr::new(mapped_from(object, index)?, NativeEndian).parse(&bases, WORD as u8).ok()?;
        let start = index.eh_frame_ptr().direct().ok()?;
        let (mut frames, bases) =
            (EhFrame::new(mapped_from(object, start as usize)?, NativeEndian), bases.set_eh_frame(start));
        // It only adds an instruction, which says that a return address is signed.
        frames.set_vendor(Vendor::AArch64);
        let mut context = UnwindContext::new();
        let row = index
            .table()?
            .unwind_info_for_address(&frames, &bases, &mut context, address as u64, EhFrame::cie_from_offset)
            .ok()?;

        let &CfaRule::RegisterAndOffset { register: Register(base), offset } = row.cfa() else { return None };
        [STACK_POINTER, FRAME_POINTER].contains(&base.into()).then_some(())?;
        let rule_of = |register: usize| row.register(Register(register as u16));
        let RegisterRule::Offset(saved_return_address) = rule_of(RETURN_ADDRESS)? else { return None };
        (HAS_LINK_REGISTER || saved_return_address == -(WORD as i64)).then_some(())?;
        let saved_frame_pointer = match rule_of(FRAME_POINTER) {
            None | Some(RegisterRule::SameValue) => None,
            Some(RegisterRule::Offset(offset)) => Some(offset.try_into().ok()?),
            Some(_) => return None,
        };
        Some(Self {
            is_from_frame_pointer: usize::from(base) == FRAME_POINTER,
            offset: offset.try_into().ok()?,
            saved_frame_pointer,
            saved_return_address: saved_return_address.try_into().ok()?,
        })
    }

    #[inline(always)]
    pub fn take(self, from: Registers, read: &mut impl FnMut(usize) -> Option<usize>) -> Option<Registers> {
        let base = if self.is_from_frame_pointer { from.frame_pointer } else { from.stack_pointer };
        let stack_pointer = base.wrapping_add_signed(self.offset as isize);
        (stack_pointer > from.stack_pointer).then_some(())?;
        let frame_pointer = match self.saved_frame_pointer {
            Some(offset) => read(stack_pointer.wrapping_add_signed(offset.into()))?,
            None => from.frame_pointer,
        };
        let saved = if HAS_LINK_REGISTER { self.saved_return_address as isize } else { -(WORD as isize) };
        let saved = read(stack_pointer.wrapping_add_signed(saved))?;
        Some(Registers {
            return_address: unwind::without_signature(saved as u64) as usize,
            stack_pointer,
            frame_pointer,
        })
    }
}
