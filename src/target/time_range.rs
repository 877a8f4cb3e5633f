//! `--from` and `--to`.

use crate::recording::Player;
use anyhow::{Context, Result, ensure};
use jiff::civil::{self, DateTime};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use profmon_units::{Nanos, Time, WallTime};
use profmon_update::Clock;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct TimeRange {
    /// Leave out what came before: `90s` after the start (of the recording, or else of the
    /// process), `-5m` before the end, or a time such as `14:02:11`
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true)]
    pub from: Option<Moment>,
    /// Leave out what came after
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true)]
    pub to: Option<Moment>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    AfterStart(Duration),
    BeforeEnd(Duration),
    TimeOfDay(civil::Time),
    Instant(Timestamp),
}

/// A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, humantime::DurationError> {
    let seconds = text.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    seconds.map_or_else(|| humantime::parse_duration(text), Ok)
}

impl FromStr for Moment {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let duration = |text| parse_duration(text).ok();
        let local =
            |time: DateTime| Some(time.to_zoned_datetime(TimeZone::system()).ok()?.timestamp());
        let moment = match text.strip_prefix('-') {
            Some(before_end) => duration(before_end).map(Self::BeforeEnd),
            None => duration(text)
                .map(Self::AfterStart)
                .or_else(|| {
                    text.parse().ok().or_else(|| local(text.parse().ok()?)).map(Self::Instant)
                })
                .or_else(|| text.parse().ok().map(Self::TimeOfDay)),
        };
        moment.context("expected a duration such as `90s` or `-5m`, or a time such as `14:02:11`")
    }
}

impl Moment {
    /// In nanoseconds since the process's start, for a target that covers `times`.
    pub fn resolve(self, times: &RangeInclusive<Time>, clock: Clock) -> Result<Time> {
        let instant = match self {
            Self::AfterStart(duration) => {
                return Ok(*times.start() + Nanos::from(duration));
            }
            Self::BeforeEnd(duration) => {
                return Ok(*times.end() - Nanos::from(duration));
            }
            Self::Instant(instant) => instant,
            Self::TimeOfDay(time) => {
                // Its latest occurrence, with an hour's grace for a time just after the end.
                let end = clock.wall_time(*times.end()).timestamp();
                let latest = end.checked_add(1.hour())?.to_zoned_datetime(TimeZone::system());
                let that_day = latest.with().time(time).build()?;
                let instant =
                    if that_day > latest { that_day.yesterday()? } else { that_day }.timestamp();
                // A time far from the target is a mistake, such as `00:30` for 30 seconds.
                let earliest = clock.wall_time(Time::ZERO).timestamp().checked_sub(15.minutes())?;
                ensure!(
                    instant >= earliest,
                    "{time} is a time of day outside the target: {}; for a time after the start, \
                     write `30s` or `2m`",
                    covered(times, clock)
                );
                instant
            }
        };
        let since_start = instant.as_nanosecond() - i128::from(clock.wall_time(Time::ZERO).0);
        Ok(Time(since_start.clamp(0, u64::MAX.into()) as u64))
    }
}

fn covered(times: &RangeInclusive<Time>, clock: Clock) -> String {
    let [start, end] = [times.start(), times.end()].map(|time| clock.wall_time(*time));
    format!("the target covers {start} to {end} ({})", *times.end() - *times.start())
}

impl TimeRange {
    pub fn is_whole(&self) -> bool {
        self.from.is_none() && self.to.is_none()
    }

    /// For a target that covers `span`. An open end is the earliest or the latest of all times.
    pub(super) fn by_wall_clock(
        &self,
        span: &RangeInclusive<WallTime>,
    ) -> Result<RangeInclusive<WallTime>> {
        self.of_process(&(Time::ZERO..=Time::ZERO + (*span.end() - *span.start())), *span.start())
    }

    /// The same for the `times` of a process.
    pub(super) fn of_process(
        &self,
        times: &RangeInclusive<Time>,
        started: WallTime,
    ) -> Result<RangeInclusive<WallTime>> {
        let clock = Clock { wall_offset_us: started.0 / 1000, ..Clock::default() };
        let (from_ns, to_ns) = self.range(times, clock)?.into_inner();
        let from =
            if from_ns == Time::ZERO { WallTime(i64::MIN) } else { clock.wall_time(from_ns) };
        Ok(from..=clock.wall_time(to_ns))
    }

    /// A summary cannot be divided, so the range grows to hold those at its ends. It moves the player.
    pub fn in_whole_steps(
        &self,
        player: &mut Player,
        clock: Clock,
    ) -> Result<RangeInclusive<Time>> {
        let (from_ns, to_ns) = self.range(&player.times(), clock)?.into_inner();
        let from_ns = player.step_around(from_ns)?.map_or(from_ns, |step| step.start);
        Ok(from_ns..=player.step_around(to_ns)?.map_or(to_ns, |step| step.end))
    }

    pub fn range(
        &self,
        times: &RangeInclusive<Time>,
        clock: Clock,
    ) -> Result<RangeInclusive<Time>> {
        let from_ns = self.from.map_or(Ok(Time::ZERO), |moment| moment.resolve(times, clock))?;
        let to_ns = self.to.map_or(Ok(Time::MAX), |moment| moment.resolve(times, clock))?;
        let covered = covered(times, clock);
        ensure!(from_ns <= *times.end(), "--from is after the end: {covered}");
        ensure!(from_ns < to_ns, "--to has to be after --from, and after the start: {covered}");
        Ok(from_ns..=to_ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use profmon_units::SECOND;

    #[test]
    fn moments_are_read_as_people_type_them() {
        let clock = Clock { wall_offset_us: 1_800_000_000_000_000, ..Clock::default() };
        let at = |age: Nanos| Time::ZERO + age;
        let resolve = |text: &str| {
            text.parse::<Moment>()
                .unwrap()
                .resolve(&(at(10 * SECOND)..=at(500 * SECOND)), clock)
                .unwrap()
        };
        let time_of_day = clock.wall_time(at(77 * SECOND)).to_string();
        let found =
            ["2", "1.5s", "1m 30s", "-5m", "2027-01-15T08:00:20Z", &time_of_day].map(resolve);
        assert_eq!(found, [120, 115, 1000, 2000, 200, 770].map(|tenths| at(tenths * SECOND / 10)));
        assert!("soon".parse::<Moment>().is_err());
    }
}
