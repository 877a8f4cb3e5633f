//! The one key map. Dispatch, the footer and the help are all made from it.

use crate::recording::Direction::{self, Back, Forward};
use crossterm::event::KeyCode::{
    self, BackTab, Backspace, Char, Down, End, Enter, Esc, Home, Left, PageDown, PageUp, Right,
    Tab, Up,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Moves the selection by this many rows.
    Select(i32),
    /// The same, but it stays in its table.
    Scroll(i32),
    /// A click that no table and no chart has used.
    Point(ratatui::layout::Position),
    Copy,
    Source,
    Unfold,
    Mouse,
    Open,
    Leave,
    View(usize),
    NextView(Direction),
    NextTable,
    Filter,
    Sort,
    Reverse,
    /// Moves the time cursor by this many columns.
    Cursor(i32),
    ZoomIn,
    ZoomOut,
    Figures,
    Worst,
    NextLate(Direction),
    NextTick(Direction),
    GoTo,
    Units,
    Logarithmic,
    Graph,
    NextMode,
    ChangeFromHere,
    Census,
    SlowestRequest,
    NextThread,
    NextScope,
    Pause,
    Record,
    Step(Direction),
    Seek(Direction),
    SeekToEnd(Direction),
    Speed(Direction),
    Processes,
    Around,
    History,
    Details,
    Help,
    Quit,
}

#[derive(Debug)]
pub struct Binding {
    pub label: &'static str,
    /// The short text for the footer. A binding with an empty hint is not shown there.
    pub hint: &'static str,
    pub help: &'static str,
    pub keys: &'static [(KeyCode, Action)],
}

macro_rules! bindings {
    ($($name:ident $label:literal $hint:literal $help:literal [$($key:expr => $action:expr),+];)+) => {
        $(pub const $name: &Binding =
            &Binding { label: $label, hint: $hint, help: $help, keys: &[$(($key, $action)),+] };)+
        pub const ALL: &[&Binding] = &[$($name),+];
    };
}

