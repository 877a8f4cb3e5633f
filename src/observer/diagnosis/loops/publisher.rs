//! Gives each loop a name and a lane, and adds its passes to updates.

use super::event_loop::EventLoop;
use super::finder::Loops;
use super::lane::Lane;
use super::stopwatch::Measured;
use crate::diagnosis::settings::Settings;
use crate::events::{FIRST_ID, Wishes};
use crate::history::History;
use profmon_units::{BootTime, Nanos, SECOND};
use profmon_update::label::Label;
use profmon_update::{
    Clock, Kind, Name, NameId, OpenScope, SeriesId, Stack, TaskId, Thread, ThreadId, Update,
};
use std::collections::BTreeMap;

/// The lane's name where no caller has one. The system call's name would seem to blame the wait.
const UNNAMED: &str = "event_loop";
/// The history of a slow pass is forgotten soon after this time, so a lane waits no longer for its name.
const LONGEST_WAIT_FOR_NAME: Nanos = SECOND.times(2);
const MOST_NAMES: usize = 1024;
/// A thread takes over the lane of an ended one with its name. Past this many names, they share one.
const MOST_THREADS: usize = 256;

#[derive(Default)]
pub struct Publisher {
    /// By the callers of a loop's wait. None while the name is being looked up.
    names: BTreeMap<Stack, Option<Label>>,
    name_ids: BTreeMap<Label, NameId>,
    /// The name of each id from `FIRST_ID` on, and the thread that has that id now.
    threads: Vec<(Label, Option<TaskId>)>,
    lanes: BTreeMap<SeriesId, Lane>,
    /// Those of the loops that go on, each with the time at which its loop was found.
    ids: BTreeMap<(TaskId, BootTime), SeriesId>,
}

impl Publisher {
    pub fn wish(&mut self, loops: &Loops, wishes: &mut Wishes) {
        for site in
            loops.timed.values().filter(|it| it.is_confirmed).filter_map(|it| it.site.as_ref())
        {
            if self.names.len() < MOST_NAMES && !self.names.contains_key(&site.callers) {
                self.names.insert(site.callers.clone(), None);
                wishes.loops_to_name.push(site.callers.clone());
            }
        }
    }

    pub fn add_name(&mut self, callers: Stack, name: Option<Label>) {
        self.names.insert(callers, Some(name.unwrap_or_else(|| UNNAMED.into())));
    }

    /// Whether the lane's short passes are estimates, which say nothing of when they happened.
    pub fn is_estimated(&self, lane: SeriesId) -> bool {
        self.lanes.get(&lane).is_some_and(Lane::is_estimated)
    }

    /// The history is complete up to `covered`.
    pub fn add_to(
        &mut self,
        update: &mut Update,
        loops: &mut Loops,
        history: &History,
        (settings, clock, covered, is_last): (&Settings, Clock, BootTime, bool),
    ) {
        let now = settings.boot_time(update.at_ns);
        let mut ended = std::mem::take(&mut loops.ended);
        let over = ended.iter_mut().map(|(task, timed)| (*task, timed, true));
        let going = loops.timed.iter_mut().filter(|(_, it)| it.is_confirmed);
        for (task, timed, has_ended) in over.chain(going.map(|(task, timed)| (*task, timed, false)))
        {
            let is_due = is_last || has_ended || now - timed.found_at > LONGEST_WAIT_FOR_NAME;
            let known = history.threads.get(&task).zip(timed.inference);
            let Some(((thread, inference), name)) =
                known.zip(self.name_of(timed, settings, is_due))
            else {
                continue;
            };
            let key = (task, timed.found_at);
            let id = self.ids.get(&key).copied().unwrap_or_else(|| SeriesId {
                kind: Kind::Tick,
                name: self.name_id(name, update),
                thread: self.thread_id(task, thread, update),
            });
            self.ids.insert(key, id);
            // No tick may end after its update, or before the history has all the events of its time.
            let passes = &mut timed.measured.passes;
            let later = passes
                .split_off(passes.partition_point(|it| it.start + it.duration <= now.min(covered)));
            let rest =
                Measured { passes: later, timed: timed.measured.timed, ..Measured::default() };
            let measured = std::mem::replace(&mut timed.measured, rest);
            let lane =
                self.lanes.entry(id).or_insert_with(|| Lane::new(id, settings.options.budget));
            lane.add(&measured, inference, clock, settings, update);

            let goes_on = !has_ended && update.is_running();
            let own = id
                .thread
                .checked_sub(FIRST_ID)
                .and_then(|index| self.threads.get_mut(index as usize));
            let name = own.as_ref().map(|(name, _)| name.clone()).unwrap_or_default();
            let shown =
                update.threads.entry(id.thread).or_insert(Thread { name, ..Thread::default() });
            shown.tid = shown.tid.or(thread.own_tid.filter(|_| !has_ended));
            let start = timed.open.filter(|start| goes_on && *start < now);
            let open = |start| OpenScope {
                name: id.name,
                is_tick: true,
                start_ns: settings.since_origin(start),
                may_be_over: timed.site.is_some() && timed.frame.is_none(),
            };
            shown.open.splice(..0, start.map(open));
            if has_ended {
                self.ids.remove(&key);
                if let Some((_, user)) = own {
                    *user = None;
                }
            }
        }
    }

    /// None while the name is being looked up, unless the lane `is_due`.
    fn name_of(&self, timed: &EventLoop, settings: &Settings, is_due: bool) -> Option<Label> {
        let Some(site) = &timed.site else {
            return settings.options.function.as_deref().map(Label::from);
        };
        self.names.get(&site.callers).cloned().flatten().or_else(|| is_due.then(|| UNNAMED.into()))
    }

    fn name_id(&mut self, text: Label, update: &mut Update) -> NameId {
        let next = FIRST_ID + self.name_ids.len() as NameId;
        *self.name_ids.entry(text).or_insert_with_key(|text| {
            update.names.insert(next, Name { text: text.clone(), ..Name::default() });
            next
        })
    }

    /// A thread that the probe knows keeps the probe's id.
    fn thread_id(
        &mut self,
        task: TaskId,
        thread: &crate::history::Thread,
        update: &Update,
    ) -> ThreadId {
        if let Some((id, _)) =
            update.threads.range(..FIRST_ID).find(|(_, it)| it.tid == thread.own_tid)
        {
            return *id;
        }
        let own = if task.tid == task.pid { "main".into() } else { thread.name.clone() };
        let free = |name: &Label| self.threads.iter().position(|it| (&it.0, it.1) == (name, None));
        let name = if free(&own).is_some() || self.threads.len() < MOST_THREADS {
            own
        } else {
            "(other threads)".into()
        };
        let index = free(&name).unwrap_or(self.threads.len());
        self.threads.resize(self.threads.len().max(index + 1), (name, None));
        self.threads[index].1 = Some(task);
        FIRST_ID + index as ThreadId
    }
}
