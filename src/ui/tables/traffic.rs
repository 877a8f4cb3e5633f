//! The requests on a server's sockets by name, with those of its workers added in.

use super::tracks::time_axis;
use crate::ui::link::Link;
use crate::ui::scene::Scene;
use crate::ui::widgets::bars::{Bar, Bars, Scale};
use crate::ui::widgets::table::{Rows, Table};
use crate::ui::{figures, theme};
use profmon_model::{NOTICEABLE_NS, Percentiles, RequestsByName, Stalls};
use profmon_units::{Cycles, Nanos, Time};
use profmon_update::{Direction, Merge, Request, Slice};
use ratatui::text::Line;
use ratatui::widgets::Widget;
use std::cmp::Reverse;
use std::ops::Range;

/// A statement of SQL would leave no room for the strip.
const NAMES_SHARE: u16 = 3;

struct Row<'a> {
    requests: RequestsByName<'a>,
    /// Of the time that the statistics cover.
    count: u64,
    percentiles: Option<Percentiles>,
    /// The shortest duration that is a stall which people notice. None if they are meant to be long.
    stall_ns: Option<Nanos>,
    open: Option<&'a Request>,
}

impl<'a> Row<'a> {
    fn of(requests: RequestsByName<'a>, scene: &Scene<'a>) -> Self {
        let (model, mut sum) = (scene.model, Slice::default());
        for series in &requests.series {
            if scene.whole_run {
                sum.merge(&series.whole)
            } else {
                sum.merge(&series.slice_in(&scene.window.range()))
            }
        }
        let percentiles = Percentiles::of(&sum);
        let usual = percentiles.filter(|_| !requests.traffic.is_blocking);
        let stall_ns = usual.map(|it| Stalls::limit_for(model.clock.ns(it.p50)).max(NOTICEABLE_NS));
        let open = requests.own.and_then(|name| model.open_request(name));
        Self { requests, count: sum.totals.count, percentiles, stall_ns, open }
    }

    fn name(&self, scene: &Scene) -> Line<'static> {
        let is_sent = self.requests.traffic.direction == Direction::Sent;
        let mut name = format!("{}{}", if is_sent { "→ " } else { "" }, self.requests.text);
        if let Some((end, _)) = name.char_indices().nth((scene.area.width / NAMES_SHARE).into()) {
            name.replace_range(end.., "…");
        }
        Line::styled(name, if is_sent { theme::FAINT } else { theme::PLAIN })
    }

    /// The open request, if it has waited for longer than those that ended.
    fn hung(&self) -> Option<&'a Request> {
        let is_long = |it: &&Request| self.stall_ns.is_none_or(|ns| it.root.duration_ns >= ns);
        self.open.filter(|_| !self.requests.traffic.is_blocking).filter(is_long)
    }

    fn is_in_trouble(&self, scene: &Scene) -> bool {
        let longest_ns = self.percentiles.map(|it| scene.model.clock.ns(it.max));
        self.hung().is_some() || self.stall_ns.is_some_and(|ns| longest_ns >= Some(ns))
    }

    fn bars(&self, count: u16, scene: &Scene) -> Bars {
        let model = scene.model;
        let hung_since = self.hung().map_or(Time::MAX, |it| it.root.start_ns);
        let bar = |time: Range<Time>| {
            let highest = self.requests.series.iter().filter_map(|it| it.highest_in(&time)).max();
            match highest.map(|cycles| model.clock.ns(cycles)) {
                _ if time.end > hung_since => Bar::Hung,
                Some(ns) if self.stall_ns.is_some_and(|it| ns >= it) => Bar::Late(ns.as_f64()),
                Some(ns) => Bar::Plain(ns.as_f64()),
                None if model.gaps.overlap(&time) => Bar::Gap,
                None => Bar::None,
            }
        };
        let bars = scene.window.columns(count).map(|time| time.map_or(Bar::None, bar));
        let bars = Bars::new(bars.collect(), theme::TICKS, scene.window.cursor_column(count));
        // A bar of full height is nearly a stall, so a quiet name looks quiet.
        let high = self.stall_ns.map_or(bars.scale.high, Nanos::as_f64);
        Bars { scale: Scale { high, ..bars.scale }, ..bars }
    }
}

/// Served requests come first, and among them those with stalls and then the most frequent.
pub fn table<'a>(scene: &'a Scene) -> Table<'a> {
    let model = scene.model;
    let mut rows: Vec<Row> =
        model.requests_by_name().into_iter().map(|it| Row::of(it, scene)).collect();
    rows.sort_by_cached_key(|row| {
        let often = row.count.checked_ilog2();
        (row.requests.traffic.direction, !row.is_in_trouble(scene), Reverse(often))
    });
    let resolution_ns = rows.iter().map(|row| row.requests.traffic.resolution_ns).min().flatten();
    let title = match (resolution_ns, model.other_workers().count()) {
        (Some(step_ns), _) => format!("Requests over {step_ns}"),
        (None, 0) => "Requests".to_owned(),
        (None, others) => format!("Requests, {} processes", others + 1),
    };
    let percentile = move |which: fn(Percentiles) -> Cycles| {
        move |row: &Row| row.percentiles.map(|all| model.clock.ns(which(all)).as_f64())
    };
    let rate = move |row: &Row| {
        let rates = row.requests.series.iter().filter_map(|series| series.rate(model.now_ns));
        rates.reduce(|sum, rate| sum + rate)
    };
    let longest = move |row: &Row| match (row.hung(), percentile(|all| all.max)(row)) {
        (Some(_), _) => ("no reply".to_owned(), theme::LATE),
        (None, Some(ns)) if row.is_in_trouble(scene) => (figures::time(ns), theme::LATE),
        (None, Some(ns)) => (figures::time(ns), theme::PLAIN),
        (None, None) => ("waiting".to_owned(), theme::FAINT),
    };
    Rows::new(title, rows, |row| row.requests.text)
        .text("", |row| row.name(scene))
        .picture(
            |width| time_axis(scene, width),
            |row, area, buffer| row.bars(area.width, scene).render(area, buffer),
        )
        .over_time()
        .figure("rate", figures::rate, rate)
        .width(7)
        .if_as_wide_as(60)
        .number("count", figures::amount, |row| row.count)
        .width(6)
        .if_as_wide_as(110)
        .figure("p50", figures::time, percentile(|all| all.p50))
        .figure("p99", figures::time, percentile(|all| all.p99))
        .if_as_wide_as(90)
        .written("max", 8, longest, percentile(|all| all.max))
        .opens(move |row| {
            let slowest = || model.requests.of(row.requests.own?).first();
            let root = row.hung().or_else(slowest).or(row.open)?.root;
            Some(Link::Request(root.name, root.start_ns))
        })
        .or_else("")
}
