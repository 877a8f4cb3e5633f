//! The panels of a census: resident memory by kind, the owners, and the types.

use crate::report::held::{change, contents_in_words, percent, resident_kinds, with_place};
use crate::ui::figures::{self, Facts};
use crate::ui::link::Link;
use crate::ui::scene::Scene;
use crate::ui::theme;
use crate::ui::widgets::panel::{row, titled, write};
use crate::ui::widgets::table::{Rows, Table};
use crate::ui::widgets::{axis::Axis, bars};
use profmon_model::Model;
use profmon_units::Bytes;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

const GAP: &str = "   ";
const WIDE: u16 = 110;
/// In the order of `resident_kinds`. Each kind has a pattern of its own, and not only a colour.
const LOOKS: [(&str, Style); 5] = [
    ("█", theme::HEAP),
    ("▒", theme::WARNING),
    ("▚", theme::RATE),
    ("░", theme::RESIDENT),
    ("·", theme::PLAIN),
];

/// The lines of the panel of resident memory.
pub fn resident_lines(model: &Model, width: u16) -> Vec<Line<'static>> {
    let Some(census) = &model.censuses.latest else {
        return vec![Line::styled(why_none(model), theme::FAINT)];
    };
    let kinds = resident_kinds(census.resident);
    let (total, mut sum, mut bar) =
        (census.resident.total_bytes().max(1) as f64, 0.0, Line::default());
    let mut legends = Vec::new();
    for ((kind, bytes), (symbol, style)) in kinds.into_iter().zip(LOOKS).filter(|it| it.0.1 > 0) {
        sum += bytes as f64;
        let end = (sum / total * f64::from(width)).round().min(width.into()) as usize;
        bar.push_span(Span::styled(symbol.repeat(end.saturating_sub(bar.width())), style));
        let entry = Line::from_iter([
            Span::styled(symbol, style),
            format!(" {kind} ").into(),
            Span::styled(Bytes(bytes).to_string(), theme::STRONG),
        ]);
        let fits = |it: &&mut Line| it.width() + GAP.len() + entry.width() <= width.into();
        match legends.last_mut().filter(fits) {
            Some(legend) => legend.extend([GAP.into()].into_iter().chain(entry)),
            None => legends.push(entry),
        }
    }
    let note = census.note.as_ref().map(ToString::to_string);
    let note = note.iter().flat_map(|it| textwrap::wrap(it, usize::from(width.max(1))));
    let note = note.map(|line| Line::styled(line.into_owned(), theme::WARNING));
    [bar].into_iter().chain(legends).chain(note).collect()
}

pub fn draw_resident(lines: &[Line], scene: &Scene, area: Rect, buffer: &mut Buffer) {
    let censuses = &scene.model.censuses;
    let latest = censuses.latest.as_ref();
    let facts = Facts::default()
        .styled("reading", censuses.percent.map(|it| format!("{it}%")), theme::WARNING)
        .maybe("explained", latest.map(|it| percent(it.explained_share())))
        .maybe("at", latest.map(|it| scene.time_of_day(it.at_ns).format("%H:%M:%S")))
        .maybe("growth over", censuses.span_ns());
    let inside = titled("Resident memory", facts, area, buffer);
    for (index, line) in lines.iter().enumerate() {
        write(line, row(inside, index), buffer);
    }
}

fn why_none(model: &Model) -> &'static str {
    match (&model.censuses.latest, model.censuses.percent) {
        (_, Some(_)) => "A census is reading the process's memory. c cancels it.",
        (Some(_), None) => "The census has found no owners.",
        (None, None) if model.is_running() => {
            "No census has been taken. In a live view, c takes one."
        }
        (None, None) => "No census was taken while the process ran.",
    }
}

pub fn owners<'a>(scene: &'a Scene) -> Table<'a> {
    let (model, held) = (scene.model, scene.model.held());
    let live = held.iter().map(|it| it.owner.bytes as f64).sum::<f64>().max(1.0);
    let is_sampled = model.censuses.latest.as_ref().is_some_and(|it| it.is_sampled);
    let first = model.censuses.first.as_ref();
    Rows::new("Owners", held, |it| it.owner.key())
        .text("", |it| {
            let style = if it.is_telling() { theme::PLAIN } else { theme::FAINT };
            Line::styled(with_place(&it.name, it.place.as_ref()), style)
        })
        .text("holds", contents_in_words)
        .picture(
            |_| Axis::default(),
            move |it, area, buffer| {
                bars::lying(it.owner.bytes as f64 / live, theme::HEAP, area, buffer)
            },
        )
        .if_as_wide_as(WIDE)
        .number(if is_sampled { "≈size" } else { "size" }, figures::size, |it| it.owner.bytes)
        .sorted()
        .figure("growth", |bytes| change(bytes as i64), |it| it.growth_bytes.map(|it| it as f64))
        .width(9)
        .if_as_wide_as(if first.is_some() { 0 } else { u16::MAX })
        .opens(|it| Some(Link::Owner(it.owner.key())))
        .or_else(why_none(model))
}

pub fn types<'a>(scene: &'a Scene) -> Table<'a> {
    let types = scene.model.censuses.latest.iter().flat_map(|it| &it.types);
    Rows::new("By type", types.enumerate(), |(index, _)| *index)
        .text("", |(_, it)| it.type_name.to_string())
        .number("count", figures::amount, |(_, it)| it.count)
        .number("size", figures::size, |(_, it)| it.bytes)
        .sorted()
        .or_else("No types are known.")
}
