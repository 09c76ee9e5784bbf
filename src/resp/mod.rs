//! The wire: requests in, replies out.

mod buffer;
mod reply;
mod request;

pub use buffer::Buffer;
pub use reply::{Protocol, Reply};
#[cfg(any(test, fuzzing))]
pub use request::ProtocolError;
pub use request::{Argv, Input, OwnedRequest, Parsed, RequestLimits};
