//! One call site: its figures and its whole stack.

use super::screen::Screen;
use crate::ui::figures::{self, Facts};
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::tables::sites::growth_a_minute;
use crate::ui::theme;
use crate::ui::widgets::panel::{row, write};
use crate::ui::widgets::{list::List, source, table::Rows};
use profmon_model::{Model, NO_STACK, Step, telling};
use profmon_units::{Amount, Bytes, Grouped, Percent};
use profmon_update::SiteId;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin};
use ratatui::text::Line;
use ratatui::widgets::Widget;

const DETAIL_LINES: u16 = 3;

pub struct SiteScreen(pub SiteId);

impl SiteScreen {
    fn facts(&self, scene: &Scene) -> Option<[Facts; 2]> {
        if let Some(row) = scene.mapping_sites().iter().find(|row| row.site.id == self.0) {
            let held = Facts::default()
                .with("mapped", Bytes(row.site.live_bytes))
                .with("at most", Bytes(row.site.peak_bytes));
            return Some([
                held,
                Facts::default().with("calls of mmap", Grouped(row.site.allocations)),
            ]);
        }
        let id = scene.model.sites.merged_into(self.0);
        let site = scene.sites().iter().find(|row| row.site.id == id)?.site;
        let held = Facts::default()
            .with("live ≈", Bytes(site.live_bytes))
            .with("blocks ≈", Amount(site.live_blocks as f64))
            .maybe("growth/min ≈", growth_a_minute(&site).map(figures::size))
            .maybe(
                "at the heap's peak ≈",
                scene.model.heap_peak_ns().map(|_| Bytes(site.at_peak_bytes)),
            )
            .with("own peak ≈", Bytes(site.peak_bytes));
        // The number of samples follows a Poisson distribution. This is two standard errors of it.
        let error = Percent((2.0 / (site.samples as f64).sqrt()).min(1.0));
        let taken = Facts::default()
            .with("allocated ≈", Bytes(site.allocated_bytes))
            .with("±", error)
            .with("allocs ≈", Amount(site.allocations as f64))
            .with("samples", Grouped(site.samples));
        Some([held, taken])
    }
}

/// Returns a step's function and place in full, because the table cuts long names short.
fn details(step: &Step<'_>) -> [String; 2] {
    let module = format!("{}+{:#x}", step.module.path, step.address.offset);
    let place = match (step.place(), step.frame) {
        (Some(place), _) => format!("{place} in {module}"),
        (None, Some(_)) => module,
        (None, None) => format!("{module} has no symbols here; --symbols DIR can name it"),
    };
    [place, step.function().to_string()]
}

impl Screen for SiteScreen {
    fn title(&self, model: &Model) -> String {
        let steps = telling(&model.site_stack(self.0));
        steps.first().map_or_else(|| NO_STACK.to_owned(), |step| step.short_function().to_string())
    }

    fn lists<'a>(&'a self, scene: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        let steps = scene.model.site_stack(self.0);
        let own = steps.iter().position(|step| !step.is_standard()).unwrap_or(0);
        let style = |step: &Step<'_>| if step.is_standard() { theme::FAINT } else { theme::PLAIN };
        let table = Rows::new("Stack, innermost first", steps.into_iter().enumerate(), |it| it.0)
            .text("", move |(_, step)| Line::styled(step.function().to_string(), style(step)))
            .text("place", move |(_, step)| {
                let inlined = if step.is_inlined { ", inlined" } else { "" };
                Line::styled(format!("{}{inlined}", step.short_place()), style(step))
            })
            .in_fixed_order()
            .preselecting(own)
            .or_else("These stacks could not be read, or found no room (raise PROFMON_SIZE).");
        choices.arrange_all([table])
    }

    fn prose(&self, scene: &Scene) -> Vec<String> {
        self.facts(scene)
            .into_iter()
            .flatten()
            .map(|facts| facts.line(u16::MAX).to_string())
            .collect()
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        let heights = [Length(2), Fill(1), Length(DETAIL_LINES)];
        let [top, stack, bottom] = Layout::vertical(heights).areas(scene.area);
        for (index, facts) in self.facts(scene).into_iter().flatten().enumerate() {
            write(&facts.line(top.width), row(top, index), buffer);
        }
        let (steps, bottom) = (scene.model.site_stack(self.0), bottom.inner(Margin::new(1, 0)));
        let selected = lists[0].selected_row().and_then(|index| steps.get(index));
        let excerpt = selected.and_then(|step| scene.excerpt(&step.place()?, None));
        lists[0].render(
            source::draw_by(excerpt.as_deref(), lists[0].full_height(), stack, buffer),
            buffer,
        );
        let texts = selected.map(details);
        let lines =
            texts.iter().flatten().flat_map(|it| textwrap::wrap(it, usize::from(bottom.width)));
        for (index, line) in lines.enumerate() {
            write(&Line::from(line), row(bottom, index), buffer);
        }
    }
}
