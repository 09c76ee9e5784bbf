//! Pub/Sub and keyspace notifications.

use super::prelude::*;
use crate::base::glob;
use crate::client::pubsub::Topic;
use crate::client::{ClientId, ReplyMode};
use crate::collections::table::Name;
use crate::config::EventClasses;
use crate::context::spec::Handler;
use crate::resp::Reply;

const SHARD_CHANNELS: &[Keys] = &[Keys::all_from(1, &[NotKey])];

const fn row(name: &'static str, arity: i32, handler: Handler) -> Command {
    Command::new(name, arity, handler).flags(&[PubSub, Loading, Stale])
}

const fn subscribe_row(name: &'static str, handler: Handler) -> Command {
    row(name, -2, handler).flags(&[DenyOom, NoScript, WhileSubscribed])
}

const fn unsubscribe_row(name: &'static str, handler: Handler) -> Command {
    row(name, -1, handler).flags(&[NoScript, WhileSubscribed])
}

pub const COMMANDS: &[Command] = &[
    subscribe_row("subscribe", |cx, args| subscribe(cx, args, Topic::Channel))
        .doc("channel [channel ...]", "Starts to receive these channels' messages."),
    subscribe_row("psubscribe", |cx, args| subscribe(cx, args, Topic::Pattern))
        .doc("pattern [pattern ...]", "Starts to receive every matching channel's messages."),
    subscribe_row("ssubscribe", |cx, args| subscribe(cx, args, Topic::Shard))
        .keys(SHARD_CHANNELS)
        .doc("channel [channel ...]", "Starts to receive these shard channels' messages."),
    unsubscribe_row("unsubscribe", |cx, args| unsubscribe(cx, args, Topic::Channel))
        .doc("[channel [channel ...]]", "Leaves these channels, or all."),
    unsubscribe_row("punsubscribe", |cx, args| unsubscribe(cx, args, Topic::Pattern))
        .doc("[pattern [pattern ...]]", "Leaves these patterns, or all."),
    unsubscribe_row("sunsubscribe", |cx, args| unsubscribe(cx, args, Topic::Shard))
        .keys(SHARD_CHANNELS)
        .doc("[channel [channel ...]]", "Leaves these shard channels, or all."),
    row("publish", 3, |cx, args| publish(cx, args, Topic::Channel))
        .flags(&[Fast])
        .doc("channel message", "Sends a message, and counts who gets it."),
    row("spublish", 3, |cx, args| publish(cx, args, Topic::Shard))
        .flags(&[Fast])
        .keys(&[Keys::at(1, &[NotKey])])
        .doc("channel message", "Sends a message on a shard channel, and counts who gets it."),
    Command::container("pubsub", "Reports on subscriptions."),
    row("pubsub|channels", -2, |cx, args| list_channels(cx, args, Topic::Channel))
        .doc("[pattern]", "Lists the channels that have subscribers."),
    row("pubsub|shardchannels", -2, |cx, args| list_channels(cx, args, Topic::Shard))
        .doc("[pattern]", "Lists the shard channels that have subscribers."),
    row("pubsub|numsub", -2, |cx, args| count_subscribers(cx, args, Topic::Channel))
        .doc("[channel [channel ...]]", "Counts each channel's subscribers."),
    row("pubsub|shardnumsub", -2, |cx, args| count_subscribers(cx, args, Topic::Shard))
        .doc("[channel [channel ...]]", "Counts each shard channel's subscribers."),
    row("pubsub|numpat", 2, count_patterns).doc("", "Counts the patterns that have subscribers."),
    help_row("pubsub|help"),
];

fn confirm(cx: &mut Context, args: &Args, topic: Topic, name: Option<&[u8]>) {
    let own = &cx.client().subscriptions;
    let count = match topic {
        Topic::Shard => own.of(Topic::Shard).len(),
        _ => own.of(Topic::Channel).len() + own.of(Topic::Pattern).len(),
    };
    let write = |out: &mut Reply| {
        out.push(3);
        out.bulk(args.command().name);
        out.bulk_or_null(name);
        out.integer(count);
    };
    if cx.client().reply_mode == ReplyMode::On {
        return write(&mut cx.reply);
    }
    // `CLIENT REPLY` silences replies, but a confirmation counts as a message.
    let mut message = Reply::new(cx.reply.protocol);
    write(&mut message);
    cx.outbox.send([cx.caller()], |out| out.raw(&message.bytes.contiguous()));
}

/// In Redis not even `*` matches the channel with no name.
pub(super) fn matches(pattern: &[u8], channel: &[u8]) -> bool {
    if channel.is_empty() { pattern.is_empty() } else { glob::matches(pattern, channel) }
}

