//! How fast a call site's live bytes rise, from one look at its segment.
//!
//! A leak shows in one of two ways. Blocks that are never freed outlive every block that the site
//! has freed, however much else it churns through. A container that keeps moving into a larger
//! block frees all that it takes, but its floor rises. A single step up is neither.

use profmon_probe::segment::{self, SITE_FLOORS, Site, epoch};
use profmon_units::{Nanos, SECOND};
use std::ops::Range;

/// A younger process is still starting up, and has no growth.
const START_UP_NS: Nanos = SECOND;
/// Allocations that all fall within this time are one step up, such as loading a file.
const STEP_NS: Nanos = SECOND;

/// Ages count from the segment's start.
pub struct Growth {
    /// A block that was born at one of these ages, and still lives, has been kept.
    window: Range<Nanos>,
    /// The birth and the bytes of each such sample.
    kept: Vec<(Nanos, u64)>,
    floor_bytes_per_second: f64,
}

impl Growth {
    pub fn new(site: &Site, age_ns: Nanos, sample_interval: u64, has_ended: bool) -> Self {
        let floor_rise = floor_rise(site, age_ns, sample_interval, has_ended);
        Self {
            window: window(age_ns, site.longest_life_ns.get().into()),
            kept: Vec::new(),
            floor_bytes_per_second: floor_rise.filter(|_| age_ns >= START_UP_NS).unwrap_or(0.0),
        }
    }

    pub fn add_live(&mut self, born_ns: Nanos, bytes: u64) {
        if self.window.contains(&born_ns) {
            self.kept.push((born_ns, bytes));
        }
    }

    pub fn bytes_per_second(mut self) -> f64 {
        let length_ns = self.window.end - self.window.start;
        self.kept.sort_unstable();
        let step_ns = STEP_NS.min(length_ns / 4);
        let step_at_ns = remove_step(&mut self.kept, step_ns);
        // One block, such as a container's, says nothing about a rate.
        if self.kept.len() < 2 {
            return self.floor_bytes_per_second;
        }
        // A block's weight fades in and out over a quarter of the window at each end. Otherwise
        // the figure would jump whenever a block enters or leaves the window.
        let weight = |born_ns: Nanos| {
            let from_edge_ns = (born_ns - self.window.start).min(self.window.end - born_ns);
            from_edge_ns.share_of(length_ns / 4).min(1.0)
        };
        let bytes = self.kept.iter().map(|&(born_ns, bytes)| bytes as f64 * weight(born_ns));
        let removed_seconds = step_at_ns.map_or(0.0, weight) * step_ns.as_secs_f64();
        bytes.sum::<f64>() / (0.75 * length_ns.as_secs_f64() - removed_seconds)
    }
}

/// About the later half of the run, without the time in which blocks may yet be freed.
fn window(age_ns: Nanos, longest_life_ns: Nanos) -> Range<Nanos> {
    // A site with few samples may not have shown its longest life yet.
    let end_ns = age_ns - (longest_life_ns + longest_life_ns / 4).max(age_ns / 16);
    // The first quarter of a run counts as its start-up.
    let start_ns = (end_ns - age_ns / 2).max(age_ns / 4);
    let is_long_enough = age_ns >= START_UP_NS && end_ns - start_ns >= age_ns / 8;
    if is_long_enough { start_ns..end_ns } else { Range::default() }
}

/// Removes the samples of the busiest `width_ns`, if they hold three quarters of all the bytes.
/// Returns when that was. `samples` is sorted by birth.
fn remove_step(samples: &mut Vec<(Nanos, u64)>, width_ns: Nanos) -> Option<Nanos> {
    let (mut first, mut inside, mut all, mut busiest) = (0, 0.0, 0.0, (0.0, 0..0));
    for (last, &(born_ns, bytes)) in samples.iter().enumerate() {
        (inside, all) = (inside + bytes as f64, all + bytes as f64);
        while born_ns - samples[first].0 > width_ns {
            inside -= samples[first].1 as f64;
            first += 1;
        }
        if inside > busiest.0 {
            busiest = (inside, first..last + 1);
        }
    }
    let step = (busiest.0 >= 0.75 * all).then(|| samples.drain(busiest.1))?;
    step.max_by_key(|&(_, bytes)| bytes).map(|(born_ns, _)| born_ns)
}

/// A site's growth a little while ago. Many programs free everything as they exit, which does not
/// undo what they did before.
#[derive(Default)]
pub struct Lately {
    noted_at_age_ns: Nanos,
    /// The older first.
    growths: [f64; 2],
}

impl Lately {
    pub fn note(&mut self, growth: f64, age_ns: Nanos) -> f64 {
        if age_ns - self.noted_at_age_ns >= age_ns / 16 {
            *self = Self { noted_at_age_ns: age_ns, growths: [self.growths[1], growth] };
        }
        growth
    }

    pub fn at_end(&self, growth: f64) -> f64 {
        growth.max(self.growths[0])
    }
}

