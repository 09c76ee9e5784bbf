//! What a row of the command table says about its command.

use super::{Args, Context, Outcome};
use crate::base::number::parse_integer;
use crate::client::Via;
use crate::stream::Prefetch;

pub type Handler = fn(&mut Context, &mut Args) -> Outcome;

/// An enum whose variants have protocol names, in the order that Redis lists them.
macro_rules! named_bits {
    ($name:ident { $($variant:ident = $text:literal,)* }) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum $name { $($variant,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }

            const fn bits(mut list: &[Self]) -> u32 {
                let mut bits = 0;
                while let [first, rest @ ..] = list {
                    bits |= 1 << *first as u32;
                    list = rest;
                }
                bits
            }
        }
    };
}

// The flags with no name are not shown to clients.
named_bits!(Flag {
    Write = "write",
    ReadOnly = "readonly",
    DenyOom = "denyoom",
    Admin = "admin",
    PubSub = "pubsub",
    NoScript = "noscript",
    Blocking = "blocking",
    Loading = "loading",
    Stale = "stale",
    SkipMonitor = "skip_monitor",
    SkipSlowlog = "skip_slowlog",
    Fast = "fast",
    NoAuth = "no_auth",
    NoMandatoryKeys = "no_mandatory_keys",
    NoAsyncLoading = "no_async_loading",
    NoMulti = "no_multi",
    MovableKeys = "movablekeys",
    AllowBusy = "allow_busy",
    RunsLua = "",
    NeverQueued = "",
    WhileSubscribed = "",
    OnSentinelPort = "",
    OnlySentinelPort = "",
});

named_bits!(Category {
    Keyspace = "keyspace",
    Read = "read",
    Write = "write",
    Set = "set",
    SortedSet = "sortedset",
    List = "list",
    Hash = "hash",
    String = "string",
    Array = "array",
    Bitmap = "bitmap",
    HyperLogLog = "hyperloglog",
    Geo = "geo",
    Stream = "stream",
    PubSub = "pubsub",
    Admin = "admin",
    Fast = "fast",
    Slow = "slow",
    Blocking = "blocking",
    Dangerous = "dangerous",
    Connection = "connection",
    Transaction = "transaction",
    Scripting = "scripting",
});

named_bits!(KeyFlag {
    Ro = "RO",
    Rw = "RW",
    Ow = "OW",
    Rm = "RM",
    Access = "access",
    Update = "update",
    Insert = "insert",
    Delete = "delete",
    NotKey = "not_key",
    Incomplete = "incomplete",
    VariableFlags = "variable_flags",
});

#[derive(Debug, Clone, Copy)]
pub enum KeysBegin {
    Index(usize),
    /// After the first such word at or past `from`.
    Keyword {
        word: &'static str,
        from: usize,
    },
    /// Only the command can tell: see [`Command::find_keys_with`].
    Unknown,
}

#[derive(Debug, Clone, Copy)]
pub enum KeysExtent {
    /// `last` counts from the first key, or back from the end if negative. With a `limit` of 2,
    /// the end is half way through the remaining arguments.
    Range { last: isize, step: usize, limit: usize },
    /// A count, then that many keys.
    Counted { step: usize },
}

/// Where some of a command's keys are, and what it does to them.
#[derive(Debug, Clone, Copy)]
pub struct Keys {
    pub begin: KeysBegin,
    pub extent: KeysExtent,
    flags: u32,
}

impl Keys {
    pub const fn new(begin: KeysBegin, extent: KeysExtent, flags: &[KeyFlag]) -> Self {
        Self { begin, extent, flags: KeyFlag::bits(flags) }
    }

    pub const fn at(index: usize, flags: &[KeyFlag]) -> Self {
        Self::range(index, 0, 1, flags)
    }

    pub const fn all_from(index: usize, flags: &[KeyFlag]) -> Self {
        Self::range(index, -1, 1, flags)
    }

    pub const fn range(index: usize, last: isize, step: usize, flags: &[KeyFlag]) -> Self {
        Self::new(KeysBegin::Index(index), KeysExtent::Range { last, step, limit: 0 }, flags)
    }

    /// `index` is that of the count.
    pub const fn counted(index: usize, step: usize, flags: &[KeyFlag]) -> Self {
        Self::new(KeysBegin::Index(index), KeysExtent::Counted { step }, flags)
    }

    pub fn has(&self, flag: KeyFlag) -> bool {
        self.flags & (1 << flag as u32) != 0
    }

    /// The keys' indexes, or `None` if the request is malformed.
    fn indexes(&self, argv: &[&[u8]]) -> Option<impl Iterator<Item = usize> + use<>> {
        let begin = match self.begin {
            KeysBegin::Index(index) => index,
            KeysBegin::Keyword { word, from } => {
                let is_word = |&at: &usize| argv[at].eq_ignore_ascii_case(word.as_bytes());
                match (from..argv.len() - 1).find(is_word) {
                    Some(at) => at + 1,
                    None => return Some((0..0).step_by(1)),
                }
            }
            KeysBegin::Unknown => return None,
        };
        let (first, end, step) = match self.extent {
            KeysExtent::Range { last: last @ 0.., step, .. } => {
                (begin, begin + last as usize + 1, step)
            }
            KeysExtent::Range { last, step, limit } => {
                let span = argv.len().checked_sub(begin)? / limit.max(1);
                (begin, (begin + span).checked_add_signed(last + 1)?, step)
            }
            KeysExtent::Counted { step } => {
                let count = usize::try_from(parse_integer(argv.get(begin)?)?).ok()?;
                let span = count.checked_mul(step)?.saturating_sub(step - 1);
                (begin + 1, span.checked_add(begin + 1)?, step)
            }
        };
        (end <= argv.len()).then(|| (first..end).step_by(step))
    }
}

