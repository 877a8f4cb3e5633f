//! The source lines behind an answer.

use crate::compiler::Workshop;
use crate::program::Program;
use crate::pty::Pty;
use std::fs;
use std::process::Command;

#[test]
fn the_line_of_the_slow_child_is_shown_whole_or_named_if_its_file_is_gone() {
    let workshop = Workshop::new();
    let (source, padding) = (workshop.path("slow.c"), "word ".repeat(30));
    let text = format!(
        r#"#include <profmon.h>
        #include <poll.h>
        int main(void) {{
            profmon_start();
            for (int number = 0; number < 20; number++) {{
                profmon_request job = profmon_request_begin(PROFMON_NAME("job"));
                profmon_request load = profmon_request_child(job, PROFMON_NAME("load")); /* {padding}last-word */
                poll(NULL, 0, number == 10 ? 900 : 0);
                profmon_request_end(load);
                profmon_request_end(job);
            }}
            puts("ready");
            fflush(stdout);
            return getchar();
        }}
        "#
    );
    fs::write(&source, text).unwrap();
    let path = workshop.compile(&source, &workshop.sdk(&["--cflags", "--libs"]));
    let mut program = Program::spawn(&mut Command::new(path));
    program.line();
    let source_screen = |expected: &str| {
        let mut screen = Pty::profmon(&["attach", &program.pid]);
        screen.shows("in `load`");
        screen.answers("\r", "Spans");
        screen.answers("v", "› Source");
        screen.shows(expected)
    };
    assert!(source_screen("last-word").contains("›    7  "));
    fs::remove_file(&source).unwrap();
    source_screen("slow.c:7, but that file is not here");
}
