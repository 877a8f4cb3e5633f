//! One census, from its start to its result.

use super::effort::{Control, Effort, Stopped};
use super::modules::Modules;
use super::profiled;
use super::roots;
use super::survey::{Survey, Surveyor};
use super::tally::{Rank, TypeId};
use super::trace::Tracer;
use profmon_proc::{ResidentMemory, living_id, task};
use profmon_stacks::{Frames, Objects, RuntimeHeap};
use profmon_units::{BootTime, Bytes};
use profmon_update::label::Label;
use profmon_update::{Census, Owner, OwnerKind, Resident, TaskId};
use std::cmp::Reverse;

/// The index, the marks and the tally together stay within a part of the target's memory, and
/// within these bounds. The rest of a tenth is for symbols and buffers.
const OWN_SHARE: f64 = 0.09;
const OWN_BYTES: std::ops::RangeInclusive<u64> = 4 << 20..=512 << 20;
/// A census does not begin, or go on, with less memory to spare than this.
const LEAST_ROOM_BYTES: u64 = 16 << 20;
const MOST_OWNERS: usize = 60;
/// Less than this, outside the known allocators, is not worth a word.
const NOTABLE_BYTES: u64 = 8 << 20;
const LACKS_MEMORY: &str =
    "There is no census, because the monitor has too little memory to spare.";

pub struct Taken {
    pub census: Census,
    /// When the trace began. It counts the blocks that were allocated until then.
    pub at: BootTime,
    /// The stack of each of the first owners, if they are call sites.
    pub stacks: Vec<Frames>,
}

impl Taken {
    fn of(census: Census) -> Self {
        Self { census, at: BootTime::now(), stacks: Vec::new() }
    }
}

/// None if it was cancelled, or if the process has ended. `room_bytes` says how much more memory the
/// monitor can take at the moment without harm to any process.
pub fn take(pid: u32, control: &Control, room_bytes: &dyn Fn() -> u64) -> Option<Taken> {
    let has_room = || room_bytes() >= LEAST_ROOM_BYTES;
    let mut effort = Effort::new(control, &has_room);
    let mut attempt = || attempt(pid, &mut effort, room_bytes());
    let first = attempt()?;
    // A container that moves while it is read takes the only pointers to its contents with it.
    let lost = |it: &Taken| {
        let is_lost = |it: &&Owner| matches!(it.kind, OwnerKind::Unreached | OwnerKind::Unknown);
        let bytes: u64 = it.census.owners.iter().filter(is_lost).map(|it| it.bytes).sum();
        bytes as f64 / it.census.resident.live_bytes.max(NOTABLE_BYTES) as f64
    };
    if lost(&first) < 0.1 || first.census.is_sampled {
        return Some(first);
    }
    match attempt() {
        Some(second) if second.census.owners.is_empty() || lost(&second) > lost(&first) + 0.01 => {
            Some(first)
        }
        None if !control.is_cancelled() => Some(first),
        second => second,
    }
}

struct Totals {
    anonymous_bytes: u64,
    file_bytes: u64,
    is_partly_swapped: bool,
}

impl Totals {
    fn of(pid: u32) -> Option<Self> {
        let status = task::status(TaskId { pid, tid: living_id(pid) });
        let resident = status.bytes("VmRSS")?;
        let anonymous_bytes = status.bytes("RssAnon").unwrap_or(resident);
        let is_partly_swapped = status.bytes("VmSwap").is_some_and(|bytes| bytes > 0);
        Some(Self {
            anonymous_bytes,
            file_bytes: resident.saturating_sub(anonymous_bytes),
            is_partly_swapped,
        })
    }

    fn resident(&self, live_bytes: u64, free_bytes: u64, stack_bytes: u64) -> Resident {
        let known = live_bytes.saturating_add(free_bytes).saturating_add(stack_bytes);
        let other_bytes = self.anonymous_bytes.saturating_sub(known);
        Resident { live_bytes, free_bytes, stack_bytes, file_bytes: self.file_bytes, other_bytes }
    }

    fn alone(&self, stack_bytes: u64, why: &str) -> Taken {
        let census = Census {
            resident: self.resident(0, 0, stack_bytes),
            note: Some(why.into()),
            ..Census::default()
        };
        Taken::of(census)
    }
}

