//! Takes any bytes through the monitor's readers and all that follows them. An error is fine; a
//! panic or a hang is not. The property tests and the fuzz targets share this file.

use anyhow::Result;
use clap::ValueEnum;
use crossterm::event::KeyCode;
use profmon::check::{Outcome, parse_budgets};
use profmon::diff::Comparison;
use profmon::export::{Format, Weight};
use profmon::recording::{Direction, HEADER_BYTES, Header, Parsed};
use profmon::report::{Report, json};
use profmon::source::{ProcessReader, SegmentFile};
use profmon::target::{Excerpt, Target, TimeRange, player_for};
use profmon::ui::{App, Feed};
use profmon_model::{Detail, Model};
use ratatui::{buffer::Buffer, layout::Rect};
use std::os::unix::fs::FileExt;
use std::path::Path;
use tempfile::NamedTempFile;

/// A place, a way to change the word there, and a value.
pub const EDIT_BYTES: usize = 12;
/// The part of a header between its magic and its checksum.
const FIELDS: std::ops::Range<usize> = 12..HEADER_BYTES - 4;
const BLOCK_SEPARATOR: &[u8] = b"<block>";

/// A real segment, as far as it is in use.
pub struct Segment {
    bytes: Vec<u8>,
    /// The words that are not zero, and their neighbours. Changing the rest would show little.
    places: Vec<usize>,
}

impl Segment {
    pub fn new(mut bytes: Vec<u8>) -> Self {
        let used =
            bytes[std::mem::offset_of!(profmon_probe::segment::Header, used)..].first_chunk();
        bytes.truncate(u64::from_ne_bytes(*used.unwrap()) as usize);
        let words = bytes.as_chunks::<8>().0;
        let is_near_data =
            |&at: &usize| words[at.saturating_sub(2)..=at].iter().any(|it| *it != [0; 8]);
        Self { places: (0..words.len()).filter(is_near_data).collect(), bytes }
    }

    /// The offset of a word, and its new content.
    fn edit(&self, edit: &[u8; EDIT_BYTES]) -> (u64, u64) {
        let [low, high, way, shift, value @ ..] = *edit;
        let place = |number: u64| self.places[number as usize % self.places.len()];
        let word = |place: usize| u64::from_ne_bytes(self.bytes.as_chunks().0[place]);
        let (at, value) =
            (place(u16::from_le_bytes([low, high]).into()), u64::from_le_bytes(value));
        let new = match way % 6 {
            0 => value >> (shift % 64),
            1 => !(value >> (shift % 64)),
            2 => word(at) ^ 1 << (shift % 64),
            3 => word(at).wrapping_add_signed((shift as i8).into()),
            4 => word(place(value)),
            _ => place(value) as u64 * 8,
        };
        (at as u64 * 8, new)
    }

    /// Reads the segment after half of the edits and again after all, as if it were corrupted while
    /// in use.
    pub fn read_with(&self, edits: &[u8]) -> Result<Model> {
        let file = file_of(&self.bytes);
        let edits = edits.as_chunks().0;
        let (early, late) = edits.split_at(edits.len().div_ceil(2));
        let apply = |edits: &[_]| {
            for (offset, word) in edits.iter().map(|edit| self.edit(edit)) {
                file.as_file().write_all_at(&word.to_ne_bytes(), offset).unwrap();
            }
        };
        apply(early);
        let mut reader = ProcessReader::of_files(vec![SegmentFile::open(file.path())?])?;
        let mut model = Model::default();
        model.apply(&reader.read()?);
        apply(late);
        model.apply(&reader.read()?);
        show(&model);
        export(file.path(), edits.len())?;
        Ok(model)
    }
}

