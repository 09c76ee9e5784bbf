//! Runs the batches that may call Lua.

use super::{Shared, machine};
use crate::client::ClientId;
use crate::engine::Progress;
use crate::resp::Input;

pub async fn run(shared: &Shared, client: ClientId, input: &mut Input) -> Progress {
    shared.engine().run_scripts(client, input, machine::now())
}
