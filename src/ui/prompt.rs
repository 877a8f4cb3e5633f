//! A line that the user types in the footer.

use crossterm::event::KeyCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    Filter,
    GoTo,
}

#[derive(Debug)]
pub struct Prompt {
    pub question: Question,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Typing {
    GoesOn,
    Ended,
}

impl Prompt {
    pub fn new(question: Question) -> Self {
        Self { question, text: String::new() }
    }

    pub fn label(&self) -> &'static str {
        match self.question {
            Question::Filter => "filter:",
            Question::GoTo => "go to (#80412, 14:02:11, 90s, -5m):",
        }
    }

    pub fn press(&mut self, key: KeyCode) -> Typing {
        match key {
            KeyCode::Char(character) if !character.is_control() => self.text.push(character),
            KeyCode::Backspace => _ = self.text.pop(),
            KeyCode::Enter | KeyCode::Up | KeyCode::Down => return Typing::Ended,
            KeyCode::Esc => {
                self.text.clear();
                return Typing::Ended;
            }
            _ => {}
        }
        Typing::GoesOn
    }
}
