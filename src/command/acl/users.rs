//! The subcommands that show, change, load and save users.

use std::path::{Path, PathBuf};

use super::{catalog, check, stored};
use crate::base::host::Host;
use crate::client::Client;
use crate::client::acl::{
    Acl, DEFAULT_NAME, Definitions, RuleError, RuleParser, Selector, User, digest_of, with_default,
};
use crate::client::pubsub::Topic;
use crate::command::prelude::*;
use crate::config::Config;
use crate::resp::Reply;

pub(super) fn rule_parser(config: &Config) -> RuleParser {
    RuleParser { catalog: catalog::look_up, channels: config.acl_pubsub_default }
}

/// The users that a server starts with.
pub fn initial_users(config: &Config, host: &Host) -> Result<Acl, String> {
    let definitions = match &config.aclfile {
        None => rule_parser(config).read_lines(&config.users)?,
        Some(path) if config.users.is_empty() => read_file(config, host, path)?,
        Some(_) => return Err("aclfile and user lines cannot be used together".to_owned()),
    };
    Ok(Acl::new(config, definitions))
}

pub(super) fn read_file(config: &Config, host: &Host, path: &Path) -> Result<Definitions, String> {
    let name = path.display().to_string();
    let text = (host.read_file)(path)
        .map_err(|error| format!("cannot read the aclfile {name}: {error}"))?;
    rule_parser(config).read_file(&name, &text)
}

pub fn set(cx: &mut Context, args: &mut Args) -> Outcome {
    let is_stored = stored::stores_changes(cx)?;
    let (name, parser) = (args.bytes()?, rule_parser(&cx.config));
    if !User::is_valid_name(name) {
        return Err(CommandError::err("Usernames can't contain spaces or null characters"));
    }
    let user = find_user(&cx.acl, name).cloned().unwrap_or_else(|| User::new(name, parser));
    let user = user.with_rules(args.rest(), parser).map_err(|error| match error {
        RuleError::Invalid { rule, reason } => {
            let start = b"ERR Error in ACL SETUSER modifier '";
            CommandError::from_parts(&[start, &rule, b"': ", reason.as_bytes()])
        }
        RuleError::Unclosed(first) => {
            let start = b"ERR Unmatched parenthesis in acl selector starting at '";
            CommandError::from_parts(&[start, &first, b"'."])
        }
    })?;
    if is_stored {
        stored::store(cx, &user);
    } else {
        cx.acl.put(user);
        close_unauthorized(cx);
    }
    cx.reply.ok();
    Ok(())
}

pub(super) fn find_user<'a>(acl: &'a Acl, name: &[u8]) -> Option<&'a User> {
    acl.user(acl.find(name)?)
}

pub fn get(cx: &mut Context, args: &mut Args) -> Outcome {
    let reply = &mut cx.reply;
    let Some(user) = find_user(&cx.acl, args.bytes()?) else {
        reply.null();
        return Ok(());
    };
    reply.map(6);
    reply.field("flags").set(user.flags().len());
    user.flags().into_iter().for_each(|flag| reply.bulk(flag));
    reply.field("passwords").bulk_array(user.password_hashes().collect::<Vec<_>>());
    reply_permissions(reply, &user.root);
    reply.field("selectors").array(user.selectors.len());
    for selector in &user.selectors {
        reply.map(3);
        reply_permissions(reply, selector);
    }
    Ok(())
}

fn reply_permissions(reply: &mut Reply, selector: &Selector) {
    reply.field("commands").bulk(selector.describe_commands());
    reply.field("keys").bulk(selector.describe_keys());
    reply.field("channels").bulk(selector.describe_channels());
}

pub fn delete(cx: &mut Context, args: &mut Args) -> Outcome {
    if args.rest().contains(&DEFAULT_NAME) {
        return Err(CommandError::err("The 'default' user cannot be removed"));
    }
    let deleted = if stored::stores_changes(cx)? {
        stored::delete(cx, args.rest())
    } else {
        let deleted = args.filter(|name| cx.acl.delete(name)).count();
        close_unauthorized(cx);
        deleted
    };
    cx.reply.integer(deleted);
    Ok(())
}

pub fn list(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.reply.bulk_array(cx.acl.users().map(User::describe).collect::<Vec<_>>());
    Ok(())
}

pub fn names(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.reply.bulk_array(cx.acl.users().map(|user| &user.name).collect::<Vec<_>>());
    Ok(())
}

fn acl_file(cx: &Context) -> Result<PathBuf, CommandError> {
    cx.config.aclfile.clone().ok_or(CommandError::fixed(
        "ERR This Redis instance is not configured to use an ACL file. You may want to specify \
         users via the ACL SETUSER command and then issue a CONFIG REWRITE (assuming you have a \
         Redis configuration file set) in order to store users in the Redis configuration.",
    ))
}

pub fn load(cx: &mut Context, _: &mut Args) -> Outcome {
    let failure = |problem| CommandError::err(format_args!("{problem}. No user was changed"));
    if stored::stores_changes(cx)? {
        stored::load(cx).map_err(failure)?;
    } else {
        let definitions = read_file(&cx.config, &cx.host, &acl_file(cx)?).map_err(failure)?;
        cx.acl.replace_all(with_default(definitions, &cx.config.requirepass));
        close_unauthorized(cx);
    }
    cx.reply.ok();
    Ok(())
}

pub fn save(cx: &mut Context, _: &mut Args) -> Outcome {
    let path = acl_file(cx)?;
    let text: Vec<u8> =
        cx.acl.users().flat_map(|user| [user.describe(), b"\n".into()]).flatten().collect();
    // The format has no quoting, so a selector's pattern that ends in `)` would not read back.
    let saved = rule_parser(&cx.config).read_file("the file would not load", &text);
    saved
        .and_then(|_| (cx.host.replace_file)(&path, &text).map_err(|error| error.to_string()))
        .map_err(|reason| {
            CommandError::err(format_args!("There was an error trying to save the ACLs: {reason}"))
        })?;
    // Only this node's file has changed, which the others should get to hear of.
    cx.acl.sources.files_digest = digest_of(cx.acl.users());
    cx.reply.ok();
    Ok(())
}

/// Closes the connections whose user was deleted, or has lost access to a channel that they
/// subscribe to. A blocked client is checked again when its wait ends.
pub(super) fn close_unauthorized(cx: &mut Context) {
    let may_stay = |client: &Client| {
        let may_subscribe = |topic: Topic| {
            client.subscriptions.of(topic).iter().all(|name| {
                check::selectors(cx, client.user)
                    .any(|it| it.allows_channel(name, topic == Topic::Pattern))
            })
        };
        cx.acl.user(client.user).is_some() && Topic::ALL.into_iter().all(may_subscribe)
    };
    for id in cx.clients.ids_where(|client| !may_stay(client)) {
        cx.kill(id);
    }
}
