//! What a stream does by itself when its time comes.

use crate::command::prelude::*;
use crate::stream::Stream;

pub fn on_alarm(cx: &mut Context, key: &[u8]) {
    let now = cx.db.now();
    if let Ok(Some(mut stream)) = cx.db.edit::<Stream>(key) {
        stream.expire_records(now, &mut cx.budget);
    }
    crate::command::policy::on_alarm(cx, key);
}
