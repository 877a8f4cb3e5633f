//! What a tool takes from a saturated program, and from the other programs of the machine.
//!
//! The measure is CPU time for a unit of work. Other guests of the host change that by a fifth from one second to
//! the next. So the target and a twin that no tool is attached to take turns of a few milliseconds on one core.
//! Programs in the kernel slow the twin too, which only its own phases before and after a tool can show.

use super::Row;
use crate::started::Started;
use crate::table::{Line, rounded, verdict};
use crate::tools::{Tool, Tools};
use crate::workloads::{CONNECTIONS, Kind, Workload};
use anyhow::{Context, Result};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};
use std::os::fd::{FromRawFd, OwnedFd};
use std::time::{Duration, Instant};

const ROUNDS: usize = 5;
const TURN: Duration = Duration::from_millis(4);
const PHASE: Duration = Duration::from_millis(300);
const WARM_UP: Duration = Duration::from_millis(1500);
const TOOLS: [Tool; 5] =
    [Tool::None, Tool::Profmon, Tool::ProfmonAsUser, Tool::Perf, Tool::Bpftrace];

/// Does this many units of work, and returns their CPU time.
type Work<'a> = &'a mut dyn FnMut(usize) -> Result<Duration>;

pub fn rows() -> Vec<Row> {
    let saturated = |(name, kind, goal): (&str, Kind, f64)| {
        Row::new(format!("throughput-{name}"), move || {
            let (mut target, mut twin) = (Workload::start(kind)?, Workload::start(kind)?);
            let pid = target.process.pid();
            let works: &mut [Work<'_>] =
                &mut [&mut |units| cpu_for(&mut twin, units), &mut |units| {
                    cpu_for(&mut target, units)
                }];
            compare(&pid, works, &TOOLS, ROUNDS, goal)
        })
    };
    let kinds = [
        ("redis", Kind::Redis, 0.99),
        ("ring-8", Kind::Ring(8), 0.97),
        ("ring-32", Kind::Ring(32), 0.97),
        ("go", Kind::Go, 0.99),
        ("java", Kind::Java, 0.99),
        ("gunicorn", Kind::Gunicorn, 0.99),
    ];
    let unrelated = [
        Row::new("unrelated-calls", || beside_idle_redis(&mut system_calls)),
        Row::new("unrelated-switches", || {
            let mut ring = Workload::start(Kind::Ring(8))?;
            beside_idle_redis(&mut |units| cpu_for(&mut ring, units))
        }),
    ];
    kinds.into_iter().map(saturated).chain(unrelated).collect()
}

fn cpu_for(workload: &mut Workload, units: usize) -> Result<Duration> {
    let before = workload.process.cpu_time();
    workload.work(units)?;
    Ok(workload.process.cpu_time().saturating_sub(before))
}

fn system_calls(count: usize) -> Result<Duration> {
    let before = clock_gettime(ClockId::ThreadCPUTime);
    (0..count).for_each(|_| _ = std::os::unix::process::parent_id());
    Ok((clock_gettime(ClockId::ThreadCPUTime) - before).try_into()?)
}

fn beside_idle_redis(work: Work<'_>) -> Result<Vec<Line>> {
    let redis = Workload::start(Kind::Redis)?;
    compare(
        &redis.process.pid(),
        &mut [work],
        &[Tool::None, Tool::Profmon, Tool::Bpftrace],
        2 * ROUNDS,
        1.0 / 1.02,
    )
}

struct Turns<'a, 'b> {
    /// The work that no tool is attached to, and then that of the target, if it has any.
    works: &'a mut [Work<'b>],
    units: usize,
    /// How many units have been done.
    done: usize,
}

impl Turns<'_, '_> {
    /// The mean nanoseconds that a unit of each work takes.
    fn run_for(&mut self, length: Duration) -> Result<Vec<f64>> {
        let (start, mut sums, mut units) = (Instant::now(), vec![0.0; self.works.len()], 0);
        while start.elapsed() < length {
            for (work, sum) in self.works.iter_mut().zip(&mut sums) {
                *sum += work(self.units)?.as_secs_f64() * 1e9;
            }
            units += self.units;
        }
        self.done += units;
        Ok(sums.into_iter().map(|sum| sum / units as f64).collect())
    }

    /// The nanoseconds for each unit that the kernel counts in the tool's programs. Counting makes them dearer.
    fn in_programs(&mut self, tool: &Started) -> Result<f64> {
        let _counting = count_programs_time()?;
        let before = (programs_ns(tool)?, self.done);
        self.run_for(PHASE)?;
        Ok((programs_ns(tool)? - before.0) / ((self.done - before.1) * self.works.len()) as f64)
    }
}

#[derive(Default)]
struct Figures {
    /// The speed of the target beside its twin, and that of the twin beside its bare phases.
    of_target: Vec<f64>,
    of_others: Vec<f64>,
    /// The tool's own CPU time, in percent of a core.
    loads: Vec<f64>,
    in_programs: f64,
}

