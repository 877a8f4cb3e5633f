//! The table that is printed, and the statistics in it.

/// One line of a row. What does not apply stays empty.
#[derive(Default)]
pub struct Line {
    pub subject: String,
    pub result: String,
    pub process_cpu: String,
    pub ratio: String,
    pub goal: String,
}

/// The median of some figures, and their 10th and 90th percentiles.
#[derive(Clone, Copy)]
pub struct Spread {
    pub low: f64,
    pub median: f64,
    pub high: f64,
}

impl Spread {
    pub fn of(figures: impl IntoIterator<Item = f64>) -> Self {
        let mut figures: Vec<f64> = figures.into_iter().collect();
        figures.sort_by(f64::total_cmp);
        let [low, median, high] =
            [1, 5, 9].map(|tenths| figures[(figures.len() - 1) * tenths / 10]);
        Self { low, median, high }
    }

    pub fn show(self, unit: &str) -> String {
        let [low, median, high] = [self.low, self.median, self.high].map(rounded);
        format!("{median}{unit} ({low}–{high})")
    }
}

pub fn rounded(figure: f64) -> String {
    let decimals = usize::from(figure < 10.0) + usize::from(figure < 100.0);
    format!("{figure:.decimals$}")
}

pub fn verdict(goal: &str, met: bool) -> String {
    format!("{goal}: {}", if met { "met" } else { "missed" })
}

pub fn line(subject: &str, result: String, goal: &str, is_met: bool) -> Line {
    Line { subject: subject.to_owned(), result, goal: verdict(goal, is_met), ..Line::default() }
}

pub fn plain(subject: &str, result: String) -> Line {
    Line { subject: subject.to_owned(), result, ..Line::default() }
}

pub fn print_heading() {
    let heading = ["row", "subject", "result", "process CPU", "ratio", "goal"];
    print_cells(heading);
    print_cells(heading.map(|_| "---"));
}

pub fn print(mut name: &str, lines: &[Line]) {
    for line in lines {
        let name = std::mem::take(&mut name);
        print_cells([
            name,
            &line.subject,
            &line.result,
            &line.process_cpu,
            &line.ratio,
            &line.goal,
        ]);
    }
}

fn print_cells([row, subject, result, cpu, ratio, goal]: [&str; 6]) {
    println!("| {row:20} | {subject:25} | {result:22} | {cpu:11} | {ratio:19} | {goal:15} |");
}
