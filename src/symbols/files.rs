//! Finds the file that has a module's symbols. A file of another build is never taken.

use crate::update::Module;
use anyhow::{Result, ensure};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The probe keeps no more of one.
const BUILD_ID_BYTES: usize = 32;

/// What `--symbols` has found, by build id.
static GIVEN: OnceLock<HashMap<Vec<u8>, PathBuf>> = OnceLock::new();

#[derive(Clone, Debug, Default, clap::Args)]
pub struct SymbolFolders {
    /// Name call sites from the unstripped programs, libraries and debug files under DIR, which
    /// are matched by build id
    #[arg(long = "symbols", value_name = "DIR")]
    folders: Vec<PathBuf>,
}

impl SymbolFolders {
    /// From here on, their files are used for every target.
    pub fn search(&self) -> Result<()> {
        let mut found = Vec::new();
        for folder in &self.folders {
            let name = folder.display();
            ensure!(folder.exists(), "--symbols {name}: there is no such folder");
            let before = found.len();
            for entry in walkdir::WalkDir::new(folder).into_iter().flatten() {
                let id = build_id(entry.path()).filter(|id| !id.is_empty());
                found.extend(id.map(|id| (id, entry.into_path())));
            }
            ensure!(
                found.len() > before,
                "--symbols {name}: no program, library or debug file there has a build id; \
                 link with -Wl,--build-id"
            );
        }
        // A stripped program and its debug file share an id, and the later entry stays.
        found.sort_by_cached_key(|(_, path)| detail(path));
        let _ = GIVEN.set(found.into_iter().collect());
        Ok(())
    }
}

/// Whether the file has lines, and whether it has symbols.
fn detail(path: &Path) -> Option<[bool; 2]> {
    let file = std::fs::File::open(path).ok()?;
    let mut elf = elf::ElfStream::<elf::endian::AnyEndian, _>::open_stream(file).ok()?;
    Some([".debug_line", ".symtab"].map(|it| matches!(elf.section_header_by_name(it), Ok(Some(_)))))
}

/// None unless it is an ELF file, and empty if that has no id.
fn build_id(path: &Path) -> Option<Vec<u8>> {
    // The target chooses the path, and opening a FIFO or a device could block.
    let id = path.is_file().then(|| blazesym::helper::read_elf_build_id(&path).ok())??;
    Some(id.unwrap_or_default().iter().copied().take(BUILD_ID_BYTES).collect())
}

pub fn given_for(module: &Module) -> Option<&'static PathBuf> {
    GIVEN.get()?.get(&module.build_id)
}

pub fn find(module: &Module, pid: Option<u32>) -> Option<PathBuf> {
    let (path, id) = (module.path.raw(), module.build_id_text());
    let packaged = id
        .split_at_checked(2)
        .map(|(first, rest)| format!("/usr/lib/debug/.build-id/{first}/{rest}.debug"));
    let in_container = pid.map(|pid| format!("/proc/{pid}/root{path}"));
    // This one stays readable when the program is rebuilt while it runs.
    let running = pid.map(|pid| format!("/proc/{pid}/exe"));
    let places = if id.is_empty() {
        vec![in_container, Some(path.to_owned())]
    } else {
        vec![packaged, Some(path.to_owned()), in_container, running]
    };
    let places = places.into_iter().flatten().map(PathBuf::from);
    let is_it = |path: &PathBuf| build_id(path).is_some_and(|id| id == module.build_id);
    given_for(module).cloned().into_iter().chain(places).find(is_it)
}
