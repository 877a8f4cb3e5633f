//! A site's live bytes over time: their peak, and their floor in each of the latest epochs.
//!
//! Threads race here without harm: at worst a floor is off by one sample.

use crate::live::state::session::Session;
use crate::segment::{BootTime, SITE_FLOORS, Site, epoch};

/// Call it before the site's counts change.
pub fn enter_epoch(session: &Session, site: &Site, now_ns: BootTime) {
    let (last, now) = (site.epoch.get(), epoch::at(now_ns - session.started.ns));
    if last < now && site.epoch.replace(last, now) {
        for begun in (last + 1..=now).rev().take(SITE_FLOORS) {
            site.floor(begun).set(site.live());
        }
    }
}

pub fn note_rise(site: &Site) {
    site.peak.raise(site.live());
}

pub fn note_fall(site: &Site) {
    let floor = site.floor(site.epoch.get());
    floor.set(floor.get().min(site.live()));
}
