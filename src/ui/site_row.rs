//! A call site with the one line that stands for its call stack in a table.

use profmon_model::{Model, NO_STACK, Site, Step, telling};
use std::cell::OnceCell;

const CALLERS_NAMED: usize = 7;
const LONGEST_WITH_MODULES: usize = 48;

pub struct SiteRow {
    pub site: Site,
    /// Made on first use, because most of the thousands of rows are never on the screen.
    headline: OnceCell<String>,
}

impl SiteRow {
    pub fn all(sites: Vec<Site>) -> Vec<Self> {
        sites.into_iter().map(|site| Self { site, headline: OnceCell::new() }).collect()
    }

    /// Returns a line such as `load (map.c:41) ‹ plan ‹ main`.
    pub fn headline(&self, model: &Model, is_narrow: bool) -> String {
        let headline = || {
            let steps = telling(&model.site_stack(self.site.id));
            let Some((first, callers)) = steps.split_first() else { return NO_STACK.to_owned() };
            let callers = callers.iter().take(CALLERS_NAMED).map(Step::brief_function);
            let first = first.short_function_and_line();
            let first = if is_narrow || first.len() > LONGEST_WITH_MODULES {
                without_modules(&first)
            } else {
                &first
            };
            callers.fold(first.to_owned(), |all, name| format!("{all} ‹ {name}"))
        };
        self.headline.get_or_init(headline).clone()
    }
}

/// Shortens `rover::world::Map::load` to `Map::load`, so that the line number after it stays
/// visible.
fn without_modules(name: &str) -> &str {
    let start = name.rmatch_indices("::").nth(1).filter(|_| !name.contains('<'));
    start.map_or(name, |(at, separator)| &name[at + separator.len()..])
}

#[cfg(test)]
mod tests {
    use super::without_modules;

    #[test]
    fn a_narrow_row_keeps_the_last_two_parts_of_a_path() {
        assert_eq!(without_modules("rover::world::Map::load (map.rs:4)"), "Map::load (map.rs:4)");
        for whole in ["main", "rover::main", "<rover::Map as core::clone::Clone>::clone"] {
            assert_eq!(without_modules(whole), whole);
        }
    }
}
