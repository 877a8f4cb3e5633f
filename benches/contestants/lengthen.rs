//! `lengthen SHORT LONG HOURS` makes a long recording: it feeds the updates of a short one to
//! profmon's recorder again and again, with later times and tick numbers. Blocks are compressed
//! each by itself, so the repetition makes the file no smaller.

use anyhow::{Result, bail};
use profmon::recording::Recorder;
use profmon_benches::repeat::repeat;
use profmon_model::Model;

fn main() -> Result<()> {
    let [_, short, long, hours] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("expected SHORT LONG HOURS");
    };
    let (mut recorder, mut model) = (Recorder::create(long.as_ref(), false)?, Model::default());
    repeat(short.as_ref(), hours.parse()?, |update| {
        model.apply(update);
        recorder.write(0, update, &model)
    })?;
    recorder.end(0, &model)?;
    recorder.flush(Default::default)
}
