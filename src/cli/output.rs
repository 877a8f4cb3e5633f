//! `-o FILE`, or else stdout.

use crate::recording::starts_like_a_recording;
use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Output {
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl Output {
    pub fn write(&self, content: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let sink: Box<dyn Write> = match &self.output {
            Some(path) => Box::new(create(path)?),
            None => Box::new(std::io::stdout().lock()),
        };
        let mut sink = BufWriter::new(sink);
        content(&mut sink)?;
        sink.flush().context("cannot write the output")
    }
}

fn create(path: &Path) -> Result<File> {
    let mut start = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(16).read_to_end(&mut start));
    }
    let name = path.display();
    ensure!(
        !starts_like_a_recording(&start),
        "{name} is a recording; choose another name for the output"
    );
    File::create(path).with_context(|| format!("cannot create {name}"))
}
