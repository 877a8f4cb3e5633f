//! The ways to a moment: to the evidence of a finding or an incident, and to the timeline.

use super::{App, Page};
use crate::recording::{Incident, Trigger};
use crate::report::sentences::Pointer;
use crate::report::verdict::remarks;
use crate::ui::link::Link;
use crate::ui::screens::{
    DetailsScreen, HEAP_VIEW, HeapView, HistogramScreen, SiteScreen, TICKS_VIEW, TIMELINE_VIEW,
    ThreadScreen, TimelineView,
};
use crate::ui::search::Wanted;
use crate::ui::sheet::on_axis;
use crate::ui::window::Zoom;
use anyhow::{Context, Result};
use profmon_model::Subject;
use profmon_units::{MILLISECOND, Nanos, SECOND, Time};
use profmon_update::{Kind, SeriesId, Tick};
use std::ops::Range;

/// The window around something that has no length.
const AROUND_AN_INSTANT_NS: Nanos = SECOND.times(2);

impl App {
    pub fn at_incident(mut self, incident: &Incident, in_timeline: bool) -> Result<Self> {
        let at_ns = self
            .feed
            .with_model(|it| Time::ZERO + (incident.time() - it.clock.wall_time(Time::ZERO)));
        let lane = incident.lane.map(|(name, thread)| SeriesId { kind: Kind::Tick, name, thread });
        let time = at_ns..at_ns + incident.harm_ns;
        let opened = match (lane, incident.tick) {
            _ if in_timeline => self.show_timeline(Some(time)),
            (Some(lane), Some(number)) => {
                self.show_view(TICKS_VIEW);
                return self.seek_tick(Some(lane), Wanted::Number(number)).map(|()| self);
            }
            (Some(lane), None) => {
                self.show_view(TICKS_VIEW);
                self.open_lane(lane, at_ns..time.end + MILLISECOND)
            }
            (None, _) if incident.trigger == Trigger::Memory || incident.cause.raw() == "oom" => {
                self.show_view(HEAP_VIEW);
                Ok(())
            }
            (None, _) => Ok(()),
        };
        opened.map(|()| self.saying(incident.sentence.raw()))
    }

    pub(super) fn open_finding(&mut self, pointer: Pointer) -> Result<()> {
        let start_ns = pointer.time.unwrap_or_default();
        match pointer.subject {
            Subject::Tick(lane, number) => self.seek_tick(Some(lane), Wanted::Number(number))?,
            Subject::Series(lane) if lane.kind == Kind::Tick && self.is_stuck_in_a_tick(lane) => {
                self.open_lane(lane, start_ns..Time::MAX)?;
            }
            Subject::Series(id) if id.kind != Kind::Tick => {
                self.push(Box::new(HistogramScreen::new(id)))
            }
            Subject::Request(name, start_ns) => self.open_request(name, start_ns)?,
            Subject::Thread(thread) => {
                let is_open =
                    |lane: &SeriesId| lane.thread == thread && self.is_stuck_in_a_tick(*lane);
                let lanes: Vec<SeriesId> =
                    self.feed.with_model(|model| model.lanes.keys().copied().collect());
                match lanes.into_iter().find(is_open) {
                    Some(lane) => self.open_lane(lane, start_ns..Time::MAX)?,
                    None => self.show_timeline(pointer.during())?,
                }
            }
            Subject::Site(id) => self.push(Box::new(SiteScreen(id))),
            Subject::Task(tid) => self.push(Box::new(ThreadScreen(tid))),
            // Of the findings about the heap, only that of its peak has a time.
            Subject::Heap if pointer.time.is_some() => self.push(Box::new(HeapView::at_the_peak())),
            Subject::Heap => self.show_view(HEAP_VIEW),
            Subject::Series(lane) if pointer.time.is_none() => {
                self.seek_tick(Some(lane), Wanted::Worst)?
            }
            Subject::Data | Subject::Process
                if pointer.time.is_none() && self.stack().len() == 1 =>
            {
                self.push(Box::new(DetailsScreen))
            }
            _ => self.show_timeline(pointer.during())?,
        }
        Ok(())
    }

