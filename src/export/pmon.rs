//! A range of a recording, or of the folder of `profmon watch`, as a recording of its own.

use crate::recording::{Header, Incident, Kind, Player, Sealed, Tag};
use crate::target::{Excerpt, Target, TimeRange};
use anyhow::Result;
use profmon_model::{Detail, Model};
use profmon_units::{SECOND, Time};
use profmon_update::Update;
use std::io::Write;

/// `incidents` are kept if their process is.
pub fn write(excerpts: Vec<Excerpt>, incidents: &[Incident], out: &mut dyn Write) -> Result<()> {
    for (stream, Excerpt { target, range }) in (0..).zip(excerpts) {
        let mut cut = Cut { stream, out, model: Model::default() };
        match target {
            Target::Process(mut reader) => {
                let mut update = reader.read_last()?;
                update.keep_events_in(
                    &range.range(&(Time::ZERO..=update.at_ns), update.clock.unwrap_or_default())?,
                );
                cut.add(Kind::Start, &[update])?;
            }
            Target::Recording(player) => cut.add_range(player, &range)?,
        }
        cut.close(incidents)?;
    }
    Ok(())
}

struct Cut<'a> {
    stream: u32,
    out: &'a mut dyn Write,
    model: Model,
}

impl Cut<'_> {
    fn add_range(&mut self, mut player: Player, range: &TimeRange) -> Result<()> {
        let last = player.last_model()?;
        let wanted = range.in_whole_steps(&mut player, last.clock)?;
        let mut first = player.seek(*wanted.start())?.snapshot(Detail::Everything);
        // A stack's names may have been recorded long after the end of the range.
        first.stacks.frames.extend(last.stacks.frames);
        first.keep_events_in(&wanted);
        let mut previous_ns = first.at_ns;
        self.add(Kind::Start, &[first])?;
        // A tick that began in the range is recorded when it ends.
        let is_wanted = |model: &Model| {
            let open = model.threads.values().flat_map(|thread| &thread.open);
            model.now_ns < *wanted.end() || { open }
                .any(|it| it.is_tick && wanted.contains(&it.start_ns))
        };
        let mut block = Vec::new();
        while is_wanted(&self.model)
            && let Some(mut update) = player.next_until(Time::MAX)?
        {
            update.keep_events_in(&wanted);
            self.model.apply(&update);
            block.push(update);
            if self.model.now_ns - previous_ns >= SECOND {
                self.seal(Kind::Updates, &std::mem::take(&mut block))?;
                previous_ns = self.model.now_ns;
            }
        }
        if block.is_empty() { Ok(()) } else { self.seal(Kind::Updates, &block) }
    }

    fn add(&mut self, kind: Kind, updates: &[Update]) -> Result<()> {
        for update in updates {
            self.model.apply(update);
        }
        self.seal(kind, updates)
    }

    fn seal(&mut self, kind: Kind, updates: &[Update]) -> Result<()> {
        let block = Sealed::of(Header::at(&self.model, self.stream, kind), updates)?;
        Ok(self.out.write_all(&block.bytes)?)
    }

    fn close(self, incidents: &[Incident]) -> Result<()> {
        let (model, stream) = (&self.model, self.stream);
        let is_own = |it: &&Incident| {
            it.pid == model.process.pid && it.time() <= model.clock.wall_time(model.now_ns)
        };
        for incident in incidents.iter().filter(is_own) {
            let tag =
                Tag { incident: Some(Incident { stream, ..incident.clone() }), ..Tag::default() };
            self.out.write_all(&tag.seal()?.bytes)?;
        }
        Ok(self.out.write_all(&Sealed::end(model, stream)?.bytes)?)
    }
}
