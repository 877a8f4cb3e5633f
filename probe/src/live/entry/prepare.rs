//! Prepares a thread for real-time work.

use crate::live::heap::sites;
use crate::live::lifecycle::first_use;
use crate::live::names;
use crate::live::state::thread_name::refresh_name;
use crate::live::system::pages;
use crate::live::unwind::loader;

pub fn prepare_thread() -> bool {
    let Some(local) = first_use::local() else { return false };
    refresh_name(local);
    local.prepared.set(true);
    let session = local.session();
    pages::reserve_stack();
    loader::touch_own_code();
    pages::reserve(local)
        & pages::reserve(session.tables)
        & names::reserve()
        & session.tables.requests.reserve()
        & sites::reserve(local)
        & session.arena.reserve_all()
}
