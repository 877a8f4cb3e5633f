//! Finds the function that holds a tick's extra running time, and the program's own part of a stack.

use crate::{Model, Step};
use profmon_stacks::Purpose;
use profmon_units::{Nanos, SECOND};
use profmon_update::label::Label;
use profmon_update::{Portion, ProfileKey, Spent, StackId};
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

/// A stack, without the innermost steps that differ from sample to sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub stack: StackId,
    pub skipped: usize,
}

impl Place {
    pub fn whole(stack: StackId) -> Self {
        Self { stack, skipped: 0 }
    }

    /// Innermost first.
    pub fn steps(self, model: &Model) -> Vec<Step<'_>> {
        model.stack(self.stack).into_iter().skip(self.skipped).collect()
    }

    /// The steps worth showing: the program's own, and the library function that they end in.
    pub fn telling_steps(self, model: &Model) -> Vec<Step<'_>> {
        let steps = self.steps(model);
        let Some(first_own) = steps.iter().position(|step| !step.is_system()) else { return steps };
        let is_worth = |step: &&Step<'_>| !step.is_system() && step.name() != "_start";
        let own =
            steps[first_own..].iter().take_while(|step| !step.starts_a_thread()).filter(is_worth);
        steps[..first_own].last().into_iter().chain(own).copied().collect()
    }

    /// As `telling_steps`. Of the packages that a script calls, only the first and the last step are left,
    /// since a dozen of them would push the script's own out of sight.
    pub fn brief_steps(self, model: &Model) -> Vec<Step<'_>> {
        let mut steps = self.telling_steps(model);
        let is_library = |step: &Step<'_>| {
            step.is_system() || step.module.function.is_some() && is_of_a_package(step)
        };
        let Some(first_own) = steps.iter().position(|step| !is_library(step)) else { return steps };
        let innermost = steps.iter().position(|step| !step.is_system()).unwrap_or_default();
        let mut indexes = 0..;
        steps.retain(|step| {
            indexes.next().is_some_and(|index| index <= innermost || index + 1 == first_own)
                || !is_library(step)
        });
        steps
    }

    /// The innermost step that the reader of the program's source would recognise.
    pub fn own_step(self, model: &Model) -> Option<Step<'_>> {
        own_step(&self.steps(model))
    }

    pub fn is_cut(self, model: &Model) -> bool {
        model.is_cut(self.stack)
    }

    /// The name of the innermost function of the program's own.
    pub fn function(self, model: &Model) -> Option<String> {
        Some(own_step(&self.steps(model))?.brief_function())
    }

    /// Where a program waits for everything in one function, only that function's callers say what for.
    /// None unless the stack is in a function that is named after waiting, or that a lane is named after.
    pub fn callers_of_loops_wait(self, model: &Model) -> Option<String> {
        const CALLERS: usize = 6;
        let steps = self.steps(model);
        let own = own_step(&steps)?.function();
        let is_of_a_lane = model.lanes.keys().any(|lane| model.name(lane.name) == own);
        (is_of_a_lane || own.raw().starts_with("Wait")).then_some(())?;
        let named = steps.iter().filter(|step| !step.is_system() && step.frame.is_some());
        let named = named.take_while(|step| step.name() != "_start");
        let mut names: Vec<String> = named.take(CALLERS).map(Step::brief_function).collect();
        names.reverse();
        Some(names.join(" › "))
    }

    /// As `load (map.c:41)`.
    pub fn function_and_line(self, model: &Model) -> Option<String> {
        let step = own_step(&self.steps(model))?;
        let line = step.short_function_and_line();
        Some(line.replacen(&step.short_function().to_string(), &step.brief_function(), 1))
    }
}

/// Whether it is the code of an installed package, or of the script in `bin` that starts one.
fn is_of_a_package(step: &Step<'_>) -> bool {
    step.is_dependency() || step.module.function.is_some() && step.is_in(&["/bin/"])
}

impl Model {
    /// The main work of the whole run, and its share of the running time.
    pub fn busiest_function(&self) -> Option<(Place, f64)> {
        const MOST_STACKS: usize = 256;
        let rows = self.profiles.whole.0.iter();
        let running = rows.filter(|(key, _)| matches!(key.spent, Spent::Running | Spent::InKernel));
        let portion = |(key, ns): (&ProfileKey, &u64)| Portion {
            stack: key.stack,
            duration_ns: Nanos(*ns),
            ..Portion::default()
        };
        let mut portions: Vec<Portion> = running.map(portion).collect();
        let total_ns: Nanos = portions.iter().map(|it| it.duration_ns).sum();
        // A process that mostly sleeps has too few samples, and its work is no clue.
        (total_ns > (self.now_ns - self.profiles.since()?).max(SECOND) / 10).then_some(())?;
        portions.sort_by_key(|it| Reverse(it.duration_ns));
        portions.truncate(MOST_STACKS);
        let (place, own_ns) = main_work(&portions, total_ns, self)?;
        Some((place, own_ns.share_of(total_ns)))
    }

    /// What the innermost function of a runtime that has a purpose says, inside the program's own code.
    pub fn purpose_of(&self, stack: StackId) -> Option<Purpose> {
        let is_below_script = |step: &&Step<'_>| step.is_system() || step.module.function.is_none();
        self.stack(stack).iter().take_while(is_below_script).find_map(Step::purpose)
    }
}

