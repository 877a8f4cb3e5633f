//! A delay is not put into words while the names of its stacks are still being read.

use crate::night::{AFTER, Night};
use crate::rover;
use profmon::follow::Sink;
use profmon_units::{MILLISECOND, SECOND};
use tempfile::tempdir;

#[test]
fn an_incident_waits_for_its_own_names_or_says_that_it_lacks_them() {
    for do_names_come in [true, false] {
        let folder = tempdir().unwrap();
        let mut night = Night::begin(folder.path());
        let mut rover = rover(&mut night, "rover");
        night.tick(&mut rover, 50 * MILLISECOND);
        night.watch.note_unnamed(0, Some(rover.now()));
        night.pass(AFTER + SECOND);
        assert_eq!(night.announced().0.len(), 0);
        if do_names_come {
            // Only the stacks of a later update still wait.
            night.watch.note_unnamed(0, Some(rover.now()));
        }
        night.pass(if do_names_come { MILLISECOND } else { 10 * SECOND });
        let sentence = night.announced().0[0].sentence.to_string();
        assert_eq!(sentence.contains("Names were still being read"), !do_names_come, "{sentence}");
    }
}
