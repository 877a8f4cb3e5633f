//! Says who suffers and who causes it, and puts the rows in the order of their trouble.

use super::snapshot::{Load, Row};
use crate::report::sentences::Remark;
use profmon_model::Severity;
use profmon_units::{Bytes, Nanos, Percent, SECOND};
use profmon_update::State;
use std::cmp::Reverse;

/// A process suffers once it waits for this share of its time.
const LONG_WAIT: f64 = 0.2;
const OFTEN_THROTTLED: f64 = 0.1;
/// In bytes a second.
const HEAVY_TRANSFER: f64 = 1e6;
const HEAVY_SWAPPING: f64 = 1e6;
/// In cores.
const SPINNING: f64 = 0.9;
/// Rates over a shorter time are too much a matter of chance.
const SHORTEST_SPAN: Nanos = SECOND;
const MOST_OF_A_KIND: usize = 2;

/// A sentence, with the indexes of the rows that it is about. The one that suffers comes first.
struct Finding {
    remark: Remark,
    rows: Vec<usize>,
}

fn warning(sentence: String, rows: impl IntoIterator<Item = usize>) -> Finding {
    Finding { remark: Remark::new(Severity::Warning, sentence), rows: rows.into_iter().collect() }
}

/// The gravest first.
pub fn of(rows: &[Row], load: &Load) -> Vec<Remark> {
    all(rows, load).into_iter().map(|it| it.remark).collect()
}

/// The rows of findings come first, in the order of those. Busy ones follow, and then servers.
pub fn sort(rows: &mut Vec<Row>, load: &Load) {
    let troubled: Vec<usize> = all(rows, load).into_iter().flat_map(|it| it.rows).collect();
    let mut numbered: Vec<(usize, Row)> = std::mem::take(rows).into_iter().enumerate().collect();
    numbered.sort_by_cached_key(|(index, row)| {
        let shares = [row.rates.cpu, row.rates.cpu_wait, row.rates.disk_wait];
        // Coarse steps keep nearly idle rows from jumping about.
        let steps = (shares.into_iter().flatten().sum::<f64>() * 50.0) as u32;
        let rank = troubled.iter().position(|it| it == index).unwrap_or(usize::MAX);
        let is_server = !row.identity.ports.is_empty();
        (
            rank,
            Reverse((steps, is_server, row.probe.is_some(), row.resident_bytes.map(|it| it >> 22))),
            row.pid,
        )
    });
    rows.extend(numbered.into_iter().map(|(_, row)| row));
}

fn all(rows: &[Row], load: &Load) -> Vec<Finding> {
    let mut all: Vec<Finding> = swapping(rows, load).into_iter().collect();
    all.extend(
        of_probes(rows)
            .chain(throttled(rows))
            .chain(disk(rows))
            .chain(cpu(rows))
            .chain(growing(rows)),
    );
    let spinners: Vec<Finding> = spinning(rows)
        .filter(|it| all.iter().all(|other| !other.rows.contains(&it.rows[0])))
        .collect();
    all.extend(spinners);
    all.sort_by_key(|it| it.remark.severity);
    all
}

/// The indexes of the rows whose figure is at least `least`, the largest first.
fn ranked(rows: &[Row], least: f64, figure: impl Fn(&Row) -> Option<f64>) -> Vec<usize> {
    let known = rows.iter().enumerate().filter(|(_, it)| it.rates.span >= SHORTEST_SPAN);
    let mut ranked: Vec<_> = known
        .filter_map(|(index, it)| Some((figure(it).filter(|it| *it >= least)?, index)))
        .collect();
    ranked.sort_by(|first, second| second.0.total_cmp(&first.0));
    ranked.into_iter().map(|(_, index)| index).collect()
}

/// With its pid if another row has the same name.
fn name(index: usize, rows: &[Row]) -> String {
    let Row { pid, identity, .. } = &rows[index];
    match (&identity.started_by, rows.iter().filter(|it| it.identity.name == identity.name).count())
    {
        (Some(script), _) => format!("{} (from {script})", identity.name),
        (None, 1) => identity.name.to_string(),
        (None, _) => format!("{} ({pid})", identity.name),
    }
}

fn share(figure: Option<f64>) -> String {
    format!("{:.0}%", figure.unwrap_or(0.0) * 100.0)
}

fn of_probes(rows: &[Row]) -> impl Iterator<Item = Finding> {
    let problems = rows.iter().enumerate().filter_map(|(index, row)| {
        let Remark { severity, sentence, .. } = row.problem.as_ref()?.in_brief();
        Some(Finding {
            remark: Remark::new(severity, format!("{}: {sentence}", name(index, rows))),
            rows: vec![index],
        })
    });
    let dead = rows
        .iter()
        .enumerate()
        .filter(|(_, it)| it.probe.as_ref().is_some_and(|it| it.state == State::Died));
    let dead = dead.max_by_key(|(_, it)| it.probe.as_ref().map(|it| it.started_wall_ns)).map(
        |(index, _)| {
            let sentence =
                format!("{} was killed or crashed, and has left its history.", name(index, rows));
            Finding { remark: Remark::new(Severity::Note, sentence), rows: vec![index] }
        },
    );
    problems.take(MOST_OF_A_KIND).chain(dead)
}

