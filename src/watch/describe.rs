//! Puts an event into words. That happens late, when its call stacks have their names.

use super::event::{Event, What};
use crate::recording::Incident;
use crate::report::sentences::{in_words, request_in_words, sentence};
use profmon_model::{
    Cause, Fact, Finding, Model, RequestCause, Stalls, Step, Subject, Usual, findings, telling,
};
use profmon_units::Bytes;
use profmon_update::label::Label;
use profmon_update::{Activity, Limit, Request, Resource, SeriesId, State, Tick, WaitKind};

struct Words {
    /// One word.
    cause: String,
    /// What like events have in common, besides their cause.
    likeness: String,
    sentence: String,
}

pub fn describe(event: &Event, stream: u32, model: &Model) -> Incident {
    let words =
        |cause: &str, likeness: String, sentence| Words { cause: cause.into(), likeness, sentence };
    let (mut lane, mut number) = (None, None);
    let Words { cause, likeness, sentence } = match &event.what {
        What::Tick(id, tick) => {
            (lane, number) = (Some(*id), Some(tick.number));
            slow_tick(*id, tick, model)
        }
        What::Duration(id) => {
            let subject = format!("The {} {}", id.kind.word(), model.name(id.name));
            let stalls = model.series.get(id).and_then(|series| Stalls::of(series, model.clock));
            let usual = stalls.map(|it| format!(", and usually takes {}", it.usual_ns));
            let is_it = |it: &&Request| {
                it.root.end_ns() > event.time.start && it.root.start_ns < event.time.end
            };
            let request = model.requests.of(id.name).iter().find(is_it);
            let cause = request.and_then(|request| model.why_slow(request));
            let sentence = match request {
                Some(request) => {
                    let cause = RequestCause::of(request, &model.long_polls(), model);
                    format!("{}: {}.", request_in_words(request, model), cause.sentence)
                }
                None => format!("{subject} took {}{}.", event.harm_ns, usual.unwrap_or_default()),
            };
            words(cause.as_ref().map(word_for).as_deref().unwrap_or("unknown"), subject, sentence)
        }
        What::Hang(finding) => {
            if let Subject::Series(id) = finding.subject {
                lane = Some(id);
            }
            hang(finding, lane, model)
        }
        What::Death => death(model),
        What::Memory(limit) => words("memory", String::new(), memory(*limit, model)),
        What::Rule { rule, figure } => {
            words("rule", rule.to_string(), format!("The rule `{rule}` is broken: {figure}."))
        }
        What::Signal => {
            words("manual", format!("{:?}", event.time), "Triggered by hand, with SIGUSR1.".into())
        }
    };
    let (process, trigger) = (&model.process, event.trigger);
    Incident {
        time_ns: model.clock.wall_time(event.time.start).0,
        trigger,
        likeness: format!("{} {} {cause} {likeness}", process.name, trigger.word()).as_str().into(),
        cause: cause.as_str().into(),
        sentence: format!("{} {}: {sentence}", process.name, process.pid).as_str().into(),
        process: process.name.clone(),
        pid: process.pid,
        stream,
        harm_ns: event.harm_ns,
        lane: lane.map(|id| (id.name, id.thread)),
        tick: number,
        storm_ns: 0,
        count: 1,
    }
}

/// As the JSON of a report has it.
fn word_for(cause: &Cause) -> String {
    let word =
        cause.detail.map_or_else(|| serde_json::json!(cause.kind), |it| serde_json::json!(it));
    word.as_str().unwrap_or_default().to_owned()
}

fn slow_tick(id: SeriesId, tick: &Tick, model: &Model) -> Words {
    let usual = model.lanes.get(&id).map(|lane| Usual::of(lane, model.clock)).unwrap_or_default();
    let cause = Cause::of(tick, &usual, model);
    Words {
        cause: word_for(&cause),
        likeness: format!("{} {}", model.name(id.name), cause.headline),
        sentence: format!("{}, tick #{}: {}.", model.lane_name(id), tick.number, cause.sentence),
    }
}

