//! What each site held when the process peaked, at no cost to the moment of the peak itself.
//!
//! Threads race here without harm: at worst a site is off by one sample.

use crate::live::state::session::Session;
use crate::segment::{AtPeak, Site, Word};

fn of(session: &Session, site: &Site) -> Option<&'static AtPeak> {
    session.arena.view.extension(site)
}

/// Call it before the site's counts change. If there has been a new `peak` since they last did,
/// they are still those of that moment.
pub fn before_change(session: &Session, site: &Site, peak: &Word) {
    let Some(at_peak) = of(session, site).filter(|it| it.peak_seen.get() != peak.get()) else {
        return;
    };
    at_peak.bytes.set(site.live());
    at_peak.uncertain_then.set(at_peak.uncertain.get());
    at_peak.peak_seen.publish(peak.get());
}

/// Adds the variance of a sample that stands for `bytes`, or with a `sign` of -1 takes it back.
///
/// That variance is `bytes * (bytes - size)`. The block's size is not kept, but `bytes - size`
/// follows from `bytes`: the curve below gives it to within 6% of the sample interval.
pub fn add_uncertainty(session: &Session, site: &Site, bytes: u64, sign: i64) {
    let interval = session.settings.sample_interval;
    if let Some(at_peak) = of(session, site).filter(|_| interval > 1) {
        let share = libm::exp(-0.85 * (bytes as f64 / interval as f64 - 1.0)).min(1.0);
        at_peak.uncertain.add(((bytes as f64 * share) as i64 * sign) as u64);
    }
}
