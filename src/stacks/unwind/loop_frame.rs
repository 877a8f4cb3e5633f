//! Reads x86-64 code to find which caller of a wait is the loop, and where that loop is over.
//!
//! A stack alone cannot tell a long handler from code that runs after the loop has ended. In doubt,
//! this takes code to be inside the loop, since a stall that is missed is the worse mistake.

use super::walk::{Unwound, is_c_library};
use crate::modules::AddressSpace;
use crate::tables::Code;
use foldhash::HashMap;
use iced_x86::FlowControl;
use profmon_proc::Memory;
use std::collections::BTreeMap;
use std::ops::Range;

const MOST_INSTRUCTIONS: usize = 5000;

/// By return address, the result of `after_loop`.
#[derive(Default)]
pub struct LoopFrames(HashMap<u64, Option<Vec<Range<u64>>>>);

impl LoopFrames {
    /// The index of the outermost caller that can come round to its call again, and the parts of that
    /// function from which no way leads back, as its file counts addresses.
    pub fn find(
        &mut self,
        callers: &Unwound,
        space: &AddressSpace,
    ) -> Option<(usize, Vec<Range<u64>>)> {
        (cfg!(target_arch = "x86_64") && !callers.is_cut).then_some(())?;
        if self.0.len() > MOST_INSTRUCTIONS {
            self.0.clear();
        }
        let frames = callers.frames.iter().enumerate().rev().skip(1);
        for (index, (module, offset)) in frames.filter(|(_, it)| !is_c_library(&it.0.path)) {
            let bias = space.bias_of(module)?;
            // A caller's offset is the last byte of its call.
            let after_call = offset.wrapping_add(bias).wrapping_add(1);
            let known = self.0.entry(after_call);
            if let Some(parts) = known.or_insert_with(|| after_loop(after_call, space.memory())) {
                let in_file =
                    |it: &Range<u64>| it.start.wrapping_sub(bias)..it.end.wrapping_sub(bias);
                return Some((index, parts.iter().map(in_file).collect()));
            }
        }
        None
    }
}

/// The code that can follow a call and never reaches it again. None if the call is in no loop.
fn after_loop(after_call: u64, memory: Memory) -> Option<Vec<Range<u64>>> {
    let (mut ends, mut code) = (BTreeMap::new(), Code::new(|at, bytes| memory.fill(at, bytes)));
    let mut sources: HashMap<u64, Vec<u64>> = HashMap::default();
    let (mut open, mut in_loop) = (vec![after_call], Vec::new());
    while let Some(address) = open.pop() {
        if ends.contains_key(&address) {
            continue;
        }
        let instruction = code.at(address);
        let (next, target) = (instruction.next_ip(), instruction.near_branch_target());
        ends.insert(address, next);
        let successors = match instruction.flow_control() {
            _ if next == after_call || ends.len() > MOST_INSTRUCTIONS => None,
            FlowControl::UnconditionalBranch => Some(vec![target]),
            FlowControl::ConditionalBranch => Some(vec![next, target]),
            // A jump through a fixed slot is a call of a library. Any other may be a `switch`.
            FlowControl::IndirectBranch => instruction.is_ip_rel_memory_operand().then(Vec::new),
            FlowControl::Return | FlowControl::Exception | FlowControl::Interrupt => {
                Some(Vec::new())
            }
            _ => Some(vec![next]),
        };
        in_loop.extend(successors.is_none().then_some(address));
        for successor in successors.into_iter().flatten() {
            sources.entry(successor).or_default().push(address);
            open.push(successor);
        }
    }
    in_loop.first()?;
    while let Some(address) = in_loop.pop() {
        ends.remove(&address);
        in_loop.extend(sources.remove(&address).into_iter().flatten());
    }
    let mut parts: Vec<Range<u64>> = ends.into_iter().map(|(start, end)| start..end).collect();
    parts.dedup_by(|later, first| {
        let adjoins = first.end == later.start;
        first.end = if adjoins { later.end } else { first.end };
        adjoins
    });
    Some(parts)
}