fn compare(
    pid: &str,
    works: &mut [Work<'_>],
    tools: &[Tool],
    rounds: usize,
    goal: f64,
) -> Result<Vec<Line>> {
    let (starter, cores) = (Tools::new()?, Cores::take_first()?);
    let mut turns = Turns { works, units: CONNECTIONS, done: 0 };
    // The second time is after a JIT compiler has done its work.
    for length in [PHASE, 5 * WARM_UP] {
        let fitting = (TURN.as_nanos() as f64 / turns.run_for(length)?[0]) as usize;
        turns.units = fitting.max(1).next_multiple_of(CONNECTIONS);
    }
    let mut figures: Vec<Figures> = tools.iter().map(|_| Figures::default()).collect();
    let (mut order, mut before): (Vec<usize>, _) =
        ((0..tools.len()).collect(), turns.run_for(PHASE)?);
    let mut bare_twins = Vec::new();
    for round in 0..rounds {
        fastrand::shuffle(&mut order);
        for &index in &order {
            let (running, figures) =
                (cores.on_others(|| starter.attach(tools[index], pid))?, &mut figures[index]);
            if running.is_some() {
                turns.run_for(WARM_UP)?;
            }
            let cpu_time = || running.as_ref().map_or(Duration::ZERO, Started::cpu_time);
            let (start, cpu_before) = (Instant::now(), cpu_time());
            let during = turns.run_for(3 * PHASE)?;
            figures.loads.push(
                100.0 * cpu_time().saturating_sub(cpu_before).div_duration_f64(start.elapsed()),
            );
            if let Some(running) = running {
                if round == 0 {
                    figures.in_programs = turns.in_programs(&running)?;
                }
                running.interrupt().context(tools[index].name())?;
                turns.run_for(PHASE / 4)?;
            }
            let after = turns.run_for(PHASE)?;
            figures.of_others.push(before[0].midpoint(after[0]) / during[0]);
            figures.of_target.extend(during.get(1).map(|target| during[0] / target));
            bare_twins.extend(after.get(1).map(|target| after[0] / target));
            before = after;
        }
    }
    // Two processes of one program differ by a percent or two, with the layout of their memory.
    let bare = mean_and_error(&bare_twins).0;
    figures.iter_mut().flat_map(|it| &mut it.of_target).for_each(|speed| *speed /= bare);
    Ok(tools
        .iter()
        .zip(figures)
        .map(|(tool, figures)| line(*tool, &figures, before[0], goal))
        .collect())
}

fn line(tool: Tool, figures: &Figures, unit_ns: f64, goal: f64) -> Line {
    let speeds = [("others", &figures.of_others), ("target", &figures.of_target)];
    let speeds = speeds
        .into_iter()
        .filter(|it| !it.1.is_empty())
        .map(|(whose, all)| (whose, mean_and_error(all)));
    let (mut total, mut parts) = (1.0, Vec::new());
    for (whose, (speed, error)) in speeds {
        // No tool speeds anything up, so the noise of one figure must not hide the cost in the other.
        total *= speed.min(1.0);
        parts.push(format!("{whose} {speed:.3}× ± {error:.3}"));
    }
    let is_own = matches!(tool, Tool::Profmon | Tool::ProfmonAsUser);
    Line {
        subject: tool.name().to_owned(),
        result: match tool {
            Tool::None => format!("{unit_ns:.0} ns a unit"),
            _ => format!("{:.0} ns in BPF", figures.in_programs),
        },
        process_cpu: format!("{} %", rounded(mean_and_error(&figures.loads).0)),
        ratio: parts.join(", "),
        goal: if is_own {
            verdict(&format!("≥ {goal:.2}× in all"), total >= goal)
        } else {
            String::new()
        },
    }
}

/// The error is two standard errors of the mean.
fn mean_and_error(figures: &[f64]) -> (f64, f64) {
    let count = figures.len() as f64;
    let mean = figures.iter().sum::<f64>() / count;
    let variance = figures.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / (count - 1.0);
    (mean, 2.0 * (variance / count).sqrt())
}

/// The kernel times all BPF programs for as long as the descriptor is open.
fn count_programs_time() -> Result<OwnedFd> {
    const BPF_ENABLE_STATS: i32 = 32;
    let run_time: u32 = 0;
    // SAFETY: the command reads these four bytes, and returns a descriptor that nothing else owns.
    unsafe {
        match libc::syscall(libc::SYS_bpf, BPF_ENABLE_STATS, &raw const run_time, 4) {
            ..0 => Err(std::io::Error::last_os_error()).context("this row needs root"),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor as i32)),
        }
    }
}

fn programs_ns(tool: &Started) -> Result<f64> {
    let files = std::fs::read_dir(format!("/proc/{}/fdinfo", tool.pid()))?.flatten();
    let texts = files.filter_map(|file| std::fs::read_to_string(file.path()).ok());
    let time = |text: String| {
        text.split_once("run_time_ns:")?.1.split_whitespace().next()?.parse::<f64>().ok()
    };
    Ok(texts.filter_map(time).fold(0.0, |sum, it| sum + it))
}

/// While it lives, this thread shares the first core with the target, and does not preempt it.
struct Cores {
    all: CpuSet,
}

impl Cores {
    fn take_first() -> Result<Self> {
        let cores = Self { all: sched_getaffinity(None)? };
        cores.on_others(|| Ok(()))?;
        Ok(cores)
    }

    /// The processes that `start` starts stay on the other cores.
    fn on_others<T>(&self, start: impl FnOnce() -> Result<T>) -> Result<T> {
        let (mut first, mut others) = (CpuSet::new(), self.all);
        first.set(0);
        others.unset(0);
        place(&others, libc::SCHED_OTHER).context("this row needs two cores")?;
        let started = start();
        place(&first, libc::SCHED_BATCH)?;
        started
    }
}

impl Drop for Cores {
    fn drop(&mut self) {
        let _ = place(&self.all, libc::SCHED_OTHER);
    }
}

fn place(cores: &CpuSet, policy: i32) -> Result<()> {
    // SAFETY: the pointer is valid for the call.
    unsafe { libc::sched_setscheduler(0, policy, &libc::sched_param { sched_priority: 0 }) };
    Ok(sched_setaffinity(None, cores)?)
}
