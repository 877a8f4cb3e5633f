//! Lays the spans of a request out for a viewer whose slices have to nest.

use profmon_units::Time;
use profmon_update::{Request, Span};
use std::ops::Range;

/// The start or the end of a span.
pub struct Edge<'a> {
    pub is_start: bool,
    pub at_ns: Time,
    pub span: &'a Span,
    /// From 0. A span that overlaps an earlier sibling gets a track of its own.
    pub track: usize,
}

pub fn edges(request: &Request) -> Vec<Edge<'_>> {
    let mut edges = Vec::new();
    add(request, (0, &request.root), Time::ZERO..Time::MAX, 0, &mut edges);
    edges
}

fn add<'a>(
    request: &'a Request,
    (index, span): (usize, &'a Span),
    parent: Range<Time>,
    track: usize,
    edges: &mut Vec<Edge<'a>>,
) {
    let [start_ns, end_ns] =
        [span.start_ns, span.end_ns()].map(|at_ns| at_ns.clamp(parent.start, parent.end));
    edges.push(Edge { is_start: true, at_ns: start_ns, span, track });
    let mut free_ns = start_ns;
    for child in request.children(index) {
        let fits = child.1.start_ns.max(start_ns) >= free_ns;
        free_ns = if fits { child.1.end_ns() } else { free_ns };
        add(request, child, start_ns..end_ns, if fits { track } else { child.0 }, edges);
    }
    edges.push(Edge { is_start: false, at_ns: end_ns, span, track });
}
