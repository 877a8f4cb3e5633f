//! The live heap with resident size, the rate of allocations, and who allocates.

use super::screen::Screen;
use crate::model::Model;
use crate::report::sentences::heap_flaw;
use crate::ui::figures::{self, Facts};
use crate::ui::keys::{self, Binding};
use crate::ui::link::Link;
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::tables::{functions, sites, tracks};
use crate::ui::theme;
use crate::ui::widgets::panel::{row, write};
use crate::ui::widgets::table::{Rows, Table};
use crate::ui::widgets::{axis::Axis, bars, list::List, tiles};
use crate::units::{Bytes, Grouped};
use crate::update::{Kind, Spent, Track};
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Layout;
use ratatui::widgets::Widget;

const NO_HEAP: &str = "No heap is counted: use profmon_probe::Allocator, or `profmon run`.";
const LOWEST_FOR_SITES_AND_TILES: u16 = 14;

pub struct HeapView;

impl Screen for HeapView {
    fn title(&self, _: &Model) -> String {
        "Heap".to_owned()
    }

    fn lists<'a>(&'a self, scene: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        if scene.model.heap.is_none() {
            let has_grown =
                scene.model.profiles.whole.0.keys().any(|key| key.spent == Spent::Growth);
            let growth = has_grown.then(|| functions::growth(scene));
            return choices.arrange_all(growth.into_iter().chain([classes(scene)]));
        }
        let others = [scopes(scene), threads(scene), classes(scene), regions(scene)];
        choices.arrange_all([sites::table(scene)].into_iter().chain(others))
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        let (model, area) = (scene.model, scene.area);
        let heights = match model.heap {
            Some(_) => [Fill(1), Length((area.height / 7).max(3)), Length(2), Fill(1)],
            None if lists.len() > 1 => [Fill(1), Length(0), Length(2), Fill(1)],
            None => [Fill(1), Length(0), Length(2), Length(3)],
        };
        let [chart, rate, system, tables] = Layout::vertical(heights).areas(area);
        tracks::memory_chart(true, scene).render(chart, buffer);
        if let Some(counts) = model.heap.as_ref().map(crate::update::Heap::counts) {
            let mut chart = tracks::chart(Track::Allocations, scene);
            chart.facts = chart
                .facts
                .with("so far", Grouped(counts.allocations))
                .with("of", Bytes(counts.allocated_bytes))
                .with("frees", Grouped(counts.frees));
            chart.render(rate, buffer);
        }
        for (index, facts) in system_facts(model).into_iter().enumerate() {
            write(&facts.line(system.width), row(system, index), buffer);
        }
        if let [growth, no_heap] = lists {
            let [top, bottom] = Layout::vertical([Fill(1), Length(3)]).areas(tables);
            growth.render(top, buffer);
            return no_heap.render(bottom, buffer);
        }
        // The call sites need the whole width for their stacks.
        if tables.height < LOWEST_FOR_SITES_AND_TILES {
            return tiles::draw(lists, 1, tables, buffer);
        }
        let [sites, others] = Layout::vertical([Fill(1), Fill(1)]).areas(tables);
        lists[0].render(sites, buffer);
        tiles::draw(&lists[1..], 2, others, buffer);
    }

    fn bindings(&self) -> &'static [&'static Binding] {
        &[keys::SORT, keys::CURSOR, keys::ZOOM, keys::FIGURES]
    }
}

fn system_facts(model: &Model) -> [Facts; 2] {
    let (system, size) = (model.system, |bytes: Option<u64>| bytes.map(Bytes));
    let resident = Facts::default()
        .maybe("rss ", size(system.resident_bytes))
        .maybe("peak", size(system.resident_peak_bytes))
        .maybe("anon", size(system.anonymous_bytes))
        .maybe("file", size(system.file_bytes))
        .maybe("shared", size(system.shared_bytes));
    let rest = Facts::default()
        .maybe("virt", size(system.virtual_bytes))
        .maybe("peak", size(system.virtual_peak_bytes))
        .maybe("anon outside the heap", size(model.outside_heap_bytes()));
    [resident, rest]
}

fn scopes<'a>(scene: &'a Scene) -> Table<'a> {
    let model = scene.model;
    let allocating = model.series.iter().filter(|(id, series)| {
        matches!(id.kind, Kind::Scope | Kind::Tick) && series.whole.totals.allocations > 0
    });
    Rows::new("By scope", allocating.map(|(id, _)| (*id, scene.totals(*id))), |(id, _)| *id)
        .text("", |(id, _)| crate::ui::tables::durations::name(*id, model))
        .number("allocs", figures::amount, |(_, totals)| totals.allocations)
        .figure("per call", figures::amount, |(_, it)| {
            (it.count > 0).then(|| it.allocations as f64 / it.count as f64)
        })
        .number("allocated", figures::size, |(_, totals)| totals.allocated_bytes)
        .sorted()
        .opens(|(id, _)| Some(Link::Histogram(*id)))
        .or_else("No scope or tick has allocated.")
}

fn threads<'a>(scene: &'a Scene) -> Table<'a> {
    Rows::new("By thread", &scene.model.threads, |(id, _)| **id)
        .text("", |(_, thread)| thread.name.to_string())
        .number("allocs", figures::amount, |(_, thread)| thread.heap.allocations)
        .number("allocated", figures::size, |(_, thread)| thread.heap.allocated_bytes)
        .sorted()
        .number("freed", figures::size, |(_, thread)| thread.heap.freed_bytes)
        .figure("balance", figures::size, |(_, thread)| {
            Some(thread.heap.allocated_bytes as f64 - thread.heap.freed_bytes as f64)
        })
        .width(9)
        .or_else("No thread has allocated since the probe started.")
}

fn classes<'a>(scene: &'a Scene) -> Table<'a> {
    let classes = || scene.model.heap.iter().flat_map(|heap| &heap.classes);
    let most = classes().map(|(_, counts)| counts.live_bytes()).max().unwrap_or(0).max(1) as f64;
    let sizes = |class: u8| {
        let [from, to] = [0, 1].map(|up| Bytes(2_u64.saturating_pow(u32::from(class) + up)));
        format!("{from:>8} – {to:>8}")
    };
    Rows::new("By size", classes(), |(class, _)| **class)
        .written(
            "",
            19,
            move |(class, _)| (sizes(**class), theme::PLAIN),
            |(class, _)| Some((**class).into()),
        )
        .picture(
            |_| Axis::default(),
            move |(_, counts), area, buffer| {
                bars::lying(counts.live_bytes() as f64 / most, theme::HEAP, area, buffer);
            },
        )
        .number("live", figures::size, |(_, counts)| counts.live_bytes())
        .sorted()
        .number("blocks", figures::amount, |(_, it)| it.allocations.saturating_sub(it.frees))
        .number("allocs", figures::amount, |(_, counts)| counts.allocations)
        .or_else(scene.model.process.heap_flaws.first().map_or(NO_HEAP, |&flaw| heap_flaw(flaw)))
}

fn regions<'a>(scene: &'a Scene) -> Table<'a> {
    let regions = scene.model.tracks.regions().map(|(name, _)| Track::Region(name));
    tracks::rows("Regions", regions, scene)
        .figure("peak", figures::size, |&track| tracks::highest(track, scene))
        .or_else(r#"None yet: MemoryRegion::start("load")"#)
}
