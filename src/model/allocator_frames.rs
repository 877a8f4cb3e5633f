//! Trims the allocator's own frames from the stack of a heap site. Other stacks keep them, since a
//! stall inside `malloc` is worth seeing.

use super::stack::Step;

/// No allocator goes deeper, so a program's own `malloc` further out stays.
const DEEPEST_ALLOCATOR: usize = 40;

/// These functions never call the program's code, so all that they call is the allocator's too.
const ALLOCATOR_PREFIXES: [&str; 12] = [
    "profmon_probe::live::c::",
    "profmon_probe::live::entry::heap::",
    "profmon_probe::live::heap::",
    "profmon_probe::live::sites::",
    "profmon_probe::allocator::",
    "profmon_replaced_",
    "profmon_count",
    "__rust_",
    "__rustc::",
    "alloc::alloc::",
    "alloc::raw_vec::",
    "operator new",
];
const ALLOCATOR_FILES: [&str; 2] = ["/library/alloc/src/alloc.rs", "/library/alloc/src/raw_vec"];
const MALLOC_FAMILY: [&str; 10] = [
    "malloc",
    "calloc",
    "realloc",
    "reallocarray",
    "aligned_alloc",
    "memalign",
    "posix_memalign",
    "valloc",
    "pvalloc",
    "count_allocation",
];

fn is_allocator(step: &Step<'_>) -> bool {
    let name = step.name();
    let is_entry = !name.starts_with("__rust") || name.contains("alloc");
    let is_cpp_allocator = step.is_standard() && name.contains("allocate(");
    ALLOCATOR_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) && is_entry
        || MALLOC_FAMILY.contains(&name)
        || is_cpp_allocator
        || step.is_in(&ALLOCATOR_FILES)
        || step.module.file_name().starts_with("libprofmon.so")
}

/// `steps` are innermost first.
pub(super) fn trim(mut steps: Vec<Step<'_>>) -> Vec<Step<'_>> {
    let near = &steps[..steps.len().min(DEEPEST_ALLOCATOR)];
    steps.drain(..near.iter().rposition(is_allocator).map_or(0, |last| last + 1));
    steps
}

#[cfg(test)]
mod tests {
    use super::*;
    use profmon_update::{Address, Frame, Module};

    #[test]
    fn a_heap_site_begins_at_the_caller_of_the_allocator() {
        let names = ["_int_malloc", "malloc", "operator new(unsigned long)", "xmalloc", "main"];
        let frames = names.map(|name| Frame { function: name.into(), ..Frame::default() });
        let (address, module) = (Address::default(), &Module::default());
        let step = |frame| Step {
            address,
            module,
            frame: Some(frame),
            is_inlined: false,
            is_awaited: false,
        };
        let steps = trim(frames.iter().map(step).collect());
        assert_eq!(steps.iter().map(Step::name).collect::<Vec<_>>(), ["xmalloc", "main"]);
    }
}
