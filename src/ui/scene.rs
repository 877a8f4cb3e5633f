//! What a screen is drawn from: the model, the visible window of time, and cached figures.

use super::sheet::Sheet;
use super::site_row::SiteRow;
use super::source_file::{self, Excerpt};
use super::widgets::chart;
use super::window::{Window, Zoom};
use crate::report::sentences::Remark;
use crate::report::verdict::{Summary, remarks};
use profmon_model::{
    Cause, Functions, HeapFunctions, LongPoll, Model, Percentiles, Usual, late_causes,
};
use profmon_units::{Cycles, Nanos, SECOND, Time, WallTime};
use profmon_update::NameId;
use profmon_update::label::Label;
use profmon_update::{SeriesId, Slice, Tick, Totals};
use ratatui::layout::Rect;
use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

pub struct Scene<'a> {
    pub model: &'a Model,
    pub window: Window,
    /// Only the timeline has it.
    pub sheet: Option<Sheet<'a>>,
    /// Whether the window ends at the present moment.
    pub ends_now: bool,
    /// Whether statistics are of the whole run, and not of the window.
    pub whole_run: bool,
    /// Whether stacks show the frames of libraries.
    pub unfolds: bool,
    /// The room between the header and the footer.
    pub area: Rect,
    pub cache: Rc<Cache>,
    pub trouble: Rc<Trouble>,
    pub percentiles: RefCell<HashMap<SeriesId, Option<Percentiles>>>,
}

/// Figures and findings that take too long to work out at every redraw.
#[derive(Default)]
pub struct Cache {
    key: u64,
    /// Findings keep pace with the tables, so they have a key of their own.
    trouble: RefCell<Rc<Trouble>>,
    /// By their places. None for a file that is not there.
    excerpts: RefCell<HashMap<Label, Option<Rc<Excerpt>>>>,
    sites: OnceCell<Vec<SiteRow>>,
    mapping_sites: OnceCell<Vec<SiteRow>>,
    /// With a key for the time that they are of.
    heap_functions: RefCell<Option<(u64, Rc<HeapFunctions>)>>,
    long_polls: OnceCell<Vec<LongPoll>>,
    whole_requests: OnceCell<Vec<(NameId, Time)>>,
    heap_growth: OnceCell<Option<f64>>,
    /// With a key for the thread and the time that they are of.
    functions: RefCell<Option<(u64, Rc<Functions>)>>,
}

/// What has to be worked out anew as soon as a tick is late or sets a record.
#[derive(Default)]
pub struct Trouble {
    key: u64,
    findings: OnceCell<(Vec<Remark>, Summary)>,
    lanes: RefCell<HashMap<SeriesId, Rc<LaneAnalysis>>>,
}

/// What a lane's usual tick looks like, and why its late ticks were late.
#[derive(Default)]
pub struct LaneAnalysis {
    pub usual: Usual,
    /// The headline of each cause, with the late ticks that had this cause.
    pub causes: Vec<(String, Vec<Tick>)>,
}

impl Cache {
    /// Returns this cache, or an empty one if it is stale. While the model advances, it lasts a
    /// second.
    pub fn renewed(self: &Rc<Self>, model: &Model, is_moving: bool) -> Rc<Self> {
        let time = if is_moving { model.now_ns.0 / SECOND.0 } else { model.now_ns.0 };
        let key = super::widgets::table::key((time, model.process.pid, model.is_running()));
        if key == self.key { self.clone() } else { Rc::new(Self { key, ..Self::default() }) }
    }

    pub fn trouble(&self, model: &Model) -> Rc<Trouble> {
        let lanes = model.lanes.iter().map(|(id, lane)| {
            (
                lane.deadlines.late,
                lane.slowest.first().map(|it| it.number),
                model.hung_for(*id).is_some(),
            )
        });
        let key = super::widgets::table::key((lanes.collect::<Vec<_>>(), model.stop().is_some()));
        if self.trouble.borrow().key != key {
            self.trouble.replace(Rc::new(Trouble { key, ..Trouble::default() }));
        }
        self.trouble.borrow().clone()
    }
}

