//! Gives threads their state, and takes it back when they end.

use super::local::{self, Local};
use super::pages::{self, KeepErrno};
use super::session::{self, Session};
use super::tls::{self, Refusal};
use super::{heap, names, scope, sites};
use crate::error::Failure;
use crate::segment::{Dropped, List, Thread, Word};
use std::ffi::c_void;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// Up to this many ended threads keep their totals under their own name.
const ENDED_KEPT_APART: usize = 32;

/// The pthread key whose destructor sees a thread end, plus 1.
static EXIT_KEY: Word = Word::new();

pub fn watch_exits() -> Result<(), Failure> {
    let mut key = 0;
    // SAFETY: `key` is valid for the write, and the key is deleted before this code is unloaded.
    match unsafe { libc::pthread_key_create(&raw mut key, Some(at_thread_exit)) } {
        0 => EXIT_KEY.set(u64::from(key) + 1),
        errno => return Err(Failure::System { action: "create a thread key", errno }),
    }
    Ok(())
}

pub fn stop_watching_exits() {
    if let Some(key) = EXIT_KEY.take().checked_sub(1) {
        // SAFETY: the key is ours, and `take` makes sure that it is deleted once.
        unsafe { libc::pthread_key_delete(key as libc::pthread_key_t) };
    }
}

/// The calling thread's state, made at first use.
#[inline]
pub fn local() -> Option<&'static Local> {
    local::existing().or_else(attach)
}

/// As `local`, and counts the event that is lost if there is none.
pub fn local_for_event() -> Option<&'static Local> {
    local().or_else(|| {
        let no_room = tls::slot().refused.get() == Some(Refusal::NO_ROOM);
        let kind = if no_room { Dropped::Events } else { Dropped::Reentrant };
        session::existing()?.arena.count_dropped(kind, 1);
        None
    })
}

#[cold]
fn attach() -> Option<&'static Local> {
    let slot = tls::slot();
    if slot.is_inside_probe() || slot.refused.get().is_some() {
        return None;
    }
    let session = session::current()?;
    // Starting a forked child's session has given this thread its state already.
    if let Some(local) = slot.local.get() {
        return Some(local);
    }
    let _errno = KeepErrno::new();
    let local = slot.inside_probe(|| {
        // SAFETY: it takes no arguments and cannot fail.
        let tid = unsafe { libc::syscall(libc::SYS_gettid) } as u64;
        let local = claim(session, tid)?;
        local.prepared.set(false);
        local.claimed_cycles.set(session.cycles());
        local.stack.reset(local);
        local.tree.close();
        local.regions.clear();
        heap::begin_thread(local);
        if let Some(key) = EXIT_KEY.get().checked_sub(1) {
            // SAFETY: the key is ours, and the value is only a sign that the destructor is wanted.
            unsafe { libc::pthread_setspecific(key as libc::pthread_key_t, std::ptr::dangling()) };
        }
        Some(local)
    });
    slot.local.set(local);
    slot.refused.set(local.is_none().then_some(Refusal::NO_ROOM));
    local
}

pub fn locals(session: &Session) -> impl Iterator<Item = &'static Local> {
    // SAFETY: states are never freed, and callers use only the fields that never change. Acquire
    // pairs with the update in `create`.
    std::iter::successors(unsafe { session.locals.load(Acquire).as_ref() }, |local| local.older)
}

/// Prefers the state of an ended thread of the same name, so that a pool's totals stay together.
fn claim(session: &'static Session, tid: u64) -> Option<&'static Local> {
    let name = own_name(tid);
    let ended = || locals(session).filter(|local| local.thread().tid.get() == 0);
    let take = |local: &&Local| local.thread().tid.replace(0, tid);
    let local = ended()
        .filter(|local| local.thread().name.is(&name))
        .find(take)
        .or_else(|| (ended().count() < ENDED_KEPT_APART).then(|| create(session, tid))?)
        .or_else(|| ended().find(take))
        .or_else(|| create(session, tid))?;
    local.thread().tenants.bump(1);
    rename(local.thread(), &name);
    Some(local)
}

fn create(session: &'static Session, tid: u64) -> Option<&'static Local> {
    let thread = session.arena.block::<Thread>()?;
    thread.index.set(session.threads.add(1) + 1);
    thread.tid.set(tid);
    let local = std::ptr::from_mut(Local::new(session, thread)?);
    // AcqRel: a thread that walks the list sees each state whole.
    let _ = session.locals.fetch_update(AcqRel, Acquire, |newest| {
        // SAFETY: `local` is not shared until the update succeeds, and states are never freed.
        unsafe { (*local).older = newest.as_ref() };
        Some(local)
    });
    session.arena.list(List::Threads, &thread.link);
    // SAFETY: it is never freed, and not written through the raw pointer again.
    Some(unsafe { &*local })
}

fn own_name(tid: u64) -> [u8; 16] {
    let mut name = [0; 16];
    if tid == u64::from(std::process::id()) {
        name[..4].copy_from_slice(b"main");
    } else {
        // SAFETY: the kernel writes at most 16 bytes.
        unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    }
    name
}

fn rename(thread: &Thread, name: &[u8]) {
    if !thread.name.is(name) {
        thread.mixed.set(u64::from(thread.tenants.get() > 1));
        thread.name.set(name);
    }
}

/// Many threads name themselves after their first allocation.
pub fn refresh_name(local: &Local) {
    if !local.prepared.get() {
        let _errno = KeepErrno::new();
        rename(local.thread(), &own_name(local.thread().tid.get()));
    }
}

extern "C" fn at_thread_exit(_: *mut c_void) {
    let Some(local) = local::existing() else { return };
    scope::close_all(local);
    refresh_name(local);
    tls::slot().refused.set(Some(Refusal::ENDED));
    tls::slot().local.set(None);
    heap::publish_balance(local);
    local.thread().tid.publish(0);
}

pub fn prepare_thread() -> bool {
    let Some(local) = local() else { return false };
    refresh_name(local);
    local.prepared.set(true);
    let session = local.session();
    pages::reserve_stack();
    sites::touch_own_code();
    pages::reserve(local)
        & pages::reserve(session.tables)
        & names::reserve()
        & sites::reserve(local)
        & session.arena.reserve_all()
}
