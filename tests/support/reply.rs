//! A reply exactly as it was on the wire. `redis-protocol`'s frames will not do here: they forget a
//! map's order, a double's exact text and which null was sent.

use std::fmt::{self, Display, Formatter};
use std::io::{self, BufRead, Read};

/// Compares equal to the text that it displays as, such as `[1, "a", nil]`, `OK` or `-ERR syntax
/// error`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reply {
    Simple(Vec<u8>),
    Error(Vec<u8>),
    Integer(i64),
    Bulk(Vec<u8>),
    Verbatim(Vec<u8>),
    Double(String),
    BigNumber(String),
    Boolean(bool),
    /// RESP2's `$-1`, shown as `nil`.
    NullBulk,
    /// RESP2's `*-1`, shown as `nil-array`.
    NullArray,
    /// RESP3's `_`, shown as `null`.
    Null,
    Array(Vec<Reply>),
    Set(Vec<Reply>),
    Push(Vec<Reply>),
    /// Keys and values in turn.
    Map(Vec<Reply>),
}

impl Reply {
    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        let mut line = Vec::new();
        input.read_until(b'\n', &mut line)?;
        let [kind, text @ .., b'\r', b'\n'] = &line[..] else {
            return Err(io::ErrorKind::UnexpectedEof.into());
        };
        let as_string = || String::from_utf8_lossy(text).into_owned();
        let number = || as_string().parse::<i64>().map_err(io::Error::other);
        let mut items =
            |count: i64| (0..count).map(|_| Self::read(input)).collect::<io::Result<_>>();
        Ok(match (kind, text) {
            (b'+', _) => Self::Simple(text.to_vec()),
            (b'-', _) => Self::Error(text.to_vec()),
            (b':', _) => Self::Integer(number()?),
            (b',', _) => Self::Double(as_string()),
            (b'(', _) => Self::BigNumber(as_string()),
            (b'#', _) => Self::Boolean(text == b"t"),
            (b'_', _) => Self::Null,
            (b'$', b"-1") => Self::NullBulk,
            (b'*', b"-1") => Self::NullArray,
            (b'$', _) => Self::Bulk(read_body(input, number()?)?),
            (b'=', _) => Self::Verbatim(read_body(input, number()?)?),
            (b'*', _) => Self::Array(items(number()?)?),
            (b'~', _) => Self::Set(items(number()?)?),
            (b'>', _) => Self::Push(items(number()?)?),
            (b'%', _) => Self::Map(items(number()? * 2)?),
            _ => return Err(io::Error::other(format!("not a reply: {}", line.escape_ascii()))),
        })
    }

    /// The elements of any aggregate, and none for anything else.
    pub fn items(&self) -> &[Reply] {
        match self {
            Self::Array(items) | Self::Set(items) | Self::Push(items) | Self::Map(items) => items,
            _ => &[],
        }
    }

    pub fn items_mut(&mut self) -> &mut [Reply] {
        match self {
            Self::Array(items) | Self::Set(items) | Self::Push(items) | Self::Map(items) => items,
            _ => &mut [],
        }
    }

    #[track_caller]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Simple(bytes) | Self::Error(bytes) | Self::Bulk(bytes) => bytes,
            Self::Verbatim(bytes) => &bytes[4..],
            _ => panic!("{self} is not text"),
        }
    }

    #[track_caller]
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }

    #[track_caller]
    pub fn integer(&self) -> i64 {
        if let Self::Integer(value) = self { *value } else { panic!("{self} is not an integer") }
    }

    pub fn is_error(&self) -> bool {
        matches!(self, Self::Error(_))
    }

    /// A value of a map, or of the flat array that RESP2 makes of one.
    #[track_caller]
    pub fn field(&self, name: &str) -> &Reply {
        let pair = self.items().chunks_exact(2).find(|pair| pair[0].bytes() == name.as_bytes());
        &pair.unwrap_or_else(|| panic!("no {name} in {self}"))[1]
    }

    /// Replaces the value after each of these names, at any depth.
    pub fn mask_fields(&mut self, names: &[&str]) {
        let mut is_masked = false;
        for item in self.items_mut() {
            if is_masked {
                *item = Self::Simple(b"*".to_vec());
            }
            is_masked = matches!(item, Self::Bulk(name) if names.iter().any(|masked| masked.as_bytes() == name));
            item.mask_fields(names);
        }
    }

    /// Sorts the elements in runs of `width`, for a reply whose order means nothing.
    pub fn sort(&mut self, width: usize) {
        let mut runs: Vec<_> = self.items().chunks(width).map(<[Reply]>::to_vec).collect();
        runs.sort();
        self.items_mut().clone_from_slice(&runs.concat());
    }
}

fn read_body(input: &mut impl Read, length: i64) -> io::Result<Vec<u8>> {
    let mut body = vec![0; length as usize + 2];
    input.read_exact(&mut body)?;
    body.truncate(length as usize);
    Ok(body)
}

impl Display for Reply {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let list =
            |items: &[Reply]| items.iter().map(Self::to_string).collect::<Vec<_>>().join(", ");
        match self {
            Self::Simple(text) => write!(out, "{}", String::from_utf8_lossy(text)),
            Self::Error(text) => write!(out, "-{}", String::from_utf8_lossy(text)),
            Self::Integer(value) => write!(out, "{value}"),
            Self::Bulk(bytes) => write!(out, "\"{}\"", bytes.escape_ascii()),
            Self::Verbatim(bytes) => write!(out, "=\"{}\"", bytes.escape_ascii()),
            Self::Double(text) => write!(out, "double({text})"),
            Self::BigNumber(text) => write!(out, "big({text})"),
            Self::Boolean(value) => write!(out, "{value}"),
            Self::NullBulk => write!(out, "nil"),
            Self::NullArray => write!(out, "nil-array"),
            Self::Null => write!(out, "null"),
            Self::Array(items) => write!(out, "[{}]", list(items)),
            Self::Set(items) => write!(out, "~[{}]", list(items)),
            Self::Push(items) => write!(out, ">[{}]", list(items)),
            Self::Map(items) => {
                let pairs = items.chunks(2).map(|pair| format!("{}: {}", pair[0], pair[1]));
                write!(out, "{{{}}}", pairs.collect::<Vec<_>>().join(", "))
            }
        }
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        Display::fmt(self, out)
    }
}

impl PartialEq<&str> for Reply {
    fn eq(&self, text: &&str) -> bool {
        self.to_string().as_str() == *text
    }
}

impl std::ops::Index<usize> for Reply {
    type Output = Reply;

    #[track_caller]
    fn index(&self, index: usize) -> &Reply {
        self.items().get(index).unwrap_or_else(|| panic!("no element {index} in {self}"))
    }
}