bindings! {
    SELECT "↑↓" "select" "Select a row; also k and j, PgUp and PgDn, Home and End" [
        Up => Action::Select(-1), Char('k') => Action::Select(-1),
        Down => Action::Select(1), Char('j') => Action::Select(1),
        PageUp => Action::Select(-10), PageDown => Action::Select(10),
        Home => Action::Select(i32::MIN), End => Action::Select(i32::MAX)
    ];
    OPEN "enter" "open" "Open a finding's evidence, or go one level deeper" [Enter => Action::Open];
    LEAVE "esc" "back" "Go back, or drop the filter or the time cursor" [
        Esc => Action::Leave, Backspace => Action::Leave
    ];
    VIEW "1-7" "" "Choose a view; also Tab and Shift-Tab" [
        Char('1') => Action::View(0), Char('2') => Action::View(1), Char('3') => Action::View(2),
        Char('4') => Action::View(3), Char('5') => Action::View(4), Char('6') => Action::View(5),
        Char('7') => Action::View(6),
        Tab => Action::NextView(Forward), BackTab => Action::NextView(Back)
    ];
    TABLE "f" "next table" "Move to the view's next table" [Char('f') => Action::NextTable];
    FILTER "/" "filter" "Keep the rows whose name holds some text" [Char('/') => Action::Filter];
    SORT "s S" "sort" "Sort by the next column; reverse the order" [
        Char('s') => Action::Sort, Char('S') => Action::Reverse
    ];
    CURSOR "←→" "cursor" "Move the time cursor; also h and l, and H and L for more" [
        Left => Action::Cursor(-1), Char('h') => Action::Cursor(-1), Char('H') => Action::Cursor(-10),
        Right => Action::Cursor(1), Char('l') => Action::Cursor(1), Char('L') => Action::Cursor(10)
    ];
    ZOOM "+ -" "zoom" "Zoom in time, into a tick, or into a histogram" [
        Char('+') => Action::ZoomIn, Char('=') => Action::ZoomIn, Char('-') => Action::ZoomOut
    ];
    FIGURES "t" "window/run" "Statistics of the visible window, or of the whole run" [
        Char('t') => Action::Figures
    ];
    WORST "w" "worst tick" "Open the lane's slowest tick, or its latest start" [Char('w') => Action::Worst];
    LATE "n N" "late ticks" "Open the lane's next, previous late tick" [
        Char('n') => Action::NextLate(Forward), Char('N') => Action::NextLate(Back)
    ];
    NEIGHBOUR "←→" "previous, next" "In a tick: the previous, next tick" [
        Left => Action::NextTick(Back), Char('h') => Action::NextTick(Back),
        Right => Action::NextTick(Forward), Char('l') => Action::NextTick(Forward)
    ];
    GO_TO "g" "go to" "Go to a tick (#80412) or a time (14:02:11, 90s, -5m)" [
        Char('g') => Action::GoTo
    ];
    UNITS "u" "units" "In a histogram: time, cycles, cycles per 1000 elements" [
        Char('u') => Action::Units
    ];
    LOGARITHMIC "l" "log/linear" "In a histogram: logarithmic or linear bars" [
        Char('l') => Action::Logarithmic
    ];
    GRAPH "v" "table/graph" "In Functions: the table or the flame graph" [Char('v') => Action::Graph];
    WAITING "m" "running/waiting" "In Functions: by running time or by waiting time" [
        Char('m') => Action::NextMode
    ];
    HEAP_MODE "m" "now/peak/change" "In Heap: now, at the peak, at the cursor, the change, or mmap" [
        Char('m') => Action::NextMode
    ];
    HEAP_SHAPE "v" "sites/functions/graph" "In Heap: by call site, by function, as a flame graph, by owner" [
        Char('v') => Action::Graph
    ];
    CENSUS "c" "census" "In Heap: read anew what holds the memory, or cancel that" [Char('c') => Action::Census];
    BASE "b" "change from here" "In Heap: show the change since the cursor's time" [
        Char('b') => Action::ChangeFromHere
    ];
    SLOWEST "w" "slowest request" "In Durations, or without lanes: open the slowest request" [
        Char('w') => Action::SlowestRequest
    ];
    SLOWER "←→" "slower, faster" "In a request: the next slower, faster one that is kept" [
        Left => Action::Cursor(-1), Char('h') => Action::Cursor(-1),
        Right => Action::Cursor(1), Char('l') => Action::Cursor(1)
    ];
    THREAD "T" "thread" "In Functions: the next thread, or all" [Char('T') => Action::NextThread];
    SCOPE "c" "scope" "In Functions: the next tick or scope, or all" [Char('c') => Action::NextScope];
    WALK "↑↓←→" "walk" "In the flame graph: caller, callee, neighbours; Enter zooms" [
        Up => Action::Select(-1), Char('k') => Action::Select(-1), Home => Action::Select(i32::MIN),
        Down => Action::Select(1), Char('j') => Action::Select(1), End => Action::Select(i32::MAX),
        Left => Action::Cursor(-1), Char('h') => Action::Cursor(-1),
        Right => Action::Cursor(1), Char('l') => Action::Cursor(1), Enter => Action::Open
    ];
    PAUSE "space" "pause" "Freeze the picture; collecting goes on" [Char(' ') => Action::Pause];
    RECORD "r" "record" "Start or stop a recording in the current folder" [
        Char('r') => Action::Record
    ];
    PLAY "space" "play" "In a replay: play or pause" [Char(' ') => Action::Pause];
    SEEK "[ ]" "seek" "In a replay: seek by a twentieth; { and } to its start and end" [
        Char('[') => Action::Seek(Back), Char(']') => Action::Seek(Forward),
        Char('{') => Action::SeekToEnd(Back), Char('}') => Action::SeekToEnd(Forward)
    ];
    STEP ", ." "step" "In a replay: one update back, forward" [
        Char(',') => Action::Step(Back), Char('.') => Action::Step(Forward)
    ];
    SPEED "< >" "speed" "In a replay: slower, faster" [
        Char('<') => Action::Speed(Back), Char('>') => Action::Speed(Forward)
    ];
    AROUND "a" "timeline" "The timeline around the open tick, the selected row, or the next finding" [
        Char('a') => Action::Around
    ];
    HISTORY "o" "history" "In the list of incidents: open the history" [Char('o') => Action::History];
    PROCESSES "p" "processes" "Choose among several processes" [Char('p') => Action::Processes];
    DETAILS "i" "findings" "All findings and marks, and how time is measured" [
        Char('i') => Action::Details
    ];
    SOURCE "v" "source" "In a tick or a long poll: the source of its line, and of the culprit's" [Char('v') => Action::Source];
    UNFOLD "z" "libraries" "Unfold or fold the frames of libraries in stacks" [Char('z') => Action::Unfold];
    COPY "y" "copy" "Copy this page as plain text, also over ssh" [Char('y') => Action::Copy];
    MOUSE "M" "" "Leave the mouse to the terminal, to select text; or take it back" [Char('M') => Action::Mouse];
    HELP "?" "help" "Explain the words, the signs and the keys" [Char('?') => Action::Help, KeyCode::F(1) => Action::Help];
    QUIT "q" "quit" "Quit; also Ctrl-C" [Char('q') => Action::Quit];
}

/// Returns the action of the first binding that has this key.
pub(super) fn action(offered: &[&Binding], key: KeyCode) -> Option<Action> {
    offered.iter().flat_map(|binding| binding.keys).find(|it| it.0 == key).map(|it| it.1)
}
