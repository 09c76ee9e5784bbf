//! Medians, and tables of them.

use std::time::Duration;

use crate::subject::Subject;
use crate::support::setting;

pub fn is_wanted(row: &str) -> bool {
    std::env::var("ONLY").map_or(true, |part| row.contains(&part))
}

pub fn shrunk(size: usize) -> usize {
    size / setting("SHRINK", 1) as usize
}

pub fn header(columns: &[&str]) {
    println!("\n| {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len() - 1));
}

pub fn row(name: &str, cells: impl IntoIterator<Item = String>) {
    println!("| {name} | {} |", cells.into_iter().collect::<Vec<_>>().join(" | "));
}

/// About three significant digits.
pub fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().filter(|&&bound| value < bound).count();
    format!("{value:.decimals$}")
}

pub fn ratio(value: f64) -> String {
    format!("{value:.*}x", if value < 2.0 { 2 } else { 1 })
}

/// In microseconds.
pub fn percentile(waits: &mut [Duration], percent: usize) -> f64 {
    waits.select_nth_unstable(waits.len() * percent / 100).1.as_secs_f64() * 1e6
}

/// Each case's median of each figure. The cases take turns, so that drift reaches them all.
pub fn medians<Case: Copy, const CASES: usize, const FIGURES: usize>(
    cases: [Case; CASES],
    default_rounds: u64,
    mut measure: impl FnMut(Case) -> [f64; FIGURES],
) -> [[f64; FIGURES]; CASES] {
    let rounds: Vec<_> =
        (0..setting("ROUNDS", default_rounds)).map(|_| cases.map(&mut measure)).collect();
    std::array::from_fn(|case| {
        std::array::from_fn(|figure| {
            let mut values: Vec<_> = rounds.iter().map(|round| round[case][figure]).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        })
    })
}

pub fn comparison_header(first: &str) {
    header(&[first, "xrill", "Redis", "Valkey", "Better peer / xrill"]);
}

/// A row for each figure, of which less is better.
pub fn compare<const FIGURES: usize>(
    names: [&str; FIGURES],
    rounds: u64,
    measure: impl FnMut(Subject) -> [f64; FIGURES],
) {
    if !names.iter().any(|name| is_wanted(name)) {
        return;
    }
    let results = medians(Subject::REAL, rounds, measure);
    for (index, name) in names.iter().enumerate() {
        let values @ [xrill, redis, valkey] = results.map(|figures| figures[index]);
        row(name, values.map(figure).into_iter().chain([ratio(redis.min(valkey) / xrill)]));
    }
}
