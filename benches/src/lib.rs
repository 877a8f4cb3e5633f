//! What the contestants share: the work, and the loop that times it for the driver.

#[cfg(feature = "monitor")]
pub mod repeat;
pub mod work;

use rustix::time::{ClockId, clock_gettime};
use std::sync::Barrier;
use std::time::{Duration, Instant};

/// A name, and a function that does that work about so many times and returns how many it was.
pub type Work<'a> = (&'static str, &'a (dyn Fn(u64) -> u64 + Sync));

/// Answers each line `WORK THREADS TIMES` on stdin with the nanoseconds that the work takes once:
/// on a calling thread, and in CPU time of the whole process.
///
/// A contestant with a thread of its own gives a `pause` that is longer than that thread sleeps. Its
/// CPU time then counts until it has been idle for that long.
pub fn serve(works: &[&[Work<'_>]], pause: Option<Duration>) {
    for request in std::io::stdin().lines().map_while(Result::ok) {
        let [name, threads, times] = request.split(' ').collect::<Vec<_>>()[..] else {
            panic!("`{request}` is not WORK THREADS TIMES");
        };
        let (_, work) = *works.concat().iter().find(|work| work.0 == name).expect("a known work");
        let (threads, times) = (threads.parse().expect("a count"), times.parse().expect("a count"));
        let (cpu_before, together) = (process_cpu(), Barrier::new(threads));
        let run = || {
            let warm_up = work(1);
            together.wait();
            let start = Instant::now();
            let done = work(times);
            (start.elapsed().as_nanos() as f64 / done as f64, warm_up + done)
        };
        let (ns, done): (Vec<f64>, Vec<u64>) = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..threads).map(|_| scope.spawn(run)).collect();
            threads.into_iter().map(|thread| thread.join().expect("the work ends")).unzip()
        });
        let cpu = pause.map_or_else(process_cpu, cpu_once_idle).saturating_sub(cpu_before);
        let cpu_ns = cpu.as_nanos() as f64 / done.iter().sum::<u64>() as f64;
        println!("{} {cpu_ns}", ns.iter().sum::<f64>() / threads as f64);
    }
}

fn process_cpu() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().expect("CPU time is positive")
}

fn cpu_once_idle(pause: Duration) -> Duration {
    loop {
        let before = process_cpu();
        std::thread::sleep(pause);
        if process_cpu().saturating_sub(before) < pause / 20 {
            return before;
        }
    }
}
