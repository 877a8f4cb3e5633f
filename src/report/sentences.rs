//! Findings in words. The screen and the reports say the same.

use super::memory::{memory_grew, owner_of_growth};
pub use super::request_sentences::request_in_words;
use super::request_sentences::{again, long_poll, slow_request, slow_served};
use profmon_model::{
    Cause, Fact, Finding, Model, NO_STACK, Severity, Stalls, Step, Subject, describe_wait,
    findings, telling,
};
use profmon_units::{Bytes, Grouped, Nanos, Time};
use profmon_update::label::Label;
use profmon_update::{
    Activity, Dependant, EvidenceKind, HeapFlaw, Kind, Limit, Loss, Party, Permission, Portion,
    Resource, SeriesId, SiteId, Standstill, Stop,
};

const REPLACED: &str = "The process called exec, and these figures are of the program before that. \
    `run` cannot follow into a static program, or one whose LD_PRELOAD was cleared or replaced.";

const NO_UNWIND_TABLES: &str = "No call stack could be read, since the program has no unwind tables. \
    Build it with RUSTFLAGS=-Cforce-unwind-tables=yes, which Rust before 1.92 needs for \
    panic = \"abort\", or with -fasynchronous-unwind-tables.";
const MONOTONIC_CLOCK: &str =
    "Times come from the monotonic clock, not the cycle counter, so scopes cost more.";
const NO_PROBE: &str = "No probe here, so there is no history. `profmon attach` or `report --duration 5s` \
    observes from now on, and `profmon run` adds the heap.";

/// A sentence, and how grave it is.
#[derive(Clone, Debug)]
pub struct Remark {
    pub severity: Severity,
    pub sentence: String,
    /// For a screen that has the rest behind a key.
    pub one_line: Option<String>,
    /// None unless it is a finding.
    pub pointer: Option<Pointer>,
}

/// Where the evidence of a finding is.
#[derive(Clone, Copy, Debug)]
pub struct Pointer {
    pub subject: Subject,
    pub time: Option<Time>,
    pub length_ns: Nanos,
}

impl Remark {
    pub fn new(severity: Severity, sentence: String) -> Self {
        Self { severity, sentence, one_line: None, pointer: None }
    }

    pub fn in_brief(&self) -> Self {
        Self {
            sentence: self.one_line.clone().unwrap_or_else(|| self.sentence.clone()),
            ..self.clone()
        }
    }
}

impl Pointer {
    pub(super) fn to(finding: &Finding) -> Self {
        let length_ns =
            Some(finding.fact.harm_ns()).filter(|&ns| ns < Nanos::MAX).unwrap_or_default();
        Self { subject: finding.subject, time: finding.time, length_ns }
    }

    pub fn during(self) -> Option<std::ops::Range<Time>> {
        self.time.map(|start_ns| start_ns..start_ns + self.length_ns)
    }
}

/// What the observer has left out, switched off or lost. None of it is wrong with the process.
pub fn observer_notes(model: &Model) -> Vec<Label> {
    let lost_samples = model.losses().find(|it| it.0 == Loss::ObserverSamples && it.1 > 0);
    let lost_samples =
        lost_samples.map(|(kind, count)| format!("{}: {}.", lost(kind), Grouped(count)));
    let bpf = model.observed.evidence.iter().find(|it| it.kind == EvidenceKind::Bpf);
    let without_bpf = bpf.and_then(|it| it.remedy.as_ref()).map(|remedy| {
        format!(
            "Who ends a wait, and the line of a crash, are often not known. To see them: {remedy}."
        )
    });
    let more = lost_samples.into_iter().chain(without_bpf).map(|it| Label::from(&*it));
    model.observed.notes.iter().cloned().chain(more).collect()
}

/// What a reader of bare figures has to know: the process is or was stuck, or data is missing.
pub fn caveats(model: &Model) -> Vec<String> {
    let matters = |it: &&Finding| match it.severity {
        Severity::Trouble => true,
        Severity::Warning => {
            matches!(it.subject, Subject::Data | Subject::Process)
                || matches!(it.fact, Fact::NearLimit { .. })
        }
        Severity::Note => false,
    };
    findings(model).iter().filter(matters).map(|it| sentence(it, model)).collect()
}

