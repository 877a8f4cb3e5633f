//! Draws as many lists side by side as fit, and names the others in the bottom border.

use super::list::List;
use super::panel::{row, write};
use crate::ui::theme;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

const TILE_WIDTH: u16 = 60;
const TILE_HEIGHT: u16 = 9;

pub fn draw(lists: &[List], most_across: usize, area: Rect, buffer: &mut Buffer) {
    let across = usize::from(area.width / TILE_WIDTH).clamp(1, most_across);
    let on_a_page = across * usize::from(area.height / TILE_HEIGHT).max(1);
    let page = lists.iter().position(|list| list.is_focused).unwrap_or(0) / on_a_page;
    let shown = page * on_a_page..lists.len().min((page + 1) * on_a_page);
    let rows = lists[shown.clone()].chunks(across);
    let heights = rows.clone().map(|lists| {
        Constraint::Fill(lists.iter().map(List::full_height).max().unwrap_or(0).clamp(8, 16))
    });
    for (lists, area) in rows.zip(&*Layout::vertical(heights).split(area)) {
        let tiles = Layout::horizontal(lists.iter().map(|_| Constraint::Fill(1))).split(*area);
        lists.iter().zip(&*tiles).for_each(|(list, tile)| list.render(*tile, buffer));
    }
    let hidden = lists[shown.end..].iter().chain(&lists[..shown.start]);
    let titles: Vec<&str> = hidden.map(|list| list.table.title.as_str()).collect();
    if !titles.is_empty() && area.height > 1 {
        let hint = [Span::styled(" f ", theme::KEY), (titles.join(" · ") + " ").into()];
        let border = row(area, usize::from(area.height - 1)).inner(Margin::new(1, 0));
        write(
            &Line::from_iter(hint),
            Rect { width: border.width.saturating_sub(12), ..border },
            buffer,
        );
    }
}
