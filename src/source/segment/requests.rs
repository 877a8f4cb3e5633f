//! The intervals that the probe has kept whole since the last read.

use super::blocks::{Blocks, Listed};
use profmon_probe::segment::request::{self, Head, MOST_SPANS};
use profmon_probe::segment::{CycleTime, IntervalBlock, KeptIntervals, List};
use profmon_units::{BootTime, Time};
use profmon_update::label::Label;
use profmon_update::{Clock, OnThread, Polls, Request, Span};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Requests {
    /// For each block, the number of the latest record that was read.
    listed: Listed<u64>,
    copy: Vec<u64>,
}

impl Requests {
    pub fn read(&mut self, blocks: &mut Blocks<'_>, clock: Clock) {
        for (block, read) in blocks.list::<IntervalBlock, _>(List::Intervals, &mut self.listed) {
            let Some(kept) = blocks.view().extension::<KeptIntervals>(block) else { continue };
            let written = kept.written.acquire();
            let new = std::mem::replace(read, written).saturating_add(1)..=written;
            // One record can be in several slots.
            let mut found = BTreeMap::new();
            for slot in kept.kept.iter().filter(|_| !new.is_empty()) {
                for record in blocks.records(slot.acquire(), &mut 0, &mut self.copy) {
                    if let Some((head, spans, text)) = Head::unpack(record)
                        && new.contains(&head.number)
                    {
                        let spans: Vec<_> = spans.take(4 * MOST_SPANS).collect();
                        found
                            .entry(head.number)
                            .or_insert_with(|| convert(blocks, head, &spans, &text, clock));
                    }
                }
            }
            for request in found.into_values().flatten() {
                blocks.out.saw(request.root.end_ns());
                blocks.out.update.requests.push(request);
            }
        }
    }
}

fn convert(
    blocks: &mut Blocks<'_>,
    head: Head,
    spans: &[request::Span],
    text: &[u8],
    clock: Clock,
) -> Option<Request> {
    let (root, inside) = spans.split_first()?;
    let start_ns = blocks.out.since_origin(BootTime::from(head.start_ns));
    let time = |at: CycleTime| start_ns + clock.ns((at - root.start).into());
    let mut span =
        |stored: &request::Span, depth: u8| convert_span(blocks, stored, depth, &time, clock);
    let mut words = text.split(|&byte| byte == 0).map(Label::from_bytes);
    let fields = std::iter::from_fn(|| words.next().zip(words.next()));
    Some(Request {
        root: span(root, 0),
        spans: waterfall_order(inside)
            .into_iter()
            .map(|(stored, depth)| span(stored, depth))
            .collect(),
        spans_left_out: head.spans_left_out,
        fields: fields.take_while(|(name, _)| !name.raw().is_empty()).collect(),
        ..Request::default()
    })
}

fn convert_span(
    blocks: &mut Blocks<'_>,
    stored: &request::Span,
    depth: u8,
    time: &impl Fn(CycleTime) -> Time,
    clock: Clock,
) -> Span {
    let during =
        |start: CycleTime, cycles| (time(start), time(start.wrapping_add(cycles)) - time(start));
    let (start_ns, duration_ns) = during(stored.start, stored.cycles);
    let mut on_thread = |stretch: request::Stretch| {
        let (start_ns, duration_ns) = during(stretch.start, stretch.cycles);
        OnThread { start_ns, duration_ns, thread: blocks.thread(stretch.thread.into()) }
    };
    let polls = Some(stored.polls).filter(|polls| polls.count > 0).map(|polls| Polls {
        count: polls.count,
        running_ns: clock.ns(polls.running.into()).min(duration_ns),
        longest: on_thread(polls.longest),
        longest_wait: on_thread(polls.longest_wait),
    });
    Span { name: blocks.name(stored.name.into()), depth, start_ns, duration_ns, polls }
}

/// Each span with its depth, before the spans inside it. Siblings are in the order of their starts.
fn waterfall_order(spans: &[request::Span]) -> Vec<(&request::Span, u8)> {
    let mut waiting: Vec<&request::Span> = spans.iter().collect();
    waiting.sort_by_key(|span| std::cmp::Reverse(span.start));
    let is_outermost =
        |span: &mut &request::Span| spans.iter().all(|other| other.id != span.parent);
    let mut next: Vec<_> = waiting.extract_if(.., is_outermost).map(|span| (span, 1_u8)).collect();
    let mut ordered = Vec::new();
    while let Some((span, depth)) = next.pop() {
        ordered.push((span, depth));
        let children = waiting.extract_if(.., |child| child.parent == span.id);
        next.extend(children.map(|child| (child, depth.saturating_add(1))));
    }
    ordered
}