/// Each block of a real recording as its header's fields and its plain content. Random changes
/// would not get past the checksums and the compression.
pub fn unseal(mut recording: &[u8]) -> Vec<u8> {
    let mut blocks = Vec::new();
    while let Some((bytes, rest)) = recording.split_first_chunk::<HEADER_BYTES>()
        && let Parsed::Header(header) = Header::parse(bytes)
    {
        let (content, rest) = rest.split_at(header.bytes as usize);
        blocks.push([&bytes[FIELDS], &zstd::decode_all(content).unwrap()].concat());
        recording = rest;
    }
    blocks.join(BLOCK_SEPARATOR)
}

/// Undoes `unseal`. A part without a header stays as it is, and so is damage.
fn seal(unsealed: &[u8]) -> Vec<u8> {
    let (mut recording, mut start) = (Vec::new(), 0);
    for end in memchr::memmem::find_iter(unsealed, BLOCK_SEPARATOR).chain([unsealed.len()]) {
        let part = &unsealed[start..end];
        let parts = part.split_at_checked(FIELDS.len());
        match parts.and_then(|(fields, plain)| Some((Header::of_fields(fields)?, plain))) {
            Some((header, plain)) => recording.extend(header.seal(plain).unwrap()),
            None => recording.extend(part),
        }
        start = end + BLOCK_SEPARATOR.len();
    }
    recording
}

pub fn read_recording(unsealed: &[u8]) -> Result<Model> {
    let file = file_of(&seal(unsealed));
    let mut player = player_for(file.path(), None)?;
    let middle_ns = player.times().start().midpoint(*player.times().end());
    if let Ok(model) = player.seek(middle_ns) {
        for lane in model.lanes.keys().take(2) {
            for direction in [Direction::Back, Direction::Forward] {
                let _ = player.find_tick(*lane, middle_ns, direction, false, |_| true);
            }
        }
    }
    let range = TimeRange { from: "1ns".parse().ok(), to: "-1ns".parse().ok() };
    if let Ok(model) = Target::Recording(player_for(file.path(), None)?).model(&range) {
        show(&model);
    }
    let _ = export(file.path(), unsealed.len());
    let _ = replay(file.path(), crc32fast::hash(unsealed) as usize);
    let model = player.last_model()?;
    show(&model);
    Ok(model)
}

/// Returns the verdicts.
pub fn read_budgets(file: &[u8], model: &Model) -> Result<String> {
    Ok(Outcome::of(model, &parse_budgets(file)?)?.to_string())
}

pub fn file_of(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    file.as_file().write_all_at(bytes, 0).unwrap();
    file
}

/// Exports the target in the format that `choice` picks.
fn export(path: &Path, choice: usize) -> Result<()> {
    let format = Format::value_variants()[choice % Format::value_variants().len()];
    let target = Target::open(path.to_str().unwrap(), None)?;
    format.write(
        vec![Excerpt { target, range: TimeRange::default() }],
        &[],
        Weight::Peak,
        &mut std::io::sink(),
    )
}

/// Walks through one of the views, which `choice` picks, and into its rows.
fn replay(path: &Path, choice: usize) -> Result<()> {
    const TOURS: [&str; 7] = ["1i", "2\nf\n", "3h-", "3w+j\n", "4\nu", "5j\n+", "3[n,"];
    let mut app = App::new(Feed::replay(player_for(path, None)?)?);
    let screen = Rect::new(0, 0, 80, 24);
    for key in TOURS[choice % TOURS.len()].chars() {
        let key = if key == '\n' { KeyCode::Enter } else { KeyCode::Char(key) };
        let _ = app.press(key.into(), screen);
        app.draw(&mut Buffer::empty(screen));
    }
    Ok(())
}

fn show(model: &Model) {
    let report = Report::of(model);
    serde_json::from_str::<serde_json::Value>(&json::pretty(&report).unwrap()).unwrap();
    let mut restored = Model::default();
    restored.apply(&model.snapshot(Detail::Essentials));
    let comparison = Comparison::of([("a", model), ("b", &restored)], 0.1);
    for text in [report.to_string(), comparison.to_string()] {
        assert!(!text.contains(|it: char| it.is_control() && it != '\n'), "{text:?}");
    }
}
