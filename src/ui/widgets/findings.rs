//! Findings, each wrapped beside its sign.

use super::list::List;
use super::panel::{columns, dot, row, write};
use crate::report::sentences::{Remark, observer_notes};
use crate::report::verdict::Summary;
use crate::ui::theme;
use profmon_model::{Model, Severity, Verdict};
use profmon_units::counted;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

const INDENT: u16 = 3;
const ASIDE: (&str, Style) = (" ·", theme::FAINT);
const UNMEASURED: (&str, Style) = (" ?", theme::UNMEASURED);

pub fn lines(remarks: &[Remark], width: u16) -> Vec<Line<'static>> {
    remarks.iter().flat_map(|it| wrapped(theme::sign(it.severity), &it.sentence, width)).collect()
}

/// The verdict, unless the first finding is that.
fn headline(summary: &Summary, width: u16) -> Vec<Line<'static>> {
    let sign = match summary.verdict {
        Verdict::Problem => theme::sign(Severity::Warning),
        Verdict::Healthy => (" ●", theme::GOOD),
        Verdict::Unmeasured => UNMEASURED,
    };
    summary.headline.iter().flat_map(|it| wrapped(sign, it, width)).collect()
}

/// The lines that follow the findings.
fn asides(summary: &Summary, model: &Model, width: u16) -> Vec<Line<'static>> {
    let untimed = summary.untimed.iter().flat_map(|it| wrapped(UNMEASURED, it, width));
    let notes = observer_notes(model).into_iter();
    untimed.chain(notes.flat_map(|note| wrapped(ASIDE, &note.to_string(), width))).collect()
}

fn wrapped((mut sign, style): (&str, Style), sentence: &str, width: u16) -> Vec<Line<'static>> {
    let parts = textwrap::wrap(sentence, usize::from(width.saturating_sub(INDENT + 1)));
    let line = |part: std::borrow::Cow<str>| {
        let sign = Span::styled(format!("{:3}", std::mem::take(&mut sign)), style);
        Line::from(vec![sign, part.into_owned().into()])
    };
    parts.into_iter().map(line).collect()
}

/// The verdict, the findings of a screen, of which one can be selected, and then the asides.
pub struct Findings(Vec<(Line<'static>, Option<usize>)>);

impl Findings {
    /// `list` has a row for each finding, and says which of them pass the filter.
    pub fn new(
        remarks: &[Remark],
        summary: &Summary,
        list: &List,
        model: &Model,
        width: u16,
    ) -> Self {
        let width = width.saturating_sub(1);
        let of = |(place, &row): (usize, &usize)| {
            lines(&remarks[row..=row], width).into_iter().map(move |line| (line, Some(place)))
        };
        let hidden = remarks.len() - list.order.len();
        let note = format!("The filter hides {}.", counted(hidden as u64, "finding"));
        let note = wrapped(ASIDE, &note, width).into_iter().filter(|_| hidden > 0);
        let asides = note.chain(asides(summary, model, width)).map(|line| (line, None));
        let headline = headline(summary, width).into_iter().map(|line| (line, None));
        Self(headline.chain(list.order.iter().enumerate().flat_map(of)).chain(asides).collect())
    }

    pub fn full_height(&self) -> u16 {
        self.0.len().min(1000) as u16
    }

    /// Keeps only the first line of each finding but one.
    fn abridged(mut self, whole: usize) -> Self {
        self.0.dedup_by(|later, first| {
            let goes = later.1 == first.1 && first.1.is_some_and(|index| index != whole);
            if goes {
                // The longer line is cut at the screen's edge, with an ellipsis.
                first.0.spans.extend([" ".into(), later.0.spans[1].clone()]);
            }
            goes
        });
        self
    }

    /// `list` has a row for each finding. If the lines do not all fit, only the selected finding is
    /// whole. If they still do not, they scroll to it, and the last row says how many there are.
    pub fn draw(self, list: &List, area: Rect, buffer: &mut Buffer) {
        let fitting =
            if self.full_height() > area.height { self.abridged(list.selected) } else { self };
        fitting.draw_scrolled(list, area, buffer);
    }

    fn draw_scrolled(&self, list: &List, area: Rect, buffer: &mut Buffer) {
        let is_cut = self.full_height() > area.height;
        let height = usize::from(area.height.saturating_sub(is_cut.into()));
        let is_selected = |(_, index): &(Line, Option<usize>)| *index == Some(list.selected);
        let start = self.0.iter().position(is_selected).unwrap_or(0);
        let end = self.0.iter().rposition(is_selected).map_or(0, |last| last + 1);
        let mut drawn = list.drawn.borrow_mut();
        drawn.area = area;
        let first = end.saturating_sub(height).min(start);
        for (y, (line, index)) in self.0.iter().skip(first).take(height).enumerate() {
            let is_marked = list.is_focused && *index == Some(list.selected);
            let line = line.clone().style(if is_marked { theme::STRONG } else { theme::PLAIN });
            write(&line, columns(row(area, y), 1, area.width), buffer);
            drawn.rows.extend(index.map(|index| (row(area, y), index)));
            if is_marked && first + y == start {
                dot('▸', theme::KEY, (0, y as u16), area, buffer);
            }
        }
        if is_cut {
            let more = match list.order.len() as u64 {
                0 => "… i shows the rest".to_owned(),
                count => format!("… {} in all; i shows them whole", counted(count, "finding")),
            };
            let more = Line::styled(more, theme::FAINT);
            write(&more, columns(row(area, height), INDENT + 1, area.width), buffer);
        }
    }
}
