//! Writes all that the diagnosis is given into a file, and plays such a file through a new diagnosis.
//!
//! A capture is a tool for development, and not a released format. It is JSON, one step on each line,
//! compressed with zstd. It holds frames and their names, and never the bytes of a stack.

use super::diagnosis::{Diagnosis, Occasion, Settings};
use super::events::{Death, Event, FIRST_ID, ThreadEvent};
use anyhow::{Context, Result};
use profmon_stacks::Namer;
use profmon_units::BootTime;
use profmon_update::stored;
use profmon_update::{Changes, Stack, StackTable, Update};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// It names a folder, in which each observed process gets the file `PID.capture`.
const VARIABLE: &str = "PROFMON_CAPTURE";

/// One call of the diagnosis.
#[derive(Serialize, Deserialize)]
pub enum Step {
    Start(Settings),
    Events(BootTime, Vec<Event>),
    Wishes(BootTime, Occasion),
    /// An update before the diagnosis has added to it, as a recording stores it, and whether it is the last.
    Update(Vec<u8>, bool),
}

pub struct Capture {
    file: zstd::stream::AutoFinishEncoder<'static, File>,
    pid: u32,
    /// Every stack is named, since a changed diagnosis may show one that this diagnosis leaves out.
    stacks: StackTable,
    namer: Namer,
}

impl Capture {
    /// None unless the environment asks for captures.
    pub fn if_wanted(settings: &Settings) -> Option<Result<Self>> {
        let path =
            Path::new(&std::env::var_os(VARIABLE)?).join(format!("{}.capture", settings.pid));
        let create = || {
            let file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
            let (file, stacks) =
                (zstd::Encoder::new(file, 3)?.auto_finish(), StackTable::starting_at(FIRST_ID));
            let mut capture = Self { file, pid: settings.pid, stacks, namer: Namer::default() };
            capture.write(&Step::Start(settings.clone()))?;
            anyhow::Ok(capture)
        };
        Some(create().with_context(|| format!("{VARIABLE}: cannot write {}", path.display())))
    }

    pub fn write(&mut self, step: &Step) -> Result<()> {
        for event in if let Step::Events(_, events) = step { &events[..] } else { &[] } {
            let stacks: [Option<&Stack>; 2] = match event {
                Event::Thread(
                    _,
                    _,
                    ThreadEvent::Blocked(blocked) | ThreadEvent::Waited(_, blocked),
                ) => [blocked.stack.as_ref(), blocked.variable.as_ref()],
                Event::Thread(_, _, ThreadEvent::Sampled(sample)) => [Some(&sample.stack), None],
                Event::Death(_, Death::Fault(fault)) => [Some(&fault.stack), None],
                Event::Module(module) => {
                    self.stacks.module(module.clone());
                    continue;
                }
                _ => continue,
            };
            stacks.into_iter().flatten().for_each(|stack| _ = self.stacks.stack(stack.clone()));
        }
        Ok(self.file.write_all((serde_json::to_string(step)? + "\n").as_bytes())?)
    }

    pub fn write_update(&mut self, update: &Update, is_last: bool) -> Result<()> {
        let (mut copy, mut named) = (update.clone(), self.stacks.take_new());
        named.extend(&update.stacks);
        self.namer.name(&mut named, Some(self.pid), is_last);
        copy.stacks.frames.extend(named.frames);
        self.write(&Step::Update(stored::encode(&[copy]), is_last))?;
        Ok(self.file.flush()?)
    }
}

/// The steps of a capture.
pub fn read_capture(path: &Path) -> Result<Vec<Step>> {
    let read = || {
        let text = BufReader::new(zstd::Decoder::new(File::open(path)?)?);
        let lines = std::io::BufRead::lines(text).map_while(Result::ok);
        lines.map(|line| Ok(serde_json::from_str(&line)?)).collect::<Result<_>>()
    };
    read().with_context(|| format!("cannot read the capture {}", path.display()))
}

/// The updates that a live monitor makes of these steps.
pub fn play(steps: Vec<Step>) -> Result<Vec<Update>> {
    let (mut diagnosis, mut changes, mut updates) =
        (Diagnosis::default(), Changes::default(), Vec::new());
    for step in steps {
        match step {
            Step::Start(settings) => diagnosis = Diagnosis::new(settings),
            Step::Events(now, events) => _ = diagnosis.absorb(events, now),
            Step::Wishes(now, occasion) => _ = diagnosis.wishes(now, occasion),
            Step::Update(bytes, is_last) => {
                let mut update = stored::decode(&bytes)?.pop().context("an update is damaged")?;
                diagnosis.add_to(&mut update, is_last);
                changes.keep_in(&mut update);
                updates.push(update);
            }
        }
    }
    Ok(updates)
}
