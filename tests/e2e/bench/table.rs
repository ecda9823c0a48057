//! Taking measurements, and printing them.

use std::fmt;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Far longer than any peer takes.
pub const LIMIT: Duration = Duration::from_secs(900);

/// Does `work`, and returns the seconds from its start until `is_done`.
pub fn seconds(work: impl FnOnce(), mut is_done: impl FnMut() -> bool) -> f64 {
    let started = Instant::now();
    work();
    loop {
        let asked = Instant::now();
        if is_done() {
            return started.elapsed().as_secs_f64();
        }
        assert!(started.elapsed() < LIMIT, "gave up after {LIMIT:?}");
        // Asking takes the same CPUs as the work, so it gets a fifth of the time, unless that would blur the figure.
        sleep((asked.elapsed() * 4).clamp(Duration::from_millis(20), Duration::from_millis(500)));
    }
}

struct Row {
    work: String,
    unit: &'static str,
    values: Vec<f64>,
}

#[derive(Default)]
pub struct Table(Vec<Row>);

impl Table {
    pub fn add(&mut self, work: &str, value: f64, unit: &'static str) {
        eprintln!("  {work}: {value:.2} {unit}");
        match self.0.iter_mut().find(|row| row.work == work) {
            Some(row) => row.values.push(value),
            None => self.0.push(Row { work: work.to_owned(), unit, values: vec![value] }),
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Work | Median | Range |\n|---|---|---|")?;
        for Row { work, unit, values } in &self.0 {
            let mut values = values.clone();
            values.sort_by(f64::total_cmp);
            let range = match values.as_slice() {
                [least, .., most] => format!("{least:.2} to {most:.2}"),
                _ => "one run".to_owned(),
            };
            writeln!(f, "| {work} | {:.2} {unit} | {range} |", values[values.len() / 2])?;
        }
        Ok(())
    }
}
