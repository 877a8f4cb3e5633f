//! Where resident memory is and who owns it. For a heap that a probe counts, also who allocates.

mod census;
mod held;
mod owner;

pub use owner::OwnerScreen;

use super::screen::Screen;
use crate::report::sentences::heap_flaw;
use crate::ui::figures::{self, Facts};
use crate::ui::keys::{self, Action, Binding};
use crate::ui::link::Link;
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::tables::{functions, tracks};
use crate::ui::widgets::graph::{Graph, Node};
use crate::ui::widgets::panel::{row, titled, write};
use crate::ui::widgets::table::{Rows, Table, key};
use crate::ui::widgets::{axis::Axis, bars, list::List, tiles};
use crate::ui::{hints, theme};
use held::{Held, Mode};
use profmon_model::{HeapFunctions, Model};
use profmon_units::{Bytes, Grouped};
use profmon_update::{Kind, Spent, Track};
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Line;
use ratatui::widgets::Widget;
use std::cell::Cell;
use std::rc::Rc;

const LOWEST_FOR_SITES_AND_TILES: u16 = 14;
const LOWEST_FOR_OWNERS_AND_TILES: u16 = 30;
/// The tables of the other shapes have indexes from here on, so that each keeps its own order.
const OTHER_SHAPES: usize = 8;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Shape {
    #[default]
    Sites,
    Functions,
    Graph,
    Owners,
}

#[derive(Default)]
pub struct HeapView {
    /// None until the user chooses one.
    mode: Option<Mode>,
    shape: Shape,
    graph: Graph,
    /// Whether the process that was last shown counts no heap. The keys depend on that.
    has_only_owners: Cell<bool>,
}

impl HeapView {
    pub fn at_the_peak() -> Self {
        Self { mode: Some(Mode::Peak), ..Self::default() }
    }
    fn mode(&self, scene: &Scene) -> Mode {
        let chosen =
            self.mode.filter(|&mode| mode != Mode::Cursor || scene.under_cursor().is_some());
        chosen.unwrap_or_else(|| Mode::usual(scene))
    }

    /// Only a census knows anything about a heap that is not counted.
    fn shape(&self, model: &Model) -> Shape {
        if model.heap.is_some() { self.shape } else { Shape::Owners }
    }

    fn functions(&self, scene: &Scene) -> Rc<HeapFunctions> {
        let mode = self.mode(scene);
        let start_ns = matches!(mode, Mode::Change(None))
            .then(|| scene.window.range().start.0 / profmon_units::SECOND.0);
        scene.heap_functions(key((mode, scene.under_cursor(), start_ns)), || {
            Held::of(mode, scene).functions(scene)
        })
    }

    fn function_lists<'a>(&self, scene: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        let (held, functions) = (Held::of(self.mode(scene), scene), self.functions(scene));
        let all = Rows::new(format!("Functions {}", held.when), functions.all.clone(), |it| {
            it.name.clone()
        })
        .text("", |it| it.name.to_string())
        .number("≈self", figures::size, |it| it.own_bytes)
        .sorted()
        .number("≈total", figures::size, |it| it.total_bytes);
        let all = choices.arrange(OTHER_SHAPES, all.or_else(held.if_empty));
        let callers = all.selected_row().map(|index| functions.callers(index)).unwrap_or_default();
        let callers = Rows::new("Called by", callers, |(name, _)| name.clone())
            .text("", |(name, _)| name.to_string())
            .number("≈total", figures::size, |(_, bytes)| *bytes)
            .sorted();
        vec![all, choices.arrange_unfiltered(OTHER_SHAPES + 1, callers.or_else("None."))]
    }

    fn draw_graph(&self, scene: &Scene, area: Rect, buffer: &mut Buffer) {
        let (held, functions) = (Held::of(self.mode(scene), scene), self.functions(scene));
        let facts = Facts::default().with("≈", Bytes(functions.bytes));
        let inside = titled(&format!("Stacks {}", held.when), facts, area, buffer);
        if functions.bytes == 0 {
            return write(&Line::styled(held.if_empty, theme::FAINT), inside, buffer);
        }
        self.graph.draw(&root(&functions), figures::size, inside, buffer);
    }
}

fn root(functions: &HeapFunctions) -> Node<'_> {
    let paths = functions.paths.iter().map(|(path, bytes)| (&path[..], *bytes));
    Node::root(functions.all.iter().map(|it| &it.name), paths)
}

impl Screen for HeapView {
    fn title(&self, _: &Model) -> String {
        "Heap".to_owned()
    }

