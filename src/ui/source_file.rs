//! Reads the lines around a place in the source, if its file is on this machine.
//!
//! The path comes from a target or a recording. So only a regular file with the ending of a source
//! file is read, and its lines are shown as text.

use profmon_model::Model;
use profmon_units::{Time, WallTime};
use profmon_update::label::Label;
use rustix::fs::{Mode, OFlags};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const LARGEST_FILE: u64 = 16 << 20;
const LINES_AROUND: usize = 40;
const LONGEST_LINE: usize = 300;
const ENDINGS: [&str; 22] = [
    "c", "h", "cc", "cpp", "cxx", "c++", "hh", "hpp", "hxx", "inl", "ipp", "tcc", "cu", "rs", "py",
    "js", "mjs", "cjs", "ts", "go", "zig", "f90",
];

pub struct Excerpt {
    /// As `src/map.c:41`.
    pub place: Label,
    pub line: usize,
    /// Each with its number.
    pub lines: Vec<(usize, Label)>,
    /// The file was written after the process began, so its lines may have moved.
    pub is_newer: bool,
}

fn read(path: &Path) -> Option<(String, WallTime)> {
    // Opening a FIFO or a device could block, or have an effect.
    path.is_file().then_some(())?;
    let file =
        rustix::fs::open(path, OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty());
    let (file, mut bytes) = (std::fs::File::from(file.ok()?), Vec::new());
    let about =
        file.metadata().ok().filter(|it| it.is_file() && (1..=LARGEST_FILE).contains(&it.len()))?;
    file.take(about.len()).read_to_end(&mut bytes).ok()?;
    Some((
        String::from_utf8_lossy(&bytes).into_owned(),
        WallTime(about.mtime().saturating_mul(1_000_000_000)),
    ))
}

/// A relative path could mean another project's file. It is taken only if its line holds `name`.
pub fn excerpt(place: &Label, name: Option<&Label>, model: &Model) -> Option<Excerpt> {
    let (file, line) = place.raw().rsplit_once(':')?;
    let (path, line) = (Path::new(file), line.parse::<usize>().ok()?);
    let ending = path.extension()?.to_str()?.to_ascii_lowercase();
    ENDINGS.contains(&&*ending).then_some(())?;
    let link = if path.is_absolute() { "root" } else { "cwd" };
    let of_target =
        model.is_running().then(|| format!("/proc/{}/{link}/{file}", model.process.pid));
    // The compiler's folder is not in a relative path, but the line tables of a stack may have it.
    let files = model
        .stacks
        .frames
        .values()
        .flat_map(|frames| frames.iter())
        .filter_map(|it| it.file.as_ref());
    let of_stacks =
        files.map(|it| Path::new(it.raw())).find(|it| path.is_relative() && it.ends_with(path));
    let nearby = [Some(path), of_stacks].into_iter().flatten().map(Path::to_owned);
    of_target.map(PathBuf::from).into_iter().chain(nearby).find_map(|candidate| {
        let (text, written) = read(&candidate)?;
        let own_line = text.lines().nth(line.checked_sub(1)?)?;
        (path.is_absolute() || own_line.contains(name?.raw())).then_some(())?;
        let near =
            (1..).zip(text.lines()).skip(line.saturating_sub(LINES_AROUND)).take(2 * LINES_AROUND);
        let shown =
            |text: &str| text.chars().take(LONGEST_LINE).collect::<String>().replace('\t', "    ");
        Some(Excerpt {
            place: place.clone(),
            line,
            lines: near.map(|(number, text)| (number, shown(text).as_str().into())).collect(),
            is_newer: written > model.clock.wall_time(Time::ZERO),
        })
    })
}
