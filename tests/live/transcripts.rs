//! The transcripts hold what Redis says. With `RECORD=1`, this records them anew.

use crate::support::packed::FrameWatch;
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

#[test]
fn packed_entries_give_the_replies_of_a_redis_with_blocks_as_small() {
    for block_entries in ["1", "2"] {
        let mut watch = FrameWatch::default();
        for (name, script) in transcript::of_streams() {
            let redis = Process::redis(&["--stream-node-max-entries", block_entries]);
            let expected = transcript::record(&script, redis.address);
            let played = transcript::record_packed(&script, block_entries, &mut watch);
            if let Some(difference) = transcript::first_difference(&expected, &played) {
                panic!("{name} with blocks of {block_entries}, {difference}");
            }
        }
        watch.assert_frames_were_read();
    }
}