pub fn sentence(finding: &Finding, model: &Model) -> String {
    let subject = name_of(finding.subject, model);
    let time = |word: &str| {
        let time = finding.time.map(|time| model.clock.wall_time(time).format("%H:%M:%S"));
        time.map(|time| format!(" {word} {time}")).unwrap_or_default()
    };
    let path = |names: &[_]| model.path(names.iter().copied());
    match &finding.fact {
        Fact::Failed => failed(model),
        Fact::Stopped { stop, last_tick_ns } => stopped(*stop, *last_tick_ns, model),
        Fact::WasStopped { count, longest } => was_stopped(*count, longest, &time("from")),
        Fact::Paused { count, longest } => super::runtime::paused(*count, longest, &time("at")),
        Fact::FibersGrow { noun, group } => super::runtime::fibers_grow(noun, group, model),
        Fact::Panicked(open) => format!("{subject} panicked in {}.", path(open)),
        Fact::LastSeenIn(open) => format!("{subject} was last in {}.", path(open)),
        Fact::Hung { open, .. } if model.stop().is_some() => {
            format!("{subject} was stopped in {}.", path(open))
        }
        Fact::Deadlock(cycle) => deadlock(cycle, model),
        Fact::Dependant(it) => dependant(it, model),
        Fact::Standstill { standstill: it, lasted_ns } => standstill(it, *lasted_ns, model),
        Fact::Hung { running_ns, open, cause, may_be_over } => {
            let place =
                if open.is_empty() { String::new() } else { format!(", in {}", path(open)) };
            let doubt = if *may_be_over { ", unless that loop has ended" } else { "" };
            format!(
                "{subject} is still running after {running_ns}{place}{doubt}{}.",
                because(cause.as_ref())
            )
        }
        Fact::Silent { silent_ns, period_ns, cause } => {
            format!(
                "{subject} has not ticked for {silent_ns} (period {period_ns}){}.",
                because(cause.as_ref())
            )
        }
        Fact::MissingEvidence(missing) => missing_evidence(missing),
        Fact::LateTicks { count, worst_ns, cause, explained, examined, observed } => {
            let (lead, late) =
                (before_cause(*explained, *examined, *count), was_late(*count, *worst_ns));
            format!(
                "{subject} {late}{}{lead} {}.{}",
                time("at"),
                cause.headline,
                more(observed.as_ref())
            )
        }
        Fact::Stalled { stalls, cause, others } => {
            let cause = cause.as_ref().map(|it| format!(": {}", it.reason)).unwrap_or_default();
            format!(
                "{subject} {}{}{cause}.{}{}",
                stalled(stalls),
                time("at"),
                again(stalls),
                also(others)
            )
        }
        Fact::LongPass { duration_ns, cause } => {
            format!("{subject} took {duration_ns}{}: {}.", time("at"), cause.reason)
        }
        Fact::SlowRequest { request, stalls, cause } => {
            slow_request(request, &time("at"), stalls, cause, model)
        }
        Fact::SlowServed(slow) => slow_served(slow, &time("at"), model),
        Fact::LongPoll { worst, count, cause, delayed } => {
            long_poll(worst, &time("at"), cause.as_ref(), (*count, delayed), model)
        }
        Fact::HeapGrowth { bytes_per_second } => {
            heap_growth(*bytes_per_second, finding.subject, model)
        }
        Fact::HeapPeak { bytes, sites } => {
            format!("The heap peaked at {}{}{}.", Bytes(*bytes), time("at"), shares(sites, model))
        }
        Fact::CounterAtTop(name) => format!(
            "Counter {} has reached its top of 2^64 - 1, and counts no further. Add smaller amounts.",
            model.name(*name)
        ),
        Fact::NoUnwindTables => NO_UNWIND_TABLES.to_owned(),
        Fact::OutsideHeap { bytes } => outside_heap(Bytes(*bytes), model),
        Fact::MemoryGrew { bytes, mostly_in } => memory_grew(*bytes, mostly_in.as_ref(), model),
        Fact::HeapFlaw(flaw) => heap_flaw(*flaw).to_owned(),
        Fact::Gaps { count: 1, total_ns, .. } => {
            format!("Nobody was reading for {total_ns}{}. {}", time("from"), about_gaps(model))
        }
        Fact::Gaps { count, total_ns, longest_ns } => format!(
            "Nobody was reading for {total_ns}, in {count} gaps: the longest is {longest_ns}{}. {}",
            time("from"),
            about_gaps(model)
        ),
        Fact::Lost { kind, count } => format!("{}: {}.", lost(*kind), Grouped(*count)),
        Fact::SourceNote(note) => note.to_string(),
        Fact::NearLimit { resource, limit } => near_limit(*resource, *limit),
        Fact::Replaced => REPLACED.to_owned(),
        Fact::Summarised(step_ns) => format!(
            "This history has steps of up to {step_ns}. Its totals are exact, but it holds only \
             the worst ticks of each step. An incident's recording holds them all."
        ),
        Fact::NoProbe => NO_PROBE.to_owned(),
        Fact::MonotonicClock => MONOTONIC_CLOCK.to_owned(),
    }
}

