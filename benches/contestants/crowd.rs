//! `crowd THREADS`: each thread ticks 30 times a second through 20 scopes, out of 2,000 names for
//! 256 threads and fewer for fewer. It prints a line once they run, and ends with its stdin.

use profmon_probe::{Name, scope, tick};
use std::hint::black_box;
use std::time::Duration;

const SCOPES: usize = 20;

fn main() {
    profmon_probe::start().expect("the probe starts");
    let threads: usize = std::env::args().nth(1).and_then(|it| it.parse().ok()).expect("threads");
    let all_names = threads * 2000 / 256;
    for thread in 0..threads {
        let name = |index| Name::from(format!("scope-{}", (thread * SCOPES + index) % all_names));
        let names: Vec<Name> = (0..SCOPES).map(name).collect();
        let work = move || {
            loop {
                {
                    tick!("work", budget = Duration::from_millis(30));
                    for &name in &names {
                        scope!(name);
                        (0..fastrand::u32(100..1000)).for_each(|step| _ = black_box(step));
                    }
                }
                std::thread::sleep(Duration::from_secs(1) / 30);
            }
        };
        std::thread::Builder::new().name(format!("worker-{thread}")).spawn(work).expect("a thread");
    }
    println!("started");
    std::io::stdin().lines().next();
}
