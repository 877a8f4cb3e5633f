//! Findings about requests, in words. `when` is empty, or as ` at 14:02:11`.

use profmon_model::{Cause, LongPoll, Model, RequestCause, SlowServed, Stalls};
use profmon_units::{Grouped, counted};
use profmon_update::Request;

/// As `request (route=/orders id=7)`.
pub fn request_in_words(request: &Request, model: &Model) -> String {
    match (model.name(request.root.name), request.fields_in_words()) {
        (name, fields) if fields.is_empty() => name.to_string(),
        (name, fields) => format!("{name} ({fields})"),
    }
}

pub fn slow_request(
    request: &Request,
    when: &str,
    stalls: &Stalls,
    cause: &RequestCause,
    model: &Model,
) -> String {
    format!("{}{when}: {}.{}", request_in_words(request, model), cause.sentence, again(stalls))
}

/// As ` 3 took over 20.0 ms.`, or nothing.
pub fn again(stalls: &Stalls) -> String {
    let others = (stalls.count > 1)
        .then(|| format!(" {} took over {}.", Grouped(stalls.count), stalls.above_ns));
    others.unwrap_or_default()
}

/// As `GET /search took 412 ms (usually 6.00 ms)`.
pub fn served_lead(SlowServed { request, stalls, .. }: &SlowServed, model: &Model) -> String {
    let (name, duration_ns) = (model.name(request.root.name), request.root.duration_ns);
    let resolution_ns = model.traffic_of(request.root.name).and_then(|it| it.resolution_ns);
    let aside = match (resolution_ns, stalls) {
        (Some(step_ns), _) => format!(" (to within {step_ns})"),
        (None, Some(stalls)) => format!(" (usually {})", stalls.usual_ns),
        (None, None) => String::new(),
    };
    let verb = if request.is_open { "has had no reply for" } else { "took" };
    format!("{name} {verb} {duration_ns}{aside}")
}

pub fn slow_served(slow: &SlowServed, when: &str, model: &Model) -> String {
    let SlowServed { request, stalls, cause, delayed } = slow;
    let when = if request.is_open { "" } else { when };
    let reason = cause
        .as_ref()
        .map_or("no thread was seen to work on it for most of that time", |it| &it.sentence);
    let delayed = delayed.first().map(|first| {
        let others = counted(delayed.len() as u64, "other request");
        format!(
            " It delayed at least {others}, such as {} by {}.",
            model.name(first.name),
            first.duration_ns
        )
    });
    let again = stalls.as_ref().map(again).unwrap_or_default();
    format!("{}{when}: {reason}.{}{again}", served_lead(slow, model), delayed.unwrap_or_default())
}

pub fn long_poll(
    worst: &LongPoll,
    when: &str,
    cause: Option<&Cause>,
    (count, delayed): (u64, &[Request]),
    model: &Model,
) -> String {
    let reason = cause.map(|it| format!(": {}", it.reason)).unwrap_or_default();
    format!(
        "`{}` held a worker for {}{when}{reason}.{}",
        model.name(worst.name),
        worst.poll.duration_ns,
        about_poll(&worst.request, count, delayed, model)
    )
}

/// The request that a long poll was in, those that it delayed, and how often it happened.
fn about_poll(request: &Request, count: u64, delayed: &[Request], model: &Model) -> String {
    let own = (!request.fields.is_empty())
        .then(|| format!(" That was in {}.", request_in_words(request, model)));
    let delayed = delayed.first().map(|first| {
        let others = counted(delayed.len() as u64, "other");
        format!(" It delayed at least {others}, such as {}.", request_in_words(first, model))
    });
    let again = (count > 1).then(|| format!(" It did so at least {count} times."));
    [own, delayed, again].into_iter().flatten().collect()
}
