//! A profile by function: self time, total time and waiting time, with callers and callees.

use super::Model;
use super::stack::{NO_STACK, Step};
use foldhash::HashMap;
use profmon_units::Nanos;
use profmon_update::label::Label;
use profmon_update::{Address, Frame, Profile, Spent, StackId};

const KERNEL: &str = "(kernel)";
/// The root of the stacks whose outer frames are missing.
pub const CUT: &str = "(cut)";

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: Label,
    /// Its line in the heaviest stack that has it, where that is known.
    pub place: Option<Label>,
    pub self_ns: Nanos,
    /// With the functions that it calls. A recursive call counts once.
    pub total_ns: Nanos,
    /// Blocked, in it or in a function that it calls.
    pub wait_ns: Nanos,
}

#[derive(Clone, Debug)]
pub struct CallPath {
    /// Indexes into `Functions::all`, outermost first.
    pub functions: Vec<usize>,
    pub is_waiting: bool,
    pub ns: Nanos,
}

#[derive(Clone, Debug, Default)]
pub struct Functions {
    pub all: Vec<Function>,
    pub paths: Vec<CallPath>,
    pub running_ns: Nanos,
    pub waiting_ns: Nanos,
}

#[derive(Default)]
struct Builder {
    folds: bool,
    functions: Functions,
    by_name: HashMap<Label, usize>,
    /// Shortening a name is slow, and most steps come many times.
    by_step: HashMap<(Address, Option<*const Frame>), usize>,
}

impl Builder {
    fn named(&mut self, name: Label) -> usize {
        *self.by_name.entry(name).or_insert_with_key(|name| {
            self.functions.all.push(Function { name: name.clone(), ..Function::default() });
            self.functions.all.len() - 1
        })
    }

    fn of_step(&mut self, step: &Step<'_>, is_innermost: bool) -> usize {
        // Without a symbol, each instruction that was sampled would be a function of its own.
        if is_innermost && step.frame.is_none() {
            return self.named(format!("(in {})", step.module.file_name()).as_str().into());
        }
        let key = (step.address, step.frame.map(std::ptr::from_ref));
        if let Some(&index) = self.by_step.get(&key) {
            return index;
        }
        let index = self.named(step.short_function());
        let place = &mut self.functions.all[index].place;
        *place = place.take().or_else(|| step.place());
        self.by_step.insert(key, index);
        index
    }

    fn path(&mut self, model: &Model, stack: Option<StackId>, spent: Spent) -> Vec<usize> {
        let steps = stack.map(|id| model.stack(id)).unwrap_or_default();
        let steps = if self.folds { folded(steps) } else { steps };
        let is_cut = stack.is_some_and(|id| model.is_cut(id));
        let steps = if is_cut { &steps } else { without_start_up(&steps) };
        let mut path: Vec<usize> = is_cut.then(|| self.named(CUT.into())).into_iter().collect();
        path.extend(steps.iter().enumerate().rev().map(|(at, step)| self.of_step(step, at == 0)));
        match (spent, path.last()) {
            (Spent::InKernel, Some(&last)) => {
                let name = format!("{KERNEL} {}", self.functions.all[last].name.raw());
                path.push(self.named(name.as_str().into()));
            }
            (Spent::InKernel, None) => path.push(self.named(KERNEL.into())),
            (_, None) => path.push(self.named(NO_STACK.into())),
            _ => {}
        }
        path
    }
}

/// Of the library code of a runtime, it keeps only the call that the program's own code ends in.
fn folded(steps: Vec<Step<'_>>) -> Vec<Step<'_>> {
    // A program such as etcd is all packages, and those are then its own code.
    let is_own =
        |step: &Step<'_>| step.place().is_some() && !step.is_system() && !step.is_dependency();
    let has_own = steps.iter().any(is_own);
    let is_folded = |step: &Step<'_>| step.is_system() || has_own && step.library().is_some();
    let has_runtime = steps.iter().any(|step| step.library().is_some());
    let Some(own) = steps.iter().position(|step| !is_folded(step)).filter(|_| has_runtime) else {
        return steps;
    };
    let outer = steps[own..].iter().filter(|step| !is_folded(step));
    steps[..own].last().into_iter().chain(outer).copied().collect()
}

/// Leaves out the library code that starts every thread, unless the stack has nothing else.
fn without_start_up<'a, 'b>(steps: &'b [Step<'a>]) -> &'b [Step<'a>] {
    let own = steps.iter().take_while(|step| !step.starts_a_thread()).count();
    let outermost = steps[..own].iter().rposition(|step| !step.is_system());
    outermost.map_or(steps, |index| &steps[..=index])
}

