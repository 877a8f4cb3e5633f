//! The keys and the footer of a screen that is one table, and comes before any process is shown.

use super::header_footer;
use super::keys::{self, Action, Binding};
use super::lists::{self, Aim, Choices};
use super::prompt::{Prompt, Question, Typing};
use super::widgets::list::List;
use super::widgets::table::Table;
use crossterm::event::{KeyCode, MouseButton, MouseEvent, MouseEventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::widgets::Widget;

#[derive(Default)]
pub struct Chooser {
    choices: Choices,
    prompt: Option<Prompt>,
    /// It stays until the next key.
    pub message: Option<String>,
    /// The screen's own keys.
    pub more: Vec<&'static Binding>,
    /// Esc then only drops the filter.
    pub is_outermost: bool,
}

impl Chooser {
    pub fn list<'a>(&self, table: Table<'a>) -> List<'a> {
        List { is_focused: true, ..self.choices.arrange(0, table) }
    }

    fn bindings(&self, list: &List) -> Vec<&'static Binding> {
        let [main, rest] = lists::bindings(std::slice::from_ref(list));
        let leave = (!self.is_outermost || !self.choices.filter.is_empty()).then_some(keys::LEAVE);
        [main, self.more.clone(), rest, leave.into_iter().chain([keys::QUIT]).collect()].concat()
    }

    pub fn draw_footer(&self, list: &List, buffer: &mut Buffer) {
        let [.., footer] = header_footer::split(buffer.area);
        match (&self.prompt, &self.message) {
            (Some(prompt), _) => header_footer::draw_prompt(prompt, footer, buffer),
            (None, Some(message)) => header_footer::draw_message(message, buffer.area, buffer),
            (None, None) => {
                header_footer::draw_keys(&self.bindings(list), &self.choices.filter, footer, buffer)
            }
        }
    }

    /// Where the table is drawn, if `rows_below` are kept free above the footer.
    pub fn table_area(screen: Rect, rows_below: u16) -> Rect {
        let [header, body, _] = header_footer::split(screen);
        let area = super::widgets::panel::row(header, 1).union(body);
        Rect { height: area.height.saturating_sub(rows_below), ..area }
    }

    /// Returns the key that finishes what the mouse did. The list is drawn in `area`.
    pub fn point(&mut self, mouse: MouseEvent, list: List, area: Rect) -> Option<KeyCode> {
        match mouse.kind {
            MouseEventKind::ScrollUp => Some(KeyCode::Up),
            MouseEventKind::ScrollDown => Some(KeyCode::Down),
            MouseEventKind::Down(MouseButton::Left) => {
                list.render(area, &mut Buffer::empty(area));
                let aim = Aim::at(Position::new(mouse.column, mouse.row), &[list])?;
                self.choices.click(&aim);
                aim.is_selected.then_some(KeyCode::Enter)
            }
            _ => None,
        }
    }

    /// Returns the key's action, unless the key has only edited the filter.
    pub fn press(&mut self, key: KeyCode, list: &List) -> Option<Action> {
        self.message = None;
        if let Some(mut prompt) = self.prompt.take() {
            let typing = prompt.press(key);
            self.choices.filter.clone_from(&prompt.text);
            self.prompt = (typing == Typing::GoesOn).then_some(prompt);
            return None;
        }
        match keys::action(&self.bindings(list), key)? {
            Action::Leave if !self.choices.filter.is_empty() => self.choices.filter.clear(),
            Action::Filter => self.prompt = Some(Prompt::new(Question::Filter)),
            action => {
                self.choices.act(action, std::slice::from_ref(list), false);
                return Some(action);
            }
        }
        None
    }
}
