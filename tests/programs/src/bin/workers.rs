//! A Tokio runtime without a probe. For each line on stdin, one of its tasks waits 200 ms for a lock.

use std::sync::Mutex;
use std::time::Duration;

static STOCK: Mutex<()> = Mutex::new(());

fn main() -> std::io::Result<()> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(2).enable_all().build()?;
    runtime.spawn(async {
        loop {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    });
    println!("ready");
    for _ in std::io::stdin().lines() {
        let held = STOCK.lock();
        runtime.spawn(async { drop(STOCK.lock()) });
        std::thread::sleep(Duration::from_millis(200));
        drop(held);
        println!("done");
    }
    Ok(())
}