/// What leads up to a cause that explains this many of the late ticks.
fn before_cause(explained: u64, examined: u64, count: u64) -> String {
    match (explained == count, count > examined) {
        (true, _) => ":".to_owned(),
        (false, false) => format!(". The main cause, in {explained} of them:"),
        (false, true) => {
            format!(". The main cause, in {explained} of the {examined} that are kept:")
        }
    }
}

fn dependant(thread: &Dependant, model: &Model) -> String {
    let percent = thread.wait.duration_ns.share_of(thread.during_ns) * 100.0;
    format!(
        "Thread \"{}\" spends {percent:.0}% of its time {}.",
        thread.name,
        describe_wait(&thread.wait, model)
    )
}

pub fn standstill(standstill: &Standstill, lasted_ns: Nanos, model: &Model) -> String {
    let Standstill { party, chain, since_ns, until_ns, threads } = standstill.clone();
    let (activity, stack, wait) = (party.activity, party.stack, party.wait);
    let doing =
        describe_wait(&Portion { activity, stack, wait, chain, ..Portion::default() }, model);
    let since = model.clock.wall_time(since_ns).format("%H:%M:%S");
    let time = match (until_ns, activity) {
        (None, Activity::Running) => {
            format!("has not returned to its event loop for {lasted_ns} or more")
        }
        (None, _) => format!("has stood still for {lasted_ns}, since {since}"),
        (Some(_), Activity::Running) => {
            format!("stayed away from its event loop for {lasted_ns} from {since}")
        }
        (Some(_), _) => format!("stood still for {lasted_ns} from {since}"),
    };
    let more = match threads {
        0 | 1 => String::new(),
        _ => format!(" {threads} threads wait there."),
    };
    format!("Thread \"{}\" {time}: {doing}.{more}", party.name)
}

/// As `since 14:02:11`, for the line that gives the state of the process.
pub fn since(stop: Stop, model: &Model) -> String {
    let before = if stop.began_in_sight { "" } else { "before " };
    format!("since {before}{}", model.clock.wall_time(stop.since_ns).format("%H:%M:%S"))
}

fn was_stopped(
    count: u64,
    longest: &profmon_update::Timed<profmon_update::StoppedBy>,
    time: &str,
) -> String {
    let others = if count > 1 { format!(", the longest of {count} stops") } else { String::new() };
    format!("The process was {} for {}{time}{others}.", longest.value, longest.duration_ns())
}

fn stopped(stop: Stop, last_tick_ns: Option<Time>, model: &Model) -> String {
    let (by, since) = (stop.by, since(stop, model));
    match last_tick_ns {
        _ if stop.began_in_sight => {
            format!("The process is {by} {since}, for {} now.", model.now_ns - stop.since_ns)
        }
        Some(tick_ns) => format!(
            "The process is {by}. Its last tick ended at {}, {} ago.",
            model.clock.wall_time(tick_ns).format("%H:%M:%S"),
            model.now_ns - tick_ns
        ),
        None => format!("The process is {by} {since}."),
    }
}

fn failed(model: &Model) -> String {
    let is_outside = model.process.has_probe && model.threads.values().all(|it| it.open.is_empty());
    let scopes = if is_outside { ", with no scope open" } else { "" };
    let advice = super::crash::in_words(model).map(|it| format!(" {it}"));
    format!(
        "The process is {}{scopes}.{}",
        model.process.state_in_words(),
        advice.unwrap_or_default()
    )
}

fn heap_growth(bytes_per_second: f64, subject: Subject, model: &Model) -> String {
    let culprit = match subject {
        Subject::Site(id) => format!(" Most of that is from {}.", site_in_words(id, model)),
        _ => String::new(),
    };
    format!(
        "The heap grows steadily, by {} a minute.{culprit}{}",
        Bytes((bytes_per_second * 60.0) as u64),
        owner_of_growth(model.heap.as_ref().map_or(0, |it| it.live_bytes), model)
    )
}