impl Functions {
    /// Of the threads with this name, or of all.
    pub fn of(model: &Model, profile: &Profile, thread: Option<&Label>) -> Self {
        Self::folded_if(false, model, profile, thread)
    }

    /// As `of`, but the library code of a runtime can be folded away.
    pub fn folded_if(
        folds: bool,
        model: &Model,
        profile: &Profile,
        thread: Option<&Label>,
    ) -> Self {
        let mut rows: Vec<_> = (profile.0.iter())
            .filter(|(key, _)| {
                key.spent != Spent::Growth && thread.is_none_or(|it| *it == key.thread)
            })
            .collect();
        // A function takes its place from the first stack that has it.
        rows.sort_by_key(|(key, ns)| (key.spent, std::cmp::Reverse(**ns)));
        let mut builder = Builder { folds, ..Builder::default() };
        for (key, &ns) in rows {
            let functions = builder.path(model, key.stack, key.spent);
            let is_waiting = key.spent == Spent::Waiting;
            builder.functions.add(CallPath { functions, is_waiting, ns: Nanos(ns) });
        }
        builder.functions
    }

    fn add(&mut self, path: CallPath) {
        for index in distinct(path.functions.iter().copied()) {
            let function = &mut self.all[index];
            *(if path.is_waiting { &mut function.wait_ns } else { &mut function.total_ns }) +=
                path.ns;
        }
        if path.is_waiting {
            self.waiting_ns += path.ns;
        } else if let Some(&innermost) = path.functions.last() {
            self.running_ns += path.ns;
            self.all[innermost].self_ns += path.ns;
        }
        self.paths.push(path);
    }

    /// The callers of a function, and its callees. Each has the running time and the waiting time
    /// of the calls between the two.
    pub fn neighbours(&self, function: usize) -> [Vec<Function>; 2] {
        [[1, 0], [0, 1]].map(|[own, other]| {
            let mut found = std::collections::BTreeMap::<usize, Function>::new();
            for path in &self.paths {
                let calls = path.functions.windows(2).filter(|call| call[own] == function);
                for index in distinct(calls.map(|call| call[other])) {
                    let name =
                        || Function { name: self.all[index].name.clone(), ..Function::default() };
                    let it = found.entry(index).or_insert_with(name);
                    *(if path.is_waiting { &mut it.wait_ns } else { &mut it.total_ns }) += path.ns;
                }
            }
            found.into_values().collect()
        })
    }
}

fn distinct(indexes: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut indexes: Vec<usize> = indexes.collect();
    indexes.sort_unstable();
    indexes.dedup();
    indexes
}

#[cfg(test)]
mod tests {
    use super::*;
    use profmon_update::{Module, ProfileKey, Stack};

    #[test]
    fn recursion_counts_once_and_the_kernel_is_a_callee() {
        let mut model = Model::default();
        model.stacks.modules.insert(0, Module::default());
        let address = |offset| Address { module: 0, offset };
        for (offset, name) in (0..).zip(["main", "walk", "write"]) {
            let frame = Frame { function: name.into(), ..Frame::default() };
            model.stacks.frames.insert(address(offset), [frame].into());
        }
        for (id, offsets) in (0..).zip([[1, 1, 0], [2, 1, 0]]) {
            let stack = Stack { addresses: offsets.map(address).into(), is_cut: false };
            model.stacks.stacks.insert(id, stack);
        }
        let rows = [(Spent::Running, 0, 5), (Spent::InKernel, 1, 3), (Spent::Waiting, 1, 40)];
        let row = |(spent, id, ns)| {
            (ProfileKey { spent, thread: "a".into(), scopes: Vec::new(), stack: Some(id) }, ns)
        };
        let profile = Profile(rows.map(row).into());
        let functions = Functions::of(&model, &profile, None);
        let figures = |all: &[Function]| {
            let text = |it: &Function| {
                format!("{} {} {} {}", it.name, it.self_ns.0, it.total_ns.0, it.wait_ns.0)
            };
            all.iter().map(text).collect::<Vec<_>>()
        };
        let expected = ["main 0 8 40", "walk 5 8 40", "write 0 3 40", "(kernel) write 3 3 0"];
        assert_eq!(figures(&functions.all), expected);
        let [callers, callees] = functions.neighbours(1);
        assert_eq!(figures(&callers), ["main 0 8 40", "walk 0 5 0"]);
        assert_eq!(figures(&callees), ["walk 0 5 0", "write 0 3 40"]);
        assert!(Functions::of(&model, &profile, Some(&"b".into())).all.is_empty());
    }
}
