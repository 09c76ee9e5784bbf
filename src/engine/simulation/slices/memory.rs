//! Other threads allocate while a request is being admitted.

use std::cell::Cell;

use super::Server;

thread_local!(static LOOKS_UNDER_THE_CAP: Cell<usize> = const { Cell::new(0) });

fn allocated_bytes() -> usize {
    let left = LOOKS_UNDER_THE_CAP.replace(LOOKS_UNDER_THE_CAP.get().saturating_sub(1));
    if left > 0 { 0 } else { 2000 }
}

#[test]
fn a_writer_is_not_refused_while_packing_lags_whenever_memory_crosses_the_cap() {
    for request in ["XADD s * k v", r#"EVAL "return redis.call('XADD','s','*','k','v')" 0"#] {
        for looks in 0..4 {
            let mut server = Server::new("ACKWAIT 10", |number| format!("k {number}"));
            let cx = &mut server.engine.cx;
            (cx.config.maxmemory, cx.host.allocated_bytes) = (1000, allocated_bytes);
            assert!(cx.has_packing_to_do());
            let client = server.start(request);
            LOOKS_UNDER_THE_CAP.set(looks);
            server.turn();
            let replies = server.replies(client);
            assert_eq!(replies.len(), usize::from(looks > 0), "{request}, {looks}");
            assert!(replies.iter().all(|reply| !reply.is_error()), "{request}, {looks}");
        }
    }
}
