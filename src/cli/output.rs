//! `-o FILE`, or else stdout.

use crate::recording::starts_like_a_recording;
use crate::source::is_segment;
use anyhow::{Context, Result, anyhow, ensure};
use clap::builder::{PathBufValueParser, TypedValueParser};
use rustix::fs::{Access, AtFlags, CWD};
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

#[derive(Default, clap::Args)]
pub struct Output {
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(usable))]
    pub output: Option<PathBuf>,
}

impl Output {
    /// A reader that leaves early is no error. If `content` fails at its start, FILE is untouched.
    pub fn write(&self, content: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let sink = Sink { path: self.output.as_deref(), file: None, failure: None };
        let mut buffer = BufWriter::with_capacity(64 << 10, sink);
        let result = content(&mut buffer).and_then(|()| Ok(buffer.flush()?));
        let (sink, _unwritten) = buffer.into_parts();
        let name = self.output.as_deref().unwrap_or(Path::new("the output")).display();
        match sink.failure {
            Some(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            Some(error) => Err(error).with_context(|| format!("cannot write {name}")),
            None => result,
        }
    }

    pub fn print(&self, text: &str) -> Result<()> {
        self.write(|out| Ok(out.write_all(text.as_bytes())?))
    }
}

/// Opens at first use, and keeps its first error, which the writers of formats would wrap.
struct Sink<'a> {
    path: Option<&'a Path>,
    file: Option<Box<dyn Write>>,
    failure: Option<io::Error>,
}

impl Sink<'_> {
    fn attempt(&mut self, action: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let open = || match self.path {
            Some(path) => File::create(path).map(|file| Box::new(file) as Box<dyn Write>),
            None => Ok(Box::new(io::stdout().lock()) as Box<dyn Write>),
        };
        let file = self.file.take().map_or_else(open, Ok);
        let result = file.and_then(|file| action(self.file.insert(file)));
        result.map_err(|error| self.failure.get_or_insert(error).kind().into())
    }
}

impl Write for Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|file| file.write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(|file| file.flush())
    }
}

/// The file is opened only when there is something to write, which may be much later. So whatever
/// would keep it from being written is found now.
fn usable(path: PathBuf) -> Result<PathBuf> {
    refuse_data(&path)?;
    let name = path.display();
    let is_folder = path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
    ensure!(!is_folder, "{name} is a folder; give the name of a file");
    let may_write =
        |path: &Path| rustix::fs::accessat(CWD, path, Access::WRITE_OK, AtFlags::EACCESS);
    match may_write(&path) {
        Err(rustix::io::Errno::NOENT) => may_write(&path.with_file_name(".")),
        result => result,
    }
    .map_err(|errno| anyhow!("cannot write {name}: {errno}; choose another place"))?;
    Ok(path)
}

fn refuse_data(path: &Path) -> Result<()> {
    let (name, mut start) = (path.display(), Vec::new());
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(16).read_to_end(&mut start));
        ensure!(!is_segment(path), "{name} is a segment; choose another name for the output");
    }
    ensure!(
        !starts_like_a_recording(&start),
        "{name} is a recording; choose another name for the output"
    );
    Ok(())
}
