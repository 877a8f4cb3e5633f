//! Holds one process against the rules of `--trigger`, a few seconds at a time.

use super::event::{Event, What};
use crate::check::{Budget, Outcome};
use crate::recording::Trigger;
use profmon_model::Model;
use profmon_units::{Nanos, SECOND};
use profmon_update::Update;

const WINDOW_NS: Nanos = SECOND.times(5);

pub struct RuleWindow {
    /// Its totals count from the start of the window.
    model: Model,
    /// For each rule. One that stays broken triggers once.
    is_broken: Vec<bool>,
}

/// What has become of each rule in a window: why it could not be judged, or else any event.
pub type Verdicts = Vec<Result<Option<Event>, String>>;

impl RuleWindow {
    /// A process that started under the watch is judged from its start.
    pub fn new(first: &Update, rules: usize, is_new: bool) -> Self {
        let mut model = Model { is_frugal: true, ..Model::default() };
        model.apply(first);
        if !is_new {
            model.count_from_here(model.now_ns, true);
        }
        Self { model, is_broken: vec![false; rules] }
    }

    pub fn apply(&mut self, update: &Update) {
        self.model.apply(update);
    }

    /// It is empty until the window is full.
    pub fn judge(&mut self, rules: &[Budget]) -> Verdicts {
        let model = &mut self.model;
        let window = model.part.as_ref().map(|part| part.from_ns).unwrap_or_default()..model.now_ns;
        if model.is_running() && window.end - window.start < WINDOW_NS {
            return Vec::new();
        }
        let verdict = |(rule, was_broken): (&Budget, &mut bool)| {
            let outcome = Outcome::of(model, std::slice::from_ref(rule));
            let figure = outcome.as_ref().ok().and_then(Outcome::broken_figure);
            let is_new = !std::mem::replace(was_broken, figure.is_some());
            outcome.map_err(|error| error.to_string())?;
            let what = |figure| What::Rule { rule: rule.text.clone(), figure };
            Ok(figure
                .filter(|_| is_new)
                .map(|it| Event::new(Trigger::Rule, window.clone(), what(it))))
        };
        let verdicts = rules.iter().zip(&mut self.is_broken).map(verdict).collect();
        model.count_from_here(model.now_ns, true);
        verdicts
    }
}
