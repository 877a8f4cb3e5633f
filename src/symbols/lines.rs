//! The thread that reads debug information, for files, lines and inlined calls.
//!
//! That can take seconds and much memory, so the names of functions do not wait for it.

use super::files::SymbolFile;
use super::reader::{IDLE, Reader, resident_bytes, return_free_memory};
use crate::update::{Address, Stacks};
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

/// Once the parsed debug information takes this much, it is dropped and read again as needed.
const MOST_BYTES: u64 = 32 << 20;
/// Memory is looked at after this many addresses.
const BATCH: usize = 4;
/// After that has happened, requests collect for this many times as long as the work took.
const REST_PER_WORK: u32 = 100;
const LONGEST_REST: Duration = Duration::from_secs(20);

pub enum Message {
    Job(Job),
    /// Somebody waits for the answers, so a rest ends now.
    Hurry,
}

pub struct Job {
    pub files: Vec<(SymbolFile, Vec<Address>)>,
    pub answer: Stacks,
    pub reply: Sender<Stacks>,
    /// It runs once the answer has been sent.
    pub then: Box<dyn FnOnce() + Send>,
}

pub fn serve(messages: &Receiver<Message>) {
    let (mut reader, mut rest_until) = (None, Instant::now());
    loop {
        let Ok(first) = messages.recv_timeout(if reader.is_some() { IDLE } else { Duration::MAX })
        else {
            reader = None;
            return_free_memory();
            continue;
        };
        let mut jobs = collect(first, rest_until, messages);
        let began = Instant::now();
        if look_up(&mut jobs, &mut reader) {
            rest_until = Instant::now() + (began.elapsed() * REST_PER_WORK).min(LONGEST_REST);
        }
        for Job { answer, reply, then, .. } in jobs {
            let _ = reply.send(answer);
            then();
        }
    }
}

fn collect(first: Message, mut until: Instant, messages: &Receiver<Message>) -> Vec<Job> {
    let (mut jobs, mut next) = (Vec::new(), Some(first));
    while let Some(message) = next {
        match message {
            Message::Job(job) => jobs.push(job),
            Message::Hurry => until = Instant::now(),
        }
        next = messages.recv_timeout(until.saturating_duration_since(Instant::now())).ok();
    }
    jobs
}

/// `reader` comes with the resident size at its start. Returns whether it had to be dropped.
fn look_up(jobs: &mut [Job], reader: &mut Option<(Reader, u64)>) -> bool {
    let mut wanted: Vec<(&SymbolFile, Address, usize)> = Vec::new();
    for (index, job) in jobs.iter().enumerate() {
        let of_files =
            job.files.iter().flat_map(|(file, all)| all.iter().map(move |it| (file, *it, index)));
        wanted.extend(of_files);
    }
    // Neighbouring addresses share a compilation unit, which is then parsed only once.
    wanted.sort_by_key(|(file, address, _)| (&file.path, address.offset));
    let (mut found, mut was_dropped) = (Vec::new(), false);
    for batch in wanted.chunk_by(|a, b| a.0.path == b.0.path).flat_map(|it| it.chunks(BATCH)) {
        let (open, bytes_before) = reader.get_or_insert_with(|| (Reader::new(), resident_bytes()));
        for &(file, address, job) in batch {
            found.extend(
                open.frames(file, vec![address], true).into_iter().map(|frames| (job, frames)),
            );
        }
        if resident_bytes().saturating_sub(*bytes_before) > MOST_BYTES {
            (*reader, was_dropped) = (None, true);
            return_free_memory();
        }
    }
    found.into_iter().for_each(|(job, frames)| jobs[job].answer.frames.extend([frames]));
    was_dropped
}
