//! The open page as plain text, for the clipboard.

use super::App;
use crate::ui::widgets::list::List;
use profmon_units::counted;
use ratatui::layout::Rect;

/// Terminals drop a longer text, some from 75 kB on.
const MOST_BYTES: usize = 48_000;

impl App {
    /// Returns the text that the user has asked to copy since the last call.
    pub fn take_copied(&mut self) -> Option<String> {
        self.copied.take()
    }

    pub(super) fn copy(&mut self, screen: Rect) {
        let lines = self.with_scene(&self.feed.status(), screen, |scene| {
            let (model, page) = (scene.model, self.page());
            let path: Vec<String> =
                self.stack().iter().map(|page| page.screen.title(model)).collect();
            let time = scene.time_of_day(model.now_ns).format("%Y-%m-%d %H:%M:%S");
            let heading = format!(
                "{} {} at {time}: {}",
                model.process.name,
                model.process.pid,
                path.join(" › ")
            );
            let tables: Vec<String> = page.lists(scene).iter().flat_map(List::as_text).collect();
            [vec![heading], page.screen.prose(scene), tables].concat()
        });
        let mut bytes = 0;
        let fits = |line: &&String| {
            bytes += line.len() + 1;
            bytes <= MOST_BYTES
        };
        let kept: Vec<&str> = lines.iter().take_while(fits).map(|line| line.trim_end()).collect();
        let cut =
            if kept.len() < lines.len() { format!(" of {}", lines.len()) } else { String::new() };
        self.message = Some(format!(
            "Sent {}{cut} to the terminal's clipboard. In tmux, that needs `set -g set-clipboard on`.",
            counted(kept.len() as u64, "line")
        ));
        self.copied = Some(kept.join("\n") + "\n");
    }
}
