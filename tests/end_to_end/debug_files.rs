//! Stripped programs get their names from debug links, build-id folders and debuginfod.

use crate::command::{profmon, succeed, wait_for};
use crate::compiler::{Workshop, quietly};
use crate::debuginfod::Server;
use crate::isolation::{isolated, run};
use crate::program::Program;
use crate::sites::{sites, stack};
use std::net::TcpListener;
use std::process::Command;

const BUILD_ID: &str = "0123456789abcdef0123456789abcdef01234567";

/// A running program with a stripped library, whose debug file is `letters.debug` in the workshop.
struct Stripped {
    workshop: Workshop,
    host: Program,
}

impl Stripped {
    /// `script` runs in the workshop before the program starts.
    fn start(script: &str) -> Self {
        let (workshop, build_id) = (Workshop::new(), format!("-Wl,--build-id=0x{BUILD_ID}"));
        let library = workshop.compile("letters.c", &["-shared", "-fPIC", &build_id]);
        let host = workshop.compile("host.c", &workshop.sdk(&["--cflags", "--libs", "--static"]));
        let script =
            format!("objcopy --only-keep-debug letters letters.debug; strip letters; {script}");
        quietly(Command::new("sh").args(["-ec", &script]).current_dir(workshop.path("")));
        let mut host = Program::spawn(Command::new(host).arg(library));
        host.line();
        host.step("");
        Self { workshop, host }
    }

    fn profmon(&self, arguments: &[&str], urls: &str) -> Command {
        let mut command = profmon(arguments);
        command.env("DEBUGINFOD_URLS", urls).env("NO_PROXY", "127.0.0.1");
        command.env_remove("DEBUGINFOD_CACHE_PATH").env("XDG_CACHE_HOME", self.workshop.path(""));
        command
    }

    fn has_names(&self, urls: &str) -> bool {
        let mut command = self.profmon(&["report", &self.host.pid, "--json"], urls);
        let output = succeed(command.env("DEBUGINFOD_TIMEOUT", "2"));
        let report = serde_json::from_slice(&output.stdout).unwrap();
        let site = &sites(&report)[0];
        let has_line = site["places"][0].as_str().is_some_and(|it| it.ends_with("letters.c:5"));
        assert!(has_line || stack(site)[0].starts_with("letters+0x"), "{site:#}");
        has_line && stack(site)[0] == "f"
    }

    fn file(&self, name: &str) -> Option<Vec<u8>> {
        std::fs::read(self.workshop.path(name)).ok()
    }

    fn cached(&self) -> Option<Vec<u8>> {
        self.file(&format!("debuginfod_client/{BUILD_ID}/debuginfo"))
    }
}

/// A server that knows at most the library.
fn server(file: Option<Vec<u8>>) -> Server {
    Server::start(BUILD_ID, file)
}

#[test]
fn a_debug_link_is_followed_beside_the_file_and_into_its_debug_folder() {
    let link = "objcopy --add-gnu-debuglink=letters.debug letters";
    assert!(Stripped::start(link).has_names(""));
    assert!(
        Stripped::start(&format!("{link}; mkdir .debug; mv letters.debug .debug")).has_names("")
    );
    assert!(!Stripped::start(&format!("{link}; cp host letters.debug")).has_names(""));
}

#[test]
fn without_a_build_id_a_debug_link_is_trusted_by_its_checksum() {
    let link = "for file in letters letters.debug; do objcopy -R .note.gnu.build-id $file 2>/dev/null; done
        objcopy --add-gnu-debuglink=letters.debug letters";
    assert!(Stripped::start(link).has_names(""));
    assert!(!Stripped::start(&format!("{link}; echo >>letters.debug")).has_names(""));
}

#[test]
fn a_debug_package_is_found_by_its_build_id() {
    isolated(|| {
        let (stripped, (first, rest)) = (Stripped::start(""), BUILD_ID.split_at(2));
        assert!(!stripped.has_names(""));
        let file = stripped.workshop.path("letters.debug");
        run(&format!("install -D {file} /dev/shm/lib/debug/.build-id/{first}/{rest}.debug"));
        run("mount -t overlay overlay -o lowerdir=/dev/shm/lib:/usr/lib /usr/lib");
        assert!(stripped.has_names(""));
    });
}

#[test]
fn debuginfod_is_asked_once_and_then_its_cache_answers() {
    let stripped = Stripped::start("");
    let servers = [server(None), server(stripped.file("letters.debug"))];
    let urls = format!("{} {}", servers[0].url, servers[1].url);
    assert!(!stripped.has_names(""));
    assert!(stripped.has_names(&urls) && stripped.has_names(&urls));
    assert_eq!(servers.each_ref().map(Server::times_asked), [1, 1]);
    assert_eq!(stripped.cached(), stripped.file("letters.debug"));
}

#[test]
fn a_file_of_another_build_is_dropped_and_a_miss_is_remembered() {
    let stripped = Stripped::start("");
    let wrong = server(stripped.file("host"));
    assert!(!stripped.has_names(&wrong.url));
    assert_eq!((wrong.times_asked(), stripped.cached()), (1, None));
    let empty = server(None);
    assert!(!stripped.has_names(&empty.url) && !stripped.has_names(&empty.url));
    assert_eq!(empty.times_asked(), 1);
}

#[test]
fn a_silent_server_times_out_and_the_next_is_asked() {
    let stripped = Stripped::start("");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let good = server(stripped.file("letters.debug"));
    assert!(stripped.has_names(&format!("http://{} {}", silent.local_addr().unwrap(), good.url)));
}

#[test]
fn updates_go_on_while_a_server_is_slow_and_its_names_follow() {
    let stripped = Stripped::start("");
    let (server, path) = (server(stripped.file("letters.debug")), stripped.workshop.path("r"));
    let stall = server.asked.lock().unwrap();
    let mut record = stripped.profmon(&["record", &stripped.host.pid, "-o", &path], &server.url);
    let _recorder = Program::spawn(record.stderr(std::process::Stdio::null()));
    let has_recorded = |function: &str| {
        let output =
            crate::deadline::InTime::output_in_time(&mut profmon(&["report", &path, "--json"]));
        String::from_utf8_lossy(&output.stdout).contains(&format!("\"{function}\"")).then_some(())
    };
    wait_for("the names at hand", || has_recorded("main"));
    assert_eq!(has_recorded("f"), None);
    drop(stall);
    wait_for("the downloaded names", || has_recorded("f"));
}
