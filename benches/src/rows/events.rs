//! What one event costs in the probe and in its peers.

use super::Row;
use crate::program::Program::{C, Rust};
use crate::race::{self, Entry, Viewer};

const TWO_READS: Entry = Entry::new("two counter reads", Rust("bare", ""));
const FETCH_ADD: Entry = Entry { label: "atomic fetch_add", ..TWO_READS };
const MALLOC: Entry = Entry { label: "system allocator", ..TWO_READS };

const PROBE: Entry = Entry::new("profmon", Rust("probe", "probe"));
const PROBE_HEAP: Entry = Entry::new("profmon", Rust("probe", "probe,heap"));
const PROBE_HEAP_NO_STACKS: Entry =
    Entry { label: "profmon, no stacks", environment: &[("PROFMON_SAMPLE", "off")], ..PROBE_HEAP };

const PUFFIN: Entry = Entry::new("puffin", Rust("puffin", "peers"));
const DHAT: Entry = Entry::new("dhat", Rust("dhat", "peers"));
const PROMETHEUS: Entry = Entry::new("prometheus", Rust("prometheus", "peers"));
const METRICS: Entry = Entry::new("metrics, kept handle", Rust("metrics", "peers"));
const METRICS_BY_NAME: Entry =
    Entry { label: "metrics, by name", work: Some("counter-by-name"), ..METRICS };
const TRACY: Entry = Entry {
    viewer: Viewer::Tracy,
    slow: true,
    ..Entry::new("tracy-client", Rust("tracy", "peers"))
};
const TRACY_HEAP: Entry = Entry { program: Rust("tracy", "peers,heap"), ..TRACY };
const HOTPATH: Entry = Entry {
    environment: &[("HOTPATH_METRICS_SERVER_OFF", "1")],
    slow: true,
    ..Entry::new("hotpath", Rust("hotpath", "peers"))
};
const HOTPATH_HEAP: Entry =
    Entry { label: "hotpath, no stacks", program: Rust("hotpath", "peers,heap"), ..HOTPATH };

pub fn rows() -> Vec<Row> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut rows = Vec::new();
    let mut add = |name: &str, work: &'static str, threads: usize, entries: &[Entry]| {
        let entries = entries.to_vec();
        rows.push(Row::new(name, move || race::run(work, threads, &entries)));
    };

    let scopes = [TWO_READS, PROBE.goal(1.1), TRACY, PUFFIN, HOTPATH];
    let ticks = [TWO_READS, PROBE.goal(1.5)];
    let counters = |goal| [FETCH_ADD, PROBE.goal(goal), PROMETHEUS, METRICS, METRICS_BY_NAME];
    let heaps = [
        MALLOC,
        PROBE_HEAP.goal(1.1),
        PROBE_HEAP_NO_STACKS.goal(1.08),
        HOTPATH_HEAP,
        TRACY_HEAP,
        DHAT,
    ];
    for work in ["scope-flat-1", "scope-deep-1", "scope-flat-200", "scope-deep-200"] {
        add(work, work, 1, &scopes);
    }
    add("tick", "tick", 1, &ticks);
    add("counter", "counter", 1, &counters(0.3));
    add("heap-mixed", "heap-mixed", 1, &heaps);
    add("heap-across", "heap-across", 1, &heaps);
    add("heap-cached", "heap-cached", 1, &heaps.map(|entry| Entry { goal: None, ..entry }));

    add("all-cores-scope", "scope-flat-1", cores, &scopes);
    add("all-cores-tick", "tick", cores, &ticks);
    add("all-cores-counter", "counter", cores, &counters(0.1));
    add("all-cores-heap", "heap-mixed", cores, &heaps);

    let layer = |label, environment| Entry {
        environment,
        slow: true,
        ..Entry::new(label, Rust("spans", "layers"))
    };
    let layers = [
        Entry { slow: false, ..layer("no layer", &[("LAYER", "none")]) },
        Entry { slow: false, ..layer("profmon", &[("LAYER", "profmon")]) },
        Entry { viewer: Viewer::Tracy, ..layer("tracing-tracy", &[("LAYER", "tracy")]) },
        layer("tracing-chrome", &[("LAYER", "chrome")]),
        Entry { work: Some("tasks"), ..layer("console-subscriber", &[("LAYER", "console")]) },
    ];
    add("request", "request", 1, &layers);

    let from_c = |label, library| Entry::new(label, C(library)).goal(1.2);
    let from_rust = Entry { label: "from Rust", ..PROBE };
    let [linked, loaded] =
        [from_c("from C, static", "libprofmon.a"), from_c("from C, shared", "libprofmon.so")];
    add("c-scope", "scope-flat-1", 1, &[from_rust, linked, loaded]);

    let kinds = [
        ("scope", "scope-flat-1", [TWO_READS, PROBE.goal(1.1)]),
        ("counter", "counter", [FETCH_ADD, PROBE.goal(0.3)]),
        ("heap", "heap-mixed", [MALLOC, PROBE_HEAP.goal(1.1)]),
    ];
    for (kind, work, [bare, alone]) in kinds {
        let watched = Entry { label: "profmon, being recorded", viewer: Viewer::Monitor, ..alone };
        add(&format!("watched-{kind}"), work, 1, &[bare, alone, watched]);
    }
    for (kind, work, [bare, probe]) in kinds {
        let idle = |label, environment| Entry { label, environment, goal: None, ..probe };
        let off = idle("profmon, switched off", &[("PROFMON", "off")]);
        let not_started = idle("profmon, not started", &[("NEVER_START", "1")]);
        add(&format!("idle-{kind}"), work, 1, &[bare, off, not_started]);
    }
    rows
}
