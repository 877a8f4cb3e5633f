//! A call stack as people read it: one step for each function, with its name and its line.

use profmon_stacks::{Library, Purpose, library_of, purpose_of};
use profmon_update::label::Label;
use profmon_update::{Address, Frame, Module, StackId, Stacks};

/// What the site of the stacks that could not be read or kept is called.
pub const NO_STACK: &str = "(no stack)";

const STANDARD_PREFIXES: [&str; 6] =
    ["__rust_", "alloc::", "core::", "std::", "hashbrown::", "__gnu_cxx::"];
const STANDARD_FILES: [&str; 4] = ["/rustc/", "/rust/deps/", "/rustlib/src/", "/include/c++/"];

const SYSTEM_MODULES: [&str; 11] = [
    "libc.so",
    "libc-2",
    "ld-",
    "libm.so",
    "libpthread",
    "libstdc++",
    "libstd-",
    "libc++",
    "libgcc_s",
    "libprofmon",
    "[vdso]",
];

/// One line of a stack.
#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    pub address: Address,
    pub module: &'a Module,
    /// None while the address has no name.
    pub frame: Option<&'a Frame>,
    pub is_inlined: bool,
    /// Whether its name or its line is still being read.
    pub is_awaited: bool,
}

impl Step<'_> {
    /// Without a name, as `libmap.so+0x1a2b`.
    pub fn function(&self) -> Label {
        let unnamed = || format!("{}+{:#x}", self.module.file_name(), self.address.offset);
        self.frame.map_or_else(|| unnamed().as_str().into(), |frame| frame.function.clone())
    }

    /// As `function`, without parameters and generic arguments.
    pub fn short_function(&self) -> Label {
        let name = without_signature(self.function().raw());
        if self.module.file_name().starts_with("libc.so") && !self.starts_a_thread() {
            return public_name(&name).into();
        }
        // Rust's line tables name an inlined function as `every<rover::main::{closure_env#0}>`.
        match name.split_once('<') {
            Some((plain, _))
                if self.module.function.is_none()
                    && !plain.is_empty()
                    && name.ends_with('>')
                    && !plain.contains("operator") =>
            {
                plain.trim_end_matches("::").into()
            }
            _ => name.as_str().into(),
        }
    }

    /// As `short_function`, without the modules and namespaces that lead to it.
    pub fn brief_function(&self) -> String {
        let name = self.short_function().to_string();
        if name.starts_with('<') {
            return name;
        }
        // A name may begin with the import path of its package, as `example.org/store/index.Find` does.
        let path = name.split(['(', '[', '<', ' ', ':']).next().filter(|it| it.contains('.'));
        let name = &name[path.and_then(|it| it.rfind('/')).map_or(0, |slash| slash + 1)..];
        let parts: Vec<&str> = name.split("::").collect();
        // A type's name starts with a capital, and a closure belongs to the function before it.
        let last = parts.iter().rposition(|part| !part.starts_with('{')).unwrap_or(0);
        let is_module = |part: &&&str| {
            part.chars().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '_')
        };
        parts[parts[..last].iter().take_while(is_module).count()..].join("::")
    }

    /// As `load (map.c:41)`, where the line is known.
    pub fn short_function_and_line(&self) -> String {
        let function = self.short_function();
        let Some(place) = self.place() else { return function.to_string() };
        format!("{function} ({})", Label::from(place.raw().rsplit('/').next().unwrap_or_default()))
    }

    /// As `/src/rover/map.c:41`.
    pub fn place(&self) -> Option<Label> {
        let (file, line) = (self.frame?.file.as_ref()?.raw(), self.frame?.line);
        Some(line.map_or_else(|| file.into(), |line| format!("{file}:{line}").as_str().into()))
    }

    /// As `rover/map.c:41`, or else the module's name.
    pub fn short_place(&self) -> Label {
        let Some(place) = self.place() else { return self.module.file_name().into() };
        place.raw()[place.raw().rmatch_indices('/').nth(1).map_or(0, |(at, _)| at + 1)..].into()
    }

    pub(super) fn name(&self) -> &str {
        self.frame.map_or("", |frame| frame.function.raw().trim_start_matches('<'))
    }

    pub(super) fn is_in(&self, folders: &[&str]) -> bool {
        let file = self.frame.and_then(|frame| frame.file.as_ref());
        file.is_some_and(|file| folders.iter().any(|folder| file.raw().contains(folder)))
    }

    /// Whether it is in the standard library of Rust or C++.
    pub fn is_standard(&self) -> bool {
        // In `<T as alloc::Trait>::method` it is the trait that tells.
        let name = match self.name().split_once(" as ") {
            Some((own_type, rest)) if !own_type.contains("::") => rest.to_owned(),
            _ => without_signature(self.name()),
        };
        STANDARD_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || self.is_in(&STANDARD_FILES)
    }

    /// Whether it is in a standard library, the C library, an interpreter or the probe.
    pub fn is_system(&self) -> bool {
        let is_probe =
            self.name().starts_with("profmon_probe::") || self.is_in(&["profmon-probe-"]);
        self.is_standard()
            || is_probe
            || self.library() == Some(Library::Standard)
            || self.module.function.is_none()
                && SYSTEM_MODULES.iter().any(|it| self.module.file_name().starts_with(it))
    }

    /// Whether it is in a package that the program depends on.
    pub fn is_dependency(&self) -> bool {
        self.is_in(&["/.cargo/registry/"]) || self.library() == Some(Library::Dependency)
    }

    /// None unless it is a function of a runtime that says what its thread is doing.
    pub fn purpose(&self) -> Option<Purpose> {
        purpose_of(self.name()).filter(|_| self.library() == Some(Library::Standard))
    }

    /// None unless it is in a runtime, in its standard library or in a package for it.
    pub fn library(&self) -> Option<Library> {
        let source = self.frame.and_then(|frame| frame.file.as_ref());
        library_of(self.module, source.map_or("", Label::raw))
    }

    pub fn starts_a_thread(&self) -> bool {
        let starts = ["std::rt::lang_start", "__libc_start", "start_thread"];
        starts.iter().any(|start| self.name().starts_with(start))
    }

    /// As `xmalloc` or `PyMem_RawRealloc`.
    fn only_passes_on(&self) -> bool {
        let name = self.name().split('(').next().unwrap_or_default().to_ascii_lowercase();
        ["malloc", "calloc", "realloc", "strdup"].iter().any(|end| name.ends_with(end))
    }
}

