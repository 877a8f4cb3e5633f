//! Finds the file that has a module's symbols. A file of another build is never taken.

use crate::modules::{ElfFile, MemoryMap, Stamp};
use anyhow::{Result, ensure};
use profmon_proc::living_id;
use profmon_update::Module;
use rustix::fs::{Mode, OFlags, ResolveFlags};
use std::collections::HashMap;
use std::ffi::CStr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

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
            let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
            let files = entries.filter_map(|entry| SymbolFile::at(entry.path()));
            found.extend(files.filter(|file| !file.build_id.is_empty()));
            ensure!(
                found.len() > before,
                "--symbols {name}: no program, library or debug file there has a build id; \
                 link with -Wl,--build-id"
            );
        }
        // A stripped program and its debug file share an id. The one with more detail comes last, and wins.
        found.sort_by_key(|file| (file.has_lines, file.has_symbols));
        let _ = GIVEN.set(found.into_iter().map(|file| (file.build_id, file.path)).collect());
        Ok(())
    }
}

pub fn is_given(module: &Module) -> bool {
    GIVEN.get().is_some_and(|given| given.contains_key(&module.build_id))
}

/// An ELF file that may have a module's symbols, and what its headers say.
pub struct SymbolFile {
    pub path: PathBuf,
    pub stamp: Stamp,
    pub build_id: Vec<u8>,
    has_loaded_build_id: bool,
    pub has_lines: bool,
    /// Whether it names the functions that the module does not export.
    pub has_symbols: bool,
    /// The name of the debug file that `objcopy --add-gnu-debuglink` has noted in a stripped file, and
    /// the bytes that end with its checksum.
    debug_link: Option<(String, Vec<u8>)>,
    /// The path and the build id of the file to which `dwz` has moved what several debug files share.
    pub alternate_link: Option<(String, Vec<u8>)>,
    pub alternate: Option<Box<Self>>,
    /// Keeps a path in `/proc/self/fd` valid.
    _descriptor: Option<OwnedFd>,
}

impl SymbolFile {
    pub fn at(path: impl Into<PathBuf>) -> Option<Self> {
        let path = path.into();
        Some(Self::of(&mut ElfFile::open(&path)?, path))
    }

    fn of(elf: &mut ElfFile, path: PathBuf) -> Self {
        let mut link = |section| {
            let (bytes, _) = elf.section(section)?;
            let path = CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok()?;
            Some((path.to_owned(), bytes[path.len() + 1..].to_vec()))
        };
        let (debug_link, alternate_link) = (link(".gnu_debuglink"), link(".gnu_debugaltlink"));
        Self {
            path,
            stamp: elf.stamp,
            has_loaded_build_id: !elf.loaded_build_id().is_empty(),
            has_lines: elf.has_section(".debug_line"),
            has_symbols: [".symtab", ".gnu_debugdata"].iter().any(|it| elf.has_section(it)),
            build_id: elf.build_id(),
            debug_link: debug_link.filter(|(name, _)| !name.contains('/')),
            alternate_link,
            alternate: None,
            _descriptor: None,
        }
    }

    fn through(descriptor: OwnedFd) -> Option<Self> {
        let file = Self::at(format!("/proc/self/fd/{}", descriptor.as_raw_fd()))?;
        Some(Self { _descriptor: Some(descriptor), ..file })
    }

    /// Resolves `path` as the process would, so that absolute symlinks stay inside its container.
    fn seen_by(pid: u32, path: &str) -> Option<Self> {
        let (root, flags) =
            (format!("/proc/{}/root", living_id(pid)), OFlags::PATH | OFlags::CLOEXEC);
        let opened = rustix::fs::open(&root, flags, Mode::empty()).and_then(|root| {
            rustix::fs::openat2(root, path, flags, Mode::empty(), ResolveFlags::IN_ROOT)
        });
        // Linux has `openat2` from version 5.6.
        opened.map_or_else(|_| Self::at(root + path), Self::through)
    }

    fn checksum(&self) -> Option<[u8; 4]> {
        let mut reader = flate2::CrcReader::new(std::fs::File::open(&self.path).ok()?);
        std::io::copy(&mut reader, &mut std::io::sink()).ok()?;
        Some(reader.crc().sum().to_ne_bytes())
    }

    /// Finds the file that `alternate_link` names.
    pub fn find_alternate(&self, pid: Option<u32>) -> Option<Self> {
        let (link, build_id) = self.alternate_link.as_ref()?;
        let path = self
            .path
            .canonicalize()
            .unwrap_or_default()
            .parent()
            .unwrap_or(Path::new("/"))
            .join(link);
        with_build_id(build_id, &[path.to_str()?.to_owned()], pid).next()
    }
}

pub fn hex(build_id: &[u8]) -> String {
    Module { build_id: build_id.to_vec(), ..Module::default() }.build_id_text()
}

/// The files with this build id: from `--symbols`, from a debug package, and at these paths.
fn with_build_id(
    build_id: &[u8],
    paths: &[String],
    pid: Option<u32>,
) -> impl Iterator<Item = SymbolFile> {
    let packaged = hex(build_id)
        .split_at_checked(2)
        .map(|(first, rest)| format!("/usr/lib/debug/.build-id/{first}/{rest}.debug"));
    let in_both_roots = packaged.into_iter().chain(paths.iter().cloned()).flat_map(move |path| {
        let in_container = pid.into_iter().filter_map({
            let path = path.clone();
            move |pid| SymbolFile::seen_by(pid, &path)
        });
        SymbolFile::at(path).into_iter().chain(in_container)
    });
    let given = GIVEN.get().and_then(|given| SymbolFile::at(given.get(build_id)?));
    given.into_iter().chain(in_both_roots).filter(move |file| file.build_id == build_id)
}

/// Prefers the file that a debug link names, in the places where gdb looks for it.
pub fn find(module: &Module, pid: Option<u32>) -> Option<SymbolFile> {
    let mapped = || SymbolFile::through(MemoryMap::read(pid?).find(module)?.file.into());
    let file = find_by_name(module, pid).or_else(mapped)?;
    let linked = || {
        let ((name, checksum), folder) =
            (file.debug_link.as_ref()?, module.path.raw().rsplit_once('/')?.0);
        let paths = [
            format!("{folder}/{name}"),
            format!("{folder}/.debug/{name}"),
            format!("/usr/lib/debug{folder}/{name}"),
        ];
        with_build_id(&file.build_id, &paths, pid).filter(|it| it.has_lines || it.has_symbols).find(
            |it| {
                !it.build_id.is_empty() || it.checksum().is_some_and(|sum| checksum.ends_with(&sum))
            },
        )
    };
    Some(linked().unwrap_or(file))
}

/// Without a build id, only a file that has not changed since it was loaded can be the module's.
fn find_by_name(module: &Module, pid: Option<u32>) -> Option<SymbolFile> {
    let path = module.path.raw();
    if !module.build_id.is_empty() {
        return with_build_id(&module.build_id, &[path.to_owned()], pid).next();
    }
    let living = pid.filter(|pid| Path::new(&format!("/proc/{}/root", living_id(*pid))).exists());
    let file = living.map_or_else(|| SymbolFile::at(path), |pid| SymbolFile::seen_by(pid, path));
    file.filter(|file| !file.has_loaded_build_id && file.stamp.changed_ns <= module.loaded_ns)
}