/// A key of one request: its index, and what the command does to it.
pub type FoundKey = (usize, Keys);

/// Lists the frames that a request will read. It changes nothing, and counts as no use of a key.
pub type FrameFinder = fn(&Context, &mut Args, &mut Prefetch) -> Outcome;

pub type KeyFinder = fn(&[&[u8]]) -> Vec<FoundKey>;

#[derive(Debug, Clone, Copy)]
pub struct Command {
    /// Lower case. A subcommand's is `parent|child`.
    pub name: &'static str,
    /// The number of words, names included; if negative, at least that many.
    pub arity: i32,
    pub handler: Handler,
    flags: u32,
    categories: u32,
    pub key_specs: &'static [Keys],
    key_finder: Option<KeyFinder>,
    pub prefetch: Option<FrameFinder>,
    /// What follows the name: `key [COUNT count] <LEFT | RIGHT> id [id ...]`. Upper case and
    /// symbols are literal. `COMMAND DOCS`, `HELP` and the reference page all come from it.
    pub syntax: &'static str,
    pub summary: &'static str,
    /// The command table fills in this field and the next three.
    pub index: usize,
    pub group: &'static str,
    pub is_subcommand: bool,
    pub has_subcommands: bool,
}

impl Command {
    pub const fn new(name: &'static str, arity: i32, handler: Handler) -> Self {
        Self {
            name,
            arity,
            handler,
            flags: 0,
            categories: 0,
            key_specs: &[],
            key_finder: None,
            prefetch: None,
            syntax: "",
            summary: "",
            index: 0,
            group: "",
            is_subcommand: false,
            has_subcommands: false,
        }
    }

    /// A command that only has subcommands. Their rows follow it.
    pub const fn container(name: &'static str, summary: &'static str) -> Self {
        Self::new(name, -2, |_, args| Err(args.arity_error())).doc("", summary)
    }

    pub const fn flags(mut self, flags: &[Flag]) -> Self {
        self.flags |= Flag::bits(flags);
        self
    }

    /// Only those that the flags do not imply: the type, `keyspace`, `dangerous` and the like.
    pub const fn categories(mut self, categories: &[Category]) -> Self {
        self.categories |= Category::bits(categories);
        self
    }

    pub const fn keys(mut self, key_specs: &'static [Keys]) -> Self {
        self.key_specs = key_specs;
        self
    }

    /// For a command whose keys, or their flags, the specs cannot tell exactly.
    pub const fn find_keys_with(mut self, finder: KeyFinder) -> Self {
        self.key_finder = Some(finder);
        self
    }

    /// For a command that reads stream entries, which may be on disk.
    pub const fn prefetch_with(mut self, finder: FrameFinder) -> Self {
        self.prefetch = Some(finder);
        self
    }

    pub const fn doc(mut self, syntax: &'static str, summary: &'static str) -> Self {
        (self.syntax, self.summary) = (syntax, summary);
        self
    }

    #[inline]
    pub fn has(&self, flag: Flag) -> bool {
        self.flags & (1 << flag as u32) != 0
    }

    /// Whether a connection of this kind knows the command at all.
    #[inline]
    pub fn exists_via(&self, via: Via) -> bool {
        match via {
            Via::SentinelPort => self.has(Flag::OnSentinelPort),
            Via::ClientPort | Via::Follower => !self.has(Flag::OnlySentinelPort),
        }
    }

    /// Whether it adds data, or runs a script that may.
    #[inline]
    pub fn may_add_data(&self) -> bool {
        self.has(Flag::DenyOom) || matches!(self.name, "eval" | "evalsha" | "fcall")
    }

    pub fn is_in(&self, category: Category) -> bool {
        let named = |category: Category| self.categories & (1 << category as u32) != 0;
        named(category)
            || match category {
                Category::Read => self.has(Flag::ReadOnly) && !named(Category::Scripting),
                Category::Write => self.has(Flag::Write),
                Category::Admin | Category::Dangerous => self.has(Flag::Admin),
                Category::PubSub => self.has(Flag::PubSub),
                Category::Fast => self.has(Flag::Fast),
                Category::Slow => !self.has(Flag::Fast),
                Category::Blocking => self.has(Flag::Blocking),
                _ => false,
            }
    }

    #[inline]
    pub fn accepts(&self, words: usize) -> bool {
        let needed = self.arity.unsigned_abs() as usize;
        words == needed || (self.arity < 0 && words > needed)
    }

    /// The keys of a request of the right arity, or `None` if it is too malformed to tell.
    pub fn find_keys(&self, argv: &[&[u8]]) -> Option<Vec<FoundKey>> {
        if let Some(finder) = self.key_finder {
            return Some(finder(argv));
        }
        let mut found = Vec::new();
        for spec in self.key_specs.iter().filter(|spec| !spec.has(KeyFlag::NotKey)) {
            found.extend(spec.indexes(argv)?.map(|index| (index, *spec)));
        }
        Some(found)
    }
}
