//! puffin, with a frame for each tick and a view that keeps the frames.

use profmon_benches::{scope_works, serve};

macro_rules! in_scope {
    ($name:literal, $body:expr) => {{
        puffin::profile_scope!($name);
        $body;
    }};
}

macro_rules! in_tick {
    ($body:expr) => {{
        in_scope!("tick", $body);
        puffin::GlobalProfiler::lock().new_frame();
    }};
}

fn main() {
    puffin::set_scopes_on(true);
    let view = puffin::GlobalFrameView::default();
    serve(&[scope_works!(in_tick, in_scope)], None);
    assert!(!view.lock().is_empty(), "puffin did not record");
}
