//! How fast a call site's live bytes rise, from one look at its segment.
//!
//! A leak shows in one of two ways. Blocks that are never freed outlive every block that the site
//! has freed, however much else it churns through. A container that keeps moving into a larger
//! block frees all that it takes, but its floor rises.

use crate::units::SECOND;
use profmon_probe::segment::{SITE_FLOORS, Site, epoch};
use std::ops::Range;

/// Times count from the segment's start.
pub struct Growth {
    /// A block that was born in this time, and still lives, has been kept.
    births_ns: Range<u64>,
    kept_bytes: u64,
    kept_samples: u64,
    floor_bytes_per_second: f64,
}

impl Growth {
    pub fn new(site: &Site, age_ns: u64, sample_interval: u64, has_ended: bool) -> Self {
        // A site with few samples may not have shown its longest life yet.
        let longest_ns = site.longest_life_ns.get();
        let settled_ns = longest_ns.saturating_add(longest_ns / 4).max(age_ns / 16);
        let end_ns = age_ns.saturating_sub(settled_ns);
        // The first quarter of a run is taken for its start-up.
        let start_ns = end_ns.saturating_sub(age_ns / 2).max(age_ns / 4);
        let is_long_enough = end_ns.saturating_sub(start_ns) >= age_ns / 8;
        Self {
            births_ns: if is_long_enough { start_ns..end_ns } else { 0..0 },
            kept_bytes: 0,
            kept_samples: 0,
            floor_bytes_per_second: floor_rise(site, age_ns, sample_interval, has_ended)
                .unwrap_or(0.0),
        }
    }

    pub fn add_live(&mut self, born_ns: u64, bytes: u64) {
        if self.births_ns.contains(&born_ns) {
            self.kept_bytes = self.kept_bytes.saturating_add(bytes);
            self.kept_samples += 1;
        }
    }

    pub fn bytes_per_second(&self) -> f64 {
        // One block, such as a container's, says nothing about a rate.
        if self.kept_samples < 2 {
            return self.floor_bytes_per_second;
        }
        let seconds = (self.births_ns.end - self.births_ns.start) as f64 / SECOND.as_f64();
        self.kept_bytes as f64 / seconds
    }
}

/// A site's growth a little while ago. Many programs free everything as they exit, which does not
/// undo what they did before.
#[derive(Default)]
pub struct Lately {
    noted_at_age_ns: u64,
    /// The older first.
    growths: [f64; 2],
}

impl Lately {
    pub fn note(&mut self, growth: f64, age_ns: u64) -> f64 {
        if age_ns.saturating_sub(self.noted_at_age_ns) >= age_ns / 16 {
            *self = Self { noted_at_age_ns: age_ns, growths: [self.growths[1], growth] };
        }
        growth
    }

    pub fn at_end(&self, growth: f64) -> f64 {
        growth.max(self.growths[0])
    }
}

fn floor_rise(site: &Site, age_ns: u64, sample_interval: u64, has_ended: bool) -> Option<f64> {
    let (now, changed) = (epoch::at(age_ns), site.epoch.get());
    let floor = |epoch| if epoch > changed { site.live() } else { site.floor(epoch).get() } as f64;
    // Over two epochs the age doubles, and so does a container that doubles as it fills.
    let rise_from = |epoch: u64| {
        let rise = clear_rise(floor(epoch), floor(epoch + 2), sample_interval as f64)?;
        Some(rise * SECOND.as_f64() / epoch::start_ns(epoch))
    };
    let oldest = now.max(changed).checked_sub(SITE_FLOORS as u64 - 1).filter(|&it| it <= now)?;
    // The open epoch may be too young to have seen a sawtooth's low, so it never counts alone.
    // After an exit it may hold nothing but the clean-up.
    let earlier = rise_from(oldest)?;
    if has_ended { Some(earlier) } else { rise_from(oldest + 1) }
}

/// The rise between two estimates of live bytes, if the chance of sampling does not explain it.
fn clear_rise(before: f64, after: f64, sample_interval: f64) -> Option<f64> {
    // An estimate of nothing is as unsure as one of a single sample.
    let noise = 2.0 * (before.max(sample_interval) * sample_interval).sqrt();
    Some(after - before).filter(|&rise| rise > noise)
}

#[cfg(test)]
mod tests {
    use super::clear_rise;

    #[test]
    fn one_small_block_that_was_sampled_is_no_growth() {
        let interval = 512.0;
        assert_eq!(clear_rise(0.0, interval, interval), None);
        assert_eq!(clear_rise(0.0, 3.0 * interval, interval), Some(1536.0));
        assert_eq!(clear_rise(100.0 * interval, 115.0 * interval, interval), None);
        assert_eq!(clear_rise(8.0 * interval, 16.0 * interval, interval), Some(4096.0));
    }
}