fn swapping(rows: &[Row], load: &Load) -> Option<Finding> {
    (load.swapped >= HEAVY_SWAPPING).then_some(())?;
    let largest = *ranked(rows, 0.0, |it| Some(it.resident_bytes? as f64)).first()?;
    let victim = ranked(rows, 1.0, |it| Some(it.rates.major_faults)).first().copied();
    let suffers = victim.map(|it| format!(", and {} waits for it most", name(it, rows)));
    let sentence = format!(
        "The machine swaps {}/s{}. {} has the most memory, {}.",
        Bytes(load.swapped as u64),
        suffers.unwrap_or_default(),
        name(largest, rows),
        Bytes(rows[largest].resident_bytes?)
    );
    Some(Finding {
        remark: Remark::new(Severity::Trouble, sentence),
        rows: victim.into_iter().chain([largest]).collect(),
    })
}

fn is_throttled(row: &Row) -> bool {
    row.throttling.is_some_and(|it| it.share >= OFTEN_THROTTLED)
}

fn throttled(rows: &[Row]) -> impl Iterator<Item = Finding> {
    let busiest = ranked(rows, 0.0, |it| it.rates.cpu.filter(|_| is_throttled(it)));
    busiest.into_iter().take(MOST_OF_A_KIND).filter_map(|index| {
        let (row, throttling) = (&rows[index], rows[index].throttling?);
        let owner =
            row.identity.unit.as_ref().map_or_else(|| "its cgroup".to_owned(), ToString::to_string);
        let sentence = format!(
            "{} is throttled {} of the time: {owner} may use only {} of a CPU.",
            name(index, rows),
            share(Some(throttling.share)),
            share(Some(throttling.quota))
        );
        Some(warning(sentence, [index]))
    })
}

/// The process that moves the most data waits for the disk too, but it has asked for that.
fn disk(rows: &[Row]) -> Option<Finding> {
    let hog = ranked(rows, HEAVY_TRANSFER, |it| it.rates.transferred()).first().copied();
    let waiting = ranked(rows, LONG_WAIT, |it| it.rates.disk_wait);
    let victim = waiting.iter().find(|it| Some(**it) != hog).or(waiting.first()).copied()?;
    let transfer = |index: usize| {
        let rates = rows[index].rates;
        let (verb, rate) = if rates.read > rates.written {
            ("reads", rates.read)
        } else {
            ("writes", rates.written)
        };
        format!("{verb} {}/s", Bytes(rate.unwrap_or(0.0) as u64))
    };
    let is_blind = rows.iter().any(|it| it.rates.cpu > Some(0.0) && it.rates.read.is_none());
    let cause = match hog {
        Some(hog) if hog != victim => format!(" {} {}.", name(hog, rows), transfer(hog)),
        Some(hog) => format!(" It {} itself.", transfer(hog)),
        None if is_blind => " With sudo, profmon can say who uses it.".to_owned(),
        None => String::new(),
    };
    let waits = share(rows[victim].rates.disk_wait);
    let sentence = format!("{} waits for the disk {waits} of its time.{cause}", name(victim, rows));
    Some(warning(sentence, [victim].into_iter().chain(hog)))
}

/// Busy processes all wait for each other. The one that asks for least suffers from the one that takes most.
fn cpu(rows: &[Row]) -> Option<Finding> {
    let hog = *ranked(rows, 0.0, |it| it.rates.cpu).first()?;
    let waiting = ranked(rows, LONG_WAIT, |it| it.rates.cpu_wait.filter(|_| !is_throttled(it)));
    let claim = |index: &usize| {
        (
            rows[*index].identity.ports.is_empty(),
            rows[*index].rates.cpu.map(|it| (it * 10.0) as u32),
        )
    };
    let victim = waiting
        .iter()
        .copied()
        .filter(|it| *it != hog)
        .min_by_key(claim)
        .or(waiting.first().copied())?;
    let (waits, takes) = (share(rows[victim].rates.cpu_wait), Percent(rows[hog].rates.cpu?));
    let taker = if victim == hog { "It".to_owned() } else { name(hog, rows) };
    let sentence = format!(
        "{} waits for a CPU {waits} of its time. {taker} takes the most, {takes}.",
        name(victim, rows)
    );
    Some(warning(sentence, [victim, hog]))
}

