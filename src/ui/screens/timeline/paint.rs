//! Draws the picture of one row of the timeline.

use super::rows::{Part, Row, Strand};
use crate::ui::sheet::Member;
use crate::ui::tables::threads::load_bar;
use crate::ui::theme;
use crate::ui::widgets::bars::{Bar, Bars};
use crate::ui::widgets::flame::{Flame, ScopeBar};
use crate::ui::widgets::panel::dot;
use crate::ui::widgets::{hop, states};
use crate::ui::window::Window;
use profmon_units::{Nanos, Time};
use profmon_update::SeriesId;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};
use ratatui::widgets::Widget;
use std::ops::Range;

/// The time of each column in the process's own time, or None where it did not live.
type Columns = [Option<Range<Time>>];

type Sign = (char, Style);

pub fn paint(row: &Row, window: &Window, area: Rect, buffer: &mut Buffer) {
    let member = row.member;
    let on_axis: Vec<Range<Time>> =
        window.columns(area.width).map(Option::unwrap_or_default).collect();
    let (Some(first), Some(last)) = (on_axis.first(), on_axis.last()) else { return };
    let columns: Vec<_> = on_axis.iter().map(|time| member.own(time)).collect();
    let mut each_column = |look: &dyn Fn(&Range<Time>) -> Option<Sign>| {
        for (x, (symbol, style)) in
            (0..).zip(&columns).filter_map(|(x, it)| Some((x, look(it.as_ref()?)?)))
        {
            dot(symbol, style, (x, 0), area, buffer);
        }
    };
    match &row.part {
        Part::Process => each_column(&|time| Some(life(member, time))),
        Part::States(strand) => each_column(&|time| {
            let seen = strand
                .ticks
                .iter()
                .flat_map(|(_, tick)| tick.observed.iter().chain(&tick.observed_start));
            states::main_activity(seen.flat_map(|it| it.timed_phases()), time).map(states::look)
        }),
        Part::Hop(.., party) => {
            hop::draw(party, columns.iter().cloned(), member.model, area, buffer)
        }
        Part::Thread(strand, depth) => {
            if *depth == 0 {
                each_column(&|time| {
                    strand
                        .lanes
                        .iter()
                        .any(|it| is_unknown(*it, strand, member, time))
                        .then_some(('·', theme::FAINT))
                });
                background(strand, member, &columns, window)
                    .inspect(|bars| bars.render(area, buffer));
            }
            let bars = strand.blocks.iter().filter(|block| block.depth == *depth).map(|block| {
                let name = member.model.name(block.name);
                let (label, style) = match block.tick {
                    Some((number, true)) => (format!("! {name} #{number}"), theme::LATE),
                    Some((number, false)) => (format!("{name} #{number}"), theme::TICKS),
                    None => (name.to_string(), theme::hue(block.name)),
                };
                let [start, end] =
                    [block.time.start, block.time.end].map(|it| it.age() + member.shift_ns());
                ScopeBar { ns: start..end, row: 0, label, style, is_selected: false }
            });
            Flame { ns: first.start.age()..last.end.age() }.draw(bars.collect(), area, buffer);
        }
    }
    if let Some(cell) =
        window.cursor_column(area.width).and_then(|x| buffer.cell_mut((area.x + x, area.y)))
    {
        if cell.symbol() == " " && !cell.modifier.contains(Modifier::REVERSED) {
            cell.set_char('│').set_style(theme::STRONG);
        } else {
            cell.modifier |= Modifier::UNDERLINED | Modifier::BOLD;
        }
    }
}

/// The process's own row: its start, its end, its marks, and the times at which it was stopped or not read.
fn life(Member { model, near, .. }: Member, time: &Range<Time>) -> (char, Style) {
    if !model.is_running() && time.contains(&model.now_ns) {
        if model.process.state.has_failed() { ('✕', theme::LATE) } else { ('┫', theme::STRONG) }
    } else if time.start == Time::ZERO {
        ('┣', theme::STRONG)
    } else if near.marks.iter().chain(&model.marks).any(|mark| time.contains(&mark.at_ns)) {
        ('◆', theme::STRONG)
    } else if model.gaps.overlap(time) {
        ('╱', theme::FAINT)
    } else if model.stops.iter().any(|stop| stop.start_ns < time.end && stop.end_ns > time.start) {
        ('╳', theme::BUDGET)
    } else {
        ('━', theme::FAINT)
    }
}

/// Whether the lane may have ticked at this time, although no such tick is kept.
fn is_unknown(
    id: SeriesId,
    strand: &Strand,
    Member { model, near, .. }: Member,
    time: &Range<Time>,
) -> bool {
    let Some(lane) = near.lanes.get(&id).filter(|_| strand.is_sparse || model.step_ns.is_some())
    else {
        return false;
    };
    let next = lane.recent.partition_point(|tick| tick.start_ns < time.start);
    let before = next.checked_sub(1).map_or(0, |index| lane.recent[index].number);
    lane.recent.get(next).is_some_and(|tick| tick.number != before.saturating_add(1))
}

/// The longest tick of each column, or without ticks the thread's load.
fn background(
    strand: &Strand,
    Member { model, near, .. }: Member,
    columns: &Columns,
    window: &Window,
) -> Option<Bars> {
    let bars = |bar: &dyn Fn(&Range<Time>) -> Bar, style| {
        Bars::new(
            columns.iter().map(|time| time.as_ref().map_or(Bar::None, bar)).collect(),
            style,
            None,
        )
    };
    if strand.lanes.is_empty() {
        // A load is known for each second, which says nothing about a moment between two scopes.
        let tid = strand
            .system
            .filter(|_| strand.blocks.is_empty() || window.length_ns > profmon_units::SECOND)?
            .tid;
        let mut bars = bars(&|time| load_bar(tid, time, near), theme::RATE);
        bars.scale.high = 1.0;
        return Some(bars);
    }
    let lanes = || strand.lanes.iter().filter_map(|id| near.lanes.get(id));
    let bar = |time: &Range<Time>| {
        let stretches = lanes().filter_map(|lane| lane.stretch(time, model.clock));
        match stretches.map(|it| (it.late > 0, it.longest_cycles)).max() {
            Some((true, cycles)) => Bar::Late(model.clock.ns(cycles).as_f64()),
            Some((false, cycles)) => Bar::Plain(model.clock.ns(cycles).as_f64()),
            None => Bar::None,
        }
    };
    let mut bars = (!strand.is_sparse).then(|| bars(&bar, theme::TICKS))?;
    bars.scale.high = lanes()
        .filter_map(|it| it.deadlines.budget_ns)
        .max()
        .map_or(bars.scale.high, Nanos::as_f64);
    Some(bars)
}
