//! `-o FILE`, or else stdout.

use crate::recording::starts_like_a_recording;
use crate::source::is_segment;
use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

#[derive(Default, clap::Args)]
pub struct Output {
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl Output {
    /// A reader that leaves early is no error. If `content` fails at its start, FILE is untouched.
    pub fn write(&self, content: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        self.output.as_deref().map_or(Ok(()), refuse_data)?;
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