fn floor_rise(site: &Site, age_ns: Nanos, sample_interval: u64, has_ended: bool) -> Option<f64> {
    let (now, changed) = (epoch::at(segment::Nanos(age_ns.0)), site.epoch.get());
    let floor = |epoch| if epoch > changed { site.live() } else { site.floor(epoch).get() } as f64;
    // Over two epochs the age doubles, and so does a container that doubles as it fills.
    let rise_from = |epoch: u64| {
        let rise = clear_rise(floor(epoch), floor(epoch + 2), sample_interval as f64)?;
        Some(rise * SECOND.as_f64() / epoch::start_ns(epoch))
    };
    let oldest = now.max(changed).checked_sub(SITE_FLOORS as u64 - 1).filter(|&it| it <= now)?;
    // A growing container rises again and again, or uses a block for a while before it moves on.
    let rises = (oldest..oldest + 3).filter(|&epoch| floor(epoch + 1) > floor(epoch)).count();
    if rises < 2 && Nanos::from(site.longest_life_ns.get()) < STEP_NS.min(age_ns / 8) {
        return None;
    }
    // The open epoch may be too young to have seen a sawtooth's low, so it never counts alone.
    // After an exit it may hold nothing but the clean-up.
    let earlier = rise_from(oldest)?;
    if has_ended { Some(earlier) } else { rise_from(oldest + 1) }
}

/// The rise between two estimates of live bytes, if the chance of sampling does not explain it.
fn clear_rise(before: f64, after: f64, sample_interval: f64) -> Option<f64> {
    // An estimate of nothing is as unsure as an estimate from a single sample.
    let noise = 2.0 * (before.max(sample_interval) * sample_interval).sqrt();
    Some(after - before).filter(|&rise| rise > noise)
}

#[cfg(test)]
mod tests {
    use super::*;
    use profmon_probe::segment::View;
    use profmon_units::MILLISECOND;
    use std::sync::atomic::AtomicU64;

    const MIB: u64 = 1 << 20;

    /// The growth at `age_ns` of a site that allocates these blocks and frees none.
    fn growth(blocks: &[(Nanos, u64)], age_ns: Nanos) -> f64 {
        let words: Vec<AtomicU64> = (0..256).map(|_| 0.into()).collect();
        let site: &Site = View::new(&words).unwrap().block(64).unwrap();
        let born = || blocks.iter().filter(|(born_ns, _)| *born_ns <= age_ns);
        for &(born_ns, bytes) in born() {
            let epoch = epoch::at(segment::Nanos(born_ns.0));
            (site.epoch.get() + 1..=epoch).for_each(|begun| site.floor(begun).set(site.live()));
            site.epoch.set(epoch);
            site.allocated.add(bytes);
        }
        let mut growth = Growth::new(site, age_ns, MIB / 2, false);
        born().for_each(|&(born_ns, bytes)| growth.add_live(born_ns, bytes));
        growth.bytes_per_second()
    }

    /// From `first` on, each 3% later than the one before.
    fn ages(first: Nanos, last: Nanos) -> impl Iterator<Item = Nanos> {
        std::iter::successors(Some(first), |&age| Some(age + age / 32))
            .take_while(move |&it| it < last)
    }

    #[test]
    fn one_step_up_is_no_growth_at_any_age() {
        for at_ns in [MILLISECOND, 300 * MILLISECOND, 5 * SECOND, 100 * SECOND] {
            let many: Vec<_> = (0..90).map(|block| (at_ns + block * Nanos(20_000), MIB)).collect();
            for age_ns in ages(MILLISECOND, 1000 * SECOND) {
                for blocks in [&[(at_ns, 90 * MIB)], &many[..]] {
                    assert!(growth(blocks, age_ns) == 0.0, "at {at_ns}, age {age_ns}");
                }
            }
        }
    }

    #[test]
    fn a_slow_leak_has_a_steady_figure_also_beside_a_step() {
        let mut blocks: Vec<_> = (1..200).map(|second| (second * SECOND, MIB)).collect();
        for step_bytes in [0, 900 * MIB] {
            blocks.push((MILLISECOND * 40_500, step_bytes));
            for age_ns in ages(10 * SECOND, 200 * SECOND) {
                let share = growth(&blocks, age_ns) / MIB as f64;
                assert!((0.9..1.1).contains(&share), "{share} at {age_ns}");
            }
        }
    }

    #[test]
    fn one_small_block_that_was_sampled_is_no_growth() {
        let interval = 512.0;
        assert_eq!(clear_rise(0.0, interval, interval), None);
        assert_eq!(clear_rise(0.0, 3.0 * interval, interval), Some(1536.0));
        assert_eq!(clear_rise(100.0 * interval, 115.0 * interval, interval), None);
        assert_eq!(clear_rise(8.0 * interval, 16.0 * interval, interval), Some(4096.0));
    }
}
