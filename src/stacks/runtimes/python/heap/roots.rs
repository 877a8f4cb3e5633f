//! The variables of a process: attributes of modules and classes, and locals of running functions.

use super::containers::{Containers, is_identifier};
use super::offsets::{CELL_VALUE, DICT_KEYS, MODULE_DICT, Offsets, TYPE_DICT};
use super::types::{Shape, Types};
use crate::runtimes::heap::{Roots, Variable};
use crate::runtimes::python::binary::Binary;
use crate::runtimes::python::layout::{OBJECT_LENGTH, OBJECT_TYPE, THREAD_NEXT};
use foldhash::{HashMap, HashSet};
use profmon_proc::ResidentMemory;
use profmon_update::label::Label;

/// A shorter string is a constant, and gets no row of its own.
const SHORTEST_NOTABLE: u64 = 4096;
/// Damaged lists of interpreters, threads and frames end after this many steps in all.
const MOST_STEPS: usize = 1 << 16;
/// A running thread's frames are read this often, so that one reading reaches the outer ones.
const READINGS_OF_FRAMES: usize = 4;
const DEEPEST_FRAME: usize = 1024;
const LIBRARY_FOLDERS: [&str; 4] = ["/lib/python3", "/lib64/python3", "-packages/", "<frozen "];

/// A module's or a function's source.
#[derive(Clone)]
struct Source {
    place: Label,
    is_library: bool,
}

impl Source {
    fn of_file(path: &Label) -> Self {
        let mut parts = path.raw().rsplit('/');
        let place = match (parts.next().unwrap_or_default(), parts.next()) {
            (file @ "__init__.py", Some(package)) => format!("{package}/{file}").as_str().into(),
            (file, _) => file.into(),
        };
        Self { place, is_library: LIBRARY_FOLDERS.iter().any(|it| path.raw().contains(it)) }
    }
}

struct Finder<'a> {
    read: Containers<'a>,
    types: &'a mut Types,
    roots: Roots,
    /// By the names of modules.
    sources: HashMap<Label, Source>,
}

pub fn find(
    memory: &mut ResidentMemory,
    binary: &Binary,
    offsets: Offsets,
    types: &mut Types,
    modules: &[u64],
) -> Roots {
    let classes = types.classes.clone();
    let read = Containers { memory, binary, offsets };
    let mut finder = Finder { read, types, roots: Roots::default(), sources: HashMap::default() };
    for module in modules {
        finder.add_module(*module);
    }
    for class in classes {
        finder.add_class(class);
    }
    finder.add_threads();
    // The order picks one of several names for an object, and has to pick the same one each time.
    let rank = |it: &Variable| {
        let is_private = it.name.raw().starts_with('_');
        (it.is_in_library, it.is_local, is_private, it.place.clone(), it.name.clone())
    };
    finder.roots.variables.sort_by_cached_key(rank);
    finder.roots
}

