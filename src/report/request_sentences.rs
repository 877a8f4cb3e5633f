//! Findings about requests, in words. `when` is empty, or as ` at 14:02:11`.

use crate::model::{Cause, LongPoll, Model, RequestCause, Stalls};
use crate::units::{Grouped, counted};
use crate::update::Request;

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
    let others = (stalls.count > 1)
        .then(|| format!(" {} took over {}.", Grouped(stalls.count), stalls.above_ns));
    format!(
        "{}{when}: {}.{}",
        request_in_words(request, model),
        cause.sentence,
        others.unwrap_or_default()
    )
}

pub fn long_poll(worst: &LongPoll, when: &str, cause: Option<&Cause>, model: &Model) -> String {
    let reason = cause.map(|it| format!(": {}", it.reason)).unwrap_or_default();
    format!(
        "`{}` held a worker for {}{when}{reason}.",
        model.name(worst.name),
        worst.poll.duration_ns
    )
}

/// The request that a long poll was in, those that it delayed, and how often it happened.
pub fn about_poll(request: &Request, count: u64, delayed: &[Request], model: &Model) -> String {
    let own = (!request.fields.is_empty())
        .then(|| format!(" That was in {}.", request_in_words(request, model)));
    let delayed = delayed.first().map(|first| {
        let others = counted(delayed.len() as u64, "other");
        format!(" It delayed at least {others}, such as {}.", request_in_words(first, model))
    });
    let again = (count > 1).then(|| format!(" It did so at least {count} times."));
    [own, delayed, again].into_iter().flatten().collect()
}
