use crate::base::host::Host;
use crate::base::time::Moment;
use crate::client::Peer;
use crate::config::Config;
use crate::engine::Engine;

/// Drives the engine, since a socket test could come only from this machine.
fn is_refused(flags: &str, is_local: bool) -> bool {
    let config = Config::from_args(flags.split_whitespace()).unwrap();
    let now = Moment { unix_micros: 0, monotonic: 0 };
    let mut engine = Engine::new(config, Host::default(), now).unwrap();
    let id = engine.connect(Peer { is_local, ..Peer::default() }, now);
    engine.sendable(id).starts_with(b"-DENIED")
}

#[test]
fn protected_mode_refuses_other_machines_while_the_default_user_is_open() {
    for flags in ["", "--bind *", "--user other on >p", "--user default on nopass"] {
        assert!(is_refused(flags, false) && !is_refused(flags, true), "{flags}");
    }
    for flags in ["--protected-mode no", "--requirepass p", "--user default off"] {
        assert!(!is_refused(flags, false), "{flags}");
    }
}