    fn is_stuck_in_a_tick(&self, lane: SeriesId) -> bool {
        self.feed.with_model(|model| model.open_tick(lane).is_some())
    }

    /// With its late start.
    fn time_of(&self, tick: &Tick) -> Range<Time> {
        let clock = self.feed.with_model(|model| model.clock);
        tick.start_ns - clock.ns(tick.stall() - tick.cycles)..tick.end_ns(clock)
    }

    pub(super) fn time_of_open_tick(&self) -> Option<Range<Time>> {
        let time =
            |page: &Page| page.screen.time().or_else(|| Some(self.time_of(page.screen.tick()?.1)));
        self.stack().iter().rev().find_map(time)
    }

    /// Shows the timeline at the open tick, the selected row or the cursor, or else at the next finding.
    pub(super) fn look_around(
        &mut self,
        link: Option<Link>,
        cursor: Option<Range<Time>>,
    ) -> Result<()> {
        let selected = match link {
            Some(Link::Tick(_, tick)) => Some(self.time_of(&tick)),
            Some(Link::Moment(at_ns) | Link::Request(_, at_ns)) => Some(at_ns..at_ns),
            Some(Link::Finding(pointer)) => pointer.during(),
            _ => None,
        };
        let here = self.time_of_open_tick().or(selected).or(cursor);
        if let Some(time) = here.filter(|_| !self.page().screen.is_timeline()) {
            return self.show_timeline(Some(time));
        }
        let mut timed = self.feed.with_whole_run(|model| remarks(model).0);
        timed.retain(|remark| remark.pointer.is_some_and(|it| it.time.is_some()));
        self.findings_visited =
            if self.page().screen.is_timeline() { self.findings_visited + 1 } else { 0 };
        let index = self
            .findings_visited
            .checked_rem(timed.len())
            .context("No finding has a time. 6 shows the timeline.")?;
        self.message = Some(timed[index].sentence.clone());
        self.show_timeline(timed[index].pointer.and_then(Pointer::during))
    }

    /// Esc leads back from it. `time` is in the time of the process that is shown.
    pub(super) fn show_timeline(&mut self, time: Option<Range<Time>>) -> Result<()> {
        if !self.page().screen.is_timeline() {
            self.stacks[self.view].push(Page::new(Box::new(TimelineView)));
        }
        time.map_or(Ok(()), |time| self.centre_timeline(&time))?;
        self.prepare_timeline()
    }

    pub(super) fn centre_timeline(&mut self, time: &Range<Time>) -> Result<()> {
        let length_ns = Some((time.end - time.start) * 3).filter(|&ns| ns > Nanos::ZERO);
        let middle = self.feed.with_model(|it| it.clock.wall_time(time.start.midpoint(time.end)));
        let mut zoom = Zoom::holding(length_ns.unwrap_or(AROUND_AN_INSTANT_NS));
        zoom.centre_on(on_axis(middle), self.feed.span()?.end);
        self.settings.timeline = Some(zoom);
        Ok(())
    }

    /// A replay has to read the processes in the window before they can be drawn.
    pub(super) fn prepare_timeline(&mut self) -> Result<()> {
        if !self.page().screen.is_timeline() {
            return Ok(());
        }
        let span = self.feed.span()?;
        let recorded_ns =
            self.feed.as_replay().map(|it| it.recorded_ns().unwrap_or(span.end - span.start));
        let zoom = *self
            .settings
            .timeline
            .get_or_insert_with(|| recorded_ns.map(Zoom::showing).unwrap_or_default());
        self.settings.timeline_end_ns = span.end;
        self.feed.load_sheet(&zoom.window(span.end))
    }

    /// Shows another process. The timeline stays as it is, since it is of all processes.
    pub(super) fn switch_process(&mut self, index: usize, keeps_timeline: bool) -> Result<()> {
        self.feed.choose(index)?;
        let timeline = self.settings.timeline;
        (self.stacks, self.settings) = (super::fresh_stacks(), super::ViewSettings::on(&self.feed));
        self.settings.timeline = timeline;
        if keeps_timeline {
            self.view = TIMELINE_VIEW;
        }
        Ok(())
    }
}
