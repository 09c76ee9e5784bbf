//! Random Pub/Sub traffic on several connections, and all that each of them is sent.

use crate::support::{Client, Process, Reply, setting};

const CONNECTIONS: usize = 4;

fn command(dice: &mut fastrand::Rng) -> String {
    let mut pick = |choices: &[&'static str]| choices[dice.usize(..choices.len())];
    let names = ["a", "b", "ab", "''", "a*", "?", "[^a]*", "'\\*'", "*"];
    let (kind, first, second) = (pick(&["", "P", "S"]), pick(&names), pick(&names));
    let shard = pick(&["", "SHARD"]);
    match dice.u8(..20) {
        0..3 => format!("{kind}SUBSCRIBE {first}"),
        3 => format!("{kind}SUBSCRIBE {first} {second}"),
        4..6 => format!("{kind}UNSUBSCRIBE {first} {second}"),
        6..10 => format!("{kind}UNSUBSCRIBE"),
        10..15 => format!("{kind}PUBLISH {first} {second}"),
        15 => format!("PUBSUB {shard}CHANNELS {first}"),
        16 => format!("PUBSUB {shard}NUMSUB {first} {second}"),
        17 => "PUBSUB NUMPAT".to_owned(),
        18 => "RESET".to_owned(),
        _ => "CLIENT GETNAME".to_owned(),
    }
}

/// All that the connection has been sent, with what depends on a hash table's order sorted.
fn drain(client: &mut Client, command: &str) -> Vec<Reply> {
    client.send("PING end");
    let replies = std::iter::repeat_with(|| client.read());
    let mut replies: Vec<_> = replies.take_while(|r| !r.to_string().contains("\"end\"")).collect();
    if command.contains("CHANNELS") {
        replies.iter_mut().for_each(|reply| reply.sort(1));
    } else if command.ends_with("UNSUBSCRIBE") {
        let mut names: Vec<_> = replies.iter().map(|reply| reply[1].clone()).collect();
        names.sort();
        replies.iter_mut().zip(names).for_each(|(reply, name)| reply.items_mut()[1] = name);
    } else if command.contains("PUBLISH") {
        let is_by_pattern = |reply: &Reply| reply.items().len() == 4;
        replies.chunk_by_mut(|a, b| is_by_pattern(a) && is_by_pattern(b)).for_each(<[_]>::sort);
    }
    replies
}

#[test]
fn pubsub_answers_as_redis_does() {
    let servers = [Process::redis(&[]), Process::xrill(&[])];
    let mut sides = servers.each_ref().map(|server| [(); CONNECTIONS].map(|()| server.client()));
    let mut dice = fastrand::Rng::with_seed(setting("SEED", 0));
    for step in 0..setting("COMMANDS", 3000) {
        let (caller, command) = (dice.usize(..CONNECTIONS), command(&mut dice));
        let changes_protocol = command == "RESET" && dice.bool();
        let [expected, actual] = sides.each_mut().map(|clients| {
            clients[caller].send(&command);
            let own = drain(&mut clients[caller], &command);
            if changes_protocol {
                clients[caller].run("HELLO 3");
            }
            (own, clients.each_mut().map(|client| drain(client, &command)))
        });
        assert_eq!(actual, expected, "step {step}: {command} on connection {caller}");
    }
}
