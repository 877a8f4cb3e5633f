//! The call sites that allocate. Their figures come from samples, and say so.

use crate::ui::figures;
use crate::ui::link::Link;
use crate::ui::scene::Scene;
use crate::ui::widgets::table::{Rows, Table};
use profmon_model::{Model, Site};
use profmon_units::Bytes;

pub const WIDE: u16 = 100;
const AT_PEAK: &str = "≈at peak";

/// Returns bytes per minute, or `None` if the site does not grow.
pub fn growth_a_minute(site: &Site) -> Option<f64> {
    Some(site.growth_bytes_per_second * 60.0).filter(|&bytes| bytes >= 1.0)
}

pub fn table<'a>(scene: &'a Scene) -> Table<'a> {
    let model = scene.model;
    let interval = model.heap.as_ref().map_or(0, |heap| heap.sample_interval);
    let title = format!("Call sites ≈ from a sample every {}", Bytes(interval));
    let title = if interval == 0 || scene.area.width < WIDE { "Call sites".into() } else { title };
    let rows = Rows::new(title, scene.sites(), |row| row.site.id)
        .text("", |row| row.headline(model, scene.area.width < WIDE))
        .figure("≈growth/min", figures::size, |row| growth_a_minute(&row.site))
        .width(12)
        .sorted()
        .number("≈live", figures::size, |row| row.site.live_bytes)
        .figure(AT_PEAK, figures::size, |row| {
            model.heap_peak_ns().map(|_| row.site.at_peak_bytes as f64)
        })
        .if_as_wide_as(if model.is_running() { WIDE } else { 0 });
    let rows = if model.is_running() {
        rows.figure("≈alloc/s", figures::size, |row| Some(row.site.allocated_bytes_per_second))
            .width(9)
    } else {
        rows.number("≈allocated", figures::size, |row| row.site.allocated_bytes).width(11)
    };
    rows.opens(|row| Some(Link::Site(row.site.id))).or_else(why_none(model))
}

/// What has ended holds nothing now, so its sites are sorted by their share of the peak.
pub fn usual<'a>(scene: &'a Scene) -> Table<'a> {
    let mut table = table(scene);
    if !scene.model.is_running()
        && scene.model.heap_peak_ns().is_some()
        && scene.heap_growth().is_none()
    {
        table.sort = table.columns.iter().position(|column| column.title == AT_PEAK);
    }
    table
}

pub fn why_none(model: &Model) -> &'static str {
    match model.heap.as_ref().map_or(0, |heap| heap.sample_interval) {
        0 => "Call sites are not sampled: start the program without PROFMON_SAMPLE=off.",
        _ => "No sample yet. For a small heap, start the program with PROFMON_SAMPLE=4KiB.",
    }
}
