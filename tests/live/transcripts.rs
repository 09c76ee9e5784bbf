//! The transcripts hold what Redis says. With `RECORD=1`, this records them anew.

use crate::support::{Process, setting, transcript};

#[test]
fn redis_gives_the_recorded_replies() {
    for file in transcript::files() {
        let recorded = std::fs::read_to_string(&file).unwrap();
        let played = transcript::record(&recorded, Process::redis(&[]).address);
        if setting("RECORD", 0) == 1 {
            std::fs::write(&file, played).unwrap();
        } else if let Some(difference) = transcript::first_difference(&recorded, &played) {
            panic!("{}, {difference}", file.display());
        }
    }
}
