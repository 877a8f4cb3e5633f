//! The thread that reads debug information, for files, lines and inlined calls.
//!
//! That can take seconds and much memory, so the names of functions do not wait for it.

use super::files::SymbolFile;
use super::reader::{IDLE, Reader};
use crate::modules::Stamp;
use profmon_proc::{resident_bytes, return_free_memory};
use profmon_update::{Address, Stacks};
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

const MOST_MAPPED_BYTES: u64 = 16 << 20;
/// Once the parsed debug information takes this much, it is dropped and read again as needed.
const MOST_PARSED_BYTES: u64 = 48 << 20;
/// After that has happened, requests collect for this many times as long as the work took.
const REST_PER_WORK: u32 = 50;
const LONGEST_REST: Duration = Duration::from_secs(10);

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
fn look_up(jobs: &mut [Job], reader: &mut Option<(Reader, [u64; 2])>) -> bool {
    // The program may have been rebuilt while the job waited.
    let is_same_build = |(file, _): &&(SymbolFile, _)| {
        Stamp::at(&file.path).is_some_and(|now| now.is_same_content(file.stamp))
    };
    let mut wanted: Vec<(&SymbolFile, Address, usize)> = Vec::new();
    for (index, job) in jobs.iter().enumerate() {
        let of_files = job
            .files
            .iter()
            .filter(is_same_build)
            .flat_map(|(file, all)| all.iter().map(move |it| (file, *it, index)));
        wanted.extend(of_files);
    }
    // Neighbouring addresses share a compilation unit, which is then parsed only once.
    wanted.sort_by_key(|(file, address, _)| (&file.path, address.offset));
    let (mut found, mut was_dropped, mut opened) = (Vec::new(), false, None);
    for (file, address, job) in wanted {
        let (open, before) = reader.get_or_insert_with(|| (Reader::default(), resident_bytes()));
        found
            .extend(open.frames(file, vec![address], true).into_iter().map(|frames| (job, frames)));
        let [heap, mapped] = resident_bytes();
        // Opening a file can unpack large sections. Dropping those would only unpack them again.
        if opened.replace(&file.path) != Some(&file.path) {
            before[0] = before[0].max(heap.saturating_sub(MOST_PARSED_BYTES / 2));
        }
        if mapped > before[1] + MOST_MAPPED_BYTES {
            super::mapped_pages::release(&file.path);
            before[1] = resident_bytes()[1];
        }
        if heap > before[0] + MOST_PARSED_BYTES {
            (*reader, was_dropped, opened) = (None, true, None);
            return_free_memory();
        }
    }
    for (job, (address, frames)) in found {
        jobs[job].answer.frames.insert(address, frames);
    }
    was_dropped
}