fn attempt(pid: u32, effort: &mut Effort, room_bytes: u64) -> Option<Taken> {
    let totals = Totals::of(pid)?;
    let mut memory = match ResidentMemory::open(pid) {
        Ok(_) if room_bytes < LEAST_ROOM_BYTES => return Some(totals.alone(0, LACKS_MEMORY)),
        Ok(memory) => memory,
        Err(error) => {
            let advice = if error.kind() == std::io::ErrorKind::PermissionDenied {
                "; try sudo"
            } else {
                ""
            };
            let why = format!(
                "There is no census, because the process's memory cannot be read: {}{advice}.",
                error.kind()
            );
            return Some(totals.alone(0, &why));
        }
    };
    let share = (totals.anonymous_bytes as f64 * OWN_SHARE) as u64;
    let most_bytes = share.clamp(*OWN_BYTES.start(), *OWN_BYTES.end()).min(room_bytes / 4);
    match read(&mut memory, effort, most_bytes) {
        Ok(taken) => taken.filter(|_| memory.is_there()),
        Err(Stopped::Cancelled) => None,
        Err(Stopped::LacksMemory) => Some(totals.alone(0, LACKS_MEMORY)),
    }
}

fn read(
    memory: &mut ResidentMemory,
    effort: &mut Effort,
    most_bytes: u64,
) -> Result<Option<Taken>, Stopped> {
    let (modules, runtime) = Modules::read(memory);
    // Reading the modules' symbols takes a while, so the mappings and the totals are read after that.
    memory.read_mappings();
    let Some(totals) = Totals::of(memory.pid()) else { return Ok(None) };
    let (mut objects, profile) = match runtime {
        Some(RuntimeHeap::Objects(objects)) => (Some(objects), None),
        Some(RuntimeHeap::Profile(profile)) => (None, Some(profile)),
        None => (None, None),
    };
    let globals: Vec<_> = modules.all.iter().flat_map(|it| it.globals.clone()).collect();
    let surveyor = Surveyor {
        memory,
        objects: objects.as_deref_mut(),
        effort,
        globals: &globals,
        anonymous_bytes: totals.anonymous_bytes,
        most_index_bytes: most_bytes / 8 * 5,
        survey: Survey::default(),
    };
    let survey = surveyor.run()?;
    let is_managed_here = survey.live_bytes + survey.free_bytes >= totals.anonymous_bytes / 10;
    let mut taken = match profile {
        Some(Err(why)) => return Ok(Some(totals.alone(survey.stack_bytes, &why))),
        Some(Ok(sites)) if survey.live_bytes < totals.anonymous_bytes / 2 => {
            let (owners, rest) = profiled::owners(sites, MOST_OWNERS);
            let (mut owners, stacks): (Vec<_>, _) = owners.into_iter().unzip();
            owners.extend(other("smaller owners", rest));
            let live_bytes = owners.iter().fold(0, |sum, it| it.bytes.saturating_add(sum));
            let resident =
                totals.resident(live_bytes.min(totals.anonymous_bytes), 0, survey.stack_bytes);
            let census = Census { resident, is_sampled: true, owners, ..Census::default() };
            return Ok(Some(Taken { stacks, ..Taken::of(census) }));
        }
        _ if !is_managed_here && totals.anonymous_bytes >= NOTABLE_BYTES => {
            let resident =
                totals.resident(survey.live_bytes, survey.free_bytes, survey.stack_bytes);
            let owners = vec![Owner { bytes: survey.live_bytes, ..Owner::default() }];
            let owners = owners.into_iter().filter(|it| it.bytes > 0).collect();
            Taken::of(Census { resident, owners, ..Census::default() })
        }
        _ => {
            let (at, most_bytes) =
                (BootTime::now(), most_bytes.saturating_sub(survey.index.own_bytes()));
            let census = trace(
                memory,
                objects.as_deref_mut(),
                effort,
                &survey,
                &modules,
                &totals,
                most_bytes,
            )?;
            Taken { at, ..Taken::of(census) }
        }
    };
    let other_bytes = taken.census.resident.other_bytes;
    if other_bytes >= NOTABLE_BYTES.max(totals.anonymous_bytes / 2) {
        let note = format!(
            "There is no census of {}, which is not from glibc's malloc: it belongs to another \
             allocator or a garbage collector, or the program has mapped it by itself.",
            Bytes(other_bytes)
        );
        taken.census.note = Some(note.as_str().into());
    }
    Ok(Some(taken))
}

