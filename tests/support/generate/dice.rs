//! The random choices that the generators make.

use std::ops::RangeInclusive;

/// What a careless client might send in place of any argument.
const ODD_WORDS: &[&str] = &[
    "",
    "x",
    "0",
    "1",
    "-1",
    "-0",
    "+1",
    "01",
    "1.5",
    " 1",
    "(",
    "-",
    "+",
    "*",
    "$",
    ">",
    "~",
    "=",
    "9223372036854775807",
    "9223372036854775808",
    "-9223372036854775808",
    "18446744073709551616",
];

pub struct Dice {
    pub rng: fastrand::Rng,
}

/// Splits at spaces.
pub fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(str::to_owned).collect()
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { rng: fastrand::Rng::with_seed(seed) }
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    pub fn number(&mut self, range: RangeInclusive<i64>) -> i64 {
        self.rng.i64(range)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// `text`, or else nothing.
    pub fn maybe(&mut self, percent: u32, text: impl FnOnce(&mut Self) -> String) -> String {
        if self.chance(percent) { text(self) } else { String::new() }
    }

    /// One of the choices, or else nothing.
    pub fn option(&mut self, percent: u32, choices: &[&'static str]) -> &'static str {
        if self.chance(percent) { self.pick(choices) } else { "" }
    }

    /// Several texts, with spaces between them.
    pub fn repeat(
        &mut self,
        times: RangeInclusive<i64>,
        text: impl Fn(&mut Self) -> String,
    ) -> String {
        (0..self.number(times)).map(|_| text(self)).collect::<Vec<_>>().join(" ")
    }

    /// The parts in any order.
    pub fn shuffled(&mut self, parts: &mut [String]) -> String {
        self.rng.shuffle(parts);
        parts.join(" ")
    }

    /// The words of a line. One time in eight, an argument is dropped, doubled, moved or corrupted.
    pub fn mangle(&mut self, line: &str) -> Vec<String> {
        let mut words = words(line);
        if words.len() < 2 || !self.chance(12) {
            return words;
        }
        let (at, other) = (self.rng.usize(1..words.len()), self.rng.usize(1..words.len()));
        match self.number(0..=7) {
            0 => drop(words.remove(at)),
            1 => words.truncate(at),
            2 => words.insert(at, words[other].clone()),
            3 => words.swap(at, other),
            4 => words.push(self.pick(ODD_WORDS).to_owned()),
            5 => words[at].make_ascii_lowercase(),
            _ => words[at] = self.pick(ODD_WORDS).to_owned(),
        }
        words
    }
}
