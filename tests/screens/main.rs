//! The monitor's screens, drawn from recordings with known content.

mod monkey;
mod rover;
mod user;

use crossterm::event::MouseButton::Left;
use crossterm::event::MouseEventKind::{Down, Drag, ScrollDown, ScrollUp, Up};
use profmon_units::{MILLISECOND, SECOND, Time};
use profmon_update::{State, Stop, StoppedBy, Update};
use ratatui::layout::Rect;
use user::User;

/// Each screen's name, and the keys that lead to it from any other.
const SCREENS: [(&str, &str); 14] = [
    ("overview", "1"),
    ("heap", "2"),
    ("ticks", "3"),
    ("durations", "4"),
    ("counters", "5"),
    ("timeline", "6"),
    ("thread", "6⏎"),
    ("gauge", "5↓↓⏎"),
    ("help", "1?"),
    ("findings", "1i"),
    ("tick", "1w"),
    ("histogram", "1w↑↑↑⏎"),
    ("cursor", "3HH+"),
    ("prompt", "3g#3"),
];

#[test]
fn each_screen_looks_as_it_should() {
    for (name, keys) in SCREENS {
        insta::assert_snapshot!(name, User::of(|_| ()).types(keys));
    }
    let mut user = User::of(|_| ());
    user.area = Rect::new(0, 0, 160, 48);
    insta::assert_snapshot!("large_overview", user.types("1"));
    insta::assert_snapshot!("large_ticks", user.types("3"));
}

#[test]
fn enter_leads_from_a_lane_to_the_scope_to_blame_and_escape_leads_back() {
    let mut user = User::of(|_| ());
    user.finds("3⏎", "Ticks › control › #300");
    user.finds("", "in plan › load_map, blocked");
    user.finds("⏎", "Ticks › control › #300 › load_map");
    user.finds("", "calls 1 ");
    user.finds("⎋⎋", " 3 Ticks ");
}

#[test]
fn late_ticks_and_neighbours_are_found_wherever_the_replay_stands() {
    let mut user = User::of(|_| ());
    user.finds("{n", "#300\n");
    user.finds("n", "in plan › search (60 calls");
    user.finds("n", "#700\n");
    user.finds("n", "No later late tick of control on main");
    user.finds("N", "#500\n");
    user.finds("←", "#499\n");
    user.finds("→→", "#501\n");
    user.finds("⎋{w", "#300\n");
}

#[test]
fn any_tick_and_any_time_can_be_gone_to() {
    let mut user = User::of(|_| ());
    user.finds("g#1⏎", "#1\n");
    user.finds("g1,000⏎", "#1000\n");
    user.finds("g1001⏎", "Tick #1001 of control on main has not come");
    user.finds("gsoon⏎", "`soon` is no tick and no time");
    user.finds("3g14:00:13.99⏎⏎", "#700\n");
}

#[test]
fn the_cursor_opens_the_tick_under_it() {
    let mut user = User::of(|_| ());
    let steps = (0..67).take_while(|_| !user.types("3←").contains("▲ #700")).count();
    assert_eq!(steps, 19, "6 of 20 seconds are 20 of 67 columns");
    user.finds("⏎", "#700\n");
}

#[test]
fn statistics_are_of_the_whole_run_or_of_the_window() {
    let mut user = User::of(|_| ());
    user.finds("4/sense⏎++⏎", "calls 1,000 ");
    user.finds("t", "calls 200 ");
}

#[test]
fn the_selection_stays_on_its_row_through_sorting_and_filtering() {
    let mut user = User::of(|_| ());
    user.finds("4↓", "▸sense");
    for keys in ["s", "S", "ss", "/SE⏎"] {
        user.finds(keys, "▸sense");
    }
    assert!(!user.picture().contains("plan"));
    user.finds("/nothing⏎", "Nothing fits the filter.");
    user.finds("⎋", "plan");
}

#[test]
fn an_interval_shows_in_time_in_cycles_and_per_element() {
    let mut user = User::of(|_| ());
    user.finds("4/parse⏎⏎", "max 48.0 µs");
    user.finds("u", "max 48.0k");
    user.finds("u", "mean 30.0k");
    user.finds("l", " linear ");
}

#[test]
fn a_hang_does_not_look_like_silence() {
    let mut user = User::of(rover::hang);
    user.finds("", "control on main is still running after 1.00 s, in control › plan");
    user.finds("", "▒");
    user.finds("⏎", "#951\n");
    user.finds("", "This tick is still running in plan.");
}

#[test]
fn a_pass_whose_loop_may_have_ended_says_so() {
    let mut user = User::of(|update| {
        rover::hang(update);
        for scope in update.threads.values_mut().flat_map(|thread| &mut thread.open) {
            scope.may_be_over = true;
        }
    });
    user.finds("", "is still running after 1.00 s, in control › plan, unless");
}