fn hang(finding: &Finding, lane: Option<SeriesId>, model: &Model) -> Words {
    let cause = match &finding.fact {
        Fact::Deadlock(_) => "lock".to_owned(),
        Fact::Standstill { standstill, .. } => {
            match standstill.party.wait.as_ref().map(|it| it.kind) {
                None => "work".to_owned(),
                Some(WaitKind::Disk | WaitKind::MajorFault) => "disk".to_owned(),
                Some(_) => "lock".to_owned(),
            }
        }
        Fact::Hung { cause: Some(cause), .. } | Fact::Silent { cause: Some(cause), .. } => {
            word_for(cause)
        }
        Fact::SlowServed(slow) => slow.cause.as_ref().map_or("unknown".to_owned(), word_for),
        _ if model.stop().is_some() || lane.is_none() => "stopped".to_owned(),
        _ => "unknown".to_owned(),
    };
    let likeness = lane.map(|id| model.name(id.name).to_string()).unwrap_or_default();
    Words { cause, likeness, sentence: sentence(finding, model) }
}

/// How a process ended, in one word.
pub fn ending(model: &Model) -> String {
    match (model.process.killed, model.process.state) {
        (Some(killed), _) if killed.by_oom_killer => "oom".to_owned(),
        (Some(killed), _) => killed.signal_name(),
        (None, State::Exited(Some(_))) => "exit".to_owned(),
        (None, _) => "unknown".to_owned(),
    }
}

fn death(model: &Model) -> Words {
    let how = match (model.process.killed, model.process.state) {
        (Some(killed), _) => format!("was {killed}"),
        (None, State::Exited(Some(status))) => format!("exited with status {status}"),
        (None, _) => "was killed or crashed".to_owned(),
    };
    let age = model.now_ns.age();
    let when = if age < profmon_units::MILLISECOND {
        "at its start".to_owned()
    } else {
        format!("after {age}")
    };
    let mut sentences = vec![format!("It {how} {when}.")];
    let open = findings(model)
        .into_iter()
        .filter(|it| matches!(it.fact, Fact::Panicked(_) | Fact::LastSeenIn(_)));
    sentences.extend(open.take(2).map(|finding| sentence(&finding, model)));
    if model.process.killed.is_some_and(|killed| killed.by_oom_killer) {
        sentences.extend(holders_of_memory(model));
    } else {
        // Beside a crash, the line of some earlier moment would be taken for the line of the crash.
        sentences.extend(crate::report::crash::in_words(model).or_else(|| last_sight(model)));
    }
    Words { cause: ending(model), likeness: String::new(), sentence: sentences.join(" ") }
}

/// Of a thread that was running, or else of the first thread.
fn last_sight(model: &Model) -> Option<String> {
    let with_stacks = || model.doing.iter().filter(|(_, seen)| seen.stack.is_some());
    let running = with_stacks().find(|(_, seen)| seen.activity == Activity::Running);
    let (tid, seen) = running.or_else(|| with_stacks().next())?;
    let name = &model.os_threads.iter().find(|thread| thread.tid == *tid)?.name;
    let doing = model.activity_of(seen)?;
    Some(format!("At the last look before that, thread {name} was {doing}."))
}

fn memory(limit: Limit, model: &Model) -> String {
    let (_, use_of_it) = in_words(Resource::CgroupMemory, limit);
    let own = model
        .system
        .resident_bytes
        .map(|bytes| format!(", and this process holds {}", Bytes(bytes)));
    let first =
        format!("Its cgroup's memory is near the limit: {use_of_it}{}.", own.unwrap_or_default());
    [first].into_iter().chain(holders_of_memory(model)).collect::<Vec<_>>().join(" ")
}

fn holders_of_memory(model: &Model) -> impl Iterator<Item = String> {
    crate::report::held::largest_in_words(model).into_iter().chain(source_of_memory(model))
}

/// The largest call site of the heap, or else where the process has grown.
fn source_of_memory(model: &Model) -> Option<String> {
    let Some(site) = model.call_sites().into_iter().next() else {
        let growth = profmon_model::Growth::all(model, &model.profiles.whole);
        let (call, bytes) = profmon_model::Growth::main_call(&growth)?;
        return Some(format!("It grew by {} in {call}.", Bytes(bytes)));
    };
    let place: Label = telling(&model.site_stack(site.id)).first().map(Step::short_function)?;
    Some(format!("{} of its heap is from {place}.", Bytes(site.live_bytes)))
}
