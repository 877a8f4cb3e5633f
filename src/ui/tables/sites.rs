//! The call sites that allocate. Their figures come from samples, and say so.

use crate::model::{Model, NO_STACK, Site, Step, telling};
use crate::ui::figures;
use crate::ui::scene::Scene;
use crate::ui::screens::{Link, SiteScreen};
use crate::ui::widgets::table::{Rows, Table};
use crate::units::Bytes;
use std::cell::OnceCell;

const CALLERS_NAMED: usize = 7;
const WIDE: u16 = 100;

pub struct SiteRow {
    pub site: Site,
    /// Thousands of rows are never in sight.
    headline: OnceCell<String>,
}

impl SiteRow {
    pub fn all(model: &Model) -> Vec<Self> {
        model
            .call_sites()
            .into_iter()
            .map(|site| Self { site, headline: OnceCell::new() })
            .collect()
    }

    /// As `load (map.c:41) ‹ plan ‹ main`.
    fn headline(&self, scene: &Scene) -> String {
        let headline = || {
            let steps = telling(&scene.model.sites.stack(self.site.id));
            let Some((first, callers)) = steps.split_first() else { return NO_STACK.to_owned() };
            let callers = callers.iter().take(CALLERS_NAMED).map(Step::short_function);
            let first = first.short_function_and_line();
            let first = if scene.area.width < WIDE { without_modules(&first) } else { &first };
            callers.fold(first.to_owned(), |all, name| format!("{all} ‹ {name}"))
        };
        self.headline.get_or_init(headline).clone()
    }
}

/// `rover::world::Map::load` as `Map::load`, so that the line number after it stays in sight.
fn without_modules(name: &str) -> &str {
    let start = name.rmatch_indices("::").nth(1).filter(|_| !name.contains('<'));
    start.map_or(name, |(at, separator)| &name[at + separator.len()..])
}

/// None for a site that does not grow.
pub fn growth_a_minute(site: &Site) -> Option<f64> {
    Some(site.growth_bytes_per_second * 60.0).filter(|&bytes| bytes >= 1.0)
}

pub fn table<'a>(scene: &'a Scene) -> Table<'a> {
    let model = scene.model;
    let interval = model.heap.as_ref().map_or(0, |heap| heap.sample_interval);
    let title = format!("Call sites ≈ from a sample every {}", Bytes(interval));
    let title = if interval == 0 || scene.area.width < WIDE { "Call sites".into() } else { title };
    let rows = Rows::new(title, scene.sites(), |row| row.site.id)
        .text("", |row| row.headline(scene))
        .figure("≈growth/min", figures::size, |row| growth_a_minute(&row.site))
        .width(12)
        .sorted()
        .number("≈live", figures::size, |row| row.site.live_bytes)
        .number("≈peak", figures::size, |row| row.site.peak_bytes)
        .if_as_wide_as(if model.is_running() { WIDE } else { 0 });
    let rows = if model.is_running() {
        rows.figure("≈alloc/s", figures::size, |row| Some(row.site.allocated_bytes_per_second))
            .width(9)
    } else {
        rows.number("≈allocated", figures::size, |row| row.site.allocated_bytes).width(11)
    };
    rows.opens(|row| Some(Link::Screen(Box::new(SiteScreen(row.site.id))))).or_else(
        match interval {
            0 => "Call sites are not sampled: start the program without PROFMON_SAMPLE=off.",
            _ => "No sample yet. For a small heap, start the program with PROFMON_SAMPLE=4KiB.",
        },
    )
}

#[cfg(test)]
mod tests {
    use super::without_modules;

    #[test]
    fn a_narrow_row_keeps_the_last_two_parts_of_a_path() {
        assert_eq!(without_modules("rover::world::Map::load (map.rs:4)"), "Map::load (map.rs:4)");
        for whole in ["main", "rover::main", "<rover::Map as core::clone::Clone>::clone"] {
            assert_eq!(without_modules(whole), whole);
        }
    }
}
