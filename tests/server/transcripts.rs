//! xrill gives the replies that were recorded from Redis.

use crate::support::packed::FrameWatch;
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

/// They were recorded with larger blocks. The live tests compare this count too.
fn without_block_counts(transcript: &str) -> String {
    let is_in_count = |letter: char| letter.is_ascii_digit() || ",: ".contains(letter);
    let pieces = transcript.split("\"radix-tree-keys\"");
    pieces.map(|piece| piece.trim_start_matches(is_in_count)).collect()
}

#[test]
fn the_transcripts_of_streams_play_as_recorded_on_packed_entries() {
    let mut watch = FrameWatch::default();
    let play = |(name, recorded): (String, String)| {
        eprintln!("Playing {name}");
        let played = transcript::record_packed(&recorded, "1", &mut watch);
        let [recorded, played] = [recorded, played].map(|text| without_block_counts(&text));
        Some(format!("{name}, {}", transcript::first_difference(&recorded, &played)?))
    };
    let differences: Vec<_> = transcript::of_streams().filter_map(play).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
    watch.assert_frames_were_read();
}