fn site_in_words(id: SiteId, model: &Model) -> String {
    telling(&model.site_stack(id))
        .first()
        .map_or(NO_STACK.to_owned(), Step::short_function_and_line)
}

fn shares(sites: &[(SiteId, u64)], model: &Model) -> String {
    let each: Vec<String> = sites
        .iter()
        .map(|&(id, bytes)| format!("≈{} from {}", Bytes(bytes), site_in_words(id, model)))
        .collect();
    if each.is_empty() { String::new() } else { format!(", with {}", each.join(", ")) }
}

fn because(cause: Option<&Cause>) -> String {
    cause.map(|cause| format!(": {}", cause.sentence)).unwrap_or_default()
}

fn deadlock(cycle: &[Party], model: &Model) -> String {
    let link = |(party, next): (&Party, &Party)| {
        let doing = model.activity_of(party).unwrap_or_default();
        let holder =
            if cycle.len() == 1 { "itself".to_owned() } else { format!("\"{}\"", next.name) };
        format!("{} is {doing}, held by {holder}", party.title(model.process.pid))
    };
    let links: Vec<String> = cycle.iter().zip(cycle.iter().cycle().skip(1)).map(link).collect();
    format!("Deadlock: {}.", links.join("; "))
}

fn missing_evidence(missing: &[Permission]) -> String {
    let lacks = |kind| missing.iter().any(|it| it.kind == kind);
    let parts = [
        (lacks(EvidenceKind::Scheduler), "time spent waiting for a CPU"),
        (
            lacks(EvidenceKind::SystemCalls) || lacks(EvidenceKind::Memory),
            "the stacks of waits and the holders of locks",
        ),
        (lacks(EvidenceKind::Perf), "stacks while running and exact times"),
    ];
    let parts: Vec<&str> =
        parts.into_iter().filter_map(|(is_missing, what)| is_missing.then_some(what)).collect();
    let mut remedies: Vec<String> =
        missing.iter().filter_map(|it| Some(it.remedy.as_ref()?.to_string())).collect();
    remedies.dedup();
    format!("Slow ticks lack {}. To get them: {}.", parts.join(", and "), remedies.join("; "))
}

/// As ` In 3 more: blocked in load.`, or nothing.
fn more(cause: Option<&(String, usize)>) -> String {
    cause.map(|(headline, count)| format!(" In {count} more: {headline}.")).unwrap_or_default()
}

fn near_limit(resource: Resource, limit: Limit) -> String {
    let remedy = match resource {
        Resource::Descriptors => "Look for a leak in /proc/PID/fd, or raise `ulimit -n`",
        Resource::CgroupMemory => "At the limit, the kernel kills a process",
        Resource::CgroupCpu => "At the limit, the kernel holds all its threads back",
    };
    let (name, use_of_it) = in_words(resource, limit);
    format!("Close to a limit: {name} {use_of_it}. {remedy}.")
}

/// As `descriptors` and `950 of 1,024`.
pub fn in_words(resource: Resource, Limit { used, most }: Limit) -> (&'static str, String) {
    let cores = |thousandths: u64| thousandths as f64 / 1000.0;
    match resource {
        Resource::Descriptors => ("descriptors", format!("{} of {}", Grouped(used), Grouped(most))),
        Resource::CgroupMemory => ("cgroup memory", format!("{} of {}", Bytes(used), Bytes(most))),
        Resource::CgroupCpu => {
            ("cgroup CPU", format!("{:.2} of {:.2} cores", cores(used), cores(most)))
        }
    }
}

pub(super) fn name_of(subject: Subject, model: &Model) -> String {
    match subject {
        Subject::Thread(id) => format!("Thread {}", model.thread_name(id)),
        Subject::Tick(id, _) | Subject::Series(id @ SeriesId { kind: Kind::Tick, .. }) => {
            model.lane_name(id)
        }
        Subject::Series(id) => format!("The {} {}", id.kind.word(), model.name(id.name)),
        Subject::Task(_)
        | Subject::Site(_)
        | Subject::Request(..)
        | Subject::Process
        | Subject::Heap
        | Subject::Data => String::new(),
    }
}

