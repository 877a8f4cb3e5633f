//! Waits, and the threads behind them, in words.

use super::functions::Place;
use super::kinds::CauseDetail;
use crate::{Model, Step};
use profmon_stacks::{Purpose, is_interpreter};
use profmon_units::Bytes;
use profmon_update::{Activity, Convoy, DiskUser, Party, Portion, Role, StackId, Wait, WaitKind};

/// The kernel knows only a futex. The library function that called it says what it is.
const BY_FUNCTION: [(&[&str], CauseDetail, &str); 7] = [
    (&["mpsc::", "mpmc::", "crossbeam_channel::", "flume::"], CauseDetail::Condition, "a channel"),
    (
        &["condvar", "cond_wait", "cond_timedwait", "cond_clockwait", "condition_variable"],
        CauseDetail::Condition,
        "a condition variable",
    ),
    (&["rwlock", "shared_mutex"], CauseDetail::Lock, "a read-write lock"),
    (&["mutex"], CauseDetail::Lock, "a mutex"),
    (&["sem_wait", "sem_timedwait", "sem_clockwait"], CauseDetail::Condition, "a semaphore"),
    (&["barrier"], CauseDetail::Condition, "a barrier"),
    (&["_join", "::join"], CauseDetail::Thread, "a thread to end"),
];

/// Without debug information, only the names of their functions show that they are a library's.
const LOCK_CRATES: [&str; 4] = ["parking_lot", "lock_api::", "crossbeam_", "flume::"];

/// These work only on files. They name a wait that was over before its system call could be read.
const DISK_FUNCTIONS: [&str; 6] = ["fsync", "fdatasync", "msync", "pread", "pwrite", "fallocate"];