fn growing(rows: &[Row]) -> impl Iterator<Item = Finding> {
    let fastest =
        ranked(rows, 0.0, |it| it.growth.map(|it| it.bytes as f64 / it.during.as_secs_f64()));
    fastest.into_iter().take(MOST_OF_A_KIND).filter_map(|index| {
        let growth = rows[index].growth?;
        let sentence = format!(
            "{} has grown steadily, by {} in {}.",
            name(index, rows),
            Bytes(growth.bytes),
            growth.during
        );
        Some(warning(sentence, [index]))
    })
}

fn spinning(rows: &[Row]) -> impl Iterator<Item = Finding> {
    let is_steady = |row: &Row| {
        row.cpu_history.len() > 3 && row.cpu_history.iter().rev().take(4).all(|it| *it >= SPINNING)
    };
    let busiest = ranked(rows, SPINNING, move |it| it.rates.cpu.filter(|_| is_steady(it)));
    busiest.into_iter().take(1).map(|index| {
        let sentence = format!(
            "{} never rests: it takes {} of a CPU.",
            name(index, rows),
            share(rows[index].rates.cpu)
        );
        Finding { remark: Remark::new(Severity::Note, sentence), rows: vec![index] }
    })
}

#[cfg(test)]
mod tests {
    use super::super::snapshot::{Growth, Identity, Rates, Throttling};
    use super::*;

    fn row(name: &str, rates: Rates) -> Row {
        let identity = Identity { name: name.into(), ..Identity::default() }.into();
        Row {
            identity,
            rates: Rates { span: 3 * SECOND, ..rates },
            resident_bytes: Some(1 << 20),
            ..Row::default()
        }
    }

    /// The sentences, and then the names of the rows in their order.
    fn answer(mut rows: Vec<Row>, load: &Load) -> Vec<String> {
        sort(&mut rows, load);
        let order: Vec<&str> = rows.iter().map(|it| it.identity.name.raw()).collect();
        of(&rows, load).into_iter().map(|it| it.sentence).chain([order.join(" ")]).collect()
    }

    fn on_disk(wait: f64, written: Option<f64>) -> Rates {
        Rates {
            cpu: Some(0.1),
            disk_wait: Some(wait),
            read: written.map(|_| 0.0),
            written,
            ..Rates::default()
        }
    }

    fn on_cpu(cpu: f64, wait: f64) -> Rates {
        Rates { cpu: Some(cpu), cpu_wait: Some(wait), ..Rates::default() }
    }

    #[test]
    fn the_hog_of_the_disk_is_not_its_victim_although_it_waits_longer() {
        let rows = |backup| {
            vec![
                row("busy", on_cpu(0.8, 0.0)),
                row("backup", on_disk(0.9, backup)),
                row("db", on_disk(0.6, Some(2e6))),
            ]
        };
        assert_eq!(
            answer(rows(Some(f64::from(180 << 20))), &Load::default()),
            ["db waits for the disk 60% of its time. backup writes 180 MiB/s.", "db backup busy"]
        );
        assert_eq!(
            answer(vec![row("db", on_disk(0.6, None))], &Load::default())[0],
            "db waits for the disk 60% of its time. With sudo, profmon can say who uses it."
        );
    }

    #[test]
    fn a_wait_for_a_cpu_is_put_down_to_the_busiest_process_unless_a_quota_explains_it() {
        let rows = |throttling| {
            vec![row("hog", on_cpu(1.8, 0.5)), Row { throttling, ..row("api", on_cpu(0.2, 0.4)) }]
        };
        assert_eq!(
            answer(rows(None), &Load::default()),
            ["api waits for a CPU 40% of its time. hog takes the most, 180 %.", "api hog"]
        );
        assert_eq!(
            answer(rows(Some(Throttling { quota: 0.2, share: 0.9 })), &Load::default())[0],
            "api is throttled 90% of the time: its cgroup may use only 20% of a CPU."
        );
    }

    #[test]
    fn swapping_comes_before_growth_and_a_spinner_is_only_a_note() {
        let growth = Some(Growth { bytes: 410 << 20, during: 300 * SECOND });
        let rows = vec![
            Row { cpu_history: vec![1.0; 4], ..row("spin", on_cpu(1.0, 0.0)) },
            Row { growth, resident_bytes: Some(2 << 30), ..row("api", Rates::default()) },
            row("db", Rates { major_faults: 300.0, ..Rates::default() }),
        ];
        assert_eq!(
            answer(rows, &Load { swapped: f64::from(8 << 20), ..Load::default() }),
            [
                "The machine swaps 8.00 MiB/s, and db waits for it most. api has the most memory, 2.00 GiB.",
                "api has grown steadily, by 410 MiB in 5m00s.",
                "spin never rests: it takes 100% of a CPU.",
                "db api spin"
            ]
        );
    }
}
