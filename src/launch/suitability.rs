//! Tells beforehand that the loader would not preload anything into a program.

use anyhow::{Result, ensure};
use elf::ElfStream;
use elf::abi::PT_INTERP;
use elf::endian::AnyEndian;
use rustix::process::{getgid, getuid};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const INSTEAD: &str = "link the probe into it, or watch its memory with `profmon attach`";

fn read_elf(path: &Path) -> Option<ElfStream<AnyEndian, File>> {
    ElfStream::open_stream(File::open(path).ok()?).ok()
}

pub fn check(path: &Path) -> Result<()> {
    let (name, about) = (path.display(), path.metadata()?);
    let changes_user = about.mode() & libc::S_ISUID != 0 && about.uid() != getuid().as_raw();
    let changes_group = about.mode() & libc::S_ISGID != 0 && about.gid() != getgid().as_raw();
    ensure!(
        !changes_user && !changes_group,
        "{name} is setuid or setgid, so the loader ignores LD_PRELOAD; run a copy without that bit"
    );
    // A script is left to its interpreter.
    let Some(elf) = read_elf(path) else { return Ok(()) };
    let own = read_elf(Path::new("/proc/self/exe")).map_or(elf.ehdr, |own| own.ehdr);
    ensure!(
        (elf.ehdr.class, elf.ehdr.e_machine) == (own.class, own.e_machine),
        "{name} is built for another kind of processor than profmon's probe; {INSTEAD}"
    );
    ensure!(
        elf.segments().iter().any(|segment| segment.p_type == PT_INTERP),
        "{name} is statically linked, so nothing can be preloaded into it; {INSTEAD}"
    );
    Ok(())
}
