//! Steps from a Go frame to its caller, and from a thread's stack to that of its goroutine.

use super::pointers::FrameMap;
use super::table::{Call, Table};
use crate::runtimes::peek::Peek;
use crate::tables::StackCopy;
use crate::unwind::{Beyond, Cursor, Frame, MOST_FRAMES, Unwound};
use foldhash::HashMap;
use profmon_proc::Memory;
use profmon_update::Module;
use profmon_update::label::Label;
use std::sync::{Arc, OnceLock};

const SITES_CACHED: usize = 50_000;
const STACK_BYTES: u64 = 32 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Ordinary,
    Outermost,
    /// A signal handler has made it look as if the interrupted code had called this function.
    Injected,
    /// It moves to the thread's stack. The frame pointer stays on the goroutine's.
    Switch,
    /// As `Switch`, for a call of C code.
    CallOfC,
    /// It moves to the thread's stack, and leaves no way back.
    DeadEnd,
}

/// What the table says about one instruction.
struct Site {
    frames: Vec<Frame>,
    role: Role,
    entry: u64,
    frame_bytes: u64,
    /// The function that the instruction calls, if that is always the same.
    callee: Option<u64>,
    /// It is read at first use.
    map: OnceLock<FrameMap>,
}

/// A frame, and the instruction that it has reached.
#[derive(Clone, Copy)]
pub struct Place {
    pub address: u64,
    pub stack_pointer: u64,
}

/// The way from a thread's stack back to that of its goroutine.
struct Switch {
    /// The function that has changed stacks.
    entry: u64,
    frame_pointer: Option<u64>,
    /// C code need not keep the frame pointer. So a call of it leaves two words on the thread's stack: how
    /// much of the goroutine's stack is in use, and the goroutine.
    saved: Option<[u64; 2]>,
}

pub struct Code {
    pub table: Table,
    memory: Memory,
    /// Where the latest step has ended, if the callers are on another stack.
    switch: Option<Switch>,
    sites: HashMap<u64, Option<Arc<Site>>>,
}

impl Code {
    pub fn new(table: Table, memory: Memory) -> Self {
        Self { table, memory, switch: None, sites: HashMap::default() }
    }

    pub fn step(
        &mut self,
        at: &Cursor,
        stack: StackCopy<'_>,
        frames: &mut Vec<Frame>,
    ) -> Option<Beyond> {
        self.switch = None;
        let site = self.site(at.address())?;
        frames.extend_from_slice(&site.frames);
        let caller = match site.role {
            Role::Outermost => return Some(Beyond::Nothing),
            Role::DeadEnd => None,
            // Just after it is pushed, the frame pointer is still the caller's.
            Role::Switch | Role::CallOfC
                if site.frame_bytes > 0 && at.address() > site.entry + 1 =>
            {
                let on_same_stack =
                    at.frame_pointer().and_then(|it| Cursor::above_record(it, stack));
                let call_of_c =
                    at.stack_pointer().filter(|_| site.role == Role::CallOfC && at.is_calling);
                let saved = call_of_c.and_then(|it| Some([stack.word(it)?, stack.word(it + 8)?]));
                let switch = Switch { entry: site.entry, frame_pointer: at.frame_pointer(), saved };
                self.switch = on_same_stack.is_none().then_some(switch);
                on_same_stack
            }
            _ => caller_of(&site, at, stack),
        };
        Some(caller.into())
    }

    /// Walks a goroutine's stack that was copied while the goroutine may have been running. Each frame
    /// has to fit its callee, by its frame pointer and by its call. Returns the frames, and whether
    /// they are all. None unless all fit, as far as the copy goes.
    pub fn walk_checked(
        &mut self,
        mut at: Cursor,
        stack: StackCopy<'_>,
    ) -> Option<(Vec<Place>, bool)> {
        let (mut places, mut callee) = (Vec::new(), None);
        while places.len() < MOST_FRAMES {
            let (site, pointer) = (self.site(at.address())?, at.stack_pointer()?);
            places.push(Place { address: at.address(), stack_pointer: pointer });
            if site.role == Role::Outermost {
                return Some((places, true));
            }
            let record =
                (site.frame_bytes > 0).then(|| pointer.wrapping_add(site.frame_bytes - 1) & !7);
            let differ = |one: Option<u64>, other| one.zip(other).is_some_and(|(a, b)| a != b);
            let is_odd = differ(record, at.frame_pointer()) || differ(site.callee, callee);
            (!is_odd || !at.is_calling).then_some(())?;
            let Some(caller) = caller_of(&site, &at, stack) else { break };
            (at, callee) = (caller, Some(site.entry));
        }
        Some((places, false))
    }

    /// The live pointers of a goroutine's outermost frames, one list for each frame. It goes inwards from
    /// the top of the stack, so it works while the goroutine runs. `top` is the address of the return
    /// address of the goroutine's function, which is one of `functions`.
    pub fn outer_pointers(
        &mut self,
        mut top: u64,
        mut functions: Vec<u64>,
        stack: StackCopy<'_>,
    ) -> impl Iterator<Item = Vec<u64>> {
        std::iter::from_fn(move || {
            let record = top.checked_sub(8)?;
            // A callee saves the frame pointer below its return address. Old calls have left such pairs too.
            let pairs =
                (stack.start..record).step_by(8).filter(|it| stack.word(*it) == Some(record));
            let mut calls = pairs.filter_map(|pair| {
                let address = stack.word(pair + 8)?.checked_sub(1)?;
                let site = self.site(address)?;
                let fits = site.frame_bytes == top.wrapping_sub(pair + 16)
                    && (functions.is_empty() || functions.contains(&site.entry));
                fits.then_some((pair + 8, address, site))
            });
            let (slot, address, site) = calls.next().filter(|_| calls.next().is_none())?;
            let map =
                site.map.get_or_init(|| FrameMap::at(address, &self.table).unwrap_or_default());
            let words = map.pointers(top, stack);
            (top, functions) = (slot, site.callee.into_iter().collect());
            Some(words)
        })
    }

