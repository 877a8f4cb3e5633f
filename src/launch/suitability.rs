//! Tells beforehand that the loader would not preload anything into a program.

use anyhow::{Result, ensure};
use elf::ElfStream;
use elf::abi::{DT_NEEDED, DT_SONAME, PT_INTERP};
use elf::endian::AnyEndian;
use rustix::process::{getgid, getuid};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const INSTEAD: &str = "link the probe into it, or watch its memory with `profmon attach`";

fn read_elf(path: &Path) -> Option<ElfStream<AnyEndian, File>> {
    ElfStream::open_stream(File::open(path).ok()?).ok()
}

/// What a program needs so that it starts with a library preloaded.
#[derive(Default)]
pub struct Needs {
    /// That runtime refuses to start unless it is the first library, or is told not to check.
    pub address_sanitizer: bool,
}

/// The texts of the dynamic section's entries with this tag.
fn dynamic_names(elf: &mut ElfStream<AnyEndian, File>, tag: i64) -> Option<Vec<String>> {
    let entries = elf.dynamic().ok()??.iter().filter(|entry| entry.d_tag == tag);
    let offsets: Vec<_> = entries.map(|entry| entry.d_val() as usize).collect();
    let (_, texts) = elf.dynamic_symbol_table().ok()??;
    offsets.into_iter().map(|offset| Some(texts.get(offset).ok()?.to_owned())).collect()
}

pub fn check(path: &Path) -> Result<Needs> {
    let (name, about) = (path.display(), path.metadata()?);
    let changes_user = about.mode() & libc::S_ISUID != 0 && about.uid() != getuid().as_raw();
    let changes_group = about.mode() & libc::S_ISGID != 0 && about.gid() != getgid().as_raw();
    ensure!(
        !changes_user && !changes_group,
        "{name} is setuid or setgid, so the loader ignores LD_PRELOAD; run a copy without that bit"
    );
    // A script is left to its interpreter.
    let Some(mut elf) = read_elf(path) else { return Ok(Needs::default()) };
    let own = read_elf(Path::new("/proc/self/exe")).map_or(elf.ehdr, |own| own.ehdr);
    ensure!(
        (elf.ehdr.class, elf.ehdr.e_machine) == (own.class, own.e_machine),
        "{name} is built for another kind of processor than profmon's probe; {INSTEAD}"
    );
    let mut names = |tag| dynamic_names(&mut elf, tag).unwrap_or_default();
    // The loader has no interpreter either, but it is a shared library and so has a name.
    let (is_loader, libraries) = (!names(DT_SONAME).is_empty(), names(DT_NEEDED));
    ensure!(
        is_loader || elf.segments().iter().any(|segment| segment.p_type == PT_INTERP),
        "{name} is statically linked, so nothing can be preloaded into it; {INSTEAD}"
    );
    let is_musl = |library: &String| library.starts_with("libc.musl") || library == "libc.so";
    ensure!(
        cfg!(target_env = "musl") || !libraries.iter().any(is_musl),
        "{name} uses musl, whose loader cannot load profmon's probe for glibc; {INSTEAD}"
    );
    let is_sanitizer = |library: &String| library.contains("asan");
    Ok(Needs { address_sanitizer: libraries.iter().any(is_sanitizer) })
}
