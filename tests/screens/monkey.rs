//! No sequence of keys, clicks and sizes panics. `PROPTEST_CASES=5000` searches for longer.

use crate::rover::{awkward_names, extreme_figures, hang};
use crate::user::User;
use crossterm::event::KeyCode;
use crossterm::event::MouseButton::{Left, Right};
use crossterm::event::MouseEventKind::{Down, Drag, ScrollDown, ScrollUp, Up};
use profmon::ui::keys;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use ratatui::layout::Rect;

/// It has several processes, call sites, and what the observer saw.
const FAMILY: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/v2-family/recording.pmon");

/// A column and a row, as shares of the screen's size.
type Place = (Index, Index);

#[derive(Clone, Debug)]
enum Step {
    Press(KeyCode),
    Type(&'static str),
    Resize(u16, u16),
    Mouse(crossterm::event::MouseEventKind, Place),
    /// Clicks on each of the upper rows in one column.
    ClickDown(Index),
}

fn step() -> impl Strategy<Value = Step> {
    let bound = keys::ALL.iter().flat_map(|binding| binding.keys).map(|key| key.0);
    let texts =
        ["/zz⏎", "/a⏎", "/日", "⏎", "⏎⏎", "i", "w", "g0⏎", "g-9999h⏎", "g18446744073709551615⏎"];
    let gestures =
        [Down(Left), Down(Left), Drag(Left), Up(Left), Down(Right), ScrollUp, ScrollDown];
    prop_oneof![
        8 => select(bound.collect::<Vec<_>>()).prop_map(Step::Press),
        4 => select(texts.to_vec()).prop_map(Step::Type),
        1 => (0..12_u16, 0..8_u16).prop_map(|(width, height)| Step::Resize(width, height)),
        2 => (12..160_u16, 8..50_u16).prop_map(|(width, height)| Step::Resize(width, height)),
        6 => (select(gestures.to_vec()), any::<Place>()).prop_map(|(kind, at)| Step::Mouse(kind, at)),
        1 => any::<Index>().prop_map(Step::ClickDown),
    ]
}

fn user(target: usize) -> User {
    match target {
        0 => User::of(|_| ()),
        1 => User::of(hang),
        2 => User::of(awkward_names),
        3 => User::of(extreme_figures),
        _ => User::replaying(FAMILY.as_ref(), Some(23_049 + target as u32)),
    }
}

fn take(step: &Step, user: &mut User) {
    // After a resize, a terminal may still report a place just outside.
    let within = |index: &Index, size: u16| index.index(usize::from(size) + 1) as u16;
    let area = user.area;
    match step {
        Step::Press(key) => user.press(*key),
        Step::Type(keys) => _ = user.types(keys),
        Step::Resize(width, height) => user.area = Rect::new(0, 0, *width, *height),
        Step::Mouse(kind, (x, y)) => {
            _ = user.mouse(*kind, (within(x, area.width), within(y, area.height)))
        }
        Step::ClickDown(x) => {
            for y in 2..area.height.saturating_sub(1).min(12) {
                user.mouse(Down(Left), (within(x, area.width), y));
            }
        }
    }
    user.picture();
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(40, |it| it.parse().unwrap()),
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn after_any_keys_clicks_and_sizes_the_overview_is_within_reach(
        target in 0..7_usize,
        steps in prop::collection::vec(step(), 1..100),
    ) {
        let mut user = user(target);
        for step in &steps {
            take(step, &mut user);
        }
        user.area = Rect::new(0, 0, 80, 24);
        user.finds("⎋1", " 1 Overview ");
    }
}
