//! Findings, each wrapped beside its sign.

use super::panel::{columns, row, write};
use crate::model::Finding;
use crate::ui::theme;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

const INDENT: u16 = 3;

pub fn lines(findings: &[Finding], width: u16) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    for finding in findings {
        let (mut sign, style) = theme::sign(finding.severity);
        for part in textwrap::wrap(&finding.sentence, usize::from(width.saturating_sub(INDENT + 1)))
        {
            lines.push(Line::from(vec![
                Span::styled(format!("{sign:3}"), style),
                part.into_owned().into(),
            ]));
            sign = "";
        }
    }
    if findings.is_empty() {
        lines.push(Line::from(vec![
            Span::styled(" ● ", theme::GOOD),
            "Nothing looks wrong.".into(),
        ]));
    }
    lines
}

/// If they do not all fit, the last row says so.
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
