//! Holds the code to the layers in `docs/architecture.md`, and keeps it free of import circles.

mod imports;
mod purity;
mod source_file;

use imports::{Crate, Imports, circles, crates_in};

const ARCHITECTURE: &str = include_str!("../../docs/architecture.md");

/// Checks the modules inside `parent` against the table of `page` that starts with `heading`.
fn breaches(imports: &Imports, parent: &[&str], page: &str, heading: &str) -> Vec<String> {
    let rows = page.split_once(heading).unwrap().1.lines().skip(2);
    let rows: Vec<&str> = rows.map_while(|row| row.split('|').nth(1)).collect();
    let row_of = |module: &str| {
        let names = ["", "/", ".rs"].map(|end| format!("`{module}{end}`"));
        let row = rows.iter().position(|row| names.iter().any(|name| row.contains(name)));
        row.unwrap_or_else(|| panic!("the table in docs/architecture.md lacks `{module}`"))
    };
    let layer_of = |module: &[String]| {
        let (above, below) = module.split_at_checked(parent.len())?;
        below.first().filter(|_| above == parent).cloned()
    };
    let is_breach = |(from, to): &&(Vec<_>, Vec<_>)| match (layer_of(from), layer_of(to)) {
        (Some(from), Some(to)) => from != to && row_of(&to) >= row_of(&from),
        _ => false,
    };
    let breaches = imports.iter().filter(is_breach);
    breaches.map(|(from, to)| format!("{} imports {}", from.join("::"), to.join("::"))).collect()
}

#[test]
fn a_module_imports_only_those_above_it_in_the_map_of_the_architecture() {
    let monitor = breaches(&Crate::read("src").imports(), &[], ARCHITECTURE, "| Modules |");
    let probe = breaches(&Crate::read("probe/src").imports(), &["live"], ARCHITECTURE, "| Part |");
    let observer = breaches(&Crate::read("src/observer").imports(), &[], ARCHITECTURE, "| Stage |");
    assert!(
        [&monitor, &probe, &observer].iter().all(|it| it.is_empty()),
        "{monitor:#?} {probe:#?} {observer:#?}"
    );
}

#[test]
fn a_crate_depends_only_on_those_above_it_in_the_map_of_the_architecture() {
    let mut imports = Imports::new();
    for folder in crates_in("src") {
        let manifest = format!("{}/{folder}/Cargo.toml", env!("CARGO_MANIFEST_DIR"));
        let manifest = std::fs::read_to_string(manifest).unwrap();
        let used = manifest.lines().filter_map(|it| it.strip_prefix("profmon-")?.split_once('.'));
        let used = used.map(|(name, _)| name).filter(|name| *name != "probe");
        let own = folder.trim_start_matches("src/");
        imports.extend(used.map(|name| (vec![own.to_owned()], vec![name.to_owned()])));
    }
    assert!(imports.contains(&(vec!["observer".into()], vec!["stacks".into()])));
    assert_eq!(breaches(&imports, &[], ARCHITECTURE, "| Crates |"), [""; 0]);
}

#[test]
fn no_files_or_folders_import_each_other_in_a_circle() {
    let mut found = Vec::new();
    let inner = crates_in("src");
    let others = ["src", "probe/src", "tests/end_to_end", "benches/src"];
    for folder in inner.iter().map(String::as_str).chain(others) {
        let imports = Crate::read(folder).imports();
        assert!(!imports.is_empty(), "{folder}");
        found.extend(circles(&imports).iter().map(|circle| format!("{folder}: {circle}")));
    }
    assert!(found.is_empty(), "move what they share into a file of its own: {found:#?}");
}

fn circles_in(files: &[(&str, &str)]) -> Vec<String> {
    circles(&Crate::of(files.iter().copied()).imports()).into_iter().collect()
}

#[test]
fn a_circle_is_found_however_the_import_is_written() {
    for import in [
        "use super::a::A;",
        "use crate::ui::{a::{self, A as Other}, b};",
        "use super::A;",
        "use super::a::*;",
        "fn f() { use crate::ui::a; }",
        "fn f() { println!(\"{}\", crate::ui::A::NAME) }",
        "fn f() { 0..super::A::END }",
        "pub(crate) use super::a::A; fn f(_: A) {}",
    ] {
        let folder = ("ui/mod.rs", "mod a; mod b; pub use a::*;");
        let files = [folder, ("ui/a.rs", "use super::b::f; pub struct A;"), ("ui/b.rs", import)];
        assert_eq!(circles_in(&files), ["ui::a -> ui::b -> ui::a"], "{import}");
    }
}

#[test]
fn a_circle_is_found_between_folders_and_between_a_module_and_its_child() {
    let (x, y) = (("a/x.rs", "use crate::b::x::B;"), ("b/y.rs", "use crate::a::y::A;"));
    let empty = ["a/mod.rs", "a/y.rs", "b/mod.rs", "b/x.rs"].map(|name| (name, ""));
    assert_eq!(circles_in(&[&empty[..], &[x, y]].concat()), ["a -> b -> a"]);
    let parent = ("a/mod.rs", "mod x; pub use x::X; pub struct A(X);");
    assert_eq!(circles_in(&[parent, ("a/x.rs", "use super::A;")]), ["a -> a::x -> a"]);
}

#[test]
fn passing_a_name_on_a_unit_test_and_a_comment_make_no_circle() {
    let parent =
        "mod x; pub(super) use x::X; /** [`x::X`] */ struct A; mod tests { use super::X; }";
    assert!(circles_in(&[("a/mod.rs", parent), ("a/x.rs", "use super::A;")]).is_empty());
}

#[test]
fn an_import_from_the_same_or_a_lower_row_is_a_breach() {
    let page = "| Part | Job |\n|---|---|\n| `a`, `b` | |\n| `c` | |\n";
    let files = [("a.rs", "use crate::{b::B, c::C};"), ("b.rs", ""), ("c.rs", "use crate::b::B;")];
    let found = breaches(&Crate::of(files).imports(), &[], page, "| Part |");
    assert_eq!(found, ["a imports b", "a imports c"]);
}

#[test]
fn only_a_runtimes_own_folder_and_the_list_of_runtimes_name_it() {
    let source = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let paths = walkdir::WalkDir::new(&source).into_iter().map(|it| it.unwrap().into_path());
    let mut found = Vec::new();
    for path in paths.filter(|path| path.extension().is_some_and(|it| it == "rs")) {
        let name = path.strip_prefix(&source).unwrap().to_str().unwrap();
        let text = std::fs::read_to_string(&path).unwrap().to_lowercase();
        // Comments, unit tests and the examples in `--help` may speak of any program.
        let code = text.split("#[cfg(test)]").next().unwrap().lines().map(str::trim);
        let code = code.filter(|line| !line.starts_with("//") && !line.contains("examples:"));
        let folders = ["python", "golang", "hotspot", "v8"];
        let named = |line: &str| {
            let words: Vec<&str> = line.split(|it: char| !it.is_alphanumeric()).collect();
            let is_foreign =
                |folder: &&&str| !name.starts_with(&format!("stacks/runtimes/{folder}/"));
            folders
                .iter()
                .filter(is_foreign)
                .filter(|it| words.iter().any(|word| word.starts_with(**it)))
                .count()
        };
        found.extend(code.flat_map(|line| vec![name.to_owned(); named(line)]));
    }
    // One line declares the folder, and one puts the runtime on the list.
    assert_eq!(found, ["stacks/runtimes/mod.rs"; 8]);
}
