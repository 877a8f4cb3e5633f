//! Before it starts the probe, it passes 2,000 blocks of 256 KiB to another thread, which frees
//! them, and keeps 5,000 blocks of 1,100 bytes.

use profmon_test_programs::pause;
use std::hint::black_box;

#[global_allocator]
static HEAP: profmon_probe::Allocator = profmon_probe::Allocator::system();

fn main() {
    let (sender, receiver) = std::sync::mpsc::sync_channel::<Vec<u8>>(1);
    let consumer = std::thread::spawn(|| receiver.into_iter().for_each(drop));
    (0..2000).for_each(|_| sender.send(Vec::with_capacity(256 << 10)).unwrap());
    drop(sender);
    consumer.join().unwrap();
    let kept: Vec<Vec<u8>> = (0..5000).map(|_| Vec::with_capacity(1100)).collect();
    profmon_probe::start().unwrap();
    pause("ready");
    black_box(kept);
}
