//! The owners in CPython, against what `tracemalloc` has counted.

use super::leaker::Leaker;
use crate::isolation::{isolated_with_users, skip};
use crate::pythons::{SYSTEM_PYTHON, interpreters};
use serde_json::json;
use std::path::Path;

#[test]
fn a_module_attribute_and_a_running_functions_local_are_owners_in_each_version() {
    isolated_with_users(|| {
        for python in interpreters() {
            let held = Leaker::python(&python, "sessions", 100).is_held_by("sessions");
            let expected = [json!("leaks.py"), json!("dict"), json!(100)];
            assert_eq!(
                [&held["place"], &held["type"], &held["count"]],
                expected.each_ref(),
                "{python}"
            );
            // The modules of CPython 3.14 take as much as 1,200 orders do.
            let held = Leaker::python(&python, "local", 2400).is_held_by("backlog in serve");
            assert_eq!(
                [&held["type"], &held["count"]],
                [&json!("Order"), &json!(2400)],
                "{python}"
            );
        }
    });
}

#[test]
fn an_unbounded_cache_and_a_class_attribute_are_owners() {
    isolated_with_users(|| {
        Leaker::python(SYSTEM_PYTHON, "cache", 1000).is_held_by("render");
        Leaker::python(SYSTEM_PYTHON, "class", 1200).is_held_by("Order.history");
    });
}

#[test]
fn what_two_variables_reach_is_counted_once_as_shared() {
    isolated_with_users(|| {
        let held = Leaker::python(SYSTEM_PYTHON, "shared", 1200)
            .is_held_by("(shared by by_name and by_number)");
        assert_eq!([&held["kind"], &held["count"]], [&json!("shared"), &json!(1200)]);
    });
}

#[test]
fn a_flask_server_that_keeps_its_requests_is_found_out() {
    if !Path::new("/usr/lib/python3/dist-packages/flask").exists() {
        return skip("python3-flask");
    }
    isolated_with_users(|| {
        let held = Leaker::python(SYSTEM_PYTHON, "flask", 60).is_held_by("kept");
        assert_eq!([&held["type"], &held["count"]], [&json!("Request"), &json!(61)]);
    });
}

#[test]
fn damaged_objects_do_not_disturb_the_owner_of_the_others() {
    isolated_with_users(|| {
        let mut leaker = Leaker::python(SYSTEM_PYTHON, "damaged", 100);
        leaker.program.line();
        leaker.is_held_by("sessions");
    });
}
