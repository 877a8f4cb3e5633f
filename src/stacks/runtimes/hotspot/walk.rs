//! Steps from a frame of the JVM's generated code to its caller.

use super::blobs::Blob;
use super::frame_size::Extent;
use super::methods::Methods;
use super::vm::Vm;
use crate::runtimes::peek::Peek;
use crate::runtimes::recent::Recent;
use crate::tables::StackCopy;
use crate::unwind::{Cursor, Frame, ends_with_call};
use std::ops::Range;
use std::sync::Arc;

/// How far below the frame pointer an interpreted frame has these.
const CALLERS_STACK_POINTER: u64 = 8;
const STACK_POINTER_AT_CALL: u64 = 16;
const METHOD: u64 = 24;
const BYTECODE_POINTER: u64 = 64;
/// While the interpreter runs a method, this register has the address of the bytecode.
const BYTECODE_REGISTER: gimli::Register = gimli::X86_64::R13;
/// A stub's frame, and that of a method that is being entered, are no larger than this.
const SMALL_FRAME: u64 = 256;

enum Kind {
    Interpreter,
    /// The place from which the JVM's own code calls Java.
    Entry,
    /// A compiled method or a stub, whose frame has a fixed size.
    Sized(Extent),
    /// The true return address is this far into the frame.
    Deoptimised(u64),
    /// It has either no frame, or one with a frame pointer.
    Stub,
}

/// What is known about one instruction.
struct Site {
    blob: Blob,
    kind: Kind,
    frames: Vec<Frame>,
    /// Whether a frame can wait there for its callee.
    is_call: bool,
}

#[derive(Default)]
pub struct Code {
    /// The addresses that the JVM has set aside for generated code. It does that soon after its start.
    bounds: Range<u64>,
    /// For code that was interrupted, and for callers.
    sites: [Recent<Site>; 2],
    pub methods: Methods,
}

impl Code {
    pub fn holds(&mut self, address: u64, vm: &Vm) -> bool {
        if self.bounds.is_empty() {
            let bound = |name| vm.pointer(0, name);
            let bounds = bound("CodeCache::_low_bound").zip(bound("CodeCache::_high_bound"));
            self.bounds = bounds.map_or(0..0, |(low, high)| low..high);
        }
        self.bounds.contains(&address)
    }

    /// `find_frame` gives the frame pointer of the thread's last Java frame, from a stack pointer.
    pub fn step(
        &mut self,
        at: &Cursor,
        stack: StackCopy<'_>,
        frames: &mut Vec<Frame>,
        vm: &Vm,
        find_frame: impl FnOnce(u64) -> Option<u64>,
    ) -> Option<Cursor> {
        let (site, pointer) = (self.site(at, vm)?, at.stack_pointer()?);
        (site.is_call || !at.is_calling).then_some(())?;
        frames.extend_from_slice(&site.frames);
        let record = at.frame_pointer().filter(|it| *it >= pointer);
        match site.kind {
            Kind::Interpreter => {
                let record = at.frame_pointer().or_else(|| find_frame(pointer))?;
                self.interpreted(at, (record > pointer).then_some(record)?, stack, frames, vm)
            }
            Kind::Entry => Cursor::above_record(record?, stack),
            Kind::Sized(extent) => caller_of(at, extent, stack),
            Kind::Deoptimised(offset) => {
                let original = stack.word(pointer.checked_add(offset)?)?;
                site.blob
                    .code
                    .contains(&original)
                    .then(|| Cursor::calling(original, pointer, at.frame_pointer()))
            }
            Kind::Stub if at.is_calling => None,
            Kind::Stub => {
                let near = record.filter(|it| it - pointer <= SMALL_FRAME);
                let callers = [
                    caller_of(at, Extent::NONE, stack),
                    near.and_then(|it| Cursor::above_record(it, stack)),
                ];
                callers
                    .into_iter()
                    .flatten()
                    .find(|it| self.site(it, vm).is_some_and(|it| it.is_call))
            }
        }
    }

    fn interpreted(
        &mut self,
        at: &Cursor,
        record: u64,
        stack: StackCopy<'_>,
        frames: &mut Vec<Frame>,
        vm: &Vm,
    ) -> Option<Cursor> {
        let slot = |below: u64| stack.word(record.checked_sub(below)?);
        // Until a method has its frame, the frame pointer may be that of a caller much further out.
        let is_own = at.is_calling
            || slot(STACK_POINTER_AT_CALL)? == 0
            || record - at.stack_pointer()? <= SMALL_FRAME;
        let method = self.methods.at(slot(METHOD).filter(|_| is_own)?, vm)?;
        let in_register = at.registers.get(BYTECODE_REGISTER).filter(|_| !at.is_calling);
        let mut places = [in_register, slot(BYTECODE_POINTER)].into_iter().flatten();
        let index = places
            .find(|it| method.bytecodes.contains(it))
            .map(|it| (it - method.bytecodes.start) as u32);
        (index.is_some() || method.bytecodes.is_empty()).then_some(())?;
        frames.extend(method.frame(index));
        // The interpreter extends its caller's frame by the method's variables.
        let caller = Cursor::above_record(record, stack)?;
        let pointer = slot(CALLERS_STACK_POINTER).filter(|it| *it > record)?;
        Some(Cursor::calling(caller.registers.program_counter, pointer, caller.frame_pointer()))
    }

    fn site(&mut self, at: &Cursor, vm: &Vm) -> Option<Arc<Site>> {
        self.holds(at.address(), vm).then_some(())?;
        let read = || read_site(at, &mut self.methods, vm);
        self.sites[usize::from(at.is_calling)].get(at.address(), |it| it.blob.mark(vm), read)
    }
}

fn caller_of(at: &Cursor, extent: Extent, stack: StackCopy<'_>) -> Option<Cursor> {
    let slot = at.stack_pointer()?.checked_add(extent.return_address)?;
    let saved =
        if extent.has_saved_frame_pointer { stack.word(slot - 8) } else { at.frame_pointer() };
    Some(Cursor::calling(stack.word(slot)?, slot + 8, saved))
}

fn read_site(at: &Cursor, methods: &mut Methods, vm: &Vm) -> Option<Site> {
    let (blob, next) = (Blob::holding(at.address(), vm)?, at.registers.program_counter);
    let site = |blob, kind| Site { blob, kind, frames: Vec::new(), is_call: true };
    if blob.name == "Interpreter" {
        return Some(site(blob, Kind::Interpreter));
    } else if vm.pointer(0, "StubRoutines::_call_stub_return_address") == Some(next) {
        return Some(site(blob, Kind::Entry));
    } else if blob.is_method()
        && at.is_calling
        && let Some(offset) = blob.moved_return_address(next, vm)
    {
        return Some(site(blob, Kind::Deoptimised(offset)));
    }
    let (scopes, has_record) =
        if blob.is_method() { blob.scopes(at.address(), vm)? } else { Default::default() };
    let mut frames = Vec::new();
    for (method, bytecode) in scopes {
        frames.extend(methods.at(method, vm)?.frame(bytecode));
    }
    let kind = match blob.frame_bytes {
        0 => Kind::Stub,
        _ if at.is_calling => Kind::Sized(Extent::whole(&blob)),
        _ => Kind::Sized(Extent::at(next, &blob, vm.memory)),
    };
    let is_call = has_record || vm.memory.get(next.wrapping_sub(7), 0).is_some_and(ends_with_call);
    Some(Site { blob, kind, frames, is_call })
}
