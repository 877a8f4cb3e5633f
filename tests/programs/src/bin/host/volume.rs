//! Programs that reach the probe's limits, with many names, lanes and scopes.

use profmon_probe::{Name, counter, gauge, interval, mark, scope, tick};
use profmon_test_programs::pause;
use std::hint::black_box;

fn use_everything(name: Name, size: usize) -> usize {
    tick!(name);
    scope!(name);
    interval!(name).end(size as u64);
    counter!(name).add(1);
    gauge!(name).set(size);
    mark!("{size}");
    black_box(vec![1_u8; size]).len()
}

/// Pauses, needs a few MiB of segment, prints a sum, and pauses again. Its status is 7.
pub fn work() {
    if let Err(error) = profmon_probe::start() {
        eprintln!("{error}");
    }
    counter!("early").add(1);
    pause("started");
    let sum = |()| {
        std::thread::spawn(|| {
            let name = |index: usize| Name::new(&format!("stage-{}", index % 50));
            (0..2000).map(|index| use_everything(name(index), index * 10)).sum::<usize>()
        })
    };
    let threads = [(); 4].map(sum);
    counter!("early").add(1);
    pause(&threads.into_iter().map(|thread| thread.join().unwrap()).sum::<usize>().to_string());
    std::process::exit(7);
}

/// Sixteen threads each use the first 5,000 of a million names, and one uses the rest. Then comes
/// the first use of a fixed name.
pub fn names() {
    fn serve(requests: std::ops::RangeInclusive<u32>) {
        for request in requests {
            scope!(format!("req-{request}"));
        }
    }
    crate::start();
    let all = std::sync::Barrier::new(16);
    std::thread::scope(|threads| {
        for _ in 0..16 {
            threads.spawn(|| {
                serve(1..=5000);
                all.wait();
            });
        }
    });
    pause("served");
    serve(5001..=1_000_000);
    for _ in 0..3 {
        tick!("fixed tick");
        scope!("fixed");
    }
    pause("done");
}

/// 256 lanes. Then it says whether its thread could be prepared.
pub fn lanes() {
    crate::start();
    for lane in 0..256 {
        tick!(format!("lane-{lane}"));
        scope!("step");
    }
    pause(&profmon_probe::prepare_thread().to_string());
}

fn descend(levels: u32) {
    scope!("deep");
    if levels > 1 {
        descend(levels - 1);
    }
}

/// 5,000 nested scopes, a tick of 10,001 scopes with a stall last, and text that is too long.
pub fn caps() {
    crate::start();
    descend(5000);
    {
        tick!("wide");
        for _ in 0..10_000 {
            scope!("small");
        }
        scope!("stall");
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    counter!("日".repeat(100)).add(1);
    mark!("{}", "é".repeat(100));
    pause("done");
}

/// Pauses inside a tick and two scopes, while the test overwrites its segment, and then goes on.
pub fn scribbled() {
    crate::start();
    for number in 0..3000 {
        let period = std::time::Duration::from_micros(number % 2000 / 1000);
        tick!("frame", period = period);
        scope!("outer");
        counter!("frames").add(1);
        mark!("frame {number}");
        {
            tick!("inner");
            drop(profmon_probe::interval!("wait"));
            if number == 1500 {
                descend(3);
                pause("ready");
            }
        }
    }
    for _ in 0..3000 {
        tick!("inner");
        descend(3);
    }
    pause("done");
}
