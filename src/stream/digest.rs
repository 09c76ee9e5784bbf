//! The digest of a stream.

use super::Stream;
use super::change::{Change, GroupChange};
use crate::base::digest::Digest;

impl Stream {
    /// Everything but the entries is taken as a snapshot writes it, which is in a fixed order.
    /// When a consumer was last seen is left out, since not every sighting is recorded.
    pub(super) fn digest_all(&self) -> Digest {
        let mut digest = self.entries.digest();
        self.describe_metadata(&mut |change| match *change {
            Change::Group(
                _,
                GroupChange::Seen { active: false, .. } | GroupChange::Lease { .. },
            ) => {}
            Change::Group(group, &GroupChange::AddConsumer { owner, name, .. }) => {
                let change = GroupChange::AddConsumer { owner, name, at: 0 };
                digest = digest.then_effect(&Change::Group(group, &change));
            }
            _ => digest = digest.then_effect(change),
        });
        digest
    }
}