/// glibc's debug information has its internal names, such as `__GI___poll` and `__libc_write`.
fn public_name(function: &str) -> &str {
    let name = function.strip_prefix("__GI_").unwrap_or(function);
    let prefixes = ["__libc_", "___", "__"];
    prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
}

/// Leaves out a C++ function's result, template arguments and parameters.
fn without_signature(function: &str) -> String {
    let is_cpp = function.ends_with(')') || function.ends_with(") const");
    if !is_cpp || function.contains("operator") {
        return function.to_owned();
    }
    let (mut name, mut depth) = (String::new(), 0_usize);
    for character in
        function.replace("(anonymous namespace)::", "").replace("[abi:cxx11]", "").chars()
    {
        match (character, depth) {
            ('(', 0) => break,
            (' ', 0) => name.clear(),
            ('<', _) => depth += 1,
            ('>', 1..) => depth -= 1,
            (_, 0) => name.push(character),
            _ => {}
        }
    }
    if name.is_empty() { function.to_owned() } else { name }
}

fn steps_at(table: &Stacks, address: Address) -> impl Iterator<Item = Step<'_>> {
    let frames = table.frames.get(&address).map_or(&[][..], |frames| frames);
    let module = table.modules.get(&address.module);
    (0..frames.len().max(1)).filter_map(move |index| {
        let (frame, is_inlined) = (frames.get(index), index + 1 < frames.len());
        Some(Step {
            address,
            module: module?,
            frame,
            is_inlined,
            is_awaited: table.is_awaited(address),
        })
    })
}

/// Innermost first. An id that the table lacks gives no steps.
pub(super) fn steps(table: &Stacks, id: StackId) -> Vec<Step<'_>> {
    let addresses = table.stacks.get(&id).map_or(&[][..], |stack| &stack.addresses);
    addresses.iter().flat_map(|&address| steps_at(table, address)).collect()
}

/// The steps that tell one site from another: the program's own, if it has any.
pub fn telling<'a>(steps: &[Step<'a>]) -> Vec<Step<'a>> {
    let below_main = steps.iter().take_while(|step| !step.starts_a_thread());
    let own = below_main.filter(|step| !step.is_standard());
    let mut own: Vec<Step<'_>> = own.skip_while(|step| step.only_passes_on()).copied().collect();
    own.dedup_by_key(|step| step.function());
    if own.is_empty() { steps.to_vec() } else { own }
}

#[cfg(test)]
mod tests {
    use super::*;
    use profmon_update::Stack;

    #[test]
    fn what_tells_is_the_programs_own_code_by_its_short_names() {
        let frames = [
            "xmalloc",
            "void std::vector<rover::Tile, std::allocator<rover::Tile> >::grow<int>(int&&)",
            "<T as alloc::string::ToString>::to_string",
            "<rover::Map as core::clone::Clone>::clone",
            "std::vector<int> rover::(anonymous namespace)::load[abi:cxx11]<std::pair<int, int> >(int) const",
            "every<rover::main::{closure_env#0}>",
            "main",
            "main",
            "__libc_start_main",
            "_start",
        ];
        let frames = frames.map(|name| Frame { function: name.into(), file: None, line: None });
        let address = Address { module: 1, offset: 2 };
        let table = Stacks {
            modules: [(1, Module::default())].into(),
            frames: [(address, frames.into())].into(),
            stacks: [(3, Stack { addresses: [address].into(), is_cut: false })].into(),
            awaited: None,
        };
        let steps = steps(&table, 3);
        assert_eq!(steps[0].function().raw(), "xmalloc");
        let names: Vec<_> =
            telling(&steps).iter().map(|it| it.short_function().to_string()).collect();
        let clone = "<rover::Map as core::clone::Clone>::clone";
        assert_eq!(names, [clone, "rover::load", "every", "main"]);
    }
}
