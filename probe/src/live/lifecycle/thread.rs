//! Gives threads their state, and takes it back when they end.

use crate::error::Failure;
use crate::live::durations::ending;
use crate::live::heap::{counts, early};
use crate::live::state::local::{self, Local};
use crate::live::state::lone::ThreadBlock;
use crate::live::state::session::Session;
use crate::live::state::thread_name::{own_name, refresh_name, rename};
use crate::live::state::tls::{self, Refusal};
use crate::live::system::errno::KeepErrno;
use crate::segment::{List, Word, clock};
use std::ffi::c_void;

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

/// Gives the calling thread a state, unless it has one or was refused one.
pub fn attach(session: &'static Session) -> Option<&'static Local> {
    let slot = tls::slot();
    if slot.refused.get().is_some() {
        return None;
    }
    // Starting a forked child's session has given this thread its state already.
    if let Some(local) = slot.local.get() {
        return Some(local);
    }
    let _errno = KeepErrno::new();
    if slot.early.take().is_some() {
        early::adopt_early_counts(session);
    }
    let local = slot.inside_probe(|| {
        // SAFETY: it takes no arguments and cannot fail.
        let tid = unsafe { libc::syscall(libc::SYS_gettid) } as u64;
        let local = claim(session, tid)?;
        local.prepared.set(false);
        local.claimed_cycles.set(session.cycles());
        local.stack.reset(local.thread(), session.clock_kind != clock::MONOTONIC);
        local.tree.close();
        local.regions.clear();
        counts::begin_thread(local);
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

/// Prefers the state of an ended thread of the same name, so that a pool's totals stay together.
fn claim(session: &'static Session, tid: u64) -> Option<&'static Local> {
    let name = own_name(tid);
    let ended = || local::all().filter(|local| local.thread().tid.get() == 0);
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
    let thread = session.arena.block::<ThreadBlock>()?;
    thread.shared.index.set(session.threads.add(1) + 1);
    thread.shared.tid.set(tid);
    let local = Local::new(session, thread)?;
    session.arena.list(List::Threads, thread);
    Some(local)
}

extern "C" fn at_thread_exit(_: *mut c_void) {
    let Some(local) = tls::local() else { return };
    ending::close_all(local);
    refresh_name(local);
    tls::slot().refused.set(Some(Refusal::ENDED));
    tls::slot().local.set(None);
    counts::publish_balance(local);
    local.thread().tid.publish(0);
}