pub(super) fn was_late(count: u64, worst_ns: Nanos) -> String {
    match count {
        1 => format!("was late once, by {worst_ns}"),
        _ => format!("was late {} times, by up to {worst_ns}", Grouped(count)),
    }
}

pub(super) fn stalled(Stalls { usual_ns, worst_ns, .. }: &Stalls) -> String {
    format!("took {worst_ns} (usually {usual_ns})")
}

fn also(others: &[(Nanos, String)]) -> String {
    let each: Vec<String> = others.iter().map(|(ns, cause)| format!("{ns}, {cause}")).collect();
    if each.is_empty() { String::new() } else { format!(" Other cases: {}.", each.join("; ")) }
}

pub fn heap_flaw(flaw: HeapFlaw) -> &'static str {
    match flaw {
        HeapFlaw::MallocReplaced => {
            "The heap is not counted: the executable has its own malloc. Link its allocator as a \
             shared library."
        }
        HeapFlaw::Sanitizer => {
            "The heap is not counted: a sanitizer owns malloc. Use a build without it."
        }
        HeapFlaw::UnhookedFunctions => {
            "The heap's counts cannot be trusted: the system forbids hooking the allocator's own \
             functions, such as new and delete."
        }
        HeapFlaw::UnseenAllocations => {
            "The heap's counts cannot be trusted: some blocks come by a path that profmon does not \
             see. Live bytes are an estimate."
        }
        HeapFlaw::UnseenFrees => {
            "The heap's counts cannot be trusted: blocks were freed in bulk (mi_heap_destroy), and \
             still count as live."
        }
    }
}

fn outside_heap(bytes: Bytes, model: &Model) -> String {
    let advice = profmon_stacks::heap_advice(model.process.name.raw());
    let remedy = advice.map(|advice| format!(" {advice}")).unwrap_or_default();
    format!(
        "Most memory ({bytes}) is outside the counted heap: another allocator, or mmap.{remedy}"
    )
}

fn about_gaps(model: &Model) -> &'static str {
    match &model.part {
        Some(part) if !part.has_totals => "Totals are not known for this range.",
        Some(part) if part.has_gap_at_edge => {
            "The totals of this range leave out a gap at its edge."
        }
        _ if model.has_ended_unseen() => {
            "The process ended meanwhile, so its memory and CPU time are from before."
        }
        _ => "Totals include that time, but charts and single ticks may lack it.",
    }
}

pub fn lost(kind: Loss) -> &'static str {
    match kind {
        Loss::Names => {
            "Uses of names that share the overflow row (make fewer, or raise PROFMON_SIZE)"
        }
        Loss::Events => "Events lost to a full segment (raise PROFMON_SIZE, or free /dev/shm)",
        Loss::HistogramCells => "Durations missing from histograms (raise PROFMON_SIZE)",
        Loss::Trees => "Ticks whose tree found no room (raise PROFMON_SIZE)",
        Loss::TreeScopes => "Short scopes left out of full trees (totals have them)",
        Loss::DeepScopes => "Scopes nested too deeply to count",
        Loss::Misnested => {
            "Ends without a start, or out of order (across an await or a switch of fibers, use \
             interval! in Rust, and profmon_request_begin in C and C++)"
        }
        Loss::Reentrant => "Events lost inside signal handlers or ending threads",
        Loss::ClockSteps => "Durations taken as zero since the clock stepped back",
        Loss::Regions => "Memory regions beyond a thread's limit",
        Loss::HeapSamples => {
            "Heap samples without a call site (raise PROFMON_SIZE or PROFMON_SAMPLE)"
        }
        Loss::OverwrittenTicks => "Ticks overwritten before they were read (totals have them)",
        Loss::OverwrittenMarks => "Marks overwritten before they were read",
        Loss::OverwrittenRegionPoints => "Points of regions overwritten before they were read",
        Loss::ObserverSamples => "Stack samples and context switches that the observer lost",
        Loss::UnobservedTicks => "Slow ticks that the observer was too late for",
        Loss::Pauses => "Garbage collections that came too fast to be timed",
        Loss::UnfollowedWorkers => "Workers that were too many to follow",
        Loss::LateWorkers => "Workers that were not followed from their start, at least",
        Loss::Requests => {
            "Slow intervals, or their labels and children, that found no room (raise PROFMON_SIZE)"
        }
        Loss::DamagedBlocks => "Damaged parts of the recording that were skipped",
    }
}
