use super::publisher::Publisher;
use super::timeline::{Use, marks, uses};
use super::turns::Turns;
use crate::events::{Blocked, SocketEvent, Switch, Touch, Turn, TurnName};
use crate::history::{SeenWait, Thread};
use profmon_units::{BootTime, MILLISECOND};
use profmon_update::{Clock, Direction, Update};
use std::sync::Arc;

fn at(milliseconds: u64) -> BootTime {
    BootTime(milliseconds * MILLISECOND.0)
}

/// It is read as it arrives, by the thread that also replies.
fn turn(name: &str, connection: u64, [read, replied]: [u64; 2]) -> Turn {
    let touch = |time| Some(Touch { at: at(time), tid: Some(1) });
    Turn {
        connection,
        name: Arc::new(TurnName { operation: Some(name.into()), ..TurnName::default() }),
        began: at(read),
        first: touch(read),
        last: touch(replied),
        ended: Some(at(replied)),
        ..Turn::default()
    }
}

/// Who has each stretch of the thread's first 100 ms, with its end.
fn owners(turns: &[Turn], idle: Option<[u64; 2]>) -> Vec<(String, u64)> {
    let mut thread = Thread::default();
    if let Some([from, to]) = idle {
        thread.switches.push(at(from), Switch::Blocked);
        thread.switches.push(at(to), Switch::In(0));
        let (seen, blocked) = (at(from + 1), Blocked::default());
        thread.waits.push_back(SeenWait {
            first_seen: seen,
            last_seen: seen,
            blocked,
            is_over: false,
        });
    }
    let stretches = uses(Some(&thread), &marks(turns.iter())[&1], |_| true, &(at(0)..at(100)));
    let word = |what| match what {
        Use::Serving(turn) => turn.name.text().to_string(),
        Use::Other => "other".to_owned(),
        Use::Idle => "idle".to_owned(),
    };
    stretches.into_iter().map(|(time, what)| (word(what), time.end.0 / MILLISECOND.0)).collect()
}

fn named<const N: usize>(stretches: [(&str, u64); N]) -> Vec<(String, u64)> {
    stretches.map(|(name, end)| (name.to_owned(), end)).into()
}

#[test]
fn a_loop_that_replies_after_reading_all_works_for_the_request_that_it_read_last() {
    let turns = [turn("GET", 1, [0, 98]), turn("KEYS", 2, [1, 99])];
    assert_eq!(
        owners(&turns, None),
        named([("GET", 1), ("KEYS", 98), ("KEYS", 99), ("other", 100)])
    );
}

#[test]
fn after_an_idle_wait_a_loop_works_for_the_request_that_it_replies_to() {
    let turns = [turn("first", 1, [0, 100]), turn("second", 2, [5, 200])];
    let expected = named([("first", 5), ("second", 10), ("idle", 40), ("first", 100)]);
    assert_eq!(owners(&turns, Some([10, 40])), expected);
}

#[test]
fn skipped_requests_are_counted_as_quick_ones_and_names_are_bounded() {
    let (mut publisher, mut update) = (Publisher::default(), Update::default());
    let clock = Clock { ns_per_cycle: 1.0, ..Clock::default() };
    publisher.skip(Direction::Served, 101);
    let turns = [turn("a", 1, [0, 1]), turn("slow", 2, [0, 90]), turn("b", 3, [0, 1])];
    publisher.count(&turns, clock, &mut update);
    assert_eq!(update.totals.values().map(|it| it.count).collect::<Vec<_>>(), [51, 1, 52]);

    let many: Vec<Turn> = (0..1000).map(|it| turn(&it.to_string(), it, [0, 1])).collect();
    publisher.count(&many, clock, &mut update);
    assert_eq!(update.names.len(), 129);
    assert_eq!(update.totals.values().map(|it| it.count).sum::<u64>(), 1104);
}

#[test]
fn a_poll_from_before_an_exact_reply_opens_no_request() {
    let (mut turns, exact) = (Turns::default(), turn("GET", 7, [10, 500]));
    let mut name = TurnName::default();
    name.traffic.resolution_ns = Some(50 * MILLISECOND);
    let polled = Turn { connection: 7, name: Arc::new(name), began: at(8), ..Turn::default() };
    assert!(turns.add(SocketEvent::Ended(exact), true, None).is_some());
    turns.add(SocketEvent::Open(polled.clone()), true, None);
    assert!(turns.open.is_empty());
    turns.add(SocketEvent::Open(Turn { began: at(600), ..polled }), true, None);
    assert_eq!(turns.open.len(), 1);
}