    fn lists<'a>(&'a self, scene: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        self.has_only_owners.set(scene.model.heap.is_none());
        match self.shape(scene.model) {
            Shape::Owners => owner_lists(scene, choices),
            Shape::Sites => {
                let sites = Held::of(self.mode(scene), scene).table(scene);
                choices.arrange_all([
                    sites,
                    scopes(scene),
                    threads(scene),
                    classes(scene),
                    regions(scene),
                ])
            }
            Shape::Functions => self.function_lists(scene, choices),
            Shape::Graph => Vec::new(),
        }
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        let (model, area) = (scene.model, scene.area);
        let shape = self.shape(model);
        let lines = census::resident_lines(model, area.width.saturating_sub(2));
        let has_census = model.censuses.latest.is_some() || model.censuses.percent.is_some();
        let has_room = has_census && area.height >= LOWEST_FOR_OWNERS_AND_TILES;
        let height = if shape == Shape::Owners || has_room { lines.len() as u16 + 2 } else { 0 };
        let [resident, area] = Layout::vertical([Length(height), Fill(1)]).areas(area);
        census::draw_resident(&lines, scene, resident, buffer);
        let heights = match shape {
            Shape::Owners => return draw_owners(scene, lists, area, buffer),
            Shape::Sites => [Fill(1), Length((area.height / 7).max(3)), Length(2), Fill(1)],
            _ => [Fill(1), Length(0), Length(0), Fill(2)],
        };
        let [chart, rate, system, tables] = Layout::vertical(heights).areas(area);
        tracks::memory_chart(true, scene).render(chart, buffer);
        if let Some(counts) = model.heap.as_ref().map(profmon_update::Heap::counts) {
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
        match (shape, lists) {
            (Shape::Graph, []) => return self.draw_graph(scene, tables, buffer),
            (Shape::Functions, [all, callers]) => {
                let [left, right] = Layout::horizontal([Fill(3), Fill(2)]).areas(tables);
                all.render(left, buffer);
                return callers.render(right, buffer);
            }
            _ => {}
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
        use keys::{BASE, CENSUS, CURSOR, FIGURES, HEAP_MODE, HEAP_SHAPE, SORT, WALK, ZOOM};
        match self.shape {
            Shape::Graph => &[WALK, HEAP_MODE, HEAP_SHAPE, ZOOM],
            _ if self.has_only_owners.get() => &[CENSUS, SORT, CURSOR, ZOOM, FIGURES],
            Shape::Owners => &[CENSUS, HEAP_SHAPE, SORT, CURSOR, ZOOM, FIGURES],
            _ => &[HEAP_MODE, HEAP_SHAPE, CURSOR, BASE, SORT, ZOOM, FIGURES, CENSUS],
        }
    }

    fn act(&mut self, action: Action, scene: &Scene) -> bool {
        match (action, self.shape) {
            _ if scene.model.heap.is_none() => return false,
            (Action::NextMode, _) => self.mode = Some(self.mode(scene).next(scene)),
            (Action::ChangeFromHere, _) => {
                self.mode = Some(Mode::Change(Some(
                    scene.under_cursor().map_or(scene.model.now_ns, |time| time.end),
                )));
            }
            (Action::Graph, Shape::Sites) => self.shape = Shape::Functions,
            (Action::Graph, Shape::Functions) => self.shape = Shape::Graph,
            (Action::Graph, Shape::Graph) => self.shape = Shape::Owners,
            (Action::Graph, Shape::Owners) => self.shape = Shape::Sites,
            (_, Shape::Owners) => return false,
            (_, Shape::Graph) => {
                let functions = self.functions(scene);
                return self.graph.act(action, &root(&functions));
            }
            // The table follows the cursor, which the app moves.
            (Action::Cursor(_), _) if matches!(self.mode(scene), Mode::Now | Mode::Peak) => {
                self.mode = Some(Mode::Cursor);
                return false;
            }
            _ => return false,
        }
        true
    }
}

fn owner_lists<'a>(scene: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
    let model = scene.model;
    let has_types = model.censuses.latest.as_ref().is_some_and(|it| !it.types.is_empty());
    let has_grown = model.profiles.whole.0.keys().any(|key| key.spent == Spent::Growth);
    let has_owners = model.censuses.latest.as_ref().is_some_and(|it| !it.owners.is_empty());
    let tables = [
        has_owners.then(|| census::owners(scene)),
        has_types.then(|| census::types(scene)),
        has_grown.then(|| functions::growth(scene)),
        (!has_owners && model.heap.is_none()).then(|| classes(scene)),
    ];
    let tables = tables.into_iter().zip(2 * OTHER_SHAPES..);
    tables.filter_map(|(table, index)| Some(choices.arrange(index, table?))).collect()
}

fn draw_owners(scene: &Scene, lists: &[List], area: Rect, buffer: &mut Buffer) {
    let is_high = scene.area.height >= LOWEST_FOR_OWNERS_AND_TILES;
    let is_bare = lists.iter().all(|list| list.table.keys.is_empty());
    let heights = match (is_bare, is_high) {
        (true, _) => [Fill(1), Length(2), Length(3)],
        (false, true) => [Fill(1), Length(2), Fill(3)],
        (false, false) => [Length(6), Length(0), Fill(1)],
    };
    let [chart, system, tables] = Layout::vertical(heights).areas(area);
    tracks::memory_chart(true, scene).render(chart, buffer);
    for (index, facts) in system_facts(scene.model).into_iter().enumerate() {
        write(&facts.line(system.width), row(system, index), buffer);
    }
    match lists {
        [] => {}
        [first, others @ ..] if is_high && !others.is_empty() => {
            let [above, below] = Layout::vertical([Fill(3), Fill(2)]).areas(tables);
            first.render(above, buffer);
            tiles::draw(others, 2, below, buffer);
        }
        _ => tiles::draw(lists, 1, tables, buffer),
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
        .or_else(
            scene
                .model
                .process
                .heap_flaws
                .first()
                .map_or(hints::HEAP.of(scene.model), |&flaw| heap_flaw(flaw)),
        )
}

fn regions<'a>(scene: &'a Scene) -> Table<'a> {
    let regions = scene.model.tracks.regions().map(|(name, _)| Track::Region(name));
    tracks::rows("Regions", regions, scene)
        .figure("peak", figures::size, |&track| tracks::highest(track, scene))
        .or_else(hints::REGIONS.of(scene.model))
}
