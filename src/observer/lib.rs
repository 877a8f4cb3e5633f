//! Looks at a living process from outside, to say what its slow ticks did and who held them up.
//!
//! ```text
//!  providers ──► events ──► history ──► diagnosis ──► update
//!      ▲            └──► capture            │
//!      └────────────── wishes ◄─────────────┘
//! ```
//!
//! The providers run on a thread of their own, because reading a process that hangs in the kernel can
//! hang too. Each update asks that thread for one more round, and the diagnosis then adds to the update.
#![allow(missing_docs, clippy::missing_errors_doc, clippy::return_self_not_must_use)]

mod capture;
mod diagnosis;
pub mod events;
mod history;
mod providers;
mod rounds;

pub use capture::{Step, play, read_capture};
pub use diagnosis::{Settings, TickOptions};
pub use providers::{ReadPulses, awaiting_reply, check_function};

use diagnosis::{Diagnosis, Occasion};
use parking_lot::Mutex;
use profmon_update::Update;
use rounds::{Request, Shared};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

/// An observer that takes longer is left behind, so that the rest of the update still arrives.
const LONGEST_WAIT: Duration = Duration::from_millis(700);
/// Where no update will follow, nothing is held up but the command's end.
const LONGEST_LAST_WAIT: Duration = Duration::from_secs(5);

pub struct Observer {
    shared: Arc<Mutex<Shared>>,
    segments: Sender<ReadPulses>,
    /// The thread is never joined. It ends by itself when this is dropped.
    requests: Sender<Request>,
    /// The latest request, and when it was made. It is None until the first update, which waits for nothing.
    latest: Option<(Receiver<()>, Instant)>,
}

impl Observer {
    pub fn start(settings: Settings, first_segments: Vec<ReadPulses>) -> std::io::Result<Self> {
        let mut shared = Shared { diagnosis: Diagnosis::new(settings.clone()), capture: None };
        match capture::Capture::if_wanted(&settings).transpose() {
            Ok(capture) => shared.capture = capture,
            Err(error) => shared.fail(&error),
        }
        let ((segments, new_segments), (requests, received)) = (mpsc::channel(), mpsc::channel());
        let observer =
            Self { shared: Arc::new(Mutex::new(shared)), segments, requests, latest: None };
        for pulses in first_segments {
            observer.add_segment(pulses);
        }
        let shared = observer.shared.clone();
        let thread = std::thread::Builder::new().name("observer".into());
        thread.spawn(move || rounds::run(&settings, new_segments, &received, &shared))?;
        Ok(observer)
    }

    pub fn add_segment(&self, pulses: ReadPulses) {
        let _ = self.segments.send(pulses);
    }

    /// The update has to hold all current values of its process, and not only those that have changed.
    pub fn add_to(&mut self, update: &mut Update, is_last: bool) {
        let patience = match (is_last, &self.latest) {
            (true, _) => LONGEST_LAST_WAIT,
            (false, None) => Duration::ZERO,
            (false, Some(_)) => LONGEST_WAIT,
        };
        // An observer that is still at the round before has used up some of the patience.
        let is_behind = |(is_done, asked_at): &(Receiver<()>, Instant)| {
            is_done.recv_timeout(patience.saturating_sub(asked_at.elapsed()))
                == Err(RecvTimeoutError::Timeout)
        };
        if is_last || !self.latest.as_ref().is_some_and(is_behind) {
            let occasion = if is_last { Occasion::LastUpdate } else { Occasion::Update };
            let (done, is_done) = mpsc::channel();
            let _ = self.requests.send((occasion, done));
            let _ = self.latest.insert((is_done, Instant::now())).0.recv_timeout(patience);
        }
        let mut shared = self.shared.lock();
        if let Some(Err(error)) = shared.capture.as_mut().map(|it| it.write_update(update, is_last))
        {
            shared.fail(&error);
        }
        shared.diagnosis.add_to(update, is_last);
    }
}
