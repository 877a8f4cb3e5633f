//! Records a program until its stacks or its findings are as wanted.

use crate::command::profmon;
use crate::modules::Recording;
use crate::program::Program;
use profmon::report::sentences::sentence;
use profmon_model::{Model, findings};
use profmon_update::{EvidenceKind, Permission, Spent};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

/// Returns once the program has printed its first line, and that line.
pub fn record(mut command: Command) -> (Program, Recording, String) {
    let mut program = Program::spawn(&mut command);
    let line = program.line();
    let recording = Recording::start(profmon(&[]), &program);
    (program, recording, line)
}

/// Whether a whole stack has these steps in a row, each as `function (file:line)`, the innermost first.
pub fn has_lines(model: &Model, wanted: &[&str]) -> bool {
    model.stacks.stacks.keys().filter(|id| !model.is_cut(**id)).any(|id| {
        let steps: Vec<String> =
            model.stack(*id).iter().map(profmon_model::Step::short_function_and_line).collect();
        steps.windows(wanted.len()).any(|it| it == wanted)
    })
}

/// Of the running time that has a stack, the share whose stack is whole.
pub fn whole_share(model: &Model) -> f64 {
    let running = model.profiles.whole.0.iter().filter(|(key, _)| key.spent == Spent::Running);
    let times = running.filter_map(|(key, ns)| Some((model.is_cut(key.stack?), *ns as f64)));
    let [whole, cut] = [false, true]
        .map(|wanted| times.clone().filter(|it| it.0 == wanted).map(|it| it.1).sum::<f64>());
    whole / (whole + cut)
}

/// Whether one of the first `among` findings has all these words.
pub fn says(model: &Model, among: usize, words: &[&str]) -> bool {
    let sentences: Vec<String> = findings(model).iter().map(|it| sentence(it, model)).collect();
    // The harness shows this if the test fails.
    println!("{sentences:?}");
    sentences.iter().take(among).any(|it| words.iter().all(|word| it.contains(word)))
}

/// Sends all requests at once, each on a connection of its own, and waits for the replies.
pub fn get(port: &str, paths: &[&str]) {
    let send = |path: &&str| {
        let mut client = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
        client.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        client
    };
    for mut client in paths.iter().map(send).collect::<Vec<_>>() {
        let mut reply = String::new();
        client.read_to_string(&mut reply).unwrap();
        assert!(reply.contains(" 200 "), "{reply}");
    }
}

/// The kernel's programs take a while to load. A request before that has no route.
pub fn await_routes(recording: &Recording) {
    let is_granted = |it: &Permission| it.kind == EvidenceKind::Sockets && it.remedy.is_none();
    recording.until(|model| model.observed.evidence.iter().any(is_granted));
}
