//! What the targets in fuzz/ call. The unit tests run each on random bytes, so that none goes stale.

mod commands;
pub(crate) mod requests;

pub use commands::commands;
pub use requests::requests;

pub fn rdb(bytes: &[u8]) {
    crate::rdb::read_untrusted(bytes);
}

pub fn log(bytes: &[u8]) {
    crate::storage::read_untrusted(bytes);
    crate::replication::fuzz::read_untrusted_log(bytes);
}

pub fn frame(bytes: &[u8]) {
    crate::stream::read_untrusted_frame(bytes);
}

pub fn peer(bytes: &[u8]) {
    crate::replication::read_untrusted(bytes);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_bytes_break_no_target() {
        for seed in 0..100 {
            let mut bytes = [0; 1000];
            fastrand::Rng::with_seed(seed).fill(&mut bytes);
            [requests, commands, rdb, log, frame, peer].iter().for_each(|target| target(&bytes));
        }
    }
}
