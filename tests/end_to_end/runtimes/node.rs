//! node: interpreted and optimised frames, and collections.

use super::watching::{await_routes, get, has_lines, record, says, whole_share};
use crate::isolation::isolated_as_root;
use crate::toolchains::node;
use profmon_units::Time;

#[test]
fn optimised_functions_have_whole_stacks_with_inlined_calls_and_lines() {
    let Some(command) = node("work") else { return };
    let (_program, recording, _) = record(command);
    let calls = ["mix (work.js:6)", "crunch (work.js:12)"];
    recording.until(|model| has_lines(model, &calls) && whole_share(model) >= 0.95);
}

#[test]
fn a_handler_that_computes_is_named_with_its_route_and_its_line() {
    isolated_as_root(|| {
        let Some(command) = node("server") else { return };
        let (_server, recording, port) = record(command);
        await_routes(&recording);
        recording.until(|model| {
            get(&port, &["/", "/", "/report"]);
            says(model, 1, &["GET /report", "renderReport (server.js:7)"])
        });
    });
}

#[test]
fn a_collection_is_named_as_one() {
    let Some(mut command) = node("server") else { return };
    command.arg("2000000");
    let (_server, recording, port) = record(command);
    recording.until(|model| {
        get(&port, &["/", "/", "/tidy"]);
        let on_chart = model.collections_in(&(Time::ZERO..model.now_ns));
        says(model, 1, &["a full garbage collection, "]) && !on_chart.is_empty()
    });
}

#[test]
fn the_size_of_the_heap_is_the_one_that_node_gives() {
    let Some(mut command) = node("server") else { return };
    command.arg("500000");
    let (server, recording, port) = record(command);
    let server = std::cell::RefCell::new(server);
    recording.until(|model| {
        get(&port, &["/report", "/heap"]);
        let own: u64 = server.borrow_mut().line().parse().unwrap();
        model.system.runtime_heap_bytes.is_some_and(|bytes| bytes.abs_diff(own) < own / 50)
    });
}
