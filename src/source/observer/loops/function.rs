//! `--tick FUNCTION`: finds the function, and times its calls with breakpoints.

use super::board::{Measured, ROUND};
use super::stopwatch::{Position, Stopwatch};
use super::traps::{BREAKPOINTS, News, Traps};
use crate::label::Label;
use crate::source::observer::perf::Trap;
use crate::source::observer::task::TaskId;
use crate::stacks::Unwinder;
use crate::units::BootTime;
use anyhow::{Context, Result, bail, ensure};

/// A thread has four breakpoints, and one is at the function's start.
pub const MOST_CALLERS: usize = 3;
const SUGGESTIONS: usize = 3;

/// Whether `wanted` is the name, or the name without its parameters or its outer namespaces.
fn is_named(name: &str, wanted: &str) -> bool {
    let names = [name, name.split('(').next().unwrap_or(name)];
    let mut starts = names.into_iter().filter_map(|name| name.strip_suffix(wanted));
    starts.any(|start| start.is_empty() || start.ends_with("::"))
}

/// The address of the one function with this name.
pub fn address_of(wanted: &str, pid: u32) -> Result<u64> {
    ensure!(cfg!(target_arch = "x86_64"), "--tick works only on x86-64");
    let functions: Vec<_> =
        Unwinder::new(pid).functions().into_iter().map(|it| (it.0, it.1)).collect();
    ensure!(!functions.is_empty(), "--tick cannot read the code of process {pid}; try sudo");
    let mut found: Vec<_> = functions.iter().filter(|(name, _)| is_named(name, wanted)).collect();
    if found.iter().any(|(name, _)| name == wanted) {
        found.retain(|(name, _)| name == wanted);
    }
    found.sort_by_key(|(_, address)| *address);
    found.dedup_by_key(|(_, address)| *address);
    let list = |names: &mut dyn Iterator<Item = &String>| {
        let names = names.take(SUGGESTIONS).map(|name| Label::from(name.as_str()).to_string());
        names.collect::<Vec<_>>().join(", ")
    };
    match found[..] {
        [(_, address)] => return Ok(*address),
        [] => {}
        _ => bail!(
            "--tick {wanted}: {} functions have that name; give the whole name of one that is unique: {}",
            found.len(),
            list(&mut found.iter().map(|(name, _)| name))
        ),
    }
    let mut nearest: Vec<&String> = functions.iter().map(|(name, _)| name).collect();
    nearest.sort_by_cached_key(|name| {
        let plain = name.split('(').next().unwrap_or_default();
        let last =
            if wanted.contains("::") { plain } else { plain.rsplit("::").next().unwrap_or(plain) };
        (strsim::levenshtein(&last.to_lowercase(), &wanted.to_lowercase()), *name)
    });
    nearest.dedup();
    bail!(
        "--tick {wanted}: process {pid} has no such function (it may be inlined or stripped); the nearest are {}",
        list(&mut nearest.into_iter())
    )
}

/// One thread's calls of the function. A call ends when the thread is back at its return address.
pub struct Calls {
    traps: Traps,
    watch: Stopwatch,
    return_addresses: Vec<u64>,
    /// The stack pointer at the start of the open call.
    depth: u64,
    pub has_untimed_callers: bool,
}

impl Calls {
    pub fn new(task: TaskId, address: u64) -> Result<Self> {
        let traps = Traps::open(task.tid, Trap::Breakpoint { address }, BREAKPOINTS).context(
            "--tick needs a hardware breakpoint, which the system refused; try sudo, or \
             `sudo sysctl kernel.perf_event_paranoid=2`",
        )?;
        let (watch, return_addresses) = Default::default();
        Ok(Self { traps, watch, return_addresses, depth: 0, has_untimed_callers: false })
    }

    /// Returns the start of a call that is taking long.
    pub fn poll(&mut self, out: &mut Measured) -> Option<BootTime> {
        let (watch, mut new_callers) = (&mut self.watch, Vec::new());
        // The traps go off at the start of a call, so a whole call takes two starts.
        self.traps.poll(2, |news| match news {
            News::Resumed(since, armed) => {
                watch.resume(since, armed, out);
                // Other code may jump to a return address, so an end alone proves nothing.
                watch.position = Position::Outside;
            }
            News::Hit(hit) if hit.is_leader => {
                let is_recursive =
                    watch.position != Position::Outside && hit.stack_pointer < self.depth;
                let Some(caller) = hit.word_at(hit.stack_pointer).filter(|_| !is_recursive) else {
                    return;
                };
                watch.count_turn(hit.at, out);
                if self.return_addresses.contains(&caller) {
                    watch.begin(hit.at);
                    self.depth = hit.stack_pointer;
                } else {
                    watch.position = Position::Outside;
                    new_callers.push(caller);
                }
            }
            News::Hit(hit) if hit.stack_pointer > self.depth => watch.end(hit.at, out),
            News::Hit(_) => {}
        });
        for address in new_callers {
            if self.return_addresses.contains(&address) {
                continue;
            }
            if self.traps.add(Trap::Breakpoint { address }).is_ok() {
                self.return_addresses.push(address);
            } else {
                self.has_untimed_callers = true;
            }
        }
        let Position::Inside(start) = self.watch.position else { return None };
        (self.traps.is_armed() && BootTime::now() - start > ROUND / 4).then_some(start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_leave_out_namespaces_and_parameters_but_no_letters() {
        for wanted in ["step", "World::step", "game::World::step(double)"] {
            assert!(is_named("game::World::step(double)", wanted), "{wanted}");
        }
        assert!(!is_named("game::World::substep(double)", "step"));
    }
}