#[test]
fn a_dead_process_shows_the_tick_that_never_ended() {
    let mut user = User::of(|update| {
        rover::hang(update);
        if update.ticks.is_empty() {
            update.process.as_mut().unwrap().state = State::Died;
        }
    });
    user.finds("", "■ dead (killed or crashed)");
    user.finds("⏎", "This tick never ended, and was last in plan.");
}

#[test]
fn the_counters_of_a_dead_process_show_each_total_once() {
    let mut user = User::of(|update| {
        if update.at_ns.age() == rover::SECONDS * SECOND {
            update.process.as_mut().unwrap().state = State::Died;
        }
    });
    for width in [60, 120] {
        user.area = Rect::new(0, 0, width, 24);
        assert_eq!(user.types("5").matches(" 1,000 ").count(), 1, "{}", user.picture());
    }
}

#[test]
fn a_stopped_process_does_not_look_live() {
    let stop =
        Stop { by: StoppedBy::Debugger, since_ns: Time::ZERO + 15 * SECOND, began_in_sight: true };
    let mut user = User::of(|update| {
        update.process.as_mut().unwrap().stop = (update.at_ns >= stop.since_ns).then_some(stop);
    });
    let picture = user.types("1");
    assert!(picture.lines().next().unwrap().contains("■ stopped since 14:00:15"), "{picture}");
    user.finds("", "!! The process is stopped by a debugger since 14:00:15, for 5.00 s now.");
}

#[test]
fn jitter_is_of_the_whole_run_or_of_the_window() {
    // Every fifth tick of seconds 3 to 6 starts 8 ms late.
    let mut user = User::of(|update| {
        let ticks = update.ticks.values_mut().flat_map(|it| &mut it.0);
        for tick in ticks.filter(|it| (100..300).contains(&it.number) && it.number % 5 == 0) {
            tick.gap_ns = 28 * MILLISECOND;
        }
    });
    user.area = Rect::new(0, 0, 120, 30);
    user.finds("3", "jitter 8.0");
    user.finds("++t", "jitter 0 ns");
}

#[test]
fn a_gap_looks_different_from_zero() {
    // The updates of seconds 8 to 11 come together with that of second 12.
    let mut user = User::of(|update| {
        if (8 * SECOND..12 * SECOND).contains(&update.at_ns.age()) {
            *update = Update { at_ns: Time::ZERO + 7 * SECOND, ..Update::default() };
        }
    });
    user.finds("1i", "Nobody was reading for 5.00 s from 14:00:07.");
    for (keys, row) in [("3", "control"), ("5", "frames"), ("5", "queue")] {
        let picture = user.types(keys);
        let strip = picture.lines().skip_while(|it| !it.contains(row)).nth(1);
        assert!(strip.is_some_and(|it| it.contains("╱╱╱")), "{picture}");
    }
}

#[test]
fn the_all_clear_says_what_it_covers() {
    let mut user = User::of(|update| {
        (update.heap, update.heap_history) = (None, Vec::new());
        update.deadlines.values_mut().for_each(|deadlines| deadlines.late = 0);
        update.ticks.values_mut().flat_map(|it| &mut it.0).for_each(|it| it.over_budget = false);
    });
    user.area = Rect::new(0, 0, 120, 24);
    user.finds(
        "",
        "Nothing looks wrong in 20.0 s of 1 lane, 4 scopes and 1 interval. No heap is counted.",
    );
    let mut user = User::of(|update| {
        let clock = update.clock;
        nothing_but_a_process(update);
        update.clock = clock;
    });
    user.finds("", "? Not measured, so trouble would go unseen.");
}

#[test]
fn a_replay_steps_and_seeks() {
    let mut user = User::of(|_| ());
    user.finds("{", "replay 0 ns of 19.0 s");
    user.finds("..", "replay 2.00 s of");
    user.finds(",", "replay 1.00 s of");
    user.finds("]]][", "replay 3.00 s of");
    user.finds(">> ", "▸ 5×");
    user.finds(" }", "replay 19.0 s of");
}

/// The column of the first `sign` in the line that follows the one with `after`.
fn column_of(picture: &str, after: &str, sign: char) -> usize {
    let line = picture.lines().skip_while(|it| !it.contains(after)).find(|it| it.contains(sign));
    line.and_then(|it| it.chars().position(|it| it == sign)).unwrap_or_else(|| panic!("{picture}"))
}

#[test]
fn a_late_tick_lies_in_the_same_column_of_its_strip_and_of_the_charts() {
    for (width, height) in [(80, 40), (160, 48), (250, 70)] {
        let mut user = User::of(|_| ());
        user.area = Rect::new(0, 0, width, height);
        let picture = user.types("1");
        assert_eq!(
            column_of(&picture, "╭ Ticks", '!'),
            column_of(&picture, "╭ control on main", '!')
        );
    }
}

