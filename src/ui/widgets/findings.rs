//! Findings, each wrapped beside its sign.

use super::panel::{columns, row, write};
use crate::model::Model;
use crate::report::sentences::{Remark, all_clear};
use crate::ui::theme;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

const INDENT: u16 = 3;

pub fn lines(remarks: &[Remark], width: u16) -> Vec<Line<'static>> {
    remarks.iter().flat_map(|it| wrapped(theme::sign(it.severity), &it.sentence, width)).collect()
}

/// Like `lines`, but shows the model's all-clear if there are no findings. What the observer has left
/// out comes last.
pub fn lines_or_all_clear(remarks: &[Remark], model: &Model, width: u16) -> Vec<Line<'static>> {
    [lines(remarks, width), asides(remarks, model, width)].concat()
}

/// The lines that follow the findings, or stand in for them.
pub fn asides(remarks: &[Remark], model: &Model, width: u16) -> Vec<Line<'static>> {
    let (aside, mut all) = ((" ·", theme::FAINT), Vec::new());
    if remarks.is_empty() {
        let has_evidence = !model.series.is_empty() || model.heap.is_some();
        let sign = if has_evidence { (" ●", theme::GOOD) } else { aside };
        all = wrapped(sign, &all_clear(model), width);
    }
    let notes = model.observed.notes.iter();
    all.extend(notes.flat_map(|note| wrapped(aside, &note.to_string(), width)));
    all
}

fn wrapped((mut sign, style): (&str, Style), sentence: &str, width: u16) -> Vec<Line<'static>> {
    let parts = textwrap::wrap(sentence, usize::from(width.saturating_sub(INDENT + 1)));
    let line = |part: std::borrow::Cow<str>| {
        let sign = Span::styled(format!("{:3}", std::mem::take(&mut sign)), style);
        Line::from(vec![sign, part.into_owned().into()])
    };
    parts.into_iter().map(line).collect()
}

/// If the lines do not all fit, the last row says so.
pub fn draw(lines: &[Line], area: Rect, buffer: &mut Buffer) {
    let height = usize::from(area.height);
    let shown = if lines.len() > height { height.saturating_sub(1) } else { lines.len() };
    for (index, line) in lines[..shown].iter().enumerate() {
        write(line, row(area, index), buffer);
    }
    if shown < lines.len() {
        let more = Line::styled("… i shows all findings", theme::FAINT);
        write(&more, columns(row(area, shown), INDENT, area.width), buffer);
    }
}
