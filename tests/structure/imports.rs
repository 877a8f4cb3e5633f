//! Works out which files of a crate import which, and finds the circles among them.

use crate::source_file::{Path, SourceFile};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// A crate's files, by the paths of their modules. The root's path is empty.
pub struct Crate(BTreeMap<Path, SourceFile>);

/// Pairs of an importing and an imported module.
pub type Imports = BTreeSet<(Path, Path)>;

/// The crates directly inside `folder`. Both are relative to the repository.
pub fn crates_in(folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(format!("{}/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let crates = entries.map(Result::unwrap).filter(|it| it.path().join("Cargo.toml").exists());
    crates.map(|it| format!("{folder}/{}", it.file_name().display())).collect()
}

impl Crate {
    /// `folder` is relative to the repository. Other crates inside it are left out.
    pub fn read(folder: &str) -> Self {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
        let entries = walkdir::WalkDir::new(&folder).min_depth(1).into_iter();
        let entries = entries.filter_entry(|it| !it.path().join("Cargo.toml").exists());
        let paths = entries.map(|it| it.unwrap().into_path());
        Self::of(paths.filter(|path| path.extension().is_some_and(|it| it == "rs")).map(|path| {
            let name = path.strip_prefix(&folder).unwrap().to_str().unwrap().to_owned();
            (name, std::fs::read_to_string(path).unwrap())
        }))
    }

    /// Takes the name and the text of each file.
    pub fn of(files: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let mut modules = BTreeMap::new();
        for (name, text) in files {
            let parts = name.as_ref().trim_end_matches(".rs").split('/');
            let mut module: Path = parts.map(str::to_owned).collect();
            module.pop_if(|last| ["mod", "lib"].contains(&&**last));
            if module != ["main"] && module.iter().all(|part| part != "tests") {
                modules.insert(module, SourceFile::parse(text.as_ref()));
            }
        }
        modules.entry(Path::new()).or_default();
        Self(modules)
    }

    pub fn imports(&self) -> Imports {
        let mut imports = Imports::new();
        for (module, file) in &self.0 {
            // A single word that is also the name of a module is a variable, or its declaration.
            let is_path = |path: &&Path| path.len() > 1 || !self.is_module(module, &path[0]);
            let paths = file.used.iter().filter(|path| !path.is_empty()).filter(is_path);
            let homes = paths.filter_map(|path| self.home_of(module, path));
            imports.extend(homes.filter(|home| home != module).map(|home| (module.clone(), home)));
        }
        imports
    }

    fn is_module(&self, parent: &Path, name: &str) -> bool {
        self.0.contains_key(&[parent, &[name.to_owned()][..]].concat())
    }

    /// The module that defines what `path` names in `module`. `None` if it is another crate's.
    fn home_of(&self, module: &Path, path: &[String]) -> Option<Path> {
        let Some((name, rest)) = path.split_first() else { return Some(module.clone()) };
        let file = &self.0[module];
        let inside = |next: &Path| self.home_of(next, rest).or_else(|| Some(next.clone()));
        let child = [module, &[name.clone()][..]].concat();
        // `use demo::demo` gives a function the name of its module, and `use libc` names a crate.
        let imported = file.imported.get(name).filter(|target| rest.is_empty() && target.len() > 1);
        match &**name {
            "crate" => inside(&Path::new()),
            "self" => inside(module),
            "super" => inside(&module.split_last()?.1.to_vec()),
            _ if imported.is_none() && self.0.contains_key(&child) => inside(&child),
            _ => match file.imported.get(name) {
                Some(target) if target[0] == *name && !self.0.contains_key(&child) => None,
                Some(target) => self.home_of(module, &[target, rest].concat()),
                None if file.defined.contains(name) => Some(module.clone()),
                None => {
                    let globs = file.globs.iter().filter(|glob| glob[0] != *name);
                    let mut homes = globs.filter_map(|glob| self.home_of(module, glob));
                    homes.find(|home| self.0[home].defined.contains(name))
                }
            },
        }
    }
}

/// Returns the circles among files, and those among the files and folders that share a folder.
pub fn circles(imports: &Imports) -> BTreeSet<String> {
    let between_siblings = |(from, to): &(Path, Path)| {
        let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
        Some((from.get(..=shared)?.to_vec(), to.get(..=shared)?.to_vec()))
    };
    let siblings = imports.iter().filter_map(between_siblings).collect();
    let mut circles = BTreeSet::new();
    for imports in [imports, &siblings] {
        for mut circle in imports.iter().filter_map(|(from, _)| shortest_circle(from, imports)) {
            let first = (0..circle.len()).min_by_key(|&at| circle[at]).unwrap();
            circle.rotate_left(first);
            let names = circle.iter().chain(&circle[..1]).map(|module| module.join("::"));
            circles.insert(names.collect::<Vec<_>>().join(" -> "));
        }
    }
    circles
}

fn shortest_circle<'a>(start: &'a Path, imports: &'a Imports) -> Option<Vec<&'a Path>> {
    let (mut ways, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(way) = ways.pop_front() {
        let last = way[way.len() - 1];
        let from_last = imports.range((last.clone(), Path::new())..);
        for (_, next) in from_last.take_while(|(from, _)| from == last) {
            if next == start {
                return Some(way);
            }
            if seen.insert(next) {
                ways.push_back([&way[..], &[next]].concat());
            }
        }
    }
    None
}