/// The innermost step that the reader of the program's source would recognise.
fn own_step<'a>(steps: &[Step<'a>]) -> Option<Step<'a>> {
    // Every stack ends in `_start`, which says nothing about the program.
    let outside_system =
        || steps.iter().filter(|step| !step.is_system() && step.name() != "_start");
    // A caller further out may have its line already, and must not get the blame for that.
    let may_have_source = |step: &&Step<'_>| step.place().is_some() || step.is_awaited;
    let with_source = outside_system().filter(may_have_source).find(|step| !is_of_a_package(step));
    let named = || outside_system().find(|step| step.frame.is_some());
    with_source.or_else(named).or_else(|| outside_system().next()).or(steps.first()).copied()
}

/// For each function, the time in it and in all that it calls.
#[derive(Default)]
pub struct FunctionTime(HashMap<Label, Nanos>);

impl FunctionTime {
    pub fn of<'a>(portions: impl Iterator<Item = &'a Portion>, model: &Model) -> Self {
        let mut totals: HashMap<Label, Nanos> = HashMap::new();
        for (stack, duration_ns) in portions.filter_map(|it| Some((it.stack?, it.duration_ns))) {
            // A recursive function counts once.
            let functions: BTreeSet<Label> =
                model.stack(stack).iter().map(Step::function).collect();
            for function in functions {
                *totals.entry(function).or_default() += duration_ns;
            }
        }
        Self(totals)
    }

    pub fn get(&self, step: &Step<'_>) -> Nanos {
        self.0.get(&step.function()).copied().unwrap_or_default()
    }
}

/// The deepest function of the program's own that has a quarter of `whole_ns`, or else an eighth, and its time.
pub fn main_work(portions: &[Portion], whole_ns: Nanos, model: &Model) -> Option<(Place, Nanos)> {
    let own_step = |place: Place| place.own_step(model).filter(|step| !step.is_system());
    let is_own = |it: &&Portion| it.stack.map(Place::whole).and_then(own_step).is_some();
    let own: Vec<&Portion> = portions.iter().filter(is_own).collect();
    let times = FunctionTime::of(own.iter().copied(), model);
    [4, 8].into_iter().find_map(|part| {
        let place = deepest(own.iter().copied(), |step| times.get(step) >= whole_ns / part, model)?;
        Some((place, times.get(&own_step(place)?)))
    })
}

/// The deepest stack in which every function holds the excess, as `holds_excess` judges it.
pub fn deepest<'a>(
    portions: impl Iterator<Item = &'a Portion>,
    holds_excess: impl Fn(&Step<'_>) -> bool,
    model: &Model,
) -> Option<Place> {
    let depth_and_place = |portion: &Portion| {
        let steps = model.stack(portion.stack?);
        // A stack that is cut may begin with functions that the other stacks lack.
        let outermost = steps.iter().rposition(&holds_excess)?;
        let skipped = steps[..outermost]
            .iter()
            .rposition(|step| !holds_excess(step))
            .map_or(0, |index| index + 1);
        let functions: BTreeSet<Label> =
            steps[skipped..=outermost].iter().map(Step::function).collect();
        Some(((functions.len(), portion.duration_ns), Place { stack: portion.stack?, skipped }))
    };
    portions.filter_map(depth_and_place).max_by_key(|(rank, _)| *rank).map(|(_, place)| place)
}

#[cfg(test)]
mod tests {
    use super::*;
    use profmon_update::{Address, Frame, Module};

    /// Each step is a function, its file, and whether those are still being read. The innermost is first.
    fn own_function(steps: &[(&str, &str, bool)]) -> String {
        let module = Module { path: "/bin/server".into(), ..Module::default() };
        let frame = |&(function, file, _): &(&str, &str, bool)| {
            let file = (!file.is_empty()).then(|| file.into());
            (!function.is_empty()).then(|| Frame { function: function.into(), file, line: None })
        };
        let frames: Vec<_> = steps.iter().map(frame).collect();
        let steps = steps.iter().zip(&frames).map(|(&(.., is_awaited), frame)| Step {
            address: Address { module: 0, offset: 0x20 },
            module: &module,
            frame: frame.as_ref(),
            is_inlined: false,
            is_awaited,
        });
        own_step(&steps.collect::<Vec<_>>()).unwrap().function().to_string()
    }

    #[test]
    fn a_caller_is_not_named_while_an_inner_function_waits_for_its_name_or_its_line() {
        let main = ("main", "main.c", false);
        assert_eq!(own_function(&[("", "", true), main]), "server+0x20");
        assert_eq!(own_function(&[("load", "", true), main]), "load");
        assert_eq!(own_function(&[("load", "", false), main]), "main");
        assert_eq!(own_function(&[("", "", false), ("_start", "", false)]), "server+0x20");
    }

    #[test]
    fn a_package_is_named_only_where_the_program_has_no_function_of_its_own() {
        let get = ("get", "/env/lib/python3.12/site-packages/requests/api.py", false);
        let read = ("read", "/usr/lib/python3.12/socket.py", false);
        assert_eq!(own_function(&[read, get, ("search", "/srv/app.py", false)]), "search");
        assert_eq!(own_function(&[read, get]), "get");
    }
}
