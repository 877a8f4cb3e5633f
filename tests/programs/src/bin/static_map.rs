//! Fills a `static` map, prints how many bytes that took, and goes on allocating and freeing. It has
//! no probe.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

const ENTRIES: usize = 14_000;
const VALUE_BYTES: usize = 1000;

static CACHE: LazyLock<Mutex<HashMap<usize, Vec<u8>>>> = LazyLock::new(Mutex::default);

fn main() {
    CACHE.lock().unwrap().extend((0..ENTRIES).map(|key| (key, vec![1; VALUE_BYTES])));
    println!("{}", ENTRIES * (VALUE_BYTES + size_of::<(usize, Vec<u8>)>()));
    for round in 0.. {
        std::hint::black_box(vec![vec![1_u8; 1 + round % 3000]; 20]);
        std::thread::sleep(Duration::from_millis(5));
    }
}
