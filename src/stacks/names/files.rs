//! Finds the file that has a module's symbols. A file of another build is never taken.

use crate::update::Module;
use anyhow::{Result, ensure};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use std::collections::HashMap;
use std::ffi::CStr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The probe stores only this many bytes of a build id.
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
    /// Indexes the files in the folders. From then on they are used for every target.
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
        // A stripped program and its debug file share an id. The one with more detail comes last, and wins.
        found.sort_by_cached_key(|(_, path)| detail(path));
        let _ = GIVEN.set(found.into_iter().collect());
        Ok(())
    }
}

/// Returns whether the file has line numbers, and whether it has a symbol table.
fn detail(path: &Path) -> Option<[bool; 2]> {
    let file = std::fs::File::open(path).ok()?;
    let mut elf = elf::ElfStream::<elf::endian::AnyEndian, _>::open_stream(file).ok()?;
    Some([".debug_line", ".symtab"].map(|it| matches!(elf.section_header_by_name(it), Ok(Some(_)))))
}

/// Returns `None` unless `path` is an ELF file. The id is empty if the file has none.
pub fn build_id(path: &Path) -> Option<Vec<u8>> {
    let _mappings = super::mapped_pages::may_unmap();
    // The target chooses the path, and opening a FIFO or a device could block.
    let id = path.is_file().then(|| blazesym::helper::read_elf_build_id(&path).ok())??;
    Some(id.unwrap_or_default().iter().copied().take(BUILD_ID_BYTES).collect())
}

pub fn given_for(module: &Module) -> Option<&'static PathBuf> {
    GIVEN.get()?.get(&module.build_id)
}

/// A file that may have a module's symbols.
pub struct SymbolFile {
    pub path: PathBuf,
    /// Keeps a path in `/proc/self/fd` valid.
    _descriptor: Option<OwnedFd>,
}

impl SymbolFile {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), _descriptor: None }
    }

    /// Resolves `path` as the process would, so that absolute symlinks stay inside its container.
    fn seen_by(pid: u32, path: &str) -> Self {
        let (root, flags) = (format!("/proc/{pid}/root"), OFlags::PATH | OFlags::CLOEXEC);
        let opened = rustix::fs::open(&root, flags, Mode::empty()).and_then(|root| {
            rustix::fs::openat2(root, path, flags, Mode::empty(), ResolveFlags::IN_ROOT)
        });
        match opened {
            Ok(descriptor) => Self {
                path: format!("/proc/self/fd/{}", descriptor.as_raw_fd()).into(),
                _descriptor: Some(descriptor),
            },
            // Linux has `openat2` from version 5.6.
            Err(_) => Self::at(root + path),
        }
    }
}

/// Whether another file could say more about the module than this one.
pub fn lacks_lines(file: &SymbolFile) -> bool {
    detail(&file.path).is_none_or(|[has_lines, _]| !has_lines)
}

/// The name of the debug file that `objcopy --add-gnu-debuglink` has noted in a stripped file.
fn debug_link(path: &Path) -> Option<String> {
    let file = std::fs::File::open(path).ok()?;
    let mut elf = elf::ElfStream::<elf::endian::AnyEndian, _>::open_stream(file).ok()?;
    let section =
        *elf.section_header_by_name(".gnu_debuglink").ok()?.filter(|it| it.sh_size < 4096)?;
    let name =
        CStr::from_bytes_until_nul(elf.section_data(&section).ok()?.0).ok()?.to_str().ok()?;
    Some(name.to_owned()).filter(|name| !name.contains('/'))
}

/// Prefers the file that a debug link names, in the places where gdb looks for it.
pub fn find(module: &Module, pid: Option<u32>) -> Option<SymbolFile> {
    let file = find_by_build_id(module, pid)?;
    let linked = || {
        // Without a build id, blazesym follows the link itself and compares a checksum.
        let name = debug_link(&file.path).filter(|_| !module.build_id.is_empty())?;
        let folder = module.path.raw().rsplit_once('/')?.0;
        let paths = [
            format!("{folder}/{name}"),
            format!("{folder}/.debug/{name}"),
            format!("/usr/lib/debug{folder}/{name}"),
        ];
        let in_container = paths.iter().filter_map(|path| Some(SymbolFile::seen_by(pid?, path)));
        paths.iter().map(SymbolFile::at).chain(in_container).find(|it| {
            build_id(&it.path).is_some_and(|id| id == module.build_id) && !lacks_lines(it)
        })
    };
    Some(linked().unwrap_or(file))
}

fn find_by_build_id(module: &Module, pid: Option<u32>) -> Option<SymbolFile> {
    let (path, id) = (module.path.raw(), module.build_id_text());
    let here = |path: &str| Some(SymbolFile::at(path));
    let in_container = |path: &str| Some(SymbolFile::seen_by(pid?, path));
    let candidates = if let Some((first, rest)) = id.split_at_checked(2) {
        let packaged = format!("/usr/lib/debug/.build-id/{first}/{rest}.debug");
        // This link stays readable when the program is rebuilt while it runs.
        let running = pid.and_then(|pid| here(&format!("/proc/{pid}/exe")));
        vec![here(&packaged), in_container(&packaged), here(path), in_container(path), running]
    } else {
        vec![in_container(path), here(path)]
    };
    let mut candidates =
        given_for(module).map(SymbolFile::at).into_iter().chain(candidates.into_iter().flatten());
    candidates.find(|file| build_id(&file.path).is_some_and(|id| id == module.build_id))
}
