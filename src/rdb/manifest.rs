//! The list of files in Redis's appendonlydir: `file NAME seq N type <b|h|i>` on each line.

use super::ensure;
use crate::base::codec::Damaged;
use crate::base::words::split_words;

const MALFORMED: Damaged = Damaged("a line is malformed");

/// The names of the files to replay, in order: the base, then each increment.
pub fn files_to_replay(manifest: &str) -> Result<Vec<String>, Damaged> {
    let (mut bases, mut increments) = (Vec::new(), Vec::new());
    for line in manifest.lines().filter(|line| !line.starts_with('#')) {
        let words = split_words(line.as_bytes()).ok_or(MALFORMED)?;
        let field = |name: &str| {
            let pair = words.chunks_exact(2).find(|pair| pair[0] == name.as_bytes());
            pair.and_then(|pair| String::from_utf8(pair[1].clone()).ok()).ok_or(MALFORMED)
        };
        let name = field("file")?;
        ensure(!name.contains('/'), "it names a file in another folder")?;
        match &*field("type")? {
            "b" => bases.push(name),
            "i" => increments.push(name),
            // History, which the base has replaced.
            "h" => {}
            _ => return Err(MALFORMED),
        }
    }
    ensure(bases.len() <= 1, "it names two base files")?;
    bases.append(&mut increments);
    ensure(!bases.is_empty(), "it names no files")?;
    Ok(bases)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_base_comes_first_and_history_is_left_out() {
        let manifest = "# note\nfile a.2.incr seq 2 type i startoffset 9\nfile a.1.incr seq 1 type h\n\
                        file \"a b.rdb\" seq 2 type b\nfile a.3.incr seq 3 type i\n";
        assert_eq!(files_to_replay(manifest).unwrap(), ["a b.rdb", "a.2.incr", "a.3.incr"]);
    }

    #[test]
    fn a_bad_manifest_is_refused() {
        let two_bases = "file a seq 1 type b\nfile b seq 2 type b";
        for manifest in ["", "file a seq 1", "file a type x", "file ../a seq 1 type b", two_bases] {
            assert!(files_to_replay(manifest).is_err(), "{manifest}");
        }
    }
}
