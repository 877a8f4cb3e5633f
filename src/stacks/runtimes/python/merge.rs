//! Puts a thread's Python frames in the place of the interpreter's own in its native stack.

use super::binary::Binary;
use super::interpreter::Frames;
use crate::unwind::{MOST_FRAMES, Unwound};

/// Unless both were read in the same call, only the native frames outside of all Python code are
/// kept. The others may belong to another Python function.
pub fn merge(native: &Unwound, python: &Frames, is_same_call: bool, binary: &Binary) -> Unwound {
    let is_interpreter = |(module, _): &(_, u64)| *module == binary.module;
    // The native frames inside the innermost call of the loop, between calls, and outside of all.
    let parts: Vec<_> = native.frames.split(|frame| binary.is_in_loop(frame)).collect();
    let is_whole = !native.is_cut && !python.is_cut && parts.len() > 1;
    let mut frames = Vec::new();
    if is_same_call {
        // Where the loop was not found, the interpreter's first frame is the last that is sure.
        let end = parts[0].iter().position(is_interpreter).filter(|_| parts.len() == 1);
        frames.extend_from_slice(&parts[0][..end.unwrap_or(parts[0].len())]);
    }
    let are_paired = is_same_call && is_whole && parts.len() == python.calls.len() + 1;
    for (index, call) in python.calls.iter().enumerate() {
        if are_paired && index > 0 {
            frames.extend(parts[index].iter().filter(|frame| !is_interpreter(frame)).cloned());
        }
        frames.extend_from_slice(call);
    }
    if let Some(outside) = parts.last().filter(|_| is_whole) {
        frames.extend(outside.iter().filter(|frame| !is_interpreter(frame)).cloned());
    }
    let is_cut = !is_whole || frames.len() > MOST_FRAMES;
    frames.truncate(MOST_FRAMES);
    Unwound { frames, is_cut }
}
