//! The digest of a stream.

use super::Stream;
use crate::base::digest::Digest;

impl Stream {
    /// Everything but the entries is taken as a snapshot writes it, which is in a fixed order.
    pub(super) fn digest_all(&self) -> Digest {
        let mut digest = self.entries.digest();
        self.describe_metadata(&mut |change| digest = digest.then_effect(change));
        digest
    }
}
