//! Turns a row's syntax line into the tree of arguments that `COMMAND DOCS` returns.

use std::iter::Peekable;

use crate::resp::Reply;

const KEY_NAMES: &[&str] =
    &["key", "key1", "key2", "newkey", "source", "destination", "deadletter-key"];

#[derive(Debug, Clone, PartialEq)]
enum SyntaxNode<'a> {
    Word(&'a str),
    Group {
        optional: bool,
        choices: Vec<Vec<SyntaxNode<'a>>>,
    },
    /// `a b [a b ...]`.
    Repeated(Vec<SyntaxNode<'a>>),
}

#[derive(Debug, Default, PartialEq)]
pub struct Argument<'a> {
    name: &'a str,
    kind: &'static str,
    token: Option<&'a str>,
    flags: Vec<&'static str>,
    children: Vec<Argument<'a>>,
}

pub fn parse(syntax: &str) -> Vec<Argument<'_>> {
    const PUNCTUATION: [char; 5] = ['[', ']', '<', '>', '|'];
    let tokens = syntax.split_whitespace().flat_map(|word| word.split_inclusive(PUNCTUATION));
    let tokens = tokens.flat_map(|node| {
        let (word, mark) = node.split_at(node.trim_end_matches(PUNCTUATION).len());
        [word, mark]
    });
    arguments(&sequence(&mut tokens.filter(|token| !token.is_empty()).peekable()))
}

fn sequence<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>) -> Vec<SyntaxNode<'a>> {
    let mut nodes = Vec::new();
    while let Some(token) = tokens.next_if(|token| !matches!(*token, "]" | ">" | "|")) {
        if !matches!(token, "[" | "<") {
            nodes.push(SyntaxNode::Word(token));
            continue;
        }
        let mut choices = vec![sequence(tokens)];
        while tokens.next() == Some("|") {
            choices.push(sequence(tokens));
        }
        let optional = token == "[";
        if let [choice] = &choices[..]
            && let Some(unit) = choice.strip_suffix(&[SyntaxNode::Word("...")])
        {
            let repeated = SyntaxNode::Repeated(unit.to_vec());
            if nodes.ends_with(unit) {
                nodes.truncate(nodes.len() - unit.len());
                nodes.push(repeated);
            } else {
                nodes.push(SyntaxNode::Group { optional, choices: vec![vec![repeated]] });
            }
        } else {
            nodes.push(SyntaxNode::Group { optional, choices });
        }
    }
    nodes
}

fn is_literal(word: &str) -> bool {
    !word.bytes().any(|byte| byte.is_ascii_lowercase())
}

fn arguments<'a>(nodes: &[SyntaxNode<'a>]) -> Vec<Argument<'a>> {
    let mut arguments: Vec<Argument> = Vec::new();
    for node in nodes {
        let mut argument = argument(node);
        // A keyword and the required value after it are one argument.
        let is_value = argument.token.is_none() && !argument.flags.contains(&"optional");
        let is_keyword = |last: &mut Argument| last.kind == "pure-token" && last.flags.is_empty();
        if let Some(keyword) = arguments.pop_if(|last| is_value && is_keyword(last)) {
            argument.token = keyword.token;
        }
        arguments.push(argument);
    }
    arguments
}

fn argument<'a>(node: &SyntaxNode<'a>) -> Argument<'a> {
    match node {
        &SyntaxNode::Word(name) if is_literal(name) => {
            Argument { name, kind: "pure-token", token: Some(name), ..Argument::default() }
        }
        &SyntaxNode::Word(name) => Argument {
            name,
            kind: if KEY_NAMES.contains(&name) { "key" } else { "string" },
            ..Argument::default()
        },
        SyntaxNode::Repeated(unit) => {
            let mut argument = combine("block", arguments(unit));
            argument.flags.push("multiple");
            argument.flags.extend(argument.token.map(|_| "multiple_token"));
            argument
        }
        SyntaxNode::Group { optional, choices } => {
            let choices = choices.iter().map(|choice| combine("block", arguments(choice)));
            let mut argument = combine("oneof", choices.collect());
            if *optional && !argument.flags.contains(&"optional") {
                argument.flags.insert(0, "optional");
            }
            argument
        }
    }
}

fn combine<'a>(kind: &'static str, mut children: Vec<Argument<'a>>) -> Argument<'a> {
    if children.len() == 1 {
        return children.remove(0);
    }
    let name = children.first().map_or("", |first| first.name);
    Argument { name, kind, children, ..Argument::default() }
}

pub fn reply_arguments(reply: &mut Reply, arguments: &[Argument]) {
    reply.array(arguments.len());
    for argument in arguments {
        let (has_flags, is_leaf) = (!argument.flags.is_empty(), argument.children.is_empty());
        reply.map(3 + usize::from(argument.token.is_some()) + usize::from(has_flags));
        reply.field("name").bulk(argument.name.to_ascii_lowercase());
        reply.field("type").bulk(argument.kind);
        if is_leaf {
            reply.field("display_text").bulk(argument.name.to_ascii_lowercase());
        }
        if let Some(token) = argument.token {
            reply.field("token").bulk(token);
        }
        if has_flags {
            reply.field("flags").set(argument.flags.len());
            argument.flags.iter().for_each(|flag| reply.simple(flag));
        }
        if !is_leaf {
            reply_arguments(reply.field("arguments"), &argument.children);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(arguments: &[Argument]) -> String {
        let parts = arguments.iter().map(|argument| {
            let inner = outline(&argument.children);
            let token = argument.token.unwrap_or("-");
            format!("{}:{token}:{}({inner})", argument.kind, argument.flags.join("+"))
        });
        parts.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn keywords_choices_and_repeats_are_recognised() {
        assert_eq!(
            outline(&parse("key [COUNT n] <* | id> field value [field value ...]")),
            "key:-:() string:COUNT:optional() oneof:-:(pure-token:*:() string:-:()) \
             block:-:multiple(string:-:() string:-:())"
        );
        assert_eq!(outline(&parse("STREAMS key [key ...]")), "key:STREAMS:multiple()");
        assert_eq!(
            outline(&parse("[GET pattern [GET pattern ...]]")),
            "string:GET:optional+multiple+multiple_token()"
        );
    }
}
