//! Presses keys and reads the picture, with no terminal between.

use crossterm::event::{KeyCode, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use profmon::target::player_for;
use profmon::ui::{App, Feed};
use profmon_update::Update;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

pub struct User {
    app: App,
    pub area: Rect,
}

impl User {
    /// Replays the made-up rover at 80×24. `change` can alter each update first.
    pub fn of(change: impl FnMut(&mut Update)) -> Self {
        Self::replaying(&crate::rover::recording(change), None)
    }

    pub fn replaying(recording: &std::path::Path, pid: Option<u32>) -> Self {
        let player = player_for(recording, pid).unwrap();
        Self { app: App::new(Feed::replay(player).unwrap()), area: Rect::new(0, 0, 80, 24) }
    }

    pub fn press(&mut self, key: KeyCode) {
        let _ = self.app.press(key.into(), self.area);
    }

    /// Each character is a key. `⏎`, `⎋` and the arrows are those keys.
    pub fn types(&mut self, keys: &str) -> String {
        for key in keys.chars() {
            self.press(match key {
                '⏎' => KeyCode::Enter,
                '⎋' => KeyCode::Esc,
                '←' => KeyCode::Left,
                '→' => KeyCode::Right,
                '↑' => KeyCode::Up,
                '↓' => KeyCode::Down,
                other => KeyCode::Char(other),
            });
        }
        self.picture()
    }

    pub fn mouse(&mut self, kind: MouseEventKind, (column, row): (u16, u16)) -> String {
        let _ = self
            .app
            .point(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }, self.area);
        self.picture()
    }

    /// Clicks on the first place at which the picture has this text.
    pub fn clicks(&mut self, text: &str) -> String {
        let picture = self.picture();
        let find = |(row, line): (u16, &str)| Some((line[..line.find(text)?].width() as u16, row));
        let place =
            (0..).zip(picture.lines()).find_map(find).unwrap_or_else(|| panic!("{picture}"));
        self.mouse(MouseEventKind::Down(MouseButton::Left), place);
        self.mouse(MouseEventKind::Up(MouseButton::Left), place)
    }

    pub fn copies(&mut self, keys: &str) -> String {
        self.types(&format!("{keys}y"));
        self.app.take_copied().unwrap()
    }

    pub fn picture(&self) -> String {
        let mut buffer = Buffer::empty(self.area);
        self.app.draw(&mut buffer);
        let line = |y| {
            let (mut line, mut x) = (String::new(), 0);
            while x < self.area.width {
                let symbol = buffer[(x, y)].symbol();
                assert!(!symbol.chars().any(char::is_control), "{symbol:?} reaches the terminal");
                line += symbol;
                x += symbol.width().max(1) as u16;
            }
            assert_eq!(x, self.area.width, "a wide character hangs over the edge: {line}");
            line.trim_end().to_owned() + "\n"
        };
        (0..self.area.height).map(line).collect()
    }

    #[track_caller]
    pub fn finds(&mut self, keys: &str, expected: &str) {
        let picture = self.types(keys);
        assert!(
            picture.contains(expected),
            "after {keys:?} there is no {expected:?} in\n{picture}"
        );
    }
}