fn other(name: &str, bytes: u64) -> Option<Owner> {
    (bytes > 0).then(|| Owner {
        kind: OwnerKind::Other,
        name: name.into(),
        bytes,
        ..Owner::default()
    })
}

fn trace(
    memory: &mut ResidentMemory,
    mut objects: Option<&mut (dyn Objects + 'static)>,
    effort: &mut Effort,
    survey: &Survey,
    modules: &Modules,
    totals: &Totals,
    most_bytes: u64,
) -> Result<Census, Stopped> {
    let mut tracer = Tracer::new(memory, objects.as_deref_mut(), effort, survey, most_bytes);
    roots::trace(&mut tracer, survey, modules)?;
    let unreached = tracer.tally.owner(OwnerKind::Unreached, "".into(), None, Rank::None);
    let unreached_bytes = tracer.count_the_rest(unreached)?;
    let is_sampled = tracer.marks.sampling > 1 || survey.is_cut;
    // A pointer may be in what was not read, and in a heap that changes fast it may have moved.
    let has_seen_all =
        !is_sampled && !totals.is_partly_swapped && tracer.has_room_for_late_blocks();
    if !has_seen_all || tracer.changed_bytes > unreached_bytes / 8 {
        tracer.tally.doubt(unreached);
    }
    let Tracer { tally, classes, free_bytes, .. } = tracer;
    let (mut owners, rest, types) = tally.finish(MOST_OWNERS, |id| -> Label {
        match (id, &objects) {
            (TypeId::Object(id), Some(objects)) => objects.type_name(id),
            _ => classes.name(id),
        }
    });
    owners.extend(
        other("smaller owners", rest)
            .into_iter()
            .chain(other("malloc's headers", survey.header_bytes)),
    );
    // Blocks that came after the survey are counted too, and a sample may give more than there is.
    let counted: u64 = owners.iter().map(|it| it.bytes).sum();
    let surveyed = survey.live_bytes.saturating_sub(free_bytes);
    if counted < surveyed {
        if !owners.iter().any(|it| it.kind == OwnerKind::Unknown) {
            owners.push(Owner::default());
        }
        owners
            .iter_mut()
            .filter(|it| it.kind == OwnerKind::Unknown)
            .for_each(|it| it.bytes += surveyed - counted);
    }
    owners.sort_by_key(|it| Reverse(it.bytes));
    let live_bytes = if is_sampled { surveyed } else { counted.max(surveyed) };
    let mut resident =
        totals.resident(surveyed, survey.free_bytes + free_bytes, survey.stack_bytes);
    // The blocks that came late have taken free memory, unless the process has grown for them.
    let grown = Totals::of(memory.pid())
        .map_or(0, |now| now.anonymous_bytes.saturating_sub(totals.anonymous_bytes));
    let taken_from_free = (live_bytes - surveyed).saturating_sub(grown);
    resident.free_bytes = resident.free_bytes.saturating_sub(taken_from_free);
    resident.live_bytes = live_bytes;
    Ok(Census { resident, is_sampled, owners, types, ..Census::default() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    /// A census of the tests' own process, with enough blocks to take a while.
    fn own_census(control: &Control, room_bytes: &dyn Fn() -> u64) -> Option<Census> {
        let _blocks = std::hint::black_box(vec![vec![1_u8; 100]; 100_000]);
        control.hurry();
        take(std::process::id(), control, room_bytes).map(|taken| taken.census)
    }

    #[test]
    fn a_census_stops_when_the_monitors_memory_runs_short() {
        for looks in [0, 1] {
            let left = Cell::new(looks);
            let room_bytes = || if left.replace(0) > 0 { u64::MAX } else { LEAST_ROOM_BYTES - 1 };
            let census = own_census(&Control::default(), &room_bytes).unwrap();
            assert_eq!((census.note, census.owners), (Some(LACKS_MEMORY.into()), Vec::new()));
        }
    }

    #[test]
    fn a_census_that_is_cancelled_on_its_way_gives_nothing() {
        let (control, looks) = (Control::default(), Cell::new(0));
        let cancel_at_second_look = || {
            if looks.replace(looks.get() + 1) == 1 {
                control.cancel();
            }
            u64::MAX
        };
        assert!(own_census(&control, &cancel_at_second_look).is_none() && looks.get() == 2);
    }
}
