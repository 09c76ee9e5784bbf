//! The wire: requests in, replies out.

mod reply;
mod request;

pub use reply::{Protocol, Reply};
pub use request::{Argv, Input, OwnedRequest, Parsed, Parser, ProtocolError, RequestLimits};
