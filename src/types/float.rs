//! Doubles, as Redis parses and formats scores.

use std::io::Write;

use rustc_apfloat::Float;
use rustc_apfloat::ieee::Double;
use smallvec::SmallVec;

use super::extended::parse_hexadecimal;

pub type Formatted = SmallVec<[u8; 32]>;

/// Parses whatever C's `strtod` would consume in full, except NaN. Also returns whether the value
/// is in a double's range.
fn read(text: &[u8]) -> Option<(f64, bool)> {
    let text = str::from_utf8(text).ok()?;
    let Ok(value) = text.parse::<f64>() else {
        let (value, in_range) = parse_hexadecimal::<Double>(text)?;
        return Some((f64::from_bits(value.to_bits() as u64), in_range));
    };
    let mut significand = text.bytes().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
    let is_extreme = value == 0.0 || value.is_infinite();
    let was_clamped = is_extreme && significand.any(|byte| matches!(byte, b'1'..=b'9'));
    (!value.is_nan()).then_some((value, !was_clamped))
}

/// A score or a weight.
pub fn parse(text: &[u8]) -> Option<f64> {
    read(text).and_then(|(value, in_range)| in_range.then_some(value))
}

/// As [`parse`], but it may follow spaces, be empty for zero, or be clamped to zero or infinity.
pub fn parse_leniently(text: &[u8]) -> Option<f64> {
    if text.is_empty() { Some(0.0) } else { read(text.trim_ascii_start()).map(|(value, _)| value) }
}

/// The fewest digits that read back as `value`, with an exponent where Redis would use one.
pub fn format(value: f64) -> Formatted {
    let mut out = Formatted::new();
    if value.is_nan() {
        return Formatted::from_slice(b"nan");
    }
    if value.is_sign_negative() {
        out.push(b'-');
    }
    let magnitude = value.abs();
    if magnitude.is_infinite() {
        out.extend_from_slice(b"inf");
    } else if magnitude <= (1_u64 << 62) as f64 && magnitude.fract() == 0.0 {
        out.extend_from_slice(itoa::Buffer::new().format(magnitude as u64).as_bytes());
    } else {
        format_digits(magnitude, &mut out).expect("memory can be written");
    }
    out
}

fn format_digits(magnitude: f64, out: &mut Formatted) -> std::io::Result<()> {
    let mut buffer = Formatted::new();
    write!(buffer, "{magnitude:e}")?;
    let parts = str::from_utf8(&buffer).ok().and_then(|text| text.split_once('e'));
    let (significand, exponent) = parts.expect("the format has an exponent");
    let exponent: i32 = exponent.parse().expect("the exponent is an integer");
    let digits = significand.bytes().filter(u8::is_ascii_digit).count() as i32;
    let is_plain = match exponent + 1 - digits {
        zeros @ 0.. => zeros < 8,
        decimals => decimals > -7 || exponent.abs() < 4,
    };
    if is_plain { write!(out, "{magnitude}") } else { write!(out, "{significand}e{exponent:+}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_are_formatted_as_in_redis() {
        for (text, formatted) in [
            ("7365500960956416", "7365500960956416"),
            ("1e15", "1000000000000000"),
            ("1e19", "1e+19"),
            ("12345678901234567890123", "12345678901234568000000"),
            ("0.00001234", "1.234e-5"),
            ("0.000001", "0.000001"),
            ("-0.1", "-0.1"),
            ("-0", "-0"),
            ("0x10", "16"),
            ("-Infinity", "-inf"),
            ("1e-320", "1e-320"),
        ] {
            assert_eq!(&*format(parse(text.as_bytes()).unwrap()), formatted.as_bytes(), "{text}");
        }
    }

    #[test]
    fn a_bound_may_be_what_a_score_may_not() {
        for (text, bound) in [("", 0.0), (" 1", 1.0), ("1e400", f64::INFINITY), ("1e-400", 0.0)] {
            assert_eq!(parse(text.as_bytes()), None);
            assert_eq!(parse_leniently(text.as_bytes()), Some(bound));
        }
        for text in ["nan", "1 ", "0x", "1e", "--1"] {
            assert_eq!(parse_leniently(text.as_bytes()), None, "{text}");
        }
    }
}