impl Scene<'_> {
    pub fn findings(&self) -> &[Remark] {
        &self.trouble.findings.get_or_init(|| remarks(self.model)).0
    }

    pub fn summary(&self) -> &Summary {
        &self.trouble.findings.get_or_init(|| remarks(self.model)).1
    }

    /// The source around a place. `name` is that of a scope, which its line has to hold.
    pub fn excerpt(&self, place: &Label, name: Option<&Label>) -> Option<Rc<Excerpt>> {
        let read = || source_file::excerpt(place, name, self.model).map(Rc::new);
        self.cache.excerpts.borrow_mut().entry(place.clone()).or_insert_with(read).clone()
    }

    /// The source at the place where a scope or a span got its name.
    pub fn excerpt_of_name(&self, id: NameId) -> Option<Rc<Excerpt>> {
        let name = self.model.names.get(&id)?;
        self.excerpt(name.place.as_ref()?, Some(&name.text))
    }

    /// The same scene with another window, whose cursor is at `at_ns`.
    pub fn around(&self, at_ns: Time, length_ns: Nanos) -> Scene<'_> {
        let mut zoom = Zoom::holding(length_ns);
        zoom.centre_on(at_ns, self.model.now_ns);
        Scene {
            window: zoom.window(self.model.now_ns),
            sheet: None,
            ends_now: false,
            cache: self.cache.clone(),
            trouble: self.trouble.clone(),
            percentiles: RefCell::default(),
            ..*self
        }
    }

    pub fn sites(&self) -> &[SiteRow] {
        self.cache.sites.get_or_init(|| SiteRow::all(self.model.call_sites()))
    }

    pub fn mapping_sites(&self) -> &[SiteRow] {
        self.cache.mapping_sites.get_or_init(|| SiteRow::all(self.model.mappings.all()))
    }

    pub fn heap_functions(
        &self,
        key: u64,
        new: impl FnOnce() -> HeapFunctions,
    ) -> Rc<HeapFunctions> {
        let mut cached = self.cache.heap_functions.borrow_mut();
        cached.take_if(|(old, _)| *old != key);
        cached.get_or_insert_with(|| (key, Rc::new(new()))).1.clone()
    }

    pub fn long_polls(&self) -> &[LongPoll] {
        self.cache.long_polls.get_or_init(|| self.model.long_polls())
    }

    /// The name and the start of each kept request that is no part of another.
    pub fn whole_requests(&self) -> &[(NameId, Time)] {
        let all =
            || self.model.requests.whole().map(|it| (it.root.name, it.root.start_ns)).collect();
        self.cache.whole_requests.get_or_init(all)
    }

    /// Of the threads with this name, or of all, in the time that the statistics cover.
    pub fn functions(&self, thread: Option<&Label>, scope: Option<NameId>) -> Rc<Functions> {
        let (model, time) = (self.model, self.time_of_figures());
        // The first stacks and their names must not wait for the next second.
        let known =
            [model.stacks.frames.len(), model.profiles.whole.0.len()].map(usize::checked_ilog2);
        let key = super::widgets::table::key((
            thread,
            scope,
            time.start.0 / SECOND.0,
            time.end.0 / SECOND.0,
            known,
            self.unfolds,
        ));
        let mut cached = self.cache.functions.borrow_mut();
        cached.take_if(|(old, _)| *old != key);
        let new = || {
            let all = model.profiles.within(&time);
            let in_scope = scope.map(|scope| all.in_scope(scope));
            (
                key,
                Rc::new(Functions::folded_if(
                    !self.unfolds,
                    model,
                    in_scope.as_ref().unwrap_or(&all),
                    thread,
                )),
            )
        };
        cached.get_or_insert_with(new).1.clone()
    }

    pub fn heap_growth(&self) -> Option<f64> {
        *self.cache.heap_growth.get_or_init(|| self.model.heap_growth())
    }

    pub fn analysis(&self, id: SeriesId) -> Rc<LaneAnalysis> {
        let of = |lane| {
            let usual = Usual::of(lane, self.model.clock);
            let causes = late_causes(lane, &usual, self.model).into_iter();
            let owned = |(cause, ticks): (Cause, Vec<&Tick>)| {
                (cause.headline, ticks.into_iter().cloned().collect())
            };
            LaneAnalysis { causes: causes.map(owned).collect(), usual }
        };
        let new = || Rc::new(self.model.lanes.get(&id).map(of).unwrap_or_default());
        self.trouble.lanes.borrow_mut().entry(id).or_insert_with(new).clone()
    }

    /// The range of time that the statistics cover.
    pub fn time_of_figures(&self) -> Range<Time> {
        if self.whole_run { Time::ZERO..Time::MAX } else { self.window.range() }
    }

    pub fn totals(&self, id: SeriesId) -> Totals {
        match self.model.series.get(&id) {
            Some(series) if self.whole_run => series.whole.totals,
            Some(series) => series.totals_in(&self.window.range()),
            None => Totals::default(),
        }
    }

    pub fn slice(&self, id: SeriesId) -> Cow<'_, Slice> {
        match self.model.series.get(&id) {
            Some(series) if self.whole_run => Cow::Borrowed(&series.whole),
            Some(series) => Cow::Owned(series.slice_in(&self.window.range())),
            None => Cow::default(),
        }
    }

    /// One of the series' percentiles, in nanoseconds.
    pub fn percentile(&self, id: SeriesId, which: fn(Percentiles) -> Cycles) -> Option<Nanos> {
        let mut known = self.percentiles.borrow_mut();
        let all = known.entry(id).or_insert_with(|| Percentiles::of(&self.slice(id)));
        all.map(|all| self.model.clock.ns(which(all)))
    }

    /// The number of columns in a chart as wide as the screen. The cursor moves one column at a
    /// time.
    pub fn chart_columns(&self) -> u16 {
        chart::columns_in(self.area.width)
    }

    pub fn under_cursor(&self) -> Option<Range<Time>> {
        self.window.under_cursor(self.chart_columns())
    }

    pub fn time_of_day(&self, at_ns: Time) -> WallTime {
        self.model.clock.wall_time(at_ns)
    }
}
