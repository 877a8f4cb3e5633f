//! What the call sites hold at the time that the Heap view is switched to.

use crate::ui::figures;
use crate::ui::link::Link;
use crate::ui::scene::Scene;
use crate::ui::site_row::SiteRow;
use crate::ui::tables::sites::{self, WIDE};
use crate::ui::theme;
use crate::ui::widgets::table::{Rows, Table};
use crate::ui::widgets::{axis::Axis, bars};
use profmon_model::HeapFunctions;
use profmon_units::{Bytes, Percent, Time};
use profmon_update::SiteId;
use std::collections::HashMap;

const NOT_READ: &str = "Not known: no monitor read the call sites at that time. m shows the peak.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    Now,
    Peak,
    Cursor,
    /// From this time, or else from the window's start, to the cursor, or else to now.
    Change(Option<Time>),
    Mapped,
}

impl Mode {
    /// What has ended holds nothing now, so its peak says more.
    pub fn usual(scene: &Scene) -> Self {
        if !scene.model.is_running() && Self::Peak.is_known(scene) { Self::Peak } else { Self::Now }
    }

    fn is_known(self, scene: &Scene) -> bool {
        match self {
            Self::Now | Self::Change(_) => true,
            Self::Peak => scene.model.heap_peak_ns().is_some(),
            Self::Cursor => scene.under_cursor().is_some(),
            Self::Mapped => scene.model.heap.as_ref().is_some_and(|heap| heap.mapped.is_some()),
        }
    }

    pub fn next(self, scene: &Scene) -> Self {
        let next = match self {
            Self::Now => Self::Peak,
            Self::Peak => Self::Cursor,
            Self::Cursor => Self::Change(None),
            Self::Change(_) => Self::Mapped,
            Self::Mapped => Self::Now,
        };
        if next.is_known(scene) { next } else { next.next(scene) }
    }
}

pub struct Held<'a> {
    mode: Mode,
    /// As `at the peak, 14:02:11`.
    pub when: String,
    /// In a change, the bytes can be negative.
    rows: Vec<(&'a SiteRow, f64)>,
    pub if_empty: &'static str,
}

/// With the time of the reading. Without a time, it gives the latest.
fn read_at(at_ns: Option<Time>, scene: &Scene) -> Option<(Time, HashMap<SiteId, u64>)> {
    let Some(at_ns) = at_ns else {
        let live = scene.sites().iter().map(|row| (row.site.id, row.site.live_bytes));
        return Some((scene.model.now_ns, live.collect()));
    };
    let reading = scene.model.holdings.at(at_ns)?;
    Some((reading.start_ns, scene.model.sites.merged(&reading.value.0)))
}

impl<'a> Held<'a> {
    pub fn of(mode: Mode, scene: &'a Scene) -> Self {
        let (model, range_end) = (scene.model, scene.window.is_held.then_some(scene.window.end_ns));
        let cursor_ns = scene.under_cursor().map(|time| time.end).or(range_end);
        let time = |at_ns| scene.time_of_day(at_ns).format("%H:%M:%S");
        let each = |bytes: &dyn Fn(&SiteRow) -> f64| -> Vec<_> {
            let all = if mode == Mode::Mapped { scene.mapping_sites() } else { scene.sites() };
            all.iter().map(|row| (row, bytes(row))).filter(|(_, bytes)| *bytes != 0.0).collect()
        };
        let among = |held: &HashMap<SiteId, u64>, row: &SiteRow| {
            held.get(&row.site.id).copied().unwrap_or(0) as f64
        };
        let known = match mode {
            Mode::Now => Some(("now".to_owned(), each(&|row| row.site.live_bytes as f64))),
            Mode::Mapped => Some((
                "of mmap, outside the heap".to_owned(),
                each(&|row| row.site.live_bytes as f64),
            )),
            Mode::Peak => model.heap_peak_ns().map(|at_ns| {
                (
                    format!("at the peak, {}", time(at_ns)),
                    each(&|row| row.site.at_peak_bytes as f64),
                )
            }),
            Mode::Cursor => read_at(cursor_ns, scene).map(|(at_ns, held)| {
                (format!("at {}", time(at_ns)), each(&|row| among(&held, row)))
            }),
            Mode::Change(from_ns) => {
                let first_ns = model.holdings.first().map_or(Time::ZERO, |it| it.start_ns);
                let from = read_at(
                    Some(from_ns.unwrap_or(scene.window.range().start.max(first_ns))),
                    scene,
                );
                from.zip(read_at(cursor_ns, scene)).map(|((from_ns, before), (to_ns, after))| {
                    let when = format!("from {} to {}", time(from_ns), time(to_ns));
                    (when, each(&|row| among(&after, row) - among(&before, row)))
                })
            }
        };
        let if_empty = match mode {
            _ if known.is_none() => NOT_READ,
            Mode::Change(_) => "No site has changed. b starts the change at the cursor.",
            Mode::Mapped => "The program holds no anonymous memory that it has mapped by itself.",
            _ => sites::why_none(model),
        };
        let (when, rows) = known.unwrap_or_else(|| ("at that time".to_owned(), Vec::new()));
        Self { mode, when, rows, if_empty }
    }

    /// Of a change, only what has grown.
    pub fn functions(&self, scene: &Scene) -> HeapFunctions {
        HeapFunctions::of(
            self.rows.iter().map(|(row, bytes)| (row.site.id, *bytes as u64)),
            scene.model,
        )
    }

    pub fn table(self, scene: &'a Scene) -> Table<'a> {
        if self.mode == Mode::Now {
            return sites::table(scene);
        }
        let (model, mode) = (scene.model, self.mode);
        let sum = self.rows.iter().map(|(_, bytes)| bytes.abs()).sum::<f64>();
        let heading = match mode {
            Mode::Change(_) => "≈change",
            Mode::Mapped => "mapped",
            _ => "≈held",
        };
        let error = move |(row, _): &(&SiteRow, f64)| {
            (format!("± {}", Bytes(model.peak_error_bytes([&row.site]))), theme::FAINT)
        };
        Rows::new(format!("Call sites {}", self.when), self.rows, |(row, _)| row.site.id)
            .text("", |(row, _)| row.headline(model, scene.area.width < WIDE))
            .picture(
                |_| Axis::default(),
                move |(_, bytes), area, buffer| {
                    bars::lying(bytes.abs() / sum, theme::HEAP, area, buffer)
                },
            )
            .if_as_wide_as(WIDE)
            .figure(heading, figures::size, |(_, bytes)| Some(*bytes))
            .width(9)
            .sorted()
            .written("error", 10, error, |_| None)
            .if_as_wide_as(if mode == Mode::Peak { 0 } else { u16::MAX })
            .figure(
                "share",
                |share| Percent(share).to_string(),
                move |(_, bytes)| Some(bytes.abs() / sum),
            )
            .opens(|(row, _)| Some(Link::Site(row.site.id)))
            .or_else(self.if_empty)
    }
}
