//! xrill gives the replies that were recorded from Redis.

use crate::support::transcript;

#[test]
fn every_transcript_plays_as_recorded() {
    let play = |file: &std::path::Path| {
        let recorded = std::fs::read_to_string(file).unwrap();
        let played = transcript::record(&recorded, xrill::Server::start().unwrap().address());
        let difference = transcript::first_difference(&recorded, &played)?;
        Some(format!("{}, {difference}", file.display()))
    };
    let differences: Vec<_> = transcript::files().iter().filter_map(|file| play(file)).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
}
