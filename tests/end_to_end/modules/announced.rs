//! A stall that is announced at once already has the name of its function.

use super::usual_loop::{host, install, start};
use crate::command::profmon;
use crate::compiler::Workshop;
use crate::isolation::isolated;
use crate::program::Program;
use std::process::Command;

#[test]
fn the_first_stall_that_watch_announces_is_not_put_down_to_an_outer_function() {
    // `watch` takes a name, which the hosts of other tests have too.
    isolated(|| {
        let workshop = Workshop::new();
        let (host, library) = (host(&workshop), install(&workshop, &["-DFIRST_STALL=100"]));
        let _program = start(Command::new(host), &format!("load {library}"));
        let folder = workshop.path("watched");
        let mut watch = Program::spawn(&mut profmon(&[
            "watch",
            "loop_host",
            "--after",
            "0s",
            "--dir",
            &folder,
        ]));
        let line =
            std::iter::repeat_with(|| watch.line()).find(|line| line.contains("sleeping in"));
        assert!(
            line.as_ref().unwrap().contains("sleeping in doze_inlined (usual_loop.c:"),
            "{line:?}"
        );
    });
}
