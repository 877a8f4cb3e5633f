//! Runs each reader on a real process while the bytes that it reads are damaged at random. No reader may
//! panic or hang, whatever it is given.

use proptest::prelude::Rng;
use proptest::test_runner::TestRng;
use std::cell::RefCell;

thread_local! {
    /// The random numbers, and one in how many reads is damaged.
    static DAMAGE: RefCell<Option<(TestRng, u64)>> = const { RefCell::new(None) };
}

pub fn apply(bytes: &mut [u8]) {
    DAMAGE.with_borrow_mut(|damage| {
        let Some((random, one_in)) = damage.as_mut().filter(|_| !bytes.is_empty()) else { return };
        let [chance, place, value] = [(); 3].map(|()| random.next_u64());
        let start = place as usize % bytes.len();
        let word = start & !7..((start & !7) + 8).min(bytes.len());
        match (chance % *one_in, value % 4) {
            (0, 0) => bytes[word].fill(0xff),
            (0, 1) => bytes[word].fill(0),
            (0, 2) => random.fill_bytes(&mut bytes[word]),
            (0, _) => bytes[start] ^= 1 << (value >> 61),
            _ => {}
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tables::{FRAME_POINTER, Registers};
    use crate::unwinder::Unwinder;
    use profmon_proc::{Memory, task};
    use profmon_units::{BootTime, SECOND};
    use proptest::test_runner::RngAlgorithm;
    use std::io::{BufRead, BufReader};
    use std::path::PathBuf;
    use std::process::{Child, Command, Stdio};

    const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/programs");
    const SEEDS: u8 = 12;

    struct Target(Child);

    impl Drop for Target {
        fn drop(&mut self) {
            let _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }

    /// The end-to-end tests report a program that is missing.
    fn find(program: &str) -> Option<PathBuf> {
        let chosen = std::env::var_os(format!("PROFMON_TEST_{}", program.to_uppercase()));
        chosen
            .map(PathBuf::from)
            .or_else(|| which::which(program).ok())
            .filter(|_| cfg!(target_arch = "x86_64"))
    }

    /// Each blocked thread's registers and stack.
    fn blocked_threads(pid: u32) -> Vec<(profmon_update::TaskId, Registers, Vec<u8>)> {
        let copy = |task| {
            let call = task::read(task, "syscall")?;
            let mut words = call
                .split_whitespace()
                .rev()
                .map(|it| u64::from_str_radix(it.strip_prefix("0x")?, 16).ok());
            let (counter, pointer, mut bytes) = (words.next()??, words.next()??, vec![0; 32 << 10]);
            let length = Memory::of(pid).read(pointer, &mut bytes).ok()?;
            Some((task, Registers::of_blocked_thread(pointer, counter), bytes[..length].to_vec()))
        };
        task::all_of(pid).filter_map(copy).collect()
    }

    /// Asks everything that the observer asks. Returns the functions that it has found.
    fn read_all(unwinder: &mut Unwinder, pid: u32) -> Vec<String> {
        let mut frames = Vec::new();
        for (task, registers, mut bytes) in blocked_threads(pid) {
            bytes.chunks_mut(64).for_each(apply);
            frames
                .extend(unwinder.unwind_blocked(task, registers, &bytes, || true).unwrap().frames);
            // A sample can be at any instruction, so the words on the stack stand in for its registers.
            let words: Vec<u64> =
                bytes.as_chunks().0.iter().take(96).map(|it| u64::from_ne_bytes(*it)).collect();
            for pair in words.windows(2) {
                let mut registers = registers;
                registers.program_counter = pair[1];
                registers.set(FRAME_POINTER, Some(pair[0]));
                unwinder.unwind_sample(task, BootTime::now(), registers, (&bytes, &words), true);
            }
            if let Some(state) = unwinder.runtime_state() {
                let _ = (state.thread_name(task.tid), state.awaited_lock(task.tid));
            }
        }
        if let Some(state) = unwinder.runtime_state() {
            let _ = (state.collections(), state.heap_bytes(), state.tasks_serving(&[3, 4, 5, 6]));
            let count = state.count_tasks(BootTime::now() + SECOND);
            frames.extend(count.into_iter().flat_map(|it| it.by_stack).flat_map(|it| it.0.frames));
        }
        frames
            .iter()
            .filter_map(|(module, _)| Some(module.function.as_ref()?.to_string()))
            .collect()
    }

    /// `function` is on a stack soon after the program has printed a line.
    fn survives_damage(command: &mut Command, function: &str) {
        let mut target = Target(command.stdout(Stdio::piped()).spawn().unwrap());
        BufReader::new(target.0.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        let (pid, end) = (target.0.id(), BootTime::now() + 120 * SECOND);
        let mut unwinder = Unwinder::new(pid);
        while !read_all(&mut unwinder, pid).iter().any(|it| it == function) {
            assert!(BootTime::now() < end, "{function} is on no stack");
        }
        for seed in 0..SEEDS {
            let random = TestRng::from_seed(RngAlgorithm::XorShift, &[seed + 1; 16]);
            // A reader keeps what it has read, so each seed gets a new one. Some are damaged from the start.
            let mut damage = Some((random, 4 << (seed % 6)));
            DAMAGE.set(damage.take_if(|_| seed % 6 == 5));
            unwinder.forget_runtime();
            damage.inspect(|it| DAMAGE.set(Some(it.clone())));
            read_all(&mut unwinder, pid);
        }
    }

    #[test]
    fn the_reader_of_go_survives_damage() {
        let (Some(go), folder) = (find("go"), tempfile::tempdir().unwrap()) else { return };
        let (mut build, path) = (Command::new(go), folder.path().join("ledger"));
        build
            .args(["build", "-ldflags=-s -w", "-o"])
            .arg(&path)
            .arg(format!("{PROGRAMS}/go/ledger.go"));
        build
            .env("GOCACHE", concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/tmp/go"))
            .env("CGO_ENABLED", "0");
        assert!(build.status().unwrap().success());
        survives_damage(&mut Command::new(path), "main.readSlowly");
    }

    #[test]
    fn the_reader_of_hotspot_survives_damage() {
        let Some(java) = find("java") else { return };
        let source = format!("{PROGRAMS}/java/Knot.java");
        let compiled = ["-XX:+PerfDisableSharedMem", "-Xcomp", "-XX:CompileOnly=Knot::*", &source];
        survives_damage(Command::new(java).args(compiled), "Knot.inspect");
    }

    #[test]
    fn the_reader_of_v8_survives_damage() {
        let Some(node) = find("node") else { return };
        let script = "const cell = new Int32Array(new SharedArrayBuffer(4));
        const doze = (ms) => Atomics.wait(cell, 0, 0, ms);
        function rest(ms) { return [doze(ms)]; }
        for (let count = 0; count < 1e5; count++) rest(0);
        console.log('ready'); rest(Infinity);";
        survives_damage(Command::new(node).args(["-e", script]), "doze");
    }
}
