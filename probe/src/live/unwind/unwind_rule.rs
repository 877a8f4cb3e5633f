//! How to get from a frame to its caller's, read from `.eh_frame` and remembered.

use super::loader::Code;
use crate::live::system::hash::mix;
use crate::live::system::pages;
use crate::segment::Word;
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, Encoding, EndianSlice, Format, NativeEndian,
    Operation, ParsedEhFrameHdr, Register, RegisterRule, UnwindContext, UnwindContextStorage,
    UnwindExpression, UnwindSection, UnwindTableRow,
};

#[cfg(target_arch = "x86_64")]
const REGISTERS: [Register; 3] = [gimli::X86_64::RSP, gimli::X86_64::RBP, gimli::X86_64::RA];
#[cfg(target_arch = "aarch64")]
const REGISTERS: [Register; 3] = [gimli::AArch64::SP, gimli::AArch64::X29, gimli::AArch64::X30];

/// Three distances of 20 bits each, in words, and a `Base` above them. All zeros ends the walk.
#[derive(Clone, Copy)]
pub struct Rule(u64);

const FIELD_BITS: u32 = 20;

/// How a frame finds its caller's stack pointer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Base {
    /// It is `frame_size` above the stack pointer.
    StackPointer = 0,
    /// It is `frame_size` above the frame pointer.
    FramePointer = 1,
    /// It is saved `frame_size` below the frame pointer, which points to the caller's frame pointer.
    /// GCC does this in a function that both realigns its stack and has a variable-length array.
    Saved = 2,
}

impl Rule {
    fn new(base: Base, distances: [i64; 3]) -> Option<Self> {
        let packed = distances.iter().try_rfold(base as u64, |packed: u64, &bytes| {
            let fits = bytes % 8 == 0 && (0..8 << FIELD_BITS).contains(&bytes);
            fits.then_some(packed << FIELD_BITS | (bytes / 8) as u64)
        });
        packed.map(Self)
    }

    fn field(self, index: u32) -> usize {
        (self.0 >> (index * FIELD_BITS) & ((1 << FIELD_BITS) - 1)) as usize * 8
    }

    pub fn base(self) -> Base {
        match self.0 >> (3 * FIELD_BITS) {
            0 => Base::StackPointer,
            1 => Base::FramePointer,
            _ => Base::Saved,
        }
    }

    /// The distance that `Base` describes.
    pub fn frame_size(self) -> usize {
        self.field(0)
    }

    /// How far below the caller's stack pointer the return address is.
    pub fn return_address(self) -> usize {
        self.field(1)
    }

    /// The same for the caller's frame pointer; 0 if it is still in its register.
    pub fn frame_pointer(self) -> usize {
        self.field(2)
    }
}

/// Each entry is a rule, and that rule XOR its key. Writers may tear one, which then matches nothing.
static CACHE: [[Word; 2]; 4096] = [const { [Word::new(), Word::new()] }; 4096];

pub fn reserve_cache() -> bool {
    pages::reserve(&CACHE)
}

/// None at the outermost frame, and where the tables are missing or need more than these registers.
#[inline]
pub fn at(code: &Code, address: usize) -> Option<Rule> {
    let key = mix(code.identity, address.wrapping_sub(code.bias) as u64);
    let [cached, check] = &CACHE[(key >> 52) as usize];
    let mut rule = cached.get();
    if rule ^ check.get() != key {
        rule = read(code, address).map_or(0, |rule| rule.0);
        cached.set(rule);
        check.set(rule ^ key);
    }
    (rule != 0).then_some(Rule(rule))
}

/// Room for every register that a function saves, and for `DW_CFA_remember_state`.
struct OnStack;

impl UnwindContextStorage<usize> for OnStack {
    type Rules =
        [(Register, RegisterRule<usize>); if cfg!(target_arch = "x86_64") { 8 } else { 32 }];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

type Index = ParsedEhFrameHdr<EndianSlice<'static, NativeEndian>>;

fn index(code: &Code) -> Option<(Index, BaseAddresses)> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(code.unwind_index as u64);
    let index = EhFrameHdr::new(code.bytes_from(code.unwind_index)?, NativeEndian);
    Some((index.parse(&bases, 8).ok()?, bases))
}

/// Where `.eh_frame` is.
fn frames_address(code: &Code) -> Option<usize> {
    Some(index(code)?.0.eh_frame_ptr().direct().ok()? as usize)
}

/// Maps the module's unwind tables, so that reading them takes no page fault.
pub fn touch_tables(code: &Code) {
    code.touch_from([Some(code.unwind_index), frames_address(code)].into_iter().flatten());
}

#[cold]
fn read(code: &Code, address: usize) -> Option<Rule> {
    let [stack_pointer, frame_pointer, return_address] = REGISTERS;
    let ((index, bases), start) = (index(code)?, frames_address(code)?);
    let mut frames = EhFrame::new(code.bytes_from(start)?, NativeEndian);
    if cfg!(target_arch = "aarch64") {
        frames.set_vendor(gimli::Vendor::AArch64);
    }
    let bases = bases.set_eh_frame(start as u64);
    let mut context = UnwindContext::<usize, OnStack>::new_in();
    let row = index
        .table()?
        .unwind_info_for_address(
            &frames,
            &bases,
            &mut context,
            address as u64,
            EhFrame::cie_from_offset,
        )
        .ok()?;
    let Some(RegisterRule::Offset(to_return_address)) = row.register(return_address) else {
        return None;
    };
    let (register, offset) = match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => (register, offset),
        CfaRule::Expression(address) => {
            let Some(RegisterRule::Expression(saved)) = row.register(frame_pointer) else {
                return None;
            };
            let (to_saved_address, true) = from_frame_pointer(&frames, address)? else {
                return None;
            };
            (from_frame_pointer(&frames, saved)? == (0, false)).then_some(())?;
            let distances = [to_saved_address.checked_neg()?, to_return_address.checked_neg()?, 0];
            return Rule::new(Base::Saved, distances);
        }
    };
    let to_frame_pointer = match row.register(frame_pointer) {
        Some(RegisterRule::Offset(offset)) => offset,
        None | Some(RegisterRule::SameValue | RegisterRule::Undefined) => 0,
        Some(_) => return None,
    };
    if register != stack_pointer && register != frame_pointer {
        return None;
    }
    let distances = [offset, to_return_address.checked_neg()?, to_frame_pointer.checked_neg()?];
    let base = if register == frame_pointer { Base::FramePointer } else { Base::StackPointer };
    Rule::new(base, distances)
}

/// Reads a DWARF expression that adds an offset to the frame pointer. Returns the offset, and
/// whether the expression goes on to load the word there. None for any other expression.
fn from_frame_pointer(
    frames: &EhFrame<EndianSlice<'static, NativeEndian>>,
    expression: UnwindExpression<usize>,
) -> Option<(i64, bool)> {
    let encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };
    let mut operations = expression.get(frames).ok()?.operations(encoding);
    let Operation::RegisterOffset { register, offset, .. } = operations.next().ok()?? else {
        return None;
    };
    let loads = match operations.next().ok()? {
        None => false,
        Some(Operation::Deref { size: 8, .. }) => true,
        Some(_) => return None,
    };
    (register == REGISTERS[1] && operations.next().ok()?.is_none()).then_some((offset, loads))
}