impl Finder<'_> {
    fn add_module(&mut self, module: u64) -> Option<()> {
        let attributes = self.namespace(module, MODULE_DICT)?;
        let name = self.text_among(&attributes, "__name__")?;
        let source = match self.text_among(&attributes, "__file__") {
            Some(path) => Source::of_file(&path),
            None => Source { place: name.clone(), is_library: name.raw() != "__main__" },
        };
        for (name, value) in attributes {
            self.add(name, value, &source, false);
        }
        self.sources.insert(name, source);
        Some(())
    }

    fn add_class(&mut self, class: u64) -> Option<()> {
        let attributes = self.namespace(class, TYPE_DICT)?;
        let module = self.text_among(&attributes, "__module__").unwrap_or_default();
        let unknown = Source { place: module.clone(), is_library: true };
        let source = self.sources.get(&module).cloned().unwrap_or(unknown);
        let class_name = self.types.at(self.read.memory, class)?.name.clone();
        for (name, value) in attributes {
            self.add(format!("{class_name}.{}", name.raw()).as_str().into(), value, &source, false);
        }
        Some(())
    }

    fn namespace(&mut self, object: u64, dict_offset: u64) -> Option<Vec<(Label, u64)>> {
        self.roots.shared_by_all.push(object);
        let dict = self.read.memory.field(object, dict_offset)?;
        self.roots.shared_by_all.extend([dict, self.read.memory.field(dict, DICT_KEYS)?]);
        self.read.attributes(dict)
    }

    fn text_among(&mut self, attributes: &[(Label, u64)], name: &str) -> Option<Label> {
        self.read.string(attributes.iter().find(|it| it.0.raw() == name)?.1)
    }

    fn add_threads(&mut self) -> Option<()> {
        let (links, mut seen) = (self.read.binary.layout.links, HashSet::default());
        let mut is_new =
            |address: u64| address != 0 && seen.len() < MOST_STEPS && seen.insert(address);
        let mut interpreter =
            self.read.memory.field(self.read.binary.runtime, links.first_interpreter)?;
        while is_new(interpreter) {
            self.roots.shared_by_all.push(interpreter);
            let mut thread = self.read.memory.field(interpreter, links.first_thread)?;
            while is_new(thread) {
                self.roots.shared_by_all.push(thread);
                for _ in 0..READINGS_OF_FRAMES {
                    for frame in self.frames_of(thread) {
                        if is_new(frame) {
                            self.add_frame(frame);
                        }
                    }
                }
                thread = self.read.memory.field(thread, THREAD_NEXT)?;
            }
            interpreter = self.read.memory.field(interpreter, links.next_interpreter)?;
        }
        Some(())
    }

    /// Innermost first. The list ends early where a function has returned while it was read.
    fn frames_of(&mut self, thread: u64) -> Vec<u64> {
        let (layout, memory) = (&self.read.binary.layout, &mut *self.read.memory);
        memory.forget_all();
        let mut path = layout.thread.path_to_frame.iter();
        let innermost = path.try_fold(thread, |at, offset| memory.field(at, *offset));
        let all =
            std::iter::successors(innermost, |frame| memory.field(*frame, layout.frame.caller));
        all.take_while(|frame| *frame != 0).take(DEEPEST_FRAME).collect()
    }

    fn add_frame(&mut self, frame: u64) -> Option<()> {
        let (binary, offsets) = (self.read.binary, self.read.offsets);
        // From 3.14 on, the lowest bits of a frame's pointers are flags.
        let code = self.read.memory.field(frame, binary.layout.frame.code)? & !3;
        (self.read.memory.field(code, OBJECT_TYPE)? == binary.types.code).then_some(())?;
        // Up to 3.10 a frame is an object, and leads to its callers and all their locals.
        if self.types.of_object(self.read.memory, frame).is_some_and(|it| it.name == "frame") {
            self.roots.shared_by_all.push(frame);
        }
        let [function, path] = [binary.layout.code.name, binary.layout.code.file].map(|offset| {
            let string = self.read.memory.field(code, offset)?;
            self.read.string(string)
        });
        let (function, source, mut names) = (function?, Source::of_file(&path?), Vec::new());
        for offset in offsets.local_names {
            let tuple = self.read.memory.field(code, *offset)?;
            names.extend(self.read.tuple(tuple)?);
        }
        for (name, index) in names.into_iter().zip(0..) {
            let mut value = self.read.memory.field(frame, offsets.frame_locals + 8 * index)? & !3;
            if self.types.of_object(self.read.memory, value).is_some_and(|it| it.name == "cell") {
                value = self.read.memory.field(value, CELL_VALUE)?;
            }
            if let Some(name) = self.read.string(name).filter(is_identifier) {
                let name = format!("{} in {}", name.raw(), function.raw());
                self.add(name.as_str().into(), value, &source, true);
            }
        }
        Some(())
    }

    fn add(&mut self, name: Label, value: u64, source: &Source, is_local: bool) {
        let memory = &mut *self.read.memory;
        let Some(class) = self.types.of_object(memory, value) else { return };
        let mut field = |offset| memory.field(value, offset).unwrap_or(0);
        let is_code = match class.name.as_str() {
            "function" => self.read.offsets.function_state.iter().all(|at| field(*at) == 0),
            "str" | "bytes" => field(OBJECT_LENGTH) < SHORTEST_NOTABLE,
            "builtin_function_or_method" | "property" | "ModuleSpec" | "SourceFileLoader" => true,
            name => name.ends_with("_descriptor") || class.shape == Shape::Plain,
        };
        if is_code {
            self.roots.shared_by_all.push(value);
        } else {
            let (place, is_in_library) = (source.place.clone(), source.is_library);
            self.roots.variables.push(Variable { name, place, value, is_local, is_in_library });
        }
    }
}