    pub fn frames(&mut self, addresses: impl IntoIterator<Item = u64>) -> Vec<Frame> {
        let sites = addresses.into_iter().filter_map(|address| self.site(address));
        sites.flat_map(|site| site.frames.clone()).collect()
    }

    /// The name of the function that has the frame.
    pub fn function_at(&mut self, address: u64) -> Option<Label> {
        self.site(address)?.frames.last()?.0.function.clone()
    }

    pub fn is_entry(&mut self, address: u64) -> bool {
        self.site(address).is_some_and(|site| site.entry == address)
    }

    /// The frames of the goroutine that the latest walk could not follow, if its thread is still there.
    pub fn goroutine_now(&mut self) -> Option<Unwound> {
        let Switch { entry, frame_pointer, saved } = self.switch.take()?;
        let saved =
            saved.and_then(|[depth, goroutine]| self.memory.word(goroutine, 8)?.checked_sub(depth));
        let record = saved.or(frame_pointer)?;
        let bytes = self.memory.up_to(record, STACK_BYTES);
        let stack = StackCopy { start: record, bytes: &bytes };
        let first = Cursor::above_record(record, stack)?;
        (self.site(first.address())?.callee == Some(entry)).then_some(())?;
        let (places, is_whole) = self.walk_checked(first, stack)?;
        Some(Unwound { frames: self.frames(places.iter().map(|it| it.address)), is_cut: !is_whole })
    }

    /// As `goroutine_now`, for a sample. The goroutine has gone on since, so its stack would show other
    /// callers. But the kernel has followed the frame pointers, and those lead from stack to stack.
    pub fn goroutine_then(&mut self, linked: &[u64]) -> Option<Unwound> {
        let entry = self.switch.take()?.entry;
        let sites = linked.iter().map(|address| self.site(address.wrapping_sub(1)));
        let sites = sites.skip_while(|it| it.as_ref().is_none_or(|it| it.callee != Some(entry)));
        let mut callers = Unwound { frames: Vec::new(), is_cut: true };
        for site in sites.map_while(|it| it) {
            callers.frames.extend_from_slice(&site.frames);
            if site.role == Role::Outermost {
                callers.is_cut = false;
                break;
            }
        }
        Some(callers)
    }

    fn site(&mut self, address: u64) -> Option<Arc<Site>> {
        if self.sites.len() >= SITES_CACHED {
            self.sites.clear();
        }
        self.sites
            .entry(address)
            .or_insert_with(|| read_site(&self.table, address).map(Arc::new))
            .clone()
    }
}

fn caller_of(site: &Site, at: &Cursor, stack: StackCopy<'_>) -> Option<Cursor> {
    let slot = at.stack_pointer()?.checked_add(site.frame_bytes)?;
    // A function that has a frame keeps its caller's frame pointer at the top of it.
    let saved =
        if site.frame_bytes > 0 { stack.word(slot.checked_sub(8)?) } else { at.frame_pointer() };
    let caller = Cursor::calling(stack.word(slot)?, slot + 8, saved);
    Some(Cursor { is_calling: site.role != Role::Injected, ..caller })
}

fn read_site(table: &Table, address: u64) -> Option<Site> {
    let function = table.function_at(address)?;
    let calls = table.calls_at(&function, address)?;
    let role = match calls.last()?.function.as_str() {
        // The scheduler works for no goroutine.
        "runtime.mcall" => Role::Outermost,
        "runtime.morestack" | "runtime.gogo" | "gogo" => Role::DeadEnd,
        "runtime.asyncPreempt" | "runtime.sigpanic" => Role::Injected,
        "runtime.asmcgocall" => Role::CallOfC,
        // A call from C continues the goroutine's stack as if the C code were not there.
        "runtime.cgocallback" => Role::Ordinary,
        _ if function.is_outermost() => Role::Outermost,
        _ if function.switches_stacks() => Role::Switch,
        _ => Role::Ordinary,
    };
    let callee = table.constants.get(address.wrapping_sub(4), 0).and_then(|code: [u8; 5]| {
        let [0xe8, distance @ ..] = code else { return None };
        let target = (address + 1).wrapping_add_signed(i32::from_le_bytes(distance).into());
        Some(table.function_at(target)?.code.start).filter(|start| *start == target)
    });
    Some(Site {
        // The table also lists the C functions of a program that Go has linked itself, without frame sizes.
        frame_bytes: table.frame_bytes(&function, address)?,
        frames: calls.iter().filter(|it| !is_glue(it)).map(frame_of).collect(),
        role,
        entry: function.code.start,
        callee,
        map: OnceLock::new(),
    })
}

/// Whether the compiler has made the function up. Go's own tracebacks leave these out too.
fn is_glue(Call { function, file, .. }: &Call) -> bool {
    let name = function.trim_end_matches(|it: char| it.is_ascii_digit());
    file == "<autogenerated>"
        || name == "runtime.goexit"
        || name.ends_with(".gowrap")
        || name.ends_with(".deferwrap")
}

fn frame_of(Call { function, file, line }: &Call) -> Frame {
    // The name of a generic function has the shapes of its type arguments, which can fill lines.
    let name = match (function.split_once('['), function.rsplit_once(']')) {
        (Some((before, _)), Some((_, after))) => format!("{before}[...]{after}"),
        _ => function.clone(),
    };
    (Arc::new(Module::of_function(name.as_str().into(), file.as_str().into())), (*line).into())
}