/// An interpreter waits on a condition variable with a timeout for nothing but its global lock.
fn is_global_lock(steps: &[Step<'_>]) -> bool {
    let in_c_library = steps.iter().take_while(|it| it.is_system() && !is_interpreter(it.module));
    in_c_library.clone().any(|step| step.name().contains("cond_timedwait"))
        && steps.get(in_c_library.count()).is_some_and(|step| is_interpreter(step.module))
}

fn by_function(stack: Option<StackId>, model: &Model) -> Option<(CauseDetail, &'static str)> {
    let steps = model.stack(stack?);
    match model.purpose_of(stack?) {
        Some(Purpose::Collection(words)) => return Some((CauseDetail::Gc, words)),
        Some(Purpose::Idle) => return Some((CauseDetail::Condition, "work")),
        Some(Purpose::Wait(kind)) => {
            let (detail, noun) = wait_noun(Some(&Wait { kind, ..Wait::default() }), None, model);
            return Some((detail?, noun));
        }
        None => {}
    }
    if is_global_lock(&steps) {
        return Some((CauseDetail::Gil, "the interpreter's global lock"));
    }
    let in_library = steps.iter().take_while(|step| {
        let is_of_crate =
            LOCK_CRATES.iter().any(|it| step.name().trim_start_matches('<').starts_with(it));
        step.is_system() || step.is_dependency() || is_of_crate
    });
    // The file counts too, because Rust's line tables name an inlined function without its path.
    let names: Vec<String> = in_library
        .map(|it| format!("{} {}", it.short_function(), it.short_place()).to_lowercase())
        .collect();
    let has = |part: &&str| names.iter().any(|name| name.contains(part));
    let found = BY_FUNCTION
        .iter()
        .find(|(parts, ..)| parts.iter().any(has))
        .map(|(_, detail, noun)| (*detail, *noun));
    let is_disk = || DISK_FUNCTIONS.iter().any(has).then_some((CauseDetail::Disk, "the disk"));
    found.or_else(|| has(&"nanosleep").then_some((CauseDetail::Sleep, ""))).or_else(is_disk)
}

/// The kind of wait, and what it is for, as `a mutex`. That is empty for a sleep, or if it is not known.
pub fn wait_noun(
    wait: Option<&Wait>,
    stack: Option<StackId>,
    model: &Model,
) -> (Option<CauseDetail>, &'static str) {
    let (detail, noun) = match wait.map(|wait| wait.kind) {
        Some(WaitKind::Futex) => {
            by_function(stack, model).unwrap_or((CauseDetail::Lock, "a lock or a condition"))
        }
        None => {
            return by_function(stack, model)
                .map_or((None, ""), |(detail, noun)| (Some(detail), noun));
        }
        Some(WaitKind::Other) => return (None, ""),
        Some(WaitKind::Sleep) => (CauseDetail::Sleep, ""),
        Some(WaitKind::Mutex) => (CauseDetail::Lock, "a mutex"),
        Some(WaitKind::Monitor) => (CauseDetail::Lock, "a monitor"),
        Some(WaitKind::Channel) => (CauseDetail::Condition, "a channel"),
        Some(WaitKind::Condition) => (CauseDetail::Condition, "a condition"),
        Some(WaitKind::ReadWriteLock) => (CauseDetail::Lock, "a read-write lock"),
        Some(WaitKind::FileLock) => (CauseDetail::Lock, "a file lock"),
        Some(WaitKind::Disk) => (CauseDetail::Disk, "the disk"),
        Some(WaitKind::MajorFault) => (CauseDetail::Disk, "a major page fault"),
        Some(WaitKind::Network) => (CauseDetail::Network, "a socket"),
        Some(WaitKind::Pipe) => (CauseDetail::Pipe, "a pipe"),
        Some(WaitKind::Device) => (CauseDetail::Device, "a device"),
        Some(WaitKind::Poll) if is_below_a_lock(stack, model) => (CauseDetail::Lock, "a lock"),
        Some(WaitKind::Poll) => (CauseDetail::Poll, "events"),
        Some(WaitKind::Child) => (CauseDetail::Child, "a child process"),
        Some(WaitKind::Queue) => (CauseDetail::Queue, "its turn"),
        Some(WaitKind::Reply) => (CauseDetail::Network, "a reply"),
        Some(WaitKind::Join) => (CauseDetail::Thread, "a thread to end"),
    };
    (Some(detail), noun)
}

pub fn is_below_a_lock(stack: Option<StackId>, model: &Model) -> bool {
    stack.is_some_and(|id| model.stack(id).iter().any(waits_for_a_lock))
}

/// A database waits for a row's lock in its usual `epoll_wait`, below such a function as `LockAcquire`.
fn waits_for_a_lock(step: &Step<'_>) -> bool {
    let name = heck::AsSnakeCase(step.brief_function()).to_string();
    let has = |wanted| name.split('_').any(|word| word == wanted);
    has("lock") && (has("wait") || has("acquire"))
}

/// Whether it is sure that the wait is for a lock, and not for a condition.
pub fn is_for_a_lock(wait: &Wait, stack: Option<StackId>, model: &Model) -> bool {
    match wait.kind {
        WaitKind::Futex => by_function(stack, model).is_some_and(|it| it.0 == CauseDetail::Lock),
        WaitKind::Monitor => true,
        WaitKind::Poll => is_below_a_lock(stack, model),
        kind => [WaitKind::Mutex, WaitKind::ReadWriteLock, WaitKind::FileLock].contains(&kind),
    }
}

/// As `sleeping` or `waiting for a mutex`.
fn verb(wait: Option<&Wait>, stack: Option<StackId>, model: &Model) -> String {
    match wait_noun(wait, stack, model) {
        (Some(CauseDetail::Sleep), _) => "sleeping".to_owned(),
        (_, "") => "blocked".to_owned(),
        (_, noun) => format!("waiting for {noun}"),
    }
}

impl Model {
    /// The name of the global variable that holds the lock, or else the path, peer or address.
    pub fn subject_of(&self, wait: &Wait) -> Option<String> {
        variable_name(wait, self).or_else(|| wait.on.as_ref().map(ToString::to_string))
    }

    /// What the party mostly did, as `sleeping in flush (log.c:9)`. None if nothing is known of it.
    pub fn activity_of(&self, party: &Party) -> Option<String> {
        describe_activity(party.activity, party.wait.as_ref(), party.stack, self)
    }
}

fn variable_name(wait: &Wait, model: &Model) -> Option<String> {
    Some(model.stack(wait.variable?).last().filter(|it| it.frame.is_some())?.brief_function())
}

/// As ` (read on /maps/tile.bin)`. A lock's bare address tells a reader nothing.
fn aside(wait: &Wait, model: &Model) -> String {
    let call = wait.call.as_ref().filter(|call| call.raw() != "futex");
    match (call, &wait.on, wait.kind) {
        (.., WaitKind::Sleep | WaitKind::Child) => None,
        (Some(call), Some(on), _) => Some(format!("{call} on {on}")),
        (Some(call), None, _) => Some(call.to_string()),
        (None, ..) => variable_name(wait, model),
    }
    .map(|aside| format!(" ({aside})"))
    .unwrap_or_default()
}

/// As `waiting for the disk (read on /maps/tile.bin) in refill (tiles.cc:91)`. None if it is not known.
pub fn describe_activity(
    activity: Activity,
    wait: Option<&Wait>,
    stack: Option<StackId>,
    model: &Model,
) -> Option<String> {
    let (what, place) = activity_and_place(activity, wait, stack, model)?;
    Some(super::kinds::within(&what, place.as_deref()))
}

/// The two parts of `describe_activity`.
pub fn activity_and_place(
    activity: Activity,
    wait: Option<&Wait>,
    stack: Option<StackId>,
    model: &Model,
) -> Option<(String, Option<String>)> {
    let what = match activity {
        Activity::Unknown => return None,
        Activity::Running => "running".to_owned(),
        Activity::Runnable => "waiting for a CPU".to_owned(),
        Activity::Stopped => "stopped".to_owned(),
        // How a lock is built tells a reader nothing.
        Activity::Blocked
            if wait.is_some_and(|it| it.kind == WaitKind::Poll)
                && is_below_a_lock(stack, model) =>
        {
            verb(wait, stack, model)
        }
        Activity::Blocked => {
            verb(wait, stack, model) + &wait.map(|it| aside(it, model)).unwrap_or_default()
        }
    };
    let place = stack.map(Place::whole).and_then(|place| {
        let is_for_events = wait.is_some_and(|wait| wait.kind == WaitKind::Poll);
        let callers = is_for_events.then(|| place.callers_of_loops_wait(model)).flatten();
        callers.or_else(|| place.function_and_line(model))
    });
    Some((what, place))
}

/// What a group of ticks with this wait is called, without the place.
pub fn headline(portion: &Portion, model: &Model) -> String {
    match portion.chain.first() {
        Some(Party { convoy: Some(_), .. }) => "waiting for several threads in turn".to_owned(),
        Some(party) if party.pid == model.process.pid && party.tid.is_some() => {
            format!("waiting for thread \"{}\"", party.name)
        }
        Some(party) => format!("waiting for \"{}\"", party.name),
        None => verb(portion.wait.as_ref(), portion.stack, model),
    }
}

impl super::Cause {
    /// Of a chain of waits, it has only the first wait and what the last thread did.
    pub fn in_brief(&self, model: &Model) -> String {
        let last = self.wait.as_ref().and_then(|portion| {
            let known = portion.chain.iter().rfind(|it| it.activity != Activity::Unknown)?;
            Some((portion, known)).filter(|_| portion.chain.iter().all(|it| it.convoy.is_none()))
        });
        let Some((portion, last)) = last else { return self.reason.clone() };
        let function = |stack: Option<StackId>| Place::whole(stack?).function(model);
        let own = verb(portion.wait.as_ref(), portion.stack, model);
        let own = super::kinds::within(&own, function(portion.stack).as_deref());
        let doing = match (last.activity, &last.request) {
            (Activity::Blocked, _) => verb(last.wait.as_ref(), last.stack, model),
            (Activity::Running, Some(request)) => format!("running {request}"),
            (activity, _) => activity.words().to_owned(),
        };
        let who = match &last.process {
            Some(process) if last.pid != model.process.pid && *process != model.process.name => {
                process.to_string()
            }
            _ => last.title(model.process.pid),
        };
        super::kinds::within(
            &format!("{own}, because {who} was {doing}"),
            function(last.stack).as_deref(),
        )
    }
}

/// The wait, and then each thread along its chain.
pub fn describe_wait(portion: &Portion, model: &Model) -> String {
    let mut text = describe_activity(portion.activity, portion.wait.as_ref(), portion.stack, model)
        .unwrap_or_default();
    let mut waiter = (portion.wait.as_ref(), portion.stack);
    for party in &portion.chain {
        let (wait, stack) = std::mem::replace(&mut waiter, (party.wait.as_ref(), party.stack));
        let is_lock = matches!(wait_noun(wait, stack, model).0, Some(CauseDetail::Gil))
            || wait.is_some_and(|wait| is_for_a_lock(wait, stack, model));
        text += &match party.convoy {
            Some(convoy) => describe_convoy(convoy, party, model),
            None => describe_hop(party, is_lock, model),
        };
    }
    text += &describe_disk_users(&portion.disk_users);
    let suspects = portion.suspects.iter().filter_map(|it| {
        Some(format!("{} was {}", it.title(model.process.pid), model.activity_of(it)?))
    });
    let suspects: Vec<String> = suspects.collect();
    if !suspects.is_empty() {
        text += &["; no holder is recorded, but ", &suspects.join(" and ")].concat();
    }
    text
}

/// `is_lock` says whether the wait for this party was surely for a lock.
fn describe_hop(party: &Party, is_lock: bool, model: &Model) -> String {
    let who = party.title(model.process.pid);
    let (link, tense) = match party.role {
        Role::Waker if !is_lock => (format!(", until woken by {who}"), ", which had been"),
        Role::Holder | Role::Waker => (format!(", held by {who}"), ", which was"),
        Role::Awaited | Role::Suspect => (format!(": {who}"), ", which was"),
    };
    match model.activity_of(party) {
        Some(doing) => format!("{link}{tense} {doing}"),
        // The process was not observed yet, so only the place where it ended the wait is known.
        None => match party.stack.and_then(|it| Place::whole(it).function_and_line(model)) {
            Some(place) => format!("{link}, which ended the wait in {place}"),
            None => link,
        },
    }
}

fn describe_convoy(Convoy { threads, each_ns }: Convoy, typical: &Party, model: &Model) -> String {
    let holds =
        format!("; waited for {threads} threads in turn, each holding it for about {each_ns}");
    let place = typical.stack.and_then(|stack| Place::whole(stack).function_and_line(model));
    let holds = super::kinds::within(&holds, place.as_deref());
    match describe_activity(typical.activity, typical.wait.as_ref(), None, model) {
        Some(doing) if typical.activity != Activity::Running => format!("{holds}, {doing}"),
        _ => holds,
    }
}

fn describe_disk_users(users: &[DiskUser]) -> String {
    let each = |it: &DiskUser| format!("process {} \"{}\" ({})", it.pid, it.name, Bytes(it.bytes));
    let all: Vec<String> = users.iter().map(each).collect();
    if all.is_empty() {
        String::new()
    } else {
        format!(", while {} kept that disk busy", all.join(" and "))
    }
}
