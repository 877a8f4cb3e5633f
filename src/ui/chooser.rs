//! The keys and the footer of a screen that is one table, and comes before any process is shown.

use super::header_footer;
use super::keys::{self, Action, Binding};
use super::lists::{self, Choices};
use super::prompt::{Prompt, Question, Typing};
use super::widgets::list::List;
use super::widgets::table::Table;
use crossterm::event::KeyCode;
use ratatui::buffer::Buffer;

#[derive(Default)]
pub struct Chooser {
    choices: Choices,
    prompt: Option<Prompt>,
    /// It stays until the next key.
    pub message: Option<String>,
    /// The screen's own keys.
    pub more: Vec<&'static Binding>,
}

impl Chooser {
    pub fn list<'a>(&self, table: Table<'a>) -> List<'a> {
        List { is_focused: true, ..self.choices.arrange(0, table) }
    }

    fn bindings(&self, list: &List) -> Vec<&'static Binding> {
        let [main, rest] = lists::bindings(std::slice::from_ref(list));
        [main, self.more.clone(), rest, vec![keys::LEAVE, keys::QUIT]].concat()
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
