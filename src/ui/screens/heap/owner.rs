//! One owner of memory: what it points at, what that holds, and so on.

use crate::report::held::{change, contents_in_words, with_place};
use crate::ui::figures::{self, Facts};
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::screens::screen::Screen;
use crate::ui::theme;
use crate::ui::widgets::panel::{row, write};
use crate::ui::widgets::table::{Rows, Table};
use crate::ui::widgets::{axis::Axis, bars, list::List};
use profmon_model::{Held, Model};
use profmon_units::Bytes;
use profmon_update::{Holding, OwnerKey, OwnerKind};
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin};
use ratatui::text::Line;
use ratatui::widgets::Widget;

pub struct OwnerScreen(pub OwnerKey);

impl OwnerScreen {
    fn held<'a>(&self, model: &'a Model) -> Option<Held<'a>> {
        model.held().into_iter().find(|it| it.owner.key() == self.0)
    }
}

fn meaning(kind: OwnerKind) -> &'static str {
    match kind {
        OwnerKind::Variable => {
            "Each row holds the rows that are indented below it, and includes their size."
        }
        OwnerKind::Shared => {
            "Several variables reach this memory. It is counted here, and for none of them."
        }
        OwnerKind::Thread => "Only local or thread-local variables reach this memory.",
        OwnerKind::Site => "These objects were allocated by this stack, and are still alive.",
        OwnerKind::Unreached => {
            "No pointer leads here: it has leaked, or waits for a garbage collector."
        }
        OwnerKind::Unknown => {
            "This memory changed while it was read, or the way to it was not followed."
        }
        OwnerKind::Other => "This memory belongs to no single variable of the program.",
    }
}

fn holdings(held: Option<Held<'_>>) -> Table<'_> {
    let holdings = held.as_ref().map_or(&[][..], |it| &it.owner.holdings);
    let whole = held.as_ref().map_or(1, |it| it.owner.bytes.max(1)) as f64;
    let has_growth = held.as_ref().is_some_and(|it| it.growth_bytes.is_some());
    let growth = move |(_, it): &(usize, &Holding)| {
        Some(it.bytes as f64 - held.as_ref()?.earlier(it)?.1 as f64)
    };
    Rows::new("What it holds", holdings.iter().enumerate(), |(index, _)| *index)
        .text("", |(_, it)| match usize::from(it.depth) {
            0 => it.type_name.to_string(),
            depth => format!("{}└ {}", "  ".repeat(depth - 1), it.type_name),
        })
        .picture(
            |_| Axis::default(),
            move |(_, it), area, buffer| {
                bars::lying(it.bytes as f64 / whole, theme::HEAP, area, buffer)
            },
        )
        .number("count", figures::amount, |(_, it)| it.count)
        .number("size", figures::size, |(_, it)| it.bytes)
        .figure("growth", |bytes| change(bytes as i64), growth)
        .width(9)
        .if_as_wide_as(if has_growth { 0 } else { u16::MAX })
        .in_fixed_order()
        .or_else("Nothing more is known about it in the latest census.")
}

impl Screen for OwnerScreen {
    fn title(&self, model: &Model) -> String {
        self.held(model).map_or("Owner".to_owned(), |it| with_place(&it.name, it.place.as_ref()))
    }

    fn lists<'a>(&'a self, scene: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        let held = self.held(scene.model);
        let stack = held.as_ref().and_then(|it| it.owner.stack).map(|id| {
            Rows::new(
                "Stack, innermost first",
                scene.model.stack(id).into_iter().enumerate(),
                |it| it.0,
            )
            .text("", |(_, step)| step.function().to_string())
            .text("place", |(_, step)| step.short_place().to_string())
            .in_fixed_order()
            .or_else("This stack could not be read.")
        });
        choices.arrange_all([holdings(held)].into_iter().chain(stack))
    }

    fn prose(&self, scene: &Scene) -> Vec<String> {
        self.held(scene.model).map(|it| meaning(it.owner.kind).to_owned()).into_iter().collect()
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        let [top, rest] = Layout::vertical([Length(2), Fill(1)]).areas(scene.area);
        if let Some(held) = self.held(scene.model) {
            let facts = Facts::default()
                .with("size", Bytes(held.owner.bytes))
                .maybe("growth", held.growth_bytes.map(change))
                .with("", contents_in_words(&held));
            write(&facts.line(top.width), top, buffer);
            let below = row(top, 1).inner(Margin::new(1, 0));
            write(&Line::styled(meaning(held.owner.kind), theme::FAINT), below, buffer);
        }
        match lists {
            [holdings, stack] => {
                let height = holdings.full_height().min(rest.height / 2);
                let [above, below] = Layout::vertical([Length(height), Fill(1)]).areas(rest);
                holdings.render(above, buffer);
                stack.render(below, buffer);
            }
            _ => lists.iter().for_each(|list| list.render(rest, buffer)),
        }
    }
}
