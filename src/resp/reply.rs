//! Writes replies straight into a client's output, in RESP2 or RESP3.

use super::Buffer;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

#[derive(Debug, Default)]
pub struct Reply {
    pub bytes: Buffer,
    pub protocol: Protocol,
}

/// An array or map whose length was guessed. Close the innermost first.
#[must_use]
pub struct Open {
    start: usize,
    end: usize,
    guess: usize,
    kind: fn(&mut Reply, usize),
}

impl Reply {
    pub fn new(protocol: Protocol) -> Self {
        Self { bytes: Buffer::default(), protocol }
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    #[inline]
    fn header(&mut self, kind: u8, length: usize) {
        let digit = |value: usize| b'0' + value as u8;
        match length {
            0..10 => self.raw(&[kind, digit(length), b'\r', b'\n']),
            10..100 => self.raw(&[kind, digit(length / 10), digit(length % 10), b'\r', b'\n']),
            _ => self.line(kind, itoa::Buffer::new().format(length).as_bytes()),
        }
    }

    fn line(&mut self, kind: u8, text: &[u8]) {
        self.raw(&[kind]);
        self.raw(text);
        self.raw(b"\r\n");
    }

    /// Writes a line that may quote user input, with line breaks replaced by spaces.
    fn text_line(&mut self, kind: u8, text: &[u8]) {
        self.raw(&[kind]);
        for (index, part) in text.split(|byte| matches!(byte, b'\r' | b'\n')).enumerate() {
            if index > 0 {
                self.raw(b" ");
            }
            self.raw(part);
        }
        self.raw(b"\r\n");
    }

    /// Bytes that are already RESP.
    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Copies a range of bytes that are already RESP.
    pub fn copy(&mut self, from: &Buffer, range: std::ops::Range<usize>) {
        for slice in from.slices(range) {
            self.raw(slice);
        }
    }

    pub fn ok(&mut self) {
        self.raw(b"+OK\r\n");
    }

    pub fn simple(&mut self, text: impl AsRef<[u8]>) {
        self.text_line(b'+', text.as_ref());
    }

    /// `text` starts with its code, such as `ERR`.
    pub fn error(&mut self, text: impl AsRef<[u8]>) {
        self.text_line(b'-', text.as_ref());
    }

    #[inline]
    pub fn integer(&mut self, value: impl itoa::Integer) {
        self.line(b':', itoa::Buffer::new().format(value).as_bytes());
    }

    /// 1 or 0, in both protocols.
    pub fn flag(&mut self, value: bool) {
        self.header(b':', usize::from(value));
    }

    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.header(b'$', bytes.len());
        self.raw(bytes);
        self.raw(b"\r\n");
    }

    pub fn bulk_header(&mut self, length: usize) {
        self.header(b'$', length);
    }

    pub fn bulk_integer(&mut self, value: impl itoa::Integer) {
        self.bulk(itoa::Buffer::new().format(value));
    }

    pub fn bulk_or_null(&mut self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    pub fn integer_or_null(&mut self, value: Option<impl itoa::Integer>) {
        match value {
            Some(value) => self.integer(value),
            None => self.null(),
        }
    }

    /// A double that is already formatted.
    pub fn double(&mut self, text: impl AsRef<[u8]>) {
        if self.is_resp3() { self.line(b',', text.as_ref()) } else { self.bulk(text) }
    }

    pub fn boolean(&mut self, value: bool) {
        if self.is_resp3() {
            self.line(b'#', if value { b"t" } else { b"f" })
        } else {
            self.flag(value)
        }
    }

    pub fn big_number(&mut self, digits: &[u8]) {
        let on_one_line = |&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte };
        let digits: Vec<u8> = digits.iter().map(on_one_line).collect();
        if self.is_resp3() { self.line(b'(', &digits) } else { self.bulk(digits) }
    }

    /// Text meant for a person, such as `INFO`'s.
    pub fn verbatim(&mut self, text: impl AsRef<[u8]>) {
        self.verbatim_as(*b"txt", text);
    }

    pub fn verbatim_as(&mut self, format: [u8; 3], text: impl AsRef<[u8]>) {
        if !self.is_resp3() {
            return self.bulk(text);
        }
        self.header(b'=', text.as_ref().len() + 4);
        self.raw(&format);
        self.raw(b":");
        self.raw(text.as_ref());
        self.raw(b"\r\n");
    }

    pub fn null(&mut self) {
        self.raw(if self.is_resp3() { b"_\r\n" } else { b"$-1\r\n" });
    }

    pub fn null_array(&mut self) {
        self.raw(if self.is_resp3() { b"_\r\n" } else { b"*-1\r\n" });
    }

    #[inline]
    pub fn array(&mut self, length: usize) {
        self.header(b'*', length);
    }

    pub fn map(&mut self, pairs: usize) {
        if self.is_resp3() { self.header(b'%', pairs) } else { self.array(pairs * 2) }
    }

    pub fn set(&mut self, length: usize) {
        self.header(if self.is_resp3() { b'~' } else { b'*' }, length);
    }

    pub fn push(&mut self, length: usize) {
        self.header(if self.is_resp3() { b'>' } else { b'*' }, length);
    }

    /// Writes a map's key, so that its value can follow: `reply.field("length").integer(3)`.
    pub fn field(&mut self, name: &str) -> &mut Self {
        self.bulk(name);
        self
    }

    pub fn bulk_array(&mut self, items: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let items = items.into_iter();
        let open = self.open(Self::array, items.size_hint().0);
        let length = items.map(|item| self.bulk(item)).count();
        self.close(open, length);
    }

    /// Starts a [`Self::array`], [`Self::map`] or [`Self::set`] whose length is not yet known. A
    /// guess with the right number of digits saves moving the elements afterwards.
    #[inline]
    pub fn open(&mut self, kind: fn(&mut Self, usize), guess: usize) -> Open {
        let (start, guess) = (self.bytes.len(), guess.min(u32::MAX as usize));
        kind(self, guess);
        Open { start, end: self.bytes.len(), guess, kind }
    }

    #[inline]
    pub fn close(&mut self, open: Open, length: usize) {
        if length == open.guess {
            return;
        }
        let body_end = self.bytes.len();
        (open.kind)(self, length);
        self.bytes.move_end(body_end, open.start..open.end);
    }

    /// Discards an opened array and all that was written since.
    pub fn abandon(&mut self, open: Open) {
        self.bytes.truncate(open.start);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_guess_is_corrected_in_place() {
        for guess in [0, 2, 7, 1000, usize::MAX] {
            let mut reply = Reply::new(Protocol::Resp2);
            reply.ok();
            let open = reply.open(Reply::map, guess);
            reply.field("a").integer(1);
            reply.field("b").null();
            reply.close(open, 2);
            assert_eq!(
                &*reply.bytes.contiguous(),
                b"+OK\r\n*4\r\n$1\r\na\r\n:1\r\n$1\r\nb\r\n$-1\r\n"
            );
        }
    }

    #[test]
    fn an_error_stays_on_one_line() {
        let mut reply = Reply::default();
        reply.error("ERR a\r\n+OK");
        assert_eq!(&*reply.bytes.contiguous(), b"-ERR a  +OK\r\n");
    }
}