fn subscribe(cx: &mut Context, args: &mut Args, topic: Topic) -> Outcome {
    if topic == Topic::Shard && cx.in_transaction {
        return Err(CommandError::err("SSUBSCRIBE isn't allowed for a DENY BLOCKING client"));
    }
    let caller = cx.caller();
    for name in args.rest() {
        if cx.is_on_sentinel_port() {
            // Kept out of the registry, where the data's messages find their recipients.
            cx.clients[caller].subscriptions.add(topic, name);
        } else {
            cx.subscribers.add(caller, &mut cx.clients[caller].subscriptions, topic, name);
        }
        confirm(cx, args, topic, Some(name));
    }
    Ok(())
}

fn unsubscribe(cx: &mut Context, args: &mut Args, topic: Topic) -> Outcome {
    let names: Vec<Vec<u8>> = match args.rest() {
        [] => cx.client().subscriptions.of(topic).iter().cloned().collect(),
        names => names.iter().map(|name| name.to_vec()).collect(),
    };
    if names.is_empty() {
        confirm(cx, args, topic, None);
    }
    let caller = cx.caller();
    for name in &names {
        cx.subscribers.remove(caller, &mut cx.clients[caller].subscriptions, topic, name);
        confirm(cx, args, topic, Some(name));
    }
    Ok(())
}

fn publish(cx: &mut Context, args: &mut Args, topic: Topic) -> Outcome {
    let recipients = send(cx, topic, args.bytes()?, args.bytes()?);
    cx.reply.integer(recipients);
    Ok(())
}

fn send(cx: &mut Context, topic: Topic, channel: &[u8], message: &[u8]) -> usize {
    let mut recipients = 0;
    let mut send = |clients: &std::collections::BTreeSet<ClientId>, parts: &[&[u8]]| {
        recipients += cx.outbox.send(clients.iter().copied(), |out| out.bulk_array(parts));
    };
    if let Some(clients) = cx.subscribers.of(topic).get(channel) {
        let label = if topic == Topic::Shard { "smessage" } else { "message" };
        send(clients, &[label.as_bytes(), channel, message]);
    }
    if topic == Topic::Channel {
        for (pattern, clients) in cx.subscribers.of(Topic::Pattern) {
            if matches(pattern, channel) {
                send(clients, &[b"pmessage", pattern, channel, message]);
            }
        }
    }
    recipients
}

pub fn notify(cx: &mut Context, database: usize, key: &[u8], event: &str) {
    let classes = cx.config.notify_keyspace_events;
    let forms = [
        (EventClasses::KEYSPACE, "keyspace", key, event.as_bytes()),
        (EventClasses::KEYEVENT, "keyevent", event.as_bytes(), key),
    ];
    for (class, form, subject, message) in forms {
        if classes.contains(class) {
            let channel = [format!("__{form}@{database}__:").as_bytes(), subject].concat();
            send(cx, Topic::Channel, &channel, message);
        }
    }
}

pub fn notify_subkeys(
    cx: &mut Context,
    database: usize,
    key: &[u8],
    event: &str,
    subkeys: &[Name],
) {
    let (classes, event) = (cx.config.notify_keyspace_events, event.as_bytes());
    let mut publish = |class, form: &str, subject: &[&[u8]], message: &[&[u8]]| {
        if classes.contains(class) {
            let channel = [format!("__{form}@{database}__:").into_bytes(), subject.concat()];
            send(cx, Topic::Channel, &channel.concat(), &message.concat());
        }
    };
    let length_prefixed = |name: &[u8]| [format!("{}:", name.len()).as_bytes(), name].concat();
    let list = subkeys.iter().map(|name| length_prefixed(name)).collect::<Vec<_>>().join(&b',');
    publish(EventClasses::SUBKEYSPACE, "subkeyspace", &[key], &[event, b"|", &list]);
    publish(
        EventClasses::SUBKEYEVENT,
        "subkeyevent",
        &[event],
        &[&length_prefixed(key), b"|", &list],
    );
    // A line break separates the key from the field, so a key that has one would be ambiguous.
    if !key.contains(&b'\n') {
        for name in subkeys {
            publish(
                EventClasses::SUBKEYSPACE_ITEM,
                "subkeyspaceitem",
                &[key, b"\n", name],
                &[event],
            );
        }
    }
    publish(EventClasses::SUBKEYSPACE_EVENT, "subkeyspaceevent", &[event, b"|", key], &[&list]);
}

fn list_channels(cx: &mut Context, args: &mut Args, topic: Topic) -> Outcome {
    if args.len() > 1 {
        return Err(args.subcommand_syntax_error());
    }
    let pattern = args.next();
    let is_wanted = |name: &&Vec<u8>| pattern.is_none_or(|pattern| matches(pattern, name));
    cx.reply.bulk_array(cx.subscribers.of(topic).keys().filter(is_wanted));
    Ok(())
}

fn count_subscribers(cx: &mut Context, args: &mut Args, topic: Topic) -> Outcome {
    cx.reply.array(args.len() * 2);
    for channel in args {
        cx.reply.bulk(channel);
        cx.reply.integer(cx.subscribers.of(topic).get(channel).map_or(0, |clients| clients.len()));
    }
    Ok(())
}

fn count_patterns(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.reply.integer(cx.subscribers.of(Topic::Pattern).len());
    Ok(())
}