#[test]
fn enter_on_each_finding_leads_to_its_evidence() {
    let mut user = User::of(|_| ());
    user.finds("⏎", "Overview › control › #300");
    user.finds("⎋↓⏎", " 2 Heap ");
    user.finds("1i⏎", "Findings › control › #300");
}

#[test]
fn a_click_selects_and_a_second_one_opens() {
    let mut user = User::of(|_| ());
    user.clicks("Durations");
    assert!(user.clicks("load_map").contains("▸load_map"));
    assert!(user.clicks("load_map").contains("Durations › load_map"));
    assert!(user.clicks("esc back").contains(" 4 Durations "));
    assert!(user.clicks("p99").contains("▼p99"));
    assert!(user.mouse(ScrollDown, (5, 5)).contains("▸control"), "{}", user.picture());
}

#[test]
fn a_drag_chooses_a_time_range_and_the_wheel_zooms() {
    let mut user = User::of(|_| ());
    user.area = Rect::new(0, 0, 113, 40);
    user.types("3");
    // The chart has 100 columns from column 12 on, and each is 0.2 s.
    user.mouse(Down(Left), (62, 12));
    user.mouse(Drag(Left), (91, 12));
    let picture = user.mouse(Up(Left), (91, 12));
    assert!(picture.contains("from 14:00:10.000  for 6s"), "{picture}");
    user.finds("⏎", "#700\n");
    user.finds("⎋⎋{}", "20s  stats: run");
    assert!(
        user.mouse(ScrollUp, (62, 12)).contains("▲ 14:00:10.200  in 10s"),
        "{}",
        user.picture()
    );
}

#[test]
fn the_copy_of_a_tick_has_its_answer_and_its_scopes_without_borders() {
    let mut user = User::of(|_| ());
    let text = user.copies("w");
    assert!(text.starts_with("rover 4711 at "), "{text}");
    assert!(text.contains("in plan › load_map, blocked") && text.contains("search"), "{text}");
    assert!(!text.contains(['│', '█', '\x1b']), "{text}");
}

#[test]
fn the_source_of_a_scope_is_shown_as_text_and_hints_are_in_its_language() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("map.c");
    std::fs::write(&path, "int before;\nPROFMON_SCOPE(\"load_map\");\n\x1b[2J int after;\n")
        .unwrap();
    let later = std::time::UNIX_EPOCH + std::time::Duration::from_secs(4_000_000_000);
    std::fs::File::open(&path).unwrap().set_modified(later).unwrap();
    let place = format!("{}:2", path.display());
    let mut user = User::of(|update| {
        update.marks.clear();
        update.names.values_mut().for_each(|name| name.place = Some(place.as_str().into()));
    });
    user.area = Rect::new(0, 0, 120, 48);
    for expected in
        ["map.c:2", "›    2  PROFMON_SCOPE(\"load_map\");", "[2J int after;", "edited since"]
    {
        user.finds("1w", expected);
    }
    user.finds("1i", "PROFMON_MARK(");
    std::fs::remove_file(&path).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, &path, rustix::fs::Mode::RWXU).unwrap();
    assert!(!user.types("1g#500⏎").contains("int before"));
}

fn nothing_but_a_process(update: &mut Update) {
    *update = Update { at_ns: update.at_ns, process: update.process.take(), ..Update::default() };
}

const CHANGES: [fn(&mut Update); 3] =
    [rover::awkward_names, rover::extreme_figures, nothing_but_a_process];

#[test]
fn every_screen_is_drawn_at_every_size_and_holds_no_control_character() {
    let widths = || (1..=16).chain([23, 39, 40, 59, 79, 101, 250]);
    let sizes =
        (1..=9).chain([13, 24, 70]).flat_map(|height| widths().map(move |width| (width, height)));
    for change in CHANGES {
        let mut user = User::of(change);
        for (_, keys) in SCREENS {
            user.types(keys);
            for (width, height) in sizes.clone() {
                user.area = Rect::new(0, 0, width, height);
                assert_eq!(user.picture().lines().count(), usize::from(height));
            }
            user.area = Rect::new(0, 0, 80, 24);
        }
    }
}

#[test]
fn a_filter_hides_findings_and_says_so_and_a_click_where_one_was_does_nothing() {
    let mut user = User::of(|_| ());
    user.finds("i", "control on main was late");
    assert!(!user.types("/zz⏎").contains("control on main was late"));
    assert!(user.clicks("The filter hides 2 findings.").contains("› Findings"));
    user.finds("/late⏎", "The filter hides 1 finding.");
    assert!(user.clicks("control on main was late").contains("#300"));
}
